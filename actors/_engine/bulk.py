"""Retrying and cancelling all that matches a filter.

The jobs are listed first, and then changed a batch at a time. So no transaction is long, and a job
that fails again at once is not retried a second time.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from actors._db.session import Session, TaskId
from actors._db.tables import (
    CHILDREN,
    JOBS,
    STEPS,
    TASKS,
    ChildState,
    JobRow,
    Row,
    Stage,
    State,
    StepKind,
)
from actors._engine import steering, steps
from actors._engine.queries import TaskFilter, TaskQueries
from actors._engine.settling import REMOVED
from actors._engine.transaction import Change, Transaction
from actors._model.times import ALWAYS
from actors._tasks.keys import JobId

BATCH = 500

WHOLE_TASK = 0
"""A job number that no job has. It stands for a one-shot that is to be removed entirely."""

_UNFINISHED = (Stage.OPEN, Stage.BACKLOG, Stage.WAITING)


class _MatchedTask(Row):
    id: str
    added: int
    one_shot: bool
    phase: str
    failures: int
    given_up: int | None
    app: str | None
    parent: str | None
    is_undo: bool

    @property
    def is_removable(self) -> bool:
        """Declared one-shots are not removed: they would return at the next start, and rerun."""
        return self.one_shot and self.app is None


class _Job(Row):
    task_id: str
    stage: int
    added: int
    number: int
    state: str
    due_at: int
    attempt: int
    retries: int
    needs_repair: bool
    awaits: str | None
    stopping: str | None
    undone: bool
    parent: str | None
    parent_step: str | None


def _jobs_of(session: Session, ids: Sequence[str], stages: Sequence[int]) -> Iterator[_Job]:
    for start in range(0, len(ids), BATCH):
        keys = [(id, stage) for id in ids[start : start + BATCH] for stage in stages]
        yield from session.get_as(_Job, JOBS, keys)


def _id_of(job: _Job) -> JobId:
    return JobId(job.task_id, job.added, job.number)


def _needs_repair(job: _Job, task: _MatchedTask, wanted: TaskFilter) -> bool:
    """Whether a job that was given up still matters.

    For a repeating task, a later success makes up for most such jobs.
    """
    is_recent = job.due_at >= (wanted.since or ALWAYS)
    counts = job.number == task.given_up or (job.needs_repair and is_recent)
    return counts and job.state != State.SKIPPED


def to_retry(queries: TaskQueries, wanted: TaskFilter) -> list[JobId]:
    """List the jobs that a bulk retry applies to, oldest first."""
    session, found, others = queries.session, [], {}
    may_have_failed = "(failures > 0 OR phase = 'failed' OR NOT one_shot) AND phase <> 'retired'"
    for task in queries.rows(_MatchedTask, wanted, may_have_failed):
        is_plain = task.one_shot and task.failures and task.parent is None
        if is_plain and task.phase == "failed" and task.given_up:  # The task's row names the job.
            found.append(JobId(task.id, task.added, task.given_up))
        else:
            others[task.id] = task
    parents = _Parents(session)
    for job in _jobs_of(session, list(others), (Stage.OPEN, Stage.FAILED)):
        if job.stage == Stage.OPEN:
            if steering.awaits_retry(job) and job.due_at > queries.now:
                found.append(_id_of(job))
        elif _needs_repair(job, others[job.task_id], wanted) and parents.still_want(job):
            found.append(_id_of(job))
    return sorted(found, key=_in_order_of_adding)


class _Parents:
    """Finds out whether a parent still wants a failed child. Each durable call is read once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[tuple[object, ...], bool] = {}

    def still_want(self, child: _Job) -> bool:
        """Return `False` if the parent has caught the error, has been undone, or will rerun the
        child by itself.
        """
        if child.parent is None or child.parent_step is None:
            return True
        added, number, position, item = json.loads(child.parent_step)
        if (key := (child.parent, added, number, position)) not in self._known:
            self._known[key] = self._is_awaited(key)
        rows = self._session.get(CHILDREN, [(*key, item)]) if self._known[key] else []
        return any(row.child_id == child.task_id for row in rows)

    def _is_awaited(self, call: tuple[Any, ...]) -> bool:
        found = self._session.get(STEPS, [call])
        if not found or found[0].kind == StepKind.UNDO:
            return bool(found)
        parents = self._session.get_as(_Job, JOBS, [(call[0], Stage.FAILED, *call[1:3])])
        return found[0].error is None and any(not p.undone and self.still_want(p) for p in parents)


def to_cancel(queries: TaskQueries, wanted: TaskFilter) -> list[JobId]:
    """List the jobs that a bulk cancel applies to.

    Undos are spared unless the filter names them, since cancelling is what starts undos.
    """
    is_named = wanted.task or wanted.ids or wanted.kind
    tasks = queries.rows(_MatchedTask, wanted, "TRUE" if is_named else "NOT is_undo")
    found = [JobId(task.id, task.added, WHOLE_TASK) for task in tasks if task.is_removable]
    remaining = {task.id: task for task in tasks if not task.is_removable}
    stages = (Stage.OPEN, Stage.FAILED) if wanted.is_by_error else _UNFINISHED
    for job in _jobs_of(queries.session, list(remaining), stages):
        if job.stage == Stage.FAILED:
            matches = _needs_repair(job, remaining[job.task_id], wanted)
        else:  # A filter by error selects only the jobs that have failed.
            matches = not job.stopping and bool(job.retries or not wanted.is_by_error)
        found += [_id_of(job)] * matches
    # The newest go first, so that ending one job does not let the next one start.
    return sorted(found, key=_in_order_of_adding, reverse=True)


def _in_order_of_adding(job: JobId) -> tuple[int, int]:
    return job.added, job.number


class BulkChange(Change, frozen=True):
    """One batch of a bulk operation.

    It returns how many jobs it changed, which leaves out those that another process changed after
    they were listed.
    """

    jobs: Sequence[JobId]
    wanted: TaskFilter
    lacking: Collection[str]

    def ids(self) -> Collection[str]:
        return {job.task_id for job in self.jobs}


class RetryBatch(BulkChange, frozen=True):
    def apply(self, tx: Transaction) -> int:
        found = tx.read_jobs(self.jobs, [Stage.FAILED])
        ready = [(task, job) for task, job in found if not _has_undo_left(tx, job)]
        return sum(steering.retry(tx, task, job) for task, job in ready)


def _has_undo_left(tx: Transaction, job: JobRow) -> bool:
    """Whether an undo of this job has failed and is still unrepaired.

    If the job started afresh now, repairing that undo later would undo the new work.
    """
    if not job.undone:
        return False
    where = f"{steps.OF_JOB} AND kind = '{StepKind.UNDO}' AND error IS NOT NULL"
    failed = tx.session.select(STEPS, where, *steps.key_of(job))
    undos = tx.session.get(CHILDREN, list(map(STEPS.key_of, failed)))
    ids = [undo.child_id for undo in undos if undo.state != ChildState.SUCCEEDED]
    return any(each.phase != REMOVED for each in tx.session.get(TASKS, [(id,) for id in ids]))


class CancelBatch(BulkChange, frozen=True):
    def apply(self, tx: Transaction) -> int:
        tx.write()
        whole = {job.task_id for job in self.jobs if job.number == WHOLE_TASK}
        ids = TaskQueries(tx.session, tx.now, self.lacking).among(whole, self.wanted)
        found = tx.read_jobs(
            [job for job in self.jobs if job.number != WHOLE_TASK], (*_UNFINISHED, Stage.FAILED)
        )
        return _remove(tx, ids) + sum(steering.interrupt(tx, task, job) for task, job in found)


class CancelNewcomers(BulkChange, frozen=True):
    """Cancel the members that a task family has gained since its jobs were listed.

    They are found and locked in one transaction, so that the family cannot outgrow the cancel.
    """

    def apply(self, tx: Transaction) -> int:
        tx.begin()
        tx.write()
        queries = TaskQueries(tx.session, tx.now, self.lacking)
        found = queries.rows(TaskId, self.wanted, "one_shot AND app IS NULL AND NOT is_undo", BATCH)
        tx.lock(ids := [task.id for task in found])
        return _remove(tx, ids)


def _remove(tx: Transaction, ids: Collection[str]) -> int:
    tasks = [task for task in map(tx.task, ids) if task and task.phase != REMOVED]
    tx.read_failed_jobs([task for task in tasks if task.ended])
    for task in tasks:
        steering.Cancel(task.id).apply(tx)
    return len(tasks)
