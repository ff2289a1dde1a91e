"""The tasks that run once at each start, or once for each boot."""

import contextlib
import os
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import attrs
import trio

from actors import Outcome, Scheduler, Status, TaskInfo, UnknownTask
from actors._schedules.once import AtBoot, AtStart
from actors._service.declaring import Plan

# These get no run at this start. A queued task still has the run from an earlier start to make.
_SKIPPED_STATUSES = (Status.PAUSED, Status.SUSPENDED, Status.RETIRED, Status.QUEUED)


@attrs.frozen
class StartingRuns:
    """Asks for one run of each task."""

    get_plan: Callable[[], Plan]
    declared: trio.Event | None = None  # to wait for, if another plug-in declares the tasks

    _runs_on_trio = True

    @property
    def ids(self) -> list[str]:
        """A task that is held back may be one too, which only the store can tell."""
        plan = self.get_plan()
        ids = [each.id for each in plan.declarations if isinstance(each.spec.schedule, AtStart)]
        return [*ids, *sorted(plan.held_ids.difference(ids))]

    async def __call__(self, scheduler: Scheduler) -> None:
        if self.declared is not None:
            await self.declared.wait()
        for task_id in self.ids:
            with contextlib.suppress(UnknownTask):  # it was refused, and that has been reported
                if _is_due(await scheduler.get(task_id)):
                    await scheduler.run_now(task_id)


def _is_due(task: TaskInfo) -> bool:
    if not isinstance(task.schedule, AtStart) or task.status in _SKIPPED_STATUSES:
        return False
    if not isinstance(task.schedule, AtBoot) or not (began := task.started_at or task.last_run):
        return True
    # Under cron, a server that is started at boot would have outlived the restart of the service.
    was_cut_off = not task.started_at and task.last_outcome in (Outcome.CANCELLED, Outcome.LOST)
    return was_cut_off or not timedelta() <= datetime.now(UTC) - began <= _uptime()


def _uptime() -> timedelta:
    """The age of process 1, which in a container is the container's own."""
    seconds = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    with contextlib.suppress(OSError):  # Only Linux has this file.
        ticks = Path("/proc/1/stat").read_bytes().rpartition(b")")[2].split()[19]
        seconds -= int(ticks) / os.sysconf("SC_CLK_TCK")
    return timedelta(seconds=seconds)
