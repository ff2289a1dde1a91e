"""An event loop in another thread, for which the calling thread makes the plain calls."""

import contextvars
import functools
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from actors._loops.bridge import Loop, host_loop, on_trio, run_on
from actors._loops.either_loop import running_loop
from actors._run.worker import LentThread

R = TypeVar("R")
T = TypeVar("T")
Main = Callable[[LentThread], Awaitable[T]]


def run_beside(loop: Loop, main: Main[T]) -> T:
    """Run the trio function `main`, which is given this thread to make calls in."""
    if loop is Loop.ASYNCIO and "asgiref.sync" in sys.modules and not running_loop():
        return _through_asgiref(main)
    lent, outcome = LentThread(), Future[T]()

    def run_loop() -> None:
        try:
            outcome.set_result(run_on(loop, main, lent))
        except BaseException as error:
            outcome.set_exception(error)

    run = functools.partial(contextvars.copy_context().run, run_loop)
    thread = threading.Thread(target=run, name="actors loop", daemon=True)
    try:
        return lent.serve(thread.start, outcome)
    finally:
        if outcome.done():
            thread.join()


def _through_asgiref(main: Main[T]) -> T:
    """Django's async ORM finds the thread that has the connection only under `async_to_sync`."""
    import asyncio

    from asgiref.sync import async_to_sync, sync_to_async

    under_way = set[asyncio.Task[Any]]()

    class ThroughAsgiref(LentThread):
        def post(self, call: Callable[[], object]) -> None:
            event_loop = host_loop()
            assert event_loop is not None
            under_way.add(task := event_loop.create_task(sync_to_async(call)()))
            task.add_done_callback(under_way.discard)

        def serve(self, start: Callable[[], object], outcome: Future[R]) -> R:
            async def start_and_wait() -> None:
                loop, ended = asyncio.get_running_loop(), asyncio.Event()
                outcome.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
                start()  # From here, so that the work finds this thread by its context.
                await ended.wait()

            async_to_sync(start_and_wait)()
            return outcome.result()

    lent = ThroughAsgiref()

    async def run() -> T:
        try:
            return await on_trio(main, lent)
        finally:
            await asyncio.gather(*under_way)

    return async_to_sync(run)()
