"""A run that a node has claimed."""

from collections.abc import Collection
from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from actors._db.tables import JobRow, State, StepRow, TaskRow
from actors._engine.transaction import Transaction
from actors._model.times import moment
from actors._schedules import Schedule
from actors._tasks.context import NO_INPUTS, Inputs
from actors._tasks.definition import Definition
from actors._tasks.keys import key_of
from actors._tasks.packing import Packed


class Lease(Struct, frozen=True, gc=False):
    """One node's right to one attempt. It counts only while the job's row shows this claim."""

    task_id: str
    added: int
    number: int
    claim: int
    limits: str | None

    @classmethod
    def of(cls, job: JobRow) -> "Lease":
        return Lease(job.task_id, job.added, job.number, job.claim or 0, job.limits)

    def is_on(self, job: JobRow) -> bool:
        return (job.claim, job.number, job.added) == (self.claim, self.number, self.added)


def leased(tx: Transaction, lease: Lease) -> tuple[TaskRow, JobRow] | None:
    """Return the lease's task and job, or `None` if the lease is no longer valid."""
    if (task := tx.task(lease.task_id)) is None:
        return None
    job = tx.job(task, lease.added, lease.number)
    return (task, job) if job and job.state == State.RUNNING and lease.is_on(job) else None


class Saved(Struct, frozen=True):
    """What earlier runs of a job have saved."""

    steps: list[StepRow]
    generation: int
    resumes: bool  # The attempt goes on after a wait.
    only_replays: bool  # The job is ending, and this run is only to find its undos.


class Addressee(Struct, frozen=True, gc=False):
    """The addressed actor on whose instance a run is made."""

    task_id: str
    added: int
    definition: Definition
    data: Packed
    is_actor: ClassVar[bool] = True


class Run(Lease, frozen=True, gc=False):
    """A claimed job, with everything that its attempt needs. Times are microseconds."""

    scheduled_for: int
    attempt: int
    retries: int
    failures: int
    definition: Definition
    data: Packed
    state: Packed
    keeps_result: bool
    group: str = "default"  # The group whose concurrency this run uses.
    holder: str = ""
    node: str = ""
    started_at: int = 0
    plain: bool = False
    headers: str | None = None
    apart: bool = False
    pooled: bool = False  # The run counts against the size of the pool.
    parent: str | None = None
    saved: Saved | None = None
    inputs: Inputs = NO_INPUTS
    schedule: Schedule | None = None  # A command is told its time in the schedule's zone.
    pinned: bool = False  # The job has its own data, and does not use its task's.
    actor: Addressee | None = None  # If this is set, `state` is the actor's state.
    held: Collection[str] = ()  # The addressed actors that the job's ancestors hold.
    is_actor: ClassVar[bool] = False

    @property
    def subject(self) -> "Addressee | Run":
        """The task that has the instance for this run."""
        return self.actor or self

    @property
    def actors(self) -> Collection[str]:
        """The actors whose calls have to wait for this run."""
        return self.held if self.actor is None else [*self.held, self.actor.task_id]

    @property
    def retries_left(self) -> int:
        return self.definition.options.retry.retries - self.retries

    @property
    def only_replays(self) -> bool:
        return self.saved is not None and self.saved.only_replays

    @property
    def begins_attempt(self) -> bool:
        return self.saved is None or not (self.saved.resumes or self.saved.only_replays)

    @property
    def due(self) -> datetime:
        return moment(self.scheduled_for)

    @property
    def key(self) -> str:
        return key_of(self.task_id, self.due, self.added, self.number)
