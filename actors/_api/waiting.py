"""Waiting for an occurrence to end, on this node or on another."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol

from actors import _values as values
from actors._api.queries import Queries, checked_id
from actors._codec.typed import load_result
from actors._errors import ActorsError, TaskFailed, UnknownTask
from actors._model.entries import result_id
from actors._model.reports import RunRecord
from actors._model.row import Row
from actors._tasks.keys import OccurrenceId, parse_key, stamp_of
from actors._tasks.names import without_imports
from actors._values import Duration
from actors.stores._contract import HistoryQuery

RUNS_PER_PAGE = 200


class Watch(Protocol):
    record: RunRecord | None
    """The last run of an occurrence that has ended on this node since the watch began."""

    async def changed(self, seen: Row | None) -> None:
        """Return when the task's row may differ from `seen`, or raise `TimeoutError` in time."""


class Waiting(Queries, ABC):
    """A timeout raises `TimeoutError`, and leaves the task alone."""

    @abstractmethod
    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]: ...

    async def wait(
        self, id: str, key: str | None = None, timeout: Duration | None = None
    ) -> RunRecord:
        """Wait for an occurrence to end, retries included, and return its last run.

        Without a `key` that is the current or the next one, or for a finished task the last. If
        the task is removed before it has run again, this raises `UnknownTask`.
        """
        with self._watch(id, timeout) as watch:
            if key is None:
                return await self._wait_for_next(id, watch)
            return await self._wait_for(parse_key(id, key), watch)

    async def result(self, id: str, key: str | None = None, timeout: Duration | None = None) -> Any:
        """Wait for an occurrence, by default a one-shot's own; return its result as plain values.

        It raises `TaskFailed` if the occurrence was given up or cancelled.
        """
        with self._watch(id, timeout) as watch:
            which = await self._own_occurrence(id) if key is None else parse_key(id, key)
            return load_result(await self._result_of(which, watch))

    async def _flush(self) -> None:
        """Let this process hear of all that it has done itself."""

    @contextlib.contextmanager
    def _watch(self, task_id: str, timeout: Duration | None) -> Iterator[Watch]:
        span = None if timeout is None else values.duration(timeout, "timeout", zero=True)
        seconds = None if span is None else span.total_seconds()
        try:
            with self._watching(checked_id(task_id), seconds) as watch:
                yield watch
        except TimeoutError as error:
            if error.args:
                raise
            raise TimeoutError(f"{task_id!r} has not ended within {seconds:g} s") from None

    async def _wait_for_next(self, task_id: str, watch: Watch) -> RunRecord:
        def look() -> tuple[Row | None, RunRecord | None]:
            row = self._rows(task_id).get(task_id)
            return None if _is_gone(row) else row, self._last_run(task_id)

        first, earlier = row, last = await self._read(look)
        while watch.record is None:
            if _is_over(first, row, ran=last != earlier):
                await self._flush()
                return watch.record or _last_of(task_id, row, last, ran=last != earlier)
            await watch.changed(row)
            if watch.record is None:
                row, last = await self._read(look)
        return watch.record

    async def _wait_for(self, which: OccurrenceId, watch: Watch) -> RunRecord:
        while _is_pending(row := await self._stored(which.task_id), which):
            await watch.changed(row)
        await self._flush()
        if record := await self._read(lambda: self._last_run_of(which)):
            return record
        if row is None or row.removed:
            raise UnknownTask(which.task_id)
        raise ActorsError(
            f"that occurrence of {which.task_id!r} has no run: it was dropped before its start, "
            "or its history has been pruned"
        )

    async def _own_occurrence(self, task_id: str) -> OccurrenceId:
        if (row := await self._stored(task_id)) is None or (row.removed and not row.extras.own):
            raise UnknownTask(task_id)
        if row.extras.own:
            return OccurrenceId(task_id, row.order, row.extras.own)
        if row.one_shot or not row.definition.options.keep_result:
            raise ValueError(_KEEPS_NONE.format(task_id))
        raise ValueError(
            f"{task_id!r} can run more than once, so result needs the key of an occurrence, "
            "as run_now and history give it"
        )

    async def _result_of(self, which: OccurrenceId, watch: Watch) -> str:
        """As JSON."""
        task_id, entry_id = which.task_id, result_id(which)
        while True:
            rows = await self._read(lambda: self._rows(task_id, entry_id))
            if kept := rows.get(entry_id):
                break
            row = rows.get(task_id)
            if row is not None and row.order == which.order and not _keeps_result(row, which):
                raise ValueError(_KEEPS_NONE.format(task_id))
            if not _is_pending(row, which):
                raise UnknownTask(task_id)
            await watch.changed(row)
        if kept.data is not None:
            return str(kept.data)
        record = await self._read(lambda: self._last_run_of(which))
        cause = f": {record.error}" if record and record.error else ""
        raise TaskFailed(f"{task_id!r} {json.loads(kept.state)}{cause}", record)

    async def _stored(self, task_id: str) -> Row | None:
        return (await self._read(lambda: self._rows(task_id))).get(task_id)

    def _rows(self, *ids: str) -> dict[str, Row]:
        return without_imports(lambda: self._gateway.store.get(ids))

    def _last_run_of(self, which: OccurrenceId) -> RunRecord | None:
        before = None
        while True:
            query = HistoryQuery(task_id=which.task_id, before=before, limit=RUNS_PER_PAGE)
            for run in (page := self._gateway.store.history(query)):
                # A user's own store may keep no keys.
                if which.has_key(run.key) if run.key else _may_be(run, which):
                    return run
            if page.next is None:
                return None
            before = int(page.next)


_KEEPS_NONE = "{!r} keeps no result: add it with keep_result=True, or use submit"


def _is_gone(row: Row | None) -> bool:
    return row is None or (row.removed and not row.occurrences)


def _is_pending(row: Row | None, which: OccurrenceId) -> bool:
    if row is None:
        return False
    reserved = (row.order, row._reserved) == (which.order, which.number)
    backlog = row.extras.backlog if row.order == which.order else None
    paged = backlog is not None and backlog.first_number <= which.number <= row.numbered
    return (reserved and which.number > 0) or paged or row._occurrence(which) is not None


def _keeps_result(row: Row, which: OccurrenceId) -> bool:
    occurrence = row._occurrence(which)
    marked = occurrence is not None and occurrence.keeps_result
    return marked or row.definition.options.keep_result or row.extras.own == which.number > 0


def _may_be(run: RunRecord, which: OccurrenceId) -> bool:
    return which.stamp in (None, stamp_of(run.scheduled_for))


def _is_over(first: Row | None, row: Row | None, *, ran: bool) -> bool:
    """Whether there is no more to wait for, judged by the row as it was at first and is now."""
    if first is None or row is None or row.finished_at is not None:
        return True
    ended = row._count_ended(row.own_occurrences) > first._count_ended(first.own_occurrences)
    # An occurrence that was dropped before its first attempt has no run to return.
    return ended and (ran or any(each.attempt for each in first.own_occurrences))


def _last_of(task_id: str, row: Row | None, last: RunRecord | None, *, ran: bool) -> RunRecord:
    if row is None and not ran:
        raise UnknownTask(task_id)
    if last is None:
        raise ActorsError(f"{task_id!r} has finished without a run: it was missed or interrupted")
    return last
