"""What the actors of one scheduler share: their addresses, the settings, and lasting state."""

import contextlib
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import trio

from actors._clock import Clock
from actors._gateway.gateway import StoreGateway
from actors._gateway.intake import Intake
from actors._gateway.user_calls import UserCalls
from actors._model.transaction import NodeView
from actors._run.host import Host
from actors._run.secrets import secrets_of
from actors._run.shutdown import Shutdown
from actors._tasks.context import Context
from actors._tree.directory import Directory
from actors._tree.messages import CodeChanged, Flush, Progressed
from actors._tree.settings import Settings
from actors._tree.state import Membership, Mode, Startup, StoreStatus, Tokens
from actors._tree.store_threads import StoreThreads, start_thread
from actors._tree.subscribers import Subscribers
from actors._values import EARLIEST
from actors.core import Child
from actors.stores._contract import Store

FLUSH_PAUSE = 0.02


class Node:
    """It belongs to no actor, so all of it outlives their restarts."""

    events: Child[Any]
    store: Child[Any]
    limiter: Child[Any]
    groups: Child[Any]
    timer: Child[Any]
    alerts: Child[Any]  # if it has targets

    def __init__(
        self, settings: Settings, store: Store, clock: Clock, get_scheduler: Callable[[], Any]
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.trio_token = trio.lowlevel.current_trio_token()
        self.user_calls = UserCalls(start_thread, self.code_changed)
        self.gateway = StoreGateway(store, clock.now, self.user_calls, self.code_changed)
        self.threads = StoreThreads(store, clock)
        self.shutdown = Shutdown(settings.grace.total_seconds())
        self.host = Host(
            clock=clock,
            packing=self.gateway.packing,
            intake=Intake(self.gateway.packing, imports=True),
            shutdown=self.shutdown,
            get_scheduler=get_scheduler,
            on_progress=self._on_progress,
            shared=settings.shared,
            middleware=settings.middleware,
            setup=settings.setup,
            secrets=secrets_of([*settings.alerts, *settings.plugins]),
        )
        self.subscribers = Subscribers(settings.on_event)
        self.directory = Directory()
        self.tokens = Tokens()
        self.mode = Mode()
        self.membership = Membership()
        self.store_status = StoreStatus()
        self.startup = Startup()
        self._prune_every = min(settings.keep / 10, timedelta(minutes=1)) * store.durable

    @property
    def start_cutoff(self) -> datetime:
        """Nothing that is due later than this may start."""
        may_run = self.mode.opened and self.membership.has_lease and not self.shutdown.begun
        return self.mode.start_cutoff if may_run else EARLIEST

    def due_by(self) -> datetime:
        return min(self.clock.now(), self.start_cutoff)

    def view(self) -> NodeView:
        membership = self.membership
        awake_since = max(self.mode.since, membership.since)
        packing, name = self.gateway.packing, self.settings.node
        return NodeView(
            packing,
            self.start_cutoff,
            awake_since,
            membership.identity,
            name,
            bool(self.settings.alerts),
        )

    def on_loop(self) -> bool:
        return trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token() is self.trio_token

    def should_prune(self, now: datetime) -> bool:
        # The distance counts both ways, or a clock that was set back would hold pruning up.
        return abs(now - self.store_status.pruned_at) >= self._prune_every

    def code_changed(self) -> None:
        """Any thread may call it."""
        with contextlib.suppress(trio.RunFinishedError):
            self.trio_token.run_sync_soon(self.store.send, CodeChanged())

    def _on_progress(self, ctx: Context) -> None:
        def tell_actor() -> None:
            if actor := self.directory.actors.get(ctx.task_id):
                actor.send(Progressed(ctx))

        with contextlib.suppress(trio.RunFinishedError):
            self.trio_token.run_sync_soon(tell_actor)

    async def flush(self) -> None:
        """Wait until the changes sent so far are written, and their events delivered."""
        while not await self.store.ask(Flush()):
            await trio.sleep(FLUSH_PAUSE)
        if self.events.running:
            await self.events.ask(Flush())
