"""A task with its open jobs, as it was at one moment. Nothing here is locked or changed."""

import functools
from collections.abc import Collection

from actors._db.session import Session
from actors._db.tables import GROUPS, JOBS, TASKS, GroupRow, JobRow, Row, Stage, State, TaskRow
from actors._engine.definitions import Definitions
from actors._engine.holds import Hold
from actors._engine.runs import Lease
from actors._engine.settling import FINISHED, REMOVED
from actors._model.enums import Status
from actors._model.times import NEVER
from actors._schedules import Schedule
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed

_PENDING = ("waiting", "retrying")


class TaskView:
    def __init__(self, row: TaskRow, jobs: list[JobRow], definitions: Definitions) -> None:
        self.row = row
        self.jobs = jobs
        self._definitions = definitions

    @functools.cached_property
    def definition(self) -> Definition:
        return self._definitions.of(self.row.definition)

    @functools.cached_property
    def schedule(self) -> Schedule:
        return self._definitions.packing.unpack_schedule(self.row.schedule)

    @functools.cached_property
    def data(self) -> Packed:
        return self._definitions.data_of(self.row)

    @property
    def is_damaged(self) -> bool:
        return (
            self.definition.problem is not None or self.row.definition in self._definitions.problems
        )

    @property
    def removed(self) -> bool:
        return bool(self.row.holds & Hold.REMOVED)

    @property
    def finished(self) -> bool:
        return self.row.phase in FINISHED

    @property
    def running(self) -> list[JobRow]:
        """The running jobs. A finished task has none, even if its jobs were read just earlier."""
        return [] if self.finished else [job for job in self.jobs if job.state == State.RUNNING]

    @property
    def startable(self) -> list[JobRow]:
        return [job for job in self.jobs if job.state not in (State.RUNNING, State.BLOCKED)]

    @property
    def due_at(self) -> int:
        """When the task next wants a run."""
        times = [job.due_at for job in self.startable if not self.finished]
        return min([*times, NEVER if self.row.wake_at is None else self.row.wake_at])

    def job_under(self, lease: Lease) -> JobRow | None:
        return next(filter(lease.is_on, self.running), None)

    def status(self, now: int, *, group_paused: bool = False, missing: bool = False) -> Status:
        if self.running:
            return Status.RUNNING
        if (phase := self.row.phase) not in _PENDING:
            return Status(phase) if phase in Status.__members__.values() else Status.MISSING
        if group_paused:
            return Status.PAUSED
        if missing:
            return Status.MISSING
        return Status.QUEUED if phase == "waiting" and self.due_at <= now else Status(phase)


def read_views(
    session: Session, ids: Collection[str], definitions: Definitions
) -> dict[str, TaskView]:
    jobs: dict[str, list[JobRow]] = {}
    for job in sorted(session.get(JOBS, [(each, Stage.OPEN) for each in ids]), key=JOBS.key_of):
        jobs.setdefault(job.task_id, []).append(job)
    rows = session.get(TASKS, [(each,) for each in ids])
    return {row.id: TaskView(row, jobs.get(row.id, []), definitions) for row in rows}


class Version(Row):
    id: str
    added: int
    ended: int
    phase: str


def version_of(task: TaskRow | Version) -> object:
    """Return a value that changes whenever a job ends, so that waiting callers check again."""
    return task.added, task.ended, task.phase in (*FINISHED, REMOVED)


def read_groups(session: Session) -> dict[str, GroupRow]:
    return {row.name: row for row in session.select(GROUPS, "TRUE")}
