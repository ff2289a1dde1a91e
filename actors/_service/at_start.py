"""The tasks that run once at each start."""

import contextlib
from collections.abc import Iterable, Sequence

import attrs

from actors import Scheduler, Status, UnknownTask
from actors._schedules.once import AtStart
from actors._service.declaring import Entry

# A queued one still has the run of an earlier start before it.
_LEFT_ALONE = (Status.PAUSED, Status.SUSPENDED, Status.RETIRED, Status.QUEUED)


@attrs.frozen
class StartingRuns:
    """Also a plug-in, for after the one that declares the tasks."""

    ids: Sequence[str]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "StartingRuns":
        return cls([entry.id for entry in entries if isinstance(entry.spec.schedule, AtStart)])

    async def __call__(self, scheduler: Scheduler) -> None:
        for task_id in self.ids:
            with contextlib.suppress(UnknownTask):  # it was refused, and that has been reported
                task = await scheduler.get(task_id)
                if isinstance(task.schedule, AtStart) and task.status not in _LEFT_ALONE:
                    await scheduler.run_now(task_id)
