"""Waiting for an occurrence to end, on this node or on another."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Protocol

from actors._api.queries import Queries, checked_id
from actors._errors import ActorsError, UnknownTask
from actors._model.reports import RunRecord
from actors._model.row import Row
from actors._tasks.names import without_imports


class Watch(Protocol):
    record: RunRecord | None
    """The last run of an occurrence that has ended on this node since the watch began."""

    async def changed(self, seen: Row | None) -> None:
        """Return when the task's row may differ from `seen`, or raise `TimeoutError` in time."""


class Waiting(Queries, ABC):
    @abstractmethod
    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]: ...

    async def wait(self, id: str) -> RunRecord:
        """Wait for the current or next occurrence to end, retries included; return its last run.

        For a finished task that is at once. If the task is removed before it has run again, this
        raises `UnknownTask`.
        """

        def look() -> tuple[Row | None, RunRecord | None]:
            rows = without_imports(lambda: self._gateway.store.get([id]))
            return rows.get(id), self._last_run(id)

        with self._watching(checked_id(id), None) as watch:
            first, earlier = row, last = await self._read(look)
            while watch.record is None:
                if _is_over(first, row, ran=last != earlier):
                    await self._flush()
                    return watch.record or _last_of(id, row, last, ran=last != earlier)
                await watch.changed(row)
                if watch.record is None:
                    row, last = await self._read(look)
            return watch.record

    async def _flush(self) -> None:
        """Let this process hear of all that it has done itself."""


def _is_over(first: Row | None, row: Row | None, *, ran: bool) -> bool:
    """Whether there is no more to wait for, judged by the row as it was at first and is now."""
    if first is None or row is None or row.finished_at is not None:
        return True
    ended = row.numbered - len(row.own_occurrences) > first.numbered - len(first.own_occurrences)
    # An occurrence that was dropped before its first attempt has no run to return.
    return ended and (ran or any(each.attempt for each in first.own_occurrences))


def _last_of(task_id: str, row: Row | None, last: RunRecord | None, *, ran: bool) -> RunRecord:
    if row is None and not ran:
        raise UnknownTask(task_id)
    if last is None:
        raise ActorsError(f"{task_id!r} has finished without a run: it was missed or interrupted")
    return last
