"""Waiting for a job to end, on this node or on another."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol

from actors import _values as values
from actors._api.overviews import Overviews
from actors._api.queries import checked_id
from actors._codec.typed import load_result
from actors._db.session import Session
from actors._db.tables import JOBS, TASKS, AttemptRow, Stage, TaskRow
from actors._engine import history
from actors._engine.history import Endings, Fate, as_record
from actors._engine.settling import FINISHED, REMOVED
from actors._errors import ActorsError, TaskFailed, UnknownTask
from actors._model.reports import RunRecord
from actors._tasks.keys import JobId, parse_key
from actors._values import Duration


class Watch(Protocol):
    record: RunRecord | None
    """The last run of a job that has ended on this node since the watch began."""

    async def changed(self) -> None:
        """Return when a job may have ended since the last call, or raise `TimeoutError` in time."""


class Waiting(Overviews, ABC):
    """A timeout raises `TimeoutError`, and leaves the task alone."""

    @abstractmethod
    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]: ...

    async def wait(
        self, id: str, key: str | None = None, timeout: Duration | None = None
    ) -> RunRecord:
        """Wait for a job to end, retries included, and return its last run.

        Without a `key` that is the current or the next one, or for a finished task the last. If
        the task is removed before it has run again, this raises `UnknownTask`.
        """
        with self._watch(id, timeout) as watch:
            if key is None:
                return await self._wait_for_next(id, watch)
            return await self._wait_for(parse_key(id, key), watch)

    async def result(self, id: str, key: str | None = None, timeout: Duration | None = None) -> Any:
        """Wait for a job, by default a one-shot's own; return its result as plain values.

        It raises `TaskFailed` if the job was given up or cancelled.
        """
        with self._watch(id, timeout) as watch:
            which = await self._own_job(id) if key is None else parse_key(id, key)
            return load_result(await self._result_of(which, watch, Endings()))

    async def _flush(self) -> None:
        """Let this process hear of all that it has done itself."""

    def _if_kept(self, run: AttemptRow | None) -> AttemptRow | None:
        """A run that a handle has heard of, unless it is older than the history is kept."""
        return run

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
        def look(session: Session, seen: int | None) -> tuple[TaskRow | None, AttemptRow | None]:
            """The task, and its last run. After the run `seen`, only one that has ended a job."""
            task = next(iter(session.get(TASKS, [(task_id,)])), None)
            if seen is None:
                return task, history.last_run(session, task_id)
            return task, history.first_ending(session, task, seen) if task else None

        task, earlier = await self._read(lambda session: look(session, None))
        seen, last = (earlier and earlier.id) or 0, None
        while not (watch.record or last or await self._is_over(task)):
            await watch.changed()
            if watch.record is None:
                task, last = await self._read(lambda session: look(session, seen))
        if watch.record is None:
            await self._flush()
        if record := watch.record or (last and as_record(last)):
            return record
        if task is None or task.phase == REMOVED:
            raise UnknownTask(task_id)
        if last := await self._read(lambda session: history.last_run(session, task_id)):
            return as_record(last)
        raise ActorsError(f"{task_id!r} has finished without a run: it was missed or interrupted")

    async def _is_over(self, task: TaskRow | None) -> bool:
        """Whether the task will end no more runs. A removed one may have its last under way."""
        if task is None or task.phase != REMOVED:
            return task is None or task.phase in FINISHED
        return not await self._read(lambda session: session.get(JOBS, [(task.id, Stage.OPEN)]))

    async def _wait_for(self, which: JobId, watch: Watch) -> RunRecord:
        while (fate := await self._fate(which)) and fate.pending:
            await watch.changed()
        await self._flush()
        if record := await self._last_run(which):
            return record
        await self._view(which.task_id)
        raise ActorsError(
            f"that job of {which.task_id!r} has no run: it was dropped before its start, "
            "or its history has been pruned"
        )

    async def _own_job(self, task_id: str) -> JobId:
        if (task := (await self._views([task_id])).get(task_id)) is None:
            raise UnknownTask(task_id)
        keeps_result = task.definition.options.keep_result
        if task.removed and not (task.row.own and keeps_result):
            raise UnknownTask(task_id)
        if task.row.own is not None:
            return JobId(task_id, task.row.added, task.row.own)
        if not keeps_result:
            raise ValueError(_KEEPS_NONE.format(task_id))
        raise ValueError(
            f"{task_id!r} can run more than once, so result needs the key of a job, "
            "as run_now and history give it"
        )

    async def _result_of(self, which: JobId, watch: Watch, endings: Endings) -> str:
        """As JSON."""
        task_id = which.task_id
        while not ((known := self._if_kept(endings.get(which[1:]))) and known.result is not None):
            if (fate := await self._fate(which)) is None or not fate.pending:
                return await self._outcome(which, fate, known)
            if not (fate.keeps_result or await self._keeps_results(task_id)):
                raise ValueError(_KEEPS_NONE.format(task_id))
            await watch.changed()
        return known.result

    async def _outcome(self, which: JobId, fate: Fate | None, known: AttemptRow | None) -> str:
        """`known` is the job's last run on this node, which outlasts the pruning of the history."""
        task_id = which.task_id
        if fate is not None and fate.result is not None:
            return fate.result
        reason = fate.ending if fate else known and known.ending
        if reason is None and (known or await self._keeps_results(task_id, or_is_gone=True)):
            raise UnknownTask(task_id)
        if not reason:
            raise ValueError(_KEEPS_NONE.format(task_id))
        record = await self._last_run(which) or (as_record(known) if known else None)
        cause = f": {record.error}" if record and record.error else ""
        raise TaskFailed(f"{task_id!r} {reason}{cause}", record)

    async def _keeps_results(self, task_id: str, *, or_is_gone: bool = False) -> bool:
        task = (await self._views([task_id])).get(task_id)
        return task.definition.options.keep_result if task else or_is_gone

    async def _fate(self, which: JobId) -> Fate | None:
        return await self._read(lambda session: history.fate_of(session, which))

    async def _last_run(self, which: JobId) -> RunRecord | None:
        run = await self._read(lambda session: history.last_run(session, which.task_id, which))
        return as_record(run) if run else None


_KEEPS_NONE = "{!r} keeps no result: add it with keep_result=True, or use submit"
