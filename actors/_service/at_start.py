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
from actors._service.plan import Plan

# Tasks with these statuses get no run at this start. A queued task is among them because its run
# from an earlier start is still waiting.
_SKIPPED_STATUSES = (Status.PAUSED, Status.SUSPENDED, Status.RETIRED, Status.QUEUED)


@attrs.frozen
class StartingRuns:
    """The plug-in that asks for one run of each `at_start` task, and each due `at_boot` task."""

    get_plan: Callable[[], Plan]
    declared: trio.Event | None = None  # Set when another plug-in has declared the tasks.

    _runs_on_trio = True

    @property
    def ids(self) -> list[str]:
        """The ids to check. A held task is included, since only the store knows its schedule."""
        plan = self.get_plan()
        ids = [each.id for each in plan.declarations if isinstance(each.spec.schedule, AtStart)]
        return [*ids, *sorted(plan.held_ids.difference(ids))]

    async def __call__(self, scheduler: Scheduler) -> None:
        if self.declared is not None:
            await self.declared.wait()
        for task_id in self.ids:
            # The store refused the task, and that has been reported already.
            with contextlib.suppress(UnknownTask):
                if _is_due(await scheduler.get(task_id)):
                    await scheduler.run_now(task_id)


def _is_due(task: TaskInfo) -> bool:
    if not isinstance(task.schedule, AtStart) or task.status in _SKIPPED_STATUSES:
        return False
    if not isinstance(task.schedule, AtBoot) or not (began := task.started_at or task.last_run):
        return True
    # A run that a restart of the service cut off is repeated, because under cron a server that was
    # started at boot would still be running.
    was_cut_off = not task.started_at and task.last_outcome in (Outcome.CANCELLED, Outcome.LOST)
    return was_cut_off or not timedelta() <= datetime.now(UTC) - began <= _uptime()


def _uptime() -> timedelta:
    """Return the age of process 1, so that starting a container counts as a boot."""
    seconds = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    with contextlib.suppress(OSError):  # Only Linux has this file.
        ticks = Path("/proc/1/stat").read_bytes().rpartition(b")")[2].split()[19]
        seconds -= int(ticks) / os.sysconf("SC_CLK_TCK")
    return timedelta(seconds=seconds)
