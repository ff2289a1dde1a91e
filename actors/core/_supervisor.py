"""An actor that owns a nursery of children, and restarts them by a strategy."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextvars import Context
from enum import StrEnum
from typing import Any

import trio

from actors._errors import ActorsError
from actors._values import Duration, choice, duration, integer
from actors.core._actor import Actor, Child, Restart
from actors.core._dispatcher import Line
from actors.core._slot import Slot, logger

MAX_BACKOFF_FACTOR = 100
"""The wait before a restart doubles up to this many times the first."""


class TooManyRestarts(ActorsError):
    """A supervisor gave up. The failure that broke its budget is the `__cause__`."""


class Strategy(StrEnum):
    """Which children a failure restarts."""

    ONE_FOR_ONE = "one_for_one"  # Only the child that failed.
    ONE_FOR_ALL = "one_for_all"  # All children.
    REST_FOR_ONE = "rest_for_one"  # That child, and those that started after it.


class Intensity:
    """Counts failures in a sliding window, separately for each key."""

    def __init__(self, within: float) -> None:
        self.within = within
        self._failures: dict[Hashable, deque[float]] = {}  # Ordered by their latest failure.

    def record(self, key: Hashable) -> int:
        """Note a failure now, and return how many `key` has had within the window."""
        now = trio.current_time()
        times = self._failures.pop(key, None) or deque()
        times.append(now)
        self._failures[key] = times
        while times[0] < now - self.within:
            times.popleft()
        while self._failures[oldest := next(iter(self._failures))][-1] < now - self.within:
            del self._failures[oldest]
        return len(times)

    def forget(self, key: Hashable) -> None:
        self._failures.pop(key, None)


class Supervisor(Actor[Any]):
    """Starts its children in order, restarts them when they end, and stops them in reverse.

    The first restart is immediate; the next waits `backoff`, and each further one twice as long.
    With more than `max_restarts` within `within` (of one child, under `one_for_one`), the
    supervisor stops its children and fails with `TooManyRestarts`. If it is restarted, so is its
    subtree, and every mailbox there keeps its mail.
    """

    shutdown = math.inf  # Each child has a limit of its own.

    _lines: tuple[Line, Line]
    """Where its children queue for a turn: one line for single messages, and one for batches."""

    def __init__(
        self,
        *children: Child[Any],
        strategy: Strategy | str = Strategy.ONE_FOR_ONE,
        max_restarts: int | None = 3,
        within: Duration = 5,
        backoff: Duration = 0.01,
    ) -> None:
        self._first_children = {child.name: child for child in children}
        if len(self._first_children) < len(children):
            raise ValueError(f"each child needs a name of its own, but these are {children}")
        self._strategy = choice(Strategy, strategy, "strategy")
        self._budget = None if max_restarts is None else integer(max_restarts, "max_restarts", 0)
        self._intensity = Intensity(duration(within, "within").total_seconds())
        self._backoff = duration(backoff, "backoff", zero=True).total_seconds()
        self._nursery: trio.Nursery | None = None
        self._early_jobs: list[Callable[[trio.Nursery], None]] = []
        self._spare_slots: list[Slot] = []
        self._restarting = trio.Lock()
        self._stopped_for_good: set[Child[Any]] = set()
        self._leaving: dict[Child[Any], trio.Event] = {}

    def started(self) -> None:
        assert self.mailbox._supervisor is not None
        self._lines = self.mailbox._supervisor._lines
        self.spawn(self._hold_nursery)
        children = self.mailbox._children = self.mailbox._children or {}
        for child in list(children.values()):
            if self.mailbox.restarts and child.restart is Restart.TEMPORARY:
                self._remove(child)
        if not self.mailbox.restarts:
            children = self.mailbox._children = self._first_children | children
        self._start_all(list(children.values()))

    async def stopping(self) -> None:
        await self.stop_children(reversed(list(self.mailbox.children.values())))

    async def stop_children(
        self, children: Iterable[Child[Any]], *, together: bool = False
    ) -> None:
        """Stop children for good: one after another, or all at once."""
        children = list(children)
        for child in children:
            if child not in self._stopped_for_good:
                self._stopped_for_good.add(child)
                child._ask_to_stop()
            if not together:
                await self._wait_until_gone(child)
        for child in children:
            await self._wait_until_gone(child)

    async def _wait_until_gone(self, child: Child[Any]) -> None:
        if child._actor is not None:
            await self._leaving.setdefault(child, trio.Event()).wait()

    async def _hold_nursery(self) -> None:
        async with trio.open_nursery() as self._nursery:
            while self._early_jobs:
                self._early_jobs.pop(0)(self._nursery)
            await trio.sleep_forever()

    def _start_soon(self, job: Callable[..., Awaitable[None]], *args: object, name: str) -> None:
        if self._nursery is not None:
            # A job must not inherit the context variables of whoever sent the last message.
            Context().run(self._nursery.start_soon, job, *args, name=name)
        else:  # The nursery opens on the loop's next pass, but the children start at once.
            self._early_jobs.append(lambda nursery: nursery.start_soon(job, *args, name=name))

    def _start_all(self, children: Iterable[Child[Any]]) -> None:
        for child in children:
            down = child._actor is None and not child.closed
            if down and self.mailbox.running and child not in self._stopped_for_good:
                child._start(self)

    def _child_ended(self, child: Child[Any], error: BaseException | None) -> None:
        if error is not None:
            logger.error("the actor %r failed: %r", child.name, error, exc_info=error)
        restart = child.restart
        if (restart is Restart.TRANSIENT and error is None) or restart is Restart.TEMPORARY:
            self._remove(child)
        elif child not in self._stopped_for_good:
            self._restart_or_give_up(child, error)

    def _restart_or_give_up(self, child: Child[Any], error: BaseException | None) -> None:
        alone = self._strategy is Strategy.ONE_FOR_ONE
        count = self._intensity.record(child.name if alone else None)
        if self._budget is not None and count > self._budget:
            failure = TooManyRestarts(
                f"{self.mailbox.name!r} gave up: {child.name!r} ended, and that makes {count} "
                f"restarts within {self._intensity.within:g} s"
            )
            failure.__cause__ = error
            self._stopped_for_good.add(child)
            self.spawn(self._give_up, failure)
            return
        child.restarts += 1
        pause = 0 if count == 1 else self._backoff * min(2 ** (count - 2), MAX_BACKOFF_FACTOR)
        self.spawn(self._restart_alone if alone else self._restart_with_siblings, child, pause)

    async def _give_up(self, failure: TooManyRestarts) -> None:
        await Supervisor.stopping(self)
        self.mailbox.fail(failure)

    async def _restart_alone(self, child: Child[Any], pause: float) -> None:
        await self._wait_until_gone(child)
        await trio.sleep(pause)
        self._start_all([child])

    async def _restart_with_siblings(self, failed: Child[Any], pause: float) -> None:
        async with self._restarting:
            covered = list(self.mailbox.children.values())
            if failed.running or failed.closed:  # A sibling's restart has dealt with this child.
                return
            if self._strategy is Strategy.REST_FOR_ONE:
                covered = covered[covered.index(failed) :]
            for child in reversed(covered):
                if child.running and child not in self._stopped_for_good:
                    child.restarts += 1
                    child._ask_to_stop()
                await self._wait_until_gone(child)
                if child.restart is Restart.TEMPORARY:
                    self._remove(child)
            await trio.sleep(pause)
            self._start_all(covered)

    def _remove(self, child: Child[Any]) -> None:
        if child._factory is not None:
            assert self.mailbox._children is not None
            del self.mailbox._children[child.name]
            child._close()
