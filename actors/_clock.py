"""Wall clocks: the system's, and a virtual one for tests."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import trio

from actors import _values as values
from actors._loops.bridge import host_loop, on_trio
from actors._values import ZERO, Duration, Instant, instant

if TYPE_CHECKING:
    from trio.testing import MockClock

LONG_RUN = 5
"""Real seconds after which `advance` stops waiting for a run."""

HEAD_START = 0.0004
"""Seconds by which a sleep aims early, since the loop rounds it up to a millisecond.

A sleep that ends early yields to the loop until its time, which costs about 80 µs on average.
"""


@runtime_checkable
class Clock(Protocol):
    """Where a scheduler reads the wall time."""

    def now(self) -> datetime:
        """Return the time as an aware datetime. This is also called from other threads."""

    async def sleep_until(self, instant: datetime) -> None:
        """Return when `now()` has reached `instant`. Returning early is harmless."""


class SystemClock:
    """Real time, as `now` tells it: the machine's, or that of the store's server."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self.now = now

    async def sleep_until(self, instant: datetime) -> None:
        # Sleeps are short, because trio's clock notices neither a suspend nor a clock change.
        while (left := (instant - self.now()).total_seconds()) > 0:
            await trio.sleep(min(max(left - HEAD_START, 0), 1))


class Follower(Protocol):
    """A scheduler on a virtual clock."""

    async def _wait_until_idle(self, timeout: float) -> None: ...


class VirtualClock:
    """A wall clock for tests, which begins at `start`.

    On trio it follows trio's clock, such as `autojump_clock`. On asyncio it stands still until
    `advance` or `jump` moves it.
    """

    def __init__(self, start: Instant) -> None:
        self._start = instant(start, "start")
        self._source: trio.abc.Clock | None = None
        self._source_start = 0.0
        self._stands_still = False
        self._sleeps: dict[trio.CancelScope, datetime] = {}
        self._followers: weakref.WeakSet[Follower] = weakref.WeakSet()
        self.now()

    def now(self) -> datetime:
        """Return the virtual time."""
        if self._source is None:
            # A fixture may make the clock before a loop runs.
            if self._stands_still or not trio.lowlevel.in_trio_run():
                return self._start
            if host_loop() and _mock_clock() is None:
                self._stands_still = True
                return self._start
            self._source = trio.lowlevel.current_clock()
            self._source_start = self._source.current_time()
        return self._start + timedelta(0, self._source.current_time() - self._source_start)

    async def sleep_until(self, instant: datetime) -> None:
        """Return when the virtual time has reached `instant`."""
        await on_trio(self._sleep_until, instant)

    def jump(self, seconds: float) -> None:
        """Move the wall clock alone, forward or back, as a suspend or a correction does."""
        self._move(timedelta(seconds=seconds))

    async def advance(self, duration: Duration) -> None:
        """Move on through each due time on the way, and let its runs end before the next.

        A run that takes more than 5 real seconds goes on beside the later ones.
        """
        await on_trio(self._advance, values.duration(duration, "duration", zero=True))

    async def _sleep_until(self, instant: datetime) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        while (left := (instant - self.now()).total_seconds()) > 0:
            with trio.move_on_after(math.inf if self._stands_still else left) as sleep:
                self._sleeps[sleep] = instant
                try:
                    await trio.sleep_forever()
                finally:
                    del self._sleeps[sleep]

    async def _advance(self, span: timedelta) -> None:
        end = self.now() + span
        if (mock := _mock_clock()) and (mock.autojump_threshold < math.inf or _holds.get()[0]):
            # An autojump clock moves only when all tasks are blocked, so one more tiny sleep waits
            # for the runs that are due at `end`.
            await self._sleep_until(end)
            await trio.sleep_until(math.nextafter(trio.current_time(), math.inf))
            return
        await self._wait_until_idle()
        while (now := self.now()) < end:
            self._move(max(ZERO, min([end, *self._sleeps.values()]) - now))
            await self._wait_until_idle()

    async def _wait_until_idle(self) -> None:
        from trio.testing import wait_all_tasks_blocked

        for scheduler in list(self._followers):
            await wait_all_tasks_blocked()  # Let a timer that has woken send its message.
            await scheduler._wait_until_idle(LONG_RUN)
        await wait_all_tasks_blocked()  # Let the timers go to sleep until their next time.

    def _move(self, span: timedelta) -> None:
        self._start += span
        for sleep in self._sleeps:
            sleep.cancel()


_holds: trio.lowlevel.RunVar[tuple[int, float]] = trio.lowlevel.RunVar("holds", (0, math.inf))
"""How many threads are keeping virtual time still, and the autojump threshold to restore."""


def thread_at_work(clock: Clock) -> AbstractContextManager[None]:
    """Keep virtual time still while a thread works, since to trio the loop then looks idle."""
    return _holding(+1) if isinstance(clock, VirtualClock) else contextlib.nullcontext()


def thread_at_rest(clock: Clock) -> AbstractContextManager[None]:
    """Undo `thread_at_work` while that thread waits for the scheduler."""
    return _holding(-1) if isinstance(clock, VirtualClock) else contextlib.nullcontext()


@contextlib.contextmanager
def _holding(change: int) -> Iterator[None]:
    _count_holds(change)
    try:
        yield
    finally:
        _count_holds(-change)


def _count_holds(change: int) -> None:
    if source := _mock_clock():
        count, threshold = _holds.get()
        if count <= 0:
            threshold = source.autojump_threshold
        _holds.set((count + change, threshold))
        source.autojump_threshold = math.inf if count + change > 0 else threshold


def _mock_clock() -> "MockClock | None":
    from trio.testing import MockClock

    source = trio.lowlevel.current_clock()
    return source if isinstance(source, MockClock) else None
