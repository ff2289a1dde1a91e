"""A program that is nothing but its tasks."""

import signal
from collections.abc import AsyncIterator
from typing import Unpack

import trio

from actors._api.opening import opened
from actors._api.scheduler import Scheduler
from actors._loops.bridge import run_on
from actors._loops.signals import receiving
from actors._node.settings import SchedulerOptions, Settings
from actors._run.first_process import leave_orphans_to_a_parent
from actors._run.host import logger
from actors._tasks.spec import TaskSpec
from actors._tasks.task import TaskLike


def run(*declared: TaskLike | TaskSpec, **options: Unpack[SchedulerOptions]) -> None:
    """Run the tasks, as declared ones, until SIGINT or SIGTERM, or until one calls `stop`.

    The first signal starts the grace period, and a second ends it.
    """
    leave_orphans_to_a_parent()
    if declared:
        options["tasks"] = [*declared, *(options.get("tasks") or ())]
    settings = Settings.of(options)
    run_on(settings.loop, _serve, settings)


async def _serve(settings: Settings) -> None:
    with receiving(signal.SIGINT, signal.SIGTERM) as signals:
        async with opened(settings) as scheduler, trio.open_nursery() as nursery:
            nursery.start_soon(_stop_on, signals, scheduler)
            await scheduler._root.wait_until_stopped()
            nursery.cancel_scope.cancel()


async def _stop_on(signals: AsyncIterator[int], scheduler: Scheduler) -> None:
    async for number in signals:
        again = scheduler._node.shutdown.begun
        action = "cancelling what still runs" if again else "stopping"
        logger.info("%s: %s", signal.Signals(number).name, action)
        scheduler._begin_stop(0 if again else None)
