"""Retrying and cancelling all that matches a filter.

The jobs are listed first, and then changed a batch at a time. So no transaction is long, and a job
that fails again at once is not met a second time.
"""

from collections.abc import Collection, Iterator, Sequence

from actors._db.session import Session, TaskId
from actors._db.tables import JOBS, Row, Stage, State
from actors._engine import steering
from actors._engine.definitions import Definitions
from actors._engine.queries import TaskFilter, TaskQueries
from actors._engine.settling import REMOVED
from actors._engine.transaction import Change, Transaction
from actors._engine.views import read_views
from actors._model.times import ALWAYS
from actors._tasks.keys import JobId
from actors._tasks.policies import CatchUp

BATCH = 500

WHOLE_TASK = 0
"""No job has this number. It stands for a one-shot that is to be removed."""

_UNFINISHED = (Stage.OPEN, Stage.BACKLOG, Stage.WAITING)


class _Match(Row):
    id: str
    added: int
    one_shot: bool
    phase: str
    failures: int
    given_up: int | None
    app: str | None

    @property
    def is_removable(self) -> bool:
        """A declared one-shot would come back at the next start, and run again."""
        return self.one_shot and self.app is None


class _Job(Row):
    task_id: str
    stage: int
    added: int
    number: int
    state: str
    due_at: int
    attempt: int
    extra: bool
    awaits: str | None
    stopping: str | None


def _jobs_of(session: Session, ids: Sequence[str], stages: Sequence[int]) -> Iterator[_Job]:
    for start in range(0, len(ids), BATCH):
        keys = [(id, stage) for id in ids[start : start + BATCH] for stage in stages]
        yield from session.get_as(_Job, JOBS, keys)


def _id_of(job: _Job) -> JobId:
    return JobId(job.task_id, job.added, job.number)


def to_retry(queries: TaskQueries, wanted: TaskFilter, definitions: Definitions) -> list[JobId]:
    """Of a repeating task's own times, only the last is retried, unless it catches up on all."""
    session, found, others = queries.session, [], {}
    may_have_failed = "(failures > 0 OR phase = 'failed' OR NOT one_shot) AND phase <> 'retired'"
    for task in queries.rows(_Match, wanted, may_have_failed):
        if task.one_shot and task.phase == "failed" and task.failures and task.given_up:
            found.append(JobId(task.id, task.added, task.given_up))
        else:
            others[task.id] = task
    jobs = list(_jobs_of(session, list(others), (Stage.OPEN, Stage.FAILED)))
    views = read_views(session, {j.task_id for j in jobs if j.stage == Stage.FAILED}, definitions)
    for job in jobs:
        if job.stage == Stage.OPEN:
            if steering.awaits_retry(job) and job.due_at > queries.now:
                found.append(_id_of(job))
        elif job.state != State.SKIPPED and (view := views.get(job.task_id)):
            by_error = (
                view.row.failing_since if wanted.error or wanted.kind or wanted.failing else None
            )
            is_recent = job.due_at >= max(wanted.since or ALWAYS, by_error or ALWAYS)
            counts = job.extra or view.definition.options.catch_up is CatchUp.ALL
            if job.number == view.row.given_up or (counts and is_recent):
                found.append(_id_of(job))
    return sorted(found, key=_in_order_of_adding)


def to_cancel(queries: TaskQueries, wanted: TaskFilter, _: Definitions) -> list[JobId]:
    tasks = queries.rows(_Match, wanted)
    found = [JobId(task.id, task.added, WHOLE_TASK) for task in tasks if task.is_removable]
    jobs = _jobs_of(
        queries.session, [task.id for task in tasks if not task.is_removable], _UNFINISHED
    )
    found += (_id_of(job) for job in jobs if not job.stopping)
    # The newest go first, so that ending one job does not let the next one start.
    return sorted(found, key=_in_order_of_adding, reverse=True)


def _in_order_of_adding(job: JobId) -> tuple[int, int]:
    return job.added, job.number


class Batch(Change, frozen=True):
    """It returns how many of its jobs it has changed. Others have changed the rest meanwhile."""

    jobs: Sequence[JobId]
    wanted: TaskFilter
    lacking: Collection[str]

    def ids(self) -> Collection[str]:
        return {job.task_id for job in self.jobs}


class RetryBatch(Batch, frozen=True):
    def apply(self, tx: Transaction) -> int:
        found = tx.read_jobs(self.jobs, [Stage.FAILED])
        return sum(steering.retry(tx, task, job) for task, job in found)


class CancelBatch(Batch, frozen=True):
    def apply(self, tx: Transaction) -> int:
        tx.write()
        whole = {job.task_id for job in self.jobs if job.number == WHOLE_TASK}
        ids = TaskQueries(tx.session, tx.now, self.lacking).among(whole, self.wanted)
        found = tx.read_jobs([job for job in self.jobs if job.number != WHOLE_TASK], _UNFINISHED)
        return _remove(tx, ids) + sum(steering.interrupt(tx, task, job) for task, job in found)


class CancelNewcomers(Batch, frozen=True):
    """For a family that grows. Finding its new members and locking them are one transaction."""

    def apply(self, tx: Transaction) -> int:
        tx.begin()
        tx.write()
        queries = TaskQueries(tx.session, tx.now, self.lacking)
        found = queries.rows(TaskId, self.wanted, "one_shot = TRUE AND app IS NULL", BATCH)
        tx.lock(ids := [task.id for task in found])
        return _remove(tx, ids)


def _remove(tx: Transaction, ids: Collection[str]) -> int:
    tasks = [task for task in map(tx.task, ids) if task and task.phase != REMOVED]
    tx.read_failed_jobs([task for task in tasks if task.ended])
    for task in tasks:
        steering.Cancel(task.id).apply(tx)
    return len(tasks)
