"""Calling the store from the loop, which must not wait for it."""

import functools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar, TypeVarTuple

import trio

from actors._clock import Clock, thread_at_work
from actors._db.database import Database
from actors._engine.local_code import resolve
from actors._node.interpreter_lock import quick_switching
from actors._run.worker import Call, Worker

T = TypeVar("T")
Args = TypeVarTuple("Args")

JOIN_TIMEOUT = 1


class StoreThreads:
    """Runs calls to a durable store in threads, and calls to the store in memory on the loop.

    A call that is cancelled leaves its thread to finish alone.
    """

    def __init__(self, database: Database, clock: Clock) -> None:
        self._durable = database.durable
        self._clock = clock
        # The writer thread lives as long as the scheduler. That is quicker than a thread for each
        # write, and works in an `atexit` hook, where Python 3.12 starts no new thread.
        self._writer = Worker()
        self._threads: list[threading.Thread] = []
        if database.durable:
            self.start(self._writer.serve, "actors store")

    def start(self, function: Callable[[], object], name: str) -> None:
        """Start a thread that ends by itself, at the latest when the store is closed."""
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(thread := threading.Thread(target=function, name=name, daemon=True))
        thread.start()

    def start_write(self, function: Callable[[], object]) -> Call:
        """Hand a write to the writer thread, which wakes while the caller gets to `wait_for`."""
        return self._writer.submit(quick_switching()(function))

    async def wait_for(self, write: Call) -> None:
        with thread_at_work(self._clock):
            await write.reply()

    async def write(self, function: Callable[[], object]) -> None:
        if self._durable:
            await self.wait_for(self.start_write(function))
        else:
            function()

    async def call(
        self,
        function: Callable[[*Args], T],
        *args: *Args,
        limiter: trio.CapacityLimiter | None = None,
    ) -> T:
        if self._durable:
            return await self.in_thread(function, *args, limiter=limiter)
        await trio.lowlevel.checkpoint()
        return function(*args)

    async def in_thread(
        self,
        function: Callable[[*Args], T],
        *args: *Args,
        limiter: trio.CapacityLimiter | None = None,
    ) -> T:
        with thread_at_work(self._clock):
            return await trio.to_thread.run_sync(
                function,
                *args,
                abandon_on_cancel=True,
                # Avoid trio's default limiter, which the application's own threads may have filled.
                limiter=limiter or trio.CapacityLimiter(math.inf),
                thread_name="actors store",
            )

    def read_blocking(self, function: Callable[[], T], timeout: float) -> T:
        """Read for a caller that cannot await. Raises `TimeoutError` after `timeout` seconds."""
        if not self._durable:
            return function()
        future: Future[T] = Future()
        start_thread(functools.partial(resolve, future, function))
        return future.result(timeout)

    def close(self) -> None:
        self._writer.close()

    async def join(self) -> None:
        """Wait for the threads after `close`. One that waits for a silent server is left behind."""
        if self._threads:
            with trio.CancelScope(shield=True):
                await self.in_thread(self._join, time.monotonic() + JOIN_TIMEOUT)

    def _join(self, deadline: float) -> None:
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))


def start_thread(function: Callable[[], object]) -> None:
    trio.lowlevel.start_thread_soon(function, lambda _: None, "actors call")
