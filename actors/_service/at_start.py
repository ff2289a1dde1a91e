"""The tasks that run once at each start."""

import contextlib
from collections.abc import Iterable, Sequence

import attrs

from actors import Scheduler, Status, UnknownTask
from actors._schedules.once import AtStart
from actors._service.declaring import Declaration

# These get no run at this start. A queued task still has the run from an earlier start to make.
_SKIPPED_STATUSES = (Status.PAUSED, Status.SUSPENDED, Status.RETIRED, Status.QUEUED)


@attrs.frozen
class StartingRuns:
    """Asks for one run of each task. As a plug-in, it must follow the one that declares them."""

    ids: Sequence[str]

    @classmethod
    def of(cls, declarations: Iterable[Declaration]) -> "StartingRuns":
        return cls([each.id for each in declarations if isinstance(each.spec.schedule, AtStart)])

    async def __call__(self, scheduler: Scheduler) -> None:
        for task_id in self.ids:
            with contextlib.suppress(UnknownTask):  # it was refused, and that has been reported
                task = await scheduler.get(task_id)
                if isinstance(task.schedule, AtStart) and task.status not in _SKIPPED_STATUSES:
                    await scheduler.run_now(task_id)
