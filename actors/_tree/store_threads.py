"""Calling the store from the loop, which must not wait for it."""

import functools
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar, TypeVarTuple

import trio

from actors._clock import Clock, thread_at_work
from actors._gateway.user_calls import resolve
from actors._run.worker import Worker
from actors.stores._contract import Store

T = TypeVar("T")
Args = TypeVarTuple("Args")


class StoreThreads:
    """A store that cannot block is called on the loop. Cancelling leaves a thread to end alone."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        # It lives as long as the scheduler. That is quicker than a thread for each write, and
        # works in an `atexit` hook, where Python 3.12 starts no new one.
        self._writer = Worker()
        if store.durable:
            threading.Thread(target=self._writer.serve, name="actors store", daemon=True).start()

    async def write(self, function: Callable[[*Args], T], *args: *Args) -> T:
        if not self._store.durable:
            return function(*args)
        with thread_at_work(self._clock):
            result: T = await self._writer.submit(function, *args).reply()
            return result

    async def read(
        self,
        function: Callable[[*Args], T],
        *args: *Args,
        limiter: trio.CapacityLimiter | None = None,
        scans: bool = False,
    ) -> T:
        """`scans` says that it may go through all rows."""
        if self._store.durable or (scans and self._store._scans_long()):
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
                # Never trio's default limiter, whose places the host's own threads may all have.
                limiter=limiter or trio.CapacityLimiter(math.inf),
                thread_name="actors store",
            )

    def read_blocking(self, function: Callable[[], T], timeout: float) -> T:
        """For a caller that cannot await. It raises `TimeoutError` rather than wait long."""
        if not self._store.durable:
            return function()
        future: Future[T] = Future()
        start_thread(functools.partial(resolve, future, function))
        return future.result(timeout)

    def close(self) -> None:
        self._writer.close()


def start_thread(function: Callable[[], object]) -> None:
    trio.lowlevel.start_thread_soon(function, lambda _: None, "actors call")
