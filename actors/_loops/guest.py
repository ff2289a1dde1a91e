"""trio as the guest of an asyncio loop. A thread can have one guest, so its users share it."""

import asyncio
import contextlib
import contextvars
import functools
import queue
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Generic, TypeVar, TypeVarTuple

import trio

from actors._loops.cancels import wait_through_cancels
from actors._loops.either_loop import refuse_gevent

T = TypeVar("T")
Args = TypeVarTuple("Args")


LEFTOVER_TIMEOUT = 1
"""Seconds for which a loop of our own waits for the tasks that are left on it at the end."""

THREAD_JOIN_TIMEOUT = 1

_thread_cache_lock = threading.Lock()


class _Current(threading.local):
    guest: "Guest | None" = None


_current = _Current()


class Guest:
    """One guest run of trio. It lasts from the first `join` to the last `leave`."""

    def __init__(self, loop: asyncio.AbstractEventLoop, clock: trio.abc.Clock | None) -> None:
        self.loop = loop
        self.users = 0
        self.ended: asyncio.Future[Any] = loop.create_future()
        self._released = trio.Event()
        context, on_interrupt = contextvars.Context(), signal.getsignal(signal.SIGINT)
        contextvars.Context().run(
            trio.lowlevel.start_guest_run,
            self._released.wait,
            run_sync_soon_threadsafe=functools.partial(loop.call_soon_threadsafe, context=context),
            run_sync_soon_not_threadsafe=functools.partial(loop.call_soon, context=context),
            done_callback=self._on_end,
            host_uses_signal_set_wakeup_fd=True,
            clock=clock,
        )
        # Ctrl+C stays with the host's handler.
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)

    async def leave(self) -> None:
        self.users -= 1
        if not self.users:
            self._released.set()
            await wait_through_cancels(self.ended)
            self.ended.result().unwrap()

    def _on_end(self, outcome: object) -> None:
        _current.guest = None
        _end_idle_threads()
        self.ended.set_result(outcome)


class TrioCall(Generic[T]):
    """A trio task for an asyncio caller, with a copy of the caller's context variables."""

    def __init__(self, guest: Guest, function: Callable[..., Awaitable[T]], *args: object) -> None:
        self.future: asyncio.Future[T] = guest.loop.create_future()
        self.scope = trio.CancelScope()
        context = contextvars.copy_context()
        trio.lowlevel.spawn_system_task(self._run, function, args, context=context)

    async def _run(self, function: Callable[..., Awaitable[T]], args: tuple[object, ...]) -> None:
        try:
            with self.scope:
                result = await function(*args)
                if not self.future.done():
                    self.future.set_result(result)
        except BaseException as error:
            if not self.future.done():
                self.future.set_exception(error)
        self.future.cancel()  # This does nothing if the future has its result.
        # This keeps trio awake for the caller's next call. Waking it takes two thread switches.
        await trio.lowlevel.cancel_shielded_checkpoint()


def host_loop() -> asyncio.AbstractEventLoop | None:
    return None if _current.guest is None else _current.guest.loop


async def join(clock: trio.abc.Clock | None = None) -> Guest:
    """The guest of the running loop, which is started if need be. Call its `leave` afterwards."""
    loop = asyncio.get_running_loop()
    while (guest := _current.guest) and guest.loop is loop and not guest.users:
        await asyncio.wait([guest.ended])
    if guest is None:
        refuse_gevent()
        if trio.lowlevel.in_trio_run():
            raise RuntimeError(
                "another library runs trio on this asyncio loop's thread, and a thread can run it "
                "only once: open the scheduler in a trio task, or use actors.background()"
            )
        guest = _current.guest = Guest(loop, clock)
    elif guest.loop is not loop:
        raise RuntimeError(
            "a scheduler is still open on another asyncio loop of this thread: leave its "
            "`async with` block before that loop ends"
        )
    guest.users += 1
    return guest


async def call(function: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
    """Await a trio function from an asyncio task, and pass a cancellation on to it."""
    guest = await join()
    trio_call = TrioCall(guest, function, *args)
    try:
        return await trio_call.future
    except asyncio.CancelledError:
        trio_call.scope.cancel()
        raise
    finally:
        await guest.leave()


@contextlib.contextmanager
def runner() -> Iterator[Callable[..., Any]]:
    """Give a function that runs trio functions on a new asyncio loop.

    `asyncio.run` will not do, since it waits for ever for a task that swallows its cancellation.
    """
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            yield lambda main, *args: loop.run_until_complete(_outlasting_cancels(main, *args))
        finally:
            if leftovers := asyncio.all_tasks(loop):
                for task in leftovers:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(leftovers, timeout=LEFTOVER_TIMEOUT))
            loop.run_until_complete(loop.shutdown_asyncgens())


async def _outlasting_cancels(main: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
    guest = await join()
    trio_call = TrioCall(guest, main, *args)
    try:
        await wait_through_cancels(trio_call.future, trio_call.scope.cancel)
        return trio_call.future.result()
    finally:
        await guest.leave()


def _end_idle_threads() -> None:
    """End the threads that trio keeps for reuse, which would outlive a guest by ten seconds."""
    # trio has no call for this. An idle thread ends when its wait for a job times out, so each
    # is given one last job while that timeout is zero.
    settings = trio.lowlevel.start_thread_soon.__globals__
    idle = sum(thread.name.startswith("Trio thread") for thread in threading.enumerate())
    if not idle or "IDLE_TIMEOUT" not in settings:
        return
    reported, all_reported = queue.SimpleQueue[threading.Thread](), threading.Event()

    def report() -> None:
        reported.put(threading.current_thread())
        all_reported.wait()  # Otherwise one thread would take all the jobs.

    with _thread_cache_lock:
        usual, settings["IDLE_TIMEOUT"] = settings["IDLE_TIMEOUT"], 0
        try:
            for _ in range(idle):
                trio.lowlevel.start_thread_soon(report, lambda _: None)
            threads = [reported.get() for _ in range(idle)]
            all_reported.set()
            for thread in threads:
                thread.join(THREAD_JOIN_TIMEOUT)
        except RuntimeError:  # The interpreter is exiting, and starts no more threads.
            all_reported.set()
        finally:
            settings["IDLE_TIMEOUT"] = usual
