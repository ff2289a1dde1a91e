"""The life of the service, from opening the scheduler to the signal that stops it."""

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


class Life:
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
    def went_well(self) -> bool:
        """Whether all that was due has run, and without a failure."""
        return not (self._failed or self._signalled or self._reloader.problems)

    async def live(self) -> None:
        with receiving(signal.SIGINT, signal.SIGTERM) as signals:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._obey, signals, nursery)
                    await self._serve(nursery)
                    nursery.cancel_scope.cancel()
            except ExceptionGroup as group:
                raise group.exceptions[0] if len(group.exceptions) == 1 else group from None
        logger.info("stopped")

    async def _serve(self, nursery: trio.Nursery) -> None:
        async with open_scheduler(**self._options) as scheduler, scheduler.events() as events:
            self._scheduler = scheduler
            await StartingRuns.of(self._reloader.entries)(scheduler)
            logger.info("ready: %s, as node %s", self._reloader, scheduler.load().node)
            self._systemd.notify("READY=1")
            nursery.start_soon(self._systemd.feed_watchdog, scheduler)
            if self._once:
                nursery.start_soon(_tick, scheduler)
            async for event in events:  # until the scheduler has stopped, whoever stopped it
                self._failed |= event.kind in (EventKind.FAILED, EventKind.GAVE_UP)

    async def _obey(self, signals: AsyncIterator[int], nursery: trio.Nursery) -> None:
        async for number in signals:
            again, self._signalled = self._signalled, True
            action = "cancelling what still runs" if again else "stopping"
            logger.info("%s: %s", signal.Signals(number).name, action)
            self._systemd.notify("STOPPING=1")
            if self._scheduler is None:
                nursery.cancel_scope.cancel()
            else:
                nursery.start_soon(self._scheduler.stop, 0 if again else None)


async def _tick(scheduler: Scheduler) -> None:
    with contextlib.suppress(SchedulerClosed):
        await scheduler.run_due()
        # An on_give_up fell due during the tick, and the next tick may be a day away.
        if any(map(_is_alert, await scheduler.tasks(status=Status.QUEUED))):
            await scheduler.run_due()
        await scheduler.stop()


def _is_alert(task: TaskInfo) -> bool:
    """By its data, since a class can name any group."""
    return task.data.keys() == {"task_id", "error"}
