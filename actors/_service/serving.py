"""Running the service, from opening the scheduler to the signal that stops it."""

import contextlib
import logging
import signal
from collections.abc import AsyncIterator
from typing import Any

import trio

from actors import EventKind, Scheduler, SchedulerClosed, Status, TaskInfo, open_scheduler
from actors._loops.signals import receiving
from actors._service.at_start import StartingRuns
from actors._service.reloading import Reloader
from actors._service.systemd import Systemd

logger = logging.getLogger("actors.service")


class ServiceRunner:
    def __init__(self, options: dict[str, Any], reloader: Reloader, *, once: bool) -> None:
        self._options: dict[str, Any] = options | {
            "plugins": [reloader, *options.get("plugins", ())]
        }
        if once:
            self._options["standby"] = True
        self._reloader = reloader
        self._once = once
        self._systemd = Systemd()
        self._scheduler: Scheduler | None = None
        self._failed = False
        self._signalled = False

    @property
    def succeeded(self) -> bool:
        """Whether all that was due has run, and without a failure."""
        return not (self._failed or self._signalled or self._reloader.problems)

    async def run(self) -> None:
        with receiving(signal.SIGINT, signal.SIGTERM) as signals:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._handle_signals, signals, nursery)
                    await self._serve(nursery)
                    nursery.cancel_scope.cancel()
            except ExceptionGroup as group:
                raise group.exceptions[0] if len(group.exceptions) == 1 else group from None
        logger.info("stopped")

    async def _serve(self, nursery: trio.Nursery) -> None:
        async with open_scheduler(**self._options) as scheduler, scheduler.events() as events:
            self._scheduler = scheduler
            await StartingRuns(lambda: self._reloader.plan)(scheduler)
            logger.info("ready: %s, as node %s", self._reloader, scheduler.load().node)
            self._systemd.notify("READY=1")
            nursery.start_soon(self._systemd.feed_watchdog, scheduler)
            if self._once:
                nursery.start_soon(_run_due_and_stop, scheduler)
            async for event in events:  # until the scheduler has stopped, whoever stopped it
                self._failed |= event.kind in (EventKind.FAILED, EventKind.GAVE_UP)

    async def _handle_signals(self, signals: AsyncIterator[int], nursery: trio.Nursery) -> None:
        async for number in signals:
            again, self._signalled = self._signalled, True
            action = "cancelling what still runs" if again else "stopping"
            logger.info("%s: %s", signal.Signals(number).name, action)
            self._systemd.notify("STOPPING=1")
            if self._scheduler is None:
                nursery.cancel_scope.cancel()
            else:
                nursery.start_soon(self._scheduler.stop, 0 if again else None)


async def _run_due_and_stop(scheduler: Scheduler) -> None:
    with contextlib.suppress(SchedulerClosed):
        await scheduler.run_due()
        # Run the on_give_up of a task that has just failed: the next --once may be a day away.
        if any(map(_is_alert, await scheduler.tasks(status=Status.QUEUED))):
            await scheduler.run_due()
        await scheduler.stop()


def _is_alert(task: TaskInfo) -> bool:
    """An alert is recognised by its data, since its class can put it in any group."""
    return task.data.keys() == {"task_id", "error"}
