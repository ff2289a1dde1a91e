"""What the actors of one scheduler share: their addresses, the settings, and lasting state."""

import contextlib
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import trio

from actors._clock import Clock, SystemClock
from actors._db.database import Database
from actors._engine.intake import Intake
from actors._engine.local_code import Background
from actors._engine.store import Store
from actors._engine.transaction import NodeView
from actors._model.times import micros, span
from actors._node.directory import Directory
from actors._node.idle import IdleInstances
from actors._node.messages import CheckHealth, Due, Flush, Progressed
from actors._node.pool import WarmProcesses
from actors._node.settings import Settings
from actors._node.state import Membership, Mode, Startup, StoreStatus, Tokens
from actors._node.store_threads import StoreThreads, start_thread
from actors._node.subscribers import Subscribers
from actors._run.host import Host
from actors._run.secrets import secrets_of
from actors._run.shutdown import Shutdown
from actors._tasks.context import Context
from actors._values import EARLIEST
from actors.core import Child

FLUSH_PAUSE = 0.02

PRUNE_AFTER_RUNS = 1000
"""The store in memory is also pruned by count, at the latest after this many runs."""


class Node:
    """The state that a node's actors share. No actor owns it, so it outlives their restarts."""

    events: Child[Any]
    store_actor: Child[Any]
    leases: Child[Any]
    limiter: Child[Any]
    groups: Child[Any]
    timer: Child[Any]
    alerts: Child[Any]  # `alerts` and `monitor` exist only if the node has targets for alerts.
    monitor: Child[Any]

    def __init__(
        self, settings: Settings, database: Database, clock: Clock, get_scheduler: Callable[[], Any]
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.trio_token = trio.lowlevel.current_trio_token()
        self.background = Background(start_thread, self._on_call_ended)
        self.store = Store(database, clock.now, self.background)
        self.threads = StoreThreads(database, clock)
        self.shutdown = Shutdown(settings.grace.total_seconds())
        self.host = Host(
            clock=clock,
            packing=self.store.packing,
            intake=Intake(self.store.packing, settings.carry, imports=True),
            shutdown=self.shutdown,
            scheduler=get_scheduler,
            watch_progress=self._on_progress,
            change=lambda change: self.store_actor.ask(change),
            shared=settings.shared,
            middleware=settings.middleware,
            setup=settings.setup,
            secrets=secrets_of([*settings.alerts, *settings.plugins]),
        )
        self.pool = WarmProcesses(self.host, settings.pool)
        self.host.borrow_process = self.pool.borrow
        self.subscribers = Subscribers(settings.on_event)
        self.directory = Directory()
        self.idle = IdleInstances(clock)
        self.tokens = Tokens()
        self.mode = Mode()
        self.membership = Membership()
        self.store_status = StoreStatus()
        self.startup = Startup()
        self._prune_every = min(settings.keep / 10, timedelta(minutes=1))

    @property
    def start_cutoff(self) -> datetime:
        """Nothing that is due later than this may start."""
        may_run = self.mode.opened and self.membership.has_lease and not self.shutdown.begun
        return self.mode.start_cutoff if may_run else EARLIEST

    def due_by(self) -> datetime:
        return min(self.clock.now(), self.start_cutoff)

    def view(self) -> NodeView:
        membership, settings = self.membership, self.settings
        return NodeView(
            membership.identity,
            settings.node,
            start_cutoff=micros(self.start_cutoff),
            awake_since=micros(max(self.mode.since, membership.since)),
            sends_alerts=bool(settings.alerts),
            wait_for_locks=False,
            in_real_time=type(self.clock) is SystemClock,
            started_at=micros(membership.started_at),
            keep=span(settings.keep),
        )

    def notify_monitor(self) -> None:
        if self.settings.alerts:
            self.monitor.send(CheckHealth())

    def on_loop(self) -> bool:
        return trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token() is self.trio_token

    def should_prune(self, now: datetime, *, before_read: bool) -> bool:
        """Whether pruning is due. `before_read` means that somebody is about to read the store."""
        status = self.store_status
        if not self.store.database.durable and (before_read or status.unpruned >= PRUNE_AFTER_RUNS):
            return bool(status.unpruned) or now != status.pruned_at
        # The distance counts both ways, or a clock that was set back would hold pruning up.
        return status.is_pruning or abs(now - status.pruned_at) >= self._prune_every

    def _on_call_ended(self) -> None:
        """Pull again, since an import or a schedule has finished. Any thread may call this."""
        with contextlib.suppress(trio.RunFinishedError):
            self.trio_token.run_sync_soon(self.limiter.send, Due())

    def _on_progress(self, ctx: Context) -> None:
        def tell_actor() -> None:
            for actor in self.directory.actors_for(ctx.task_id):
                actor.send(Progressed(ctx))

        with contextlib.suppress(trio.RunFinishedError):
            self.trio_token.run_sync_soon(tell_actor)

    async def flush(self) -> None:
        """Wait until the changes sent so far are written, and their events delivered."""
        while not await self.store_actor.ask(Flush()):
            await trio.sleep(FLUSH_PAUSE)
        if self.events.running:
            await self.events.ask(Flush())
