"""Running a node of the service: for one tick, or as a worker of the parent process."""

import contextlib
import logging
import math
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import trio

from actors import EventKind, Scheduler, SchedulerClosed, Status, StoreError, TaskInfo
from actors._api.opening import opened
from actors._engine.retiring import Withdraw
from actors._loops.signals import receiving
from actors._node import messages
from actors._node.settings import Settings
from actors._service.at_start import StartingRuns
from actors._service.handover import ToParent, Usage
from actors._service.reloading import Reloader

if TYPE_CHECKING:
    from actors._service.shared_dashboard import SharedDashboard

logger = logging.getLogger("actors.service")


class Service:
    """Runs one node in this process. It is used as it is only where there are no workers."""

    _scheduler: Scheduler | None = None
    _nursery: trio.Nursery

    def __init__(self, options: dict[str, Any], reloader: Reloader) -> None:
        self._options: Any = options | {"plugins": [reloader, *options.get("plugins", ())]}
        self._reloader = reloader
        self._is_told_to_stop = False

    async def run(self) -> None:
        with receiving(signal.SIGINT, signal.SIGTERM) as signals:
            try:
                async with trio.open_nursery() as self._nursery:
                    self._nursery.start_soon(self._handle_signals, signals)
                    async with opened(Settings.of(self._options), gate=self._gate) as scheduler:
                        self._scheduler = scheduler
                        await self._serve(scheduler)
                    self._nursery.cancel_scope.cancel()
            except ExceptionGroup as group:
                # A lone error is unwrapped, so that the command can show its message.
                raise group.exceptions[0] if len(group.exceptions) == 1 else group from None

    async def _gate(self, scheduler: Scheduler) -> None:
        """Called when the node has joined its store. Plug-ins and runs wait for it to return."""

    async def _serve(self, scheduler: Scheduler) -> None:
        await self._announce(scheduler)
        await scheduler._root.wait_until_stopped()

    async def _announce(self, scheduler: Scheduler) -> None:
        """Ask for the runs that are due at the start, and log that the service is ready."""
        await StartingRuns(lambda: self._reloader.plan)(scheduler)
        logger.info("ready: %s, as node %s", self._reloader, scheduler.load().node)

    async def _handle_signals(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            action = "cancelling what still runs" if self._is_told_to_stop else "stopping"
            logger.info("%s: %s", signal.Signals(number).name, action)
            self._stop(at_once=self._is_told_to_stop)

    def _stop(self, at_once: bool = False) -> None:
        self._is_told_to_stop = True
        if self._scheduler is None:
            self._nursery.cancel_scope.cancel()
        else:
            self._scheduler._begin_stop(0 if at_once else None)


class OneTick(Service):
    """`actors run --once`, which runs what is due and then stops."""

    def __init__(self, options: dict[str, Any], reloader: Reloader) -> None:
        super().__init__(options | {"standby": True}, reloader)
        self._failed = False

    @property
    def succeeded(self) -> bool:
        """Whether every due job has run, and none has failed."""
        return not (self._failed or self._is_told_to_stop or self._reloader.problems)

    async def _serve(self, scheduler: Scheduler) -> None:
        async with scheduler.events() as events:
            await self._announce(scheduler)
            self._nursery.start_soon(self._run_due_and_stop, scheduler)
            # The events end when the scheduler stops, for whatever reason.
            async for event in events:
                self._failed |= event.kind in (EventKind.FAILED, EventKind.GAVE_UP)
        logger.info("stopped")

    async def _run_due_and_stop(self, scheduler: Scheduler) -> None:
        with contextlib.suppress(SchedulerClosed):
            await scheduler.run_due()
            # Run the on_give_up of a task that has just failed: the next tick may be a day away.
            if any(map(_is_alert, await scheduler.tasks(status=Status.QUEUED))):
                await scheduler.run_due()
            await scheduler.stop()


def _is_alert(task: TaskInfo) -> bool:
    """Recognise an `on_give_up` task by its data, since its class can put it in any group."""
    return task.data.keys() == {"task_id", "error"}


class WorkerService(Service):
    """A node that the service's parent process activates, pauses and retires."""

    def __init__(self, options: dict[str, Any], reloader: Reloader, parent: ToParent) -> None:
        super().__init__(options, reloader)
        self._parent, self._orders = parent, parent.orders
        self._options["plugins"] = plugins = [*options.get("plugins", ())]
        self._dashboard = _share_dashboard(plugins, parent)
        if self._orders.slot == 0:
            plugins.insert(0, reloader)
        if options.get("node") and self._orders.slots > 1:
            self._options["node"] = f"{options['node']}-{self._orders.slot + 1}"
        self._activated = trio.Event()
        self._took_over_at: datetime | None = None
        self._paused_at: datetime | None = None
        self._was_active = False
        # The lock makes `resume` and `retire` wait until the `pause` before them is complete.
        self._handover_lock = trio.StrictFIFOLock()

    async def _gate(self, scheduler: Scheduler) -> None:
        def in_order(handler: Callable[[Scheduler], Awaitable[None]]) -> Callable[[], None]:
            return lambda: self._nursery.start_soon(self._in_order, handler, scheduler)

        limiter = scheduler._node.limiter
        self._parent.listen(
            {
                "activate": self._activate,
                "pause": in_order(self._pause),
                "resume": in_order(self._resume),
                "retire": in_order(self._retire),
                "usage": lambda usage: limiter.send(messages.Usage(*usage[:2])),
                "refused": self._reloader.note_refusal,
                "stop": self._stop,
                **(self._dashboard.handlers if self._dashboard else {}),
            }
        )
        self._parent.send("ready", self._reloader.version)
        await self._activated.wait()

    def _activate(self, since: datetime | None) -> None:
        self._took_over_at = since
        self._activated.set()

    async def _serve(self, scheduler: Scheduler) -> None:
        # Jobs that fell due during the handover are not treated as missed.
        if self._took_over_at is not None:
            node = scheduler._node
            node.mode.since = node.membership.since = self._took_over_at
        if self._orders.is_first:
            await self._announce(scheduler)
        elif self._orders.replaces and self._orders.slot == 0:
            logger.info("reloaded: %s", self._reloader)
        self._parent.send("active")
        if self._orders.heartbeat:
            self._nursery.start_soon(self._report_health, scheduler)
        await scheduler._node.shutdown.wait_for_start(math.inf)
        if not self._is_told_to_stop:
            self._parent.send("stopped_by_task")
        await scheduler._root.wait_until_stopped()

    async def _handle_signals(self, signals: AsyncIterator[int]) -> None:
        """Stop gracefully, however many signals come.

        Only the parent escalates at a second signal, since a terminal or systemd may send the first
        to both processes.
        """
        async for _ in signals:
            self._stop()

    async def _report_health(self, scheduler: Scheduler) -> None:
        while True:
            self._parent.send("health", await scheduler.health())
            await trio.sleep(self._orders.heartbeat)

    # Being replaced

    async def _in_order(
        self, handler: Callable[[Scheduler], Awaitable[None]], scheduler: Scheduler
    ) -> None:
        async with self._handover_lock:
            with contextlib.suppress(SchedulerClosed):
                await handler(scheduler)

    async def _pause(self, scheduler: Scheduler) -> None:
        self._was_active, self._paused_at = scheduler._active, scheduler.now()
        self._reloader.is_paused = True
        await scheduler.standby()
        # Wait for a claim that is under way.
        await scheduler._ask(scheduler._node.limiter, messages.Flush())
        # If this fails, removed tasks are retired later, when this node has left.
        with contextlib.suppress(StoreError):
            await scheduler._change(Withdraw(scheduler._node.settings.app))
        self._report_usage(scheduler)

    async def _resume(self, scheduler: Scheduler) -> None:
        self._paused_at = None
        self._parent.send("usage", Usage())
        self._reloader.resume()
        if self._was_active:
            await scheduler.activate()

    async def _retire(self, scheduler: Scheduler) -> None:
        """Let the runs finish, report each token that they free to the new worker, and stop."""
        node = scheduler._node
        node.membership.problems = ()
        if self._dashboard:
            self._dashboard.stop_serving()
        while runs := node.tokens.out:
            node.pool.close_idle()
            self._report_usage(scheduler)
            await scheduler._ask(node.limiter, messages.Drain(except_tokens=runs - 1))
        self._report_usage(scheduler)
        self._stop()

    def _report_usage(self, scheduler: Scheduler) -> None:
        tokens = scheduler._node.tokens
        self._parent.send("usage", Usage(dict(tokens.by_group), tokens.processes, self._paused_at))


def _share_dashboard(plugins: list[Any], parent: ToParent) -> "SharedDashboard | None":
    """Replace the last `Dashboard` plug-in, which is that of `--web` if any, with a shared one."""
    web = sys.modules.get("actors.web")  # No plug-in can be a dashboard unless this is imported.
    found = [at for at, each in enumerate(plugins) if web and type(each) is web.Dashboard]
    if not found:
        return None
    from actors._service.shared_dashboard import SharedDashboard

    shared = plugins[found[-1]] = SharedDashboard(plugins[found[-1]], parent)
    return shared
