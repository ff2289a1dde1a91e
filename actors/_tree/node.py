"""What the actors of one scheduler share: addresses, settings and a few switches."""

import logging
import os
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import trio

from actors._clock import Clock
from actors._gateway.gateway import StoreGateway
from actors._model.row import Row
from actors._run.shutdown import Shutdown
from actors._run.worker import Worker
from actors._tasks.spec import Intake
from actors._tree.messages import Flush, Refill, Request, Resync
from actors._tree.settings import Settings
from actors._tree.subscribers import Subscribers
from actors._values import EARLIEST, ZERO
from actors.core import Child, Question

if TYPE_CHECKING:
    from collections.abc import Callable

    from actors._api.scheduler import Scheduler

logger = logging.getLogger("actors")


class Node:
    """It belongs to no actor, so all of it outlives their restarts."""

    scheduler: "Scheduler"
    events: Child[Any]
    store: Child[Any]
    limiter: Child[Any]
    groups: Child[Any]
    timer: Child[Any]
    actor_for: "Callable[[Row], Child[Any]]"
    """The task's actor, started under its group's supervisor if it has none."""

    def __init__(self, settings: Settings, gateway: StoreGateway, clock: Clock) -> None:
        self.settings = settings
        self.gateway = gateway
        self.clock = clock
        self.trio_token = trio.lowlevel.current_trio_token()
        self.intake = Intake(gateway.packing, imports=True)
        self.subscribers = Subscribers(settings.on_event)
        self.shutdown = Shutdown()
        self.writer = Worker()
        """The thread that writes to a durable store."""
        self.tasks: dict[str, Child[Any]] = {}
        self.tokens: set[Request] = set()
        """Those that are out. The limiter's own memory would not hold the limit over a restart."""
        self.identity = new_identity()
        self.started_at = EARLIEST
        self.safe_until: dict[str, float] = {}
        """By identity: the monotonic time until which no other node takes its runs."""
        self.joined: Question[None] = Question(None)
        self.declared = trio.Event()
        self.plugins_started: Question[None] = Question(None)
        self.queue_length = 0
        self.store_fault: str | None = None
        self.pruned_at = EARLIEST
        self._prune_every = min(settings.keep / 10, timedelta(minutes=1)) * gateway.store.durable
        self.start_cutoff = EARLIEST
        """Nothing that is due later than this may start."""
        self.at_the_gate: set[Child[Any]] = set()
        """The tasks that are due, and wait for the start_cutoff to move."""
        self.awake_since = EARLIEST
        self._wanted_gate = EARLIEST
        self._has_lease = True
        self._open = False

    def on_loop(self) -> bool:
        return trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token() is self.trio_token

    def broadcast(self, message: object) -> None:
        for actor in self.tasks.values():
            actor.send(message)

    def due_by(self) -> datetime:
        return min(self.clock.now(), self.start_cutoff)

    def should_prune(self, now: datetime) -> bool:
        # The distance counts both ways, or a clock that was set back would hold pruning up.
        return abs(now - self.pruned_at) >= self._prune_every

    def open(self) -> None:
        self._open = True
        self._move_gate()

    def set_gate(self, start_cutoff: datetime) -> None:
        self._wanted_gate = start_cutoff
        self._move_gate()

    def set_lease(self, *, held: bool) -> None:
        self._has_lease = held
        self._move_gate()

    def begin_shutdown(self, grace: timedelta | None = None) -> None:
        self.shutdown.begin((self.settings.grace if grace is None else grace).total_seconds())
        self._move_gate()

    def interrupt(self) -> None:
        """Ctrl+C has landed in users' code, but is meant for the program."""
        self.begin_shutdown(ZERO if self.shutdown.begun else None)
        self.shutdown.interrupted.cancel()

    def _move_gate(self) -> None:
        before = self.start_cutoff
        may_run = self._open and self._has_lease and not self.shutdown.begun
        self.start_cutoff = self._wanted_gate if may_run else EARLIEST
        if self.start_cutoff > before:
            self.awake_since = self.clock.now()
            waiting, self.at_the_gate = self.at_the_gate, set()
            if self.gateway.store.durable:
                # More may be due than is cached. The cached tasks hear of their rows again.
                self.store.send(Refill())
            else:
                for actor in waiting:
                    actor.send(Resync())
                self.store.send(Flush())  # so that one asked for next waits for their turns


def new_identity() -> str:
    return os.urandom(8).hex()
