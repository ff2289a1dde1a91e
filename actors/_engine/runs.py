"""A run that a node has claimed."""

from datetime import datetime

from msgspec import Struct

from actors._db.tables import JobRow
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


class Run(Lease, frozen=True, gc=False):
    """All that an attempt needs. Times are microseconds."""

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
    trace: str | None = None
    apart: bool = False
    inputs: Inputs = NO_INPUTS
    schedule: Schedule | None = None  # A command is told its time in the schedule's zone.
    pinned: bool = False  # Its data is not the task's.

    @property
    def due(self) -> datetime:
        return moment(self.scheduled_for)

    @property
    def key(self) -> str:
        return key_of(self.task_id, self.due, self.added, self.number)
