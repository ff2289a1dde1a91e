"""The synchronous store on an async connection: work in a thread, statements on the loop."""

import asyncio
import contextvars
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from actors._loops.cancels import wait_through_cancels

T = TypeVar("T")

current: contextvars.ContextVar["Relay"] = contextvars.ContextVar("actors relay")
"""Set in the thread that does a call's work."""

_locks: weakref.WeakValueDictionary[int, asyncio.Lock] = weakref.WeakValueDictionary()
"""A lock for each connection in use, by its `id`.

Concurrent calls would mix up their savepoints.
"""


class Relay:
    """One call of a client, on one connection or session."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self._loop = asyncio.get_running_loop()
        self._cancelled = False
        # The statement under way, if it may be cancelled.
        self._statement: asyncio.Task[Any] | None = None

    async def run(self, work: Callable[[], T]) -> T:
        """Run `work` in a thread. If cancelled, first wait until the work has rolled back."""
        async with _locks.setdefault(id(self.connection), asyncio.Lock()):
            outcome = Future[T]()
            ended = self._loop.create_future()

            def in_thread() -> None:
                current.set(self)
                try:
                    outcome.set_result(work())
                except BaseException as error:
                    outcome.set_exception(error)
                self._loop.call_soon_threadsafe(ended.set_result, None)

            # Use a new thread: in a pool, calls that wait for a lock could starve the lock's
            # holder.
            run = contextvars.copy_context().run
            thread = threading.Thread(target=run, args=[in_thread], name="actors call", daemon=True)
            thread.start()
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError:
                self._cancelled = True
                # Cancel it only once, or the driver could not clean up.
                if self._statement is not None:
                    self._statement.cancel()
                await wait_through_cancels(ended)
                raise
            finally:
                if ended.done():
                    thread.join()
        return outcome.result()

    def call(self, start: Callable[[], Awaitable[T]], *, cancellable: bool = False) -> T:
        """Await something on the loop, and return its result. Call this from the work's thread."""
        return asyncio.run_coroutine_threadsafe(self._call(start, cancellable), self._loop).result()

    async def _call(self, start: Callable[[], Awaitable[T]], cancellable: bool) -> T:
        if not cancellable:
            return await start()
        if self._cancelled:
            raise asyncio.CancelledError
        self._statement = asyncio.current_task()
        try:
            return await start()
        finally:
            self._statement = None
