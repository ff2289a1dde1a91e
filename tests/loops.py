"""Running an async test on trio or on asyncio, in virtual or in real time."""

import asyncio
import math
import signal

import trio
from trio.testing import MockClock

from actors._loops import guest


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Shares a clock with its trio guest. The clock leaps only when both loops are idle.

    Neither library has a public hook for that, so this reaches into both.
    """

    def __init__(self):
        self.clock = MockClock(autojump_threshold=0)
        self.clock._autojump = self._leap  # trio calls it when it is idle and no thread holds time
        super().__init__()

    def time(self):
        return self.clock.current_time()

    def _leap(self):
        if self._ready:
            return
        timers = [timer.when() - self.time() for timer in self._scheduled if not timer.cancelled()]
        seconds = min([trio.lowlevel.current_statistics().seconds_to_next_deadline, *timers])
        if 0 < seconds < math.inf:
            self.clock.jump(seconds)
            # A timer fires if it is before now plus this, and after months a nanosecond is lost.
            self._clock_resolution = math.ulp(self.time())


def run_on_trio_in_virtual_time(test, *, clock, instruments):
    return trio.run(test, clock=clock or MockClock(autojump_threshold=0))


def run_on_asyncio(test, new_loop=asyncio.new_event_loop):
    """Like `asyncio.run`. Whatever the loop would only log fails the test."""
    complaints = []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, said: complaints.append(said))
        cancel_at_timeout(asyncio.current_task())
        return await test()

    on_alarm = signal.getsignal(signal.SIGALRM)
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            result = runner.run(main())
    finally:
        signal.signal(signal.SIGALRM, on_alarm)
    assert complaints == []
    return result


def cancel_at_timeout(task):
    """pytest-timeout would raise in whichever callback runs, and the loop would go on for ever."""

    def on_alarm(*_):
        task.get_loop().call_soon_threadsafe(task.cancel, "the test has timed out")
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)  # ends pytest, if cancelling does not end the test

    signal.signal(signal.SIGALRM, on_alarm)


def run_on_asyncio_in_virtual_time(test):
    async def beside_a_guest():
        joined = await guest.join(asyncio.get_running_loop().clock)
        try:
            return await test()
        finally:
            await joined.leave()

    return run_on_asyncio(beside_a_guest, VirtualTimeLoop)
