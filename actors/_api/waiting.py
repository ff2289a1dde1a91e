"""Waiting for a job to end, on this node or on another."""

from typing import Protocol

from actors._api.queries import Queries
from actors._db.session import Session
from actors._db.tables import JOBS, TASKS, AttemptRow, Stage, TaskRow
from actors._engine import history
from actors._engine.history import Endings, JobStatus, as_record
from actors._engine.settling import FINISHED, REMOVED
from actors._errors import ActorsError, TaskFailed, UnknownTask
from actors._model.reports import RunRecord
from actors._tasks.keys import JobId

_KEEPS_NO_RESULT = "{!r} keeps no result: add it with keep_result=True, or use submit"


class Watch(Protocol):
    """Tells one caller when to look at a task again. A node and a client each have their own."""

    record: RunRecord | None
    """The last run of a job that has ended on this node since the watch began."""

    async def changed(self) -> None:
        """Return when a job may have ended since the last call, or raise `TimeoutError` in time."""


class Waiter:
    """One caller's wait. It reads the store, and reads it again whenever the watch has news."""

    def __init__(self, source: Queries, watch: Watch) -> None:
        self._source = source
        self._watch = watch

    async def end_of_next_job(self, task_id: str) -> RunRecord:
        """Wait for the task's current or next job to end, and return its last run."""

        def look(session: Session, seen: int | None) -> tuple[TaskRow | None, AttemptRow | None]:
            """Read the task and its last run, or the first run after `seen` that ended a job."""
            task = next(iter(session.get(TASKS, [(task_id,)])), None)
            if seen is None:
                return task, history.last_run(session, task_id)
            return task, history.first_ending(session, task, seen) if task else None

        task, earlier = await self._source._read(lambda session: look(session, None))
        seen, last = (earlier and earlier.id) or 0, None
        while not (self._watch.record or last or await self._is_over(task)):
            await self._watch.changed()
            if self._watch.record is None:
                task, last = await self._source._read(lambda session: look(session, seen))
        if self._watch.record is None:
            await self._source._flush()
        if record := self._watch.record or (last and as_record(last)):
            return record
        if task is None or task.phase == REMOVED:
            raise UnknownTask(task_id)
        if last := await self._source._read(lambda session: history.last_run(session, task_id)):
            return as_record(last)
        raise ActorsError(f"{task_id!r} has finished without a run: it was missed or interrupted")

    async def _is_over(self, task: TaskRow | None) -> bool:
        """Whether the task will end no more runs. A removed task may still have one under way."""
        if task is None or task.phase != REMOVED:
            return task is None or task.phase in FINISHED
        return not await self._source._read(
            lambda session: session.get(JOBS, [(task.id, Stage.OPEN)])
        )

    async def end_of(self, which: JobId) -> RunRecord:
        """Wait for this job to end, and return its last run."""
        while (status := await self._status(which)) and status.pending:
            await self._watch.changed()
        await self._source._flush()
        if record := await self._last_run(which):
            return record
        await self._source._view(which.task_id)
        raise ActorsError(
            f"that job of {which.task_id!r} has no run: it was dropped before its start, "
            "or its history has been pruned"
        )

    async def own_job(self, task_id: str) -> JobId:
        """Return the job of a one-shot, or raise if the task has no such job."""
        if (task := (await self._source._views([task_id])).get(task_id)) is None:
            raise UnknownTask(task_id)
        keeps_result = task.definition.options.keep_result
        if task.removed and not (task.row.own and keeps_result):
            raise UnknownTask(task_id)
        if task.row.own is not None:
            return JobId(task_id, task.row.added, task.row.own)
        if not keeps_result:
            raise ValueError(_KEEPS_NO_RESULT.format(task_id))
        raise ValueError(
            f"{task_id!r} can run more than once, so result needs the key of a job, "
            "as run_now and history give it"
        )

    async def result_of(self, which: JobId, endings: Endings) -> str:
        """Wait for the job to end, and return its result as JSON."""
        task_id = which.task_id
        while not (
            (known := self._source._if_kept(endings.get(which[1:]))) and known.result is not None
        ):
            if (status := await self._status(which)) is None or not status.pending:
                return await self._outcome(which, status, known)
            if not (status.keeps_result or await self._keeps_results(task_id)):
                raise ValueError(_KEEPS_NO_RESULT.format(task_id))
            await self._watch.changed()
        return known.result

    async def _outcome(
        self, which: JobId, status: JobStatus | None, known: AttemptRow | None
    ) -> str:
        """Return the result of a job that has ended, or raise why it has none.

        `known` is the job's last run on this node, which outlasts the pruning of the history.
        """
        task_id = which.task_id
        if status is not None and status.result is not None:
            return status.result
        reason = status.ending if status else known and known.ending
        if reason is None and (known or await self._keeps_results(task_id, or_is_gone=True)):
            raise UnknownTask(task_id)
        if not reason:
            raise ValueError(_KEEPS_NO_RESULT.format(task_id))
        record = await self._last_run(which) or (as_record(known) if known else None)
        cause = f": {record.error}" if record and record.error else ""
        raise TaskFailed(f"{task_id!r} {reason}{cause}", record)

    async def _keeps_results(self, task_id: str, *, or_is_gone: bool = False) -> bool:
        task = (await self._source._views([task_id])).get(task_id)
        return task.definition.options.keep_result if task else or_is_gone

    async def _status(self, which: JobId) -> JobStatus | None:
        return await self._source._read(lambda session: history.status_of(session, which))

    async def _last_run(self, which: JobId) -> RunRecord | None:
        run = await self._source._read(
            lambda session: history.last_run(session, which.task_id, which)
        )
        return as_record(run) if run else None
