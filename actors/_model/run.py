"""An attempt that has ended, as the rules record it."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import astuple

from actors._model.enums import Outcome
from actors._model.reports import RunRecord
from actors._tasks.keys import key_of


class Run(Struct, frozen=True, gc=False):
    """It reads like a `RunRecord`, and is ten times quicker to make. Most are never looked at."""

    task_id: str
    scheduled_for: datetime
    attempt: int
    started_at: datetime
    finished_at: datetime
    outcome: Outcome
    node: str
    error: str | None
    traceback: str | None
    output: str | None
    order: int  # of its task
    number: int  # of its occurrence

    @property
    def key(self) -> str:
        return key_of(self.task_id, self.scheduled_for, self.order, self.number)


def as_record(run: Run | RunRecord) -> RunRecord:
    return RunRecord(*astuple(run)[:-2], key=run.key) if isinstance(run, Run) else run  # type: ignore[misc]
