"""`testing.run_due`: running a client's due tasks in a test, with no scheduler."""

import contextlib
import contextvars
import functools
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any, TypedDict, TypeVar, Unpack, overload

from actors import _values as values
from actors._api.async_client import AsyncClient
from actors._api.client import Client
from actors._api.serial_node import SerialNode
from actors._loops.bridge import Loop, LoopName, host_loop, on_trio, run_on
from actors._loops.either_loop import running_loop
from actors._model.reports import RunRecord
from actors._node.settings import Settings
from actors._run.host import Middleware
from actors._run.worker import LentThread
from actors._tasks.current import activity
from actors._values import Duration, Instant

R = TypeVar("R")
T = TypeVar("T")

MAX_RUNS = 10_000


class RunOptions(TypedDict, total=False):
    """The options of `open_scheduler` that concern a run."""

    shared: Mapping[str, Any]
    middleware: Iterable[Middleware]
    setup: str | None
    only_groups: Iterable[str] | None
    except_groups: Iterable[str]


@overload
def run_due(
    client: Client,
    until: Instant | Duration | None = None,
    *,
    loop: LoopName | None = None,
    max_runs: int = MAX_RUNS,
    **options: Unpack[RunOptions],
) -> list[RunRecord]: ...
@overload
def run_due(
    client: AsyncClient,
    until: Instant | Duration | None = None,
    *,
    max_runs: int = MAX_RUNS,
    **options: Unpack[RunOptions],
) -> Coroutine[Any, Any, list[RunRecord]]: ...
def run_due(
    client: Client | AsyncClient,
    until: Instant | Duration | None = None,
    *,
    loop: LoopName | None = None,
    max_runs: int = MAX_RUNS,
    **options: Unpack[RunOptions],
) -> list[RunRecord] | Coroutine[Any, Any, list[RunRecord]]:
    """Run what is due, follow-ups included, on the client's own connection. Return the runs.

    With `until`, an instant or a duration from now, simulated time passes through each due time up
    to then. Plain functions run in the calling thread, and async ones on `loop`, by default
    asyncio. With an `AsyncClient` the call is awaited, and async tasks run on the caller's loop.
    """
    if not isinstance(client, Client | AsyncClient):
        raise TypeError(
            f"run_due takes a client from actors.connect or actors.connect_async, not {client!r}. "
            "A scheduler in standby has a run_due of its own"
        )
    if activity.get() is not None:
        raise RuntimeError("a task cannot call run_due, which would wait for that task")
    values.refuse_unknown(options, RunOptions.__annotations__, "run_due")
    settings, end = Settings(**options), _end(until)  # type: ignore[arg-type]
    values.integer(max_runs, "max_runs", 1)
    if isinstance(client, AsyncClient):
        if loop is not None:
            raise TypeError("with an AsyncClient, tasks run on the caller's loop: leave out loop=")
        return _awaited(SerialNode(client, settings, end, max_runs))
    node = SerialNode(client._async, settings, end, max_runs)
    try:
        return _run_beside(values.choice(Loop, loop or Loop.ASYNCIO, "loop"), node.run)
    finally:
        node.abandon()  # Ctrl+C may have ended the wait while the node is still running.


async def _awaited(node: SerialNode) -> list[RunRecord]:
    return await on_trio(node.run, None)


def _end(until: Any) -> datetime | timedelta:
    if until is None:
        return values.ZERO
    if isinstance(until, str):
        with contextlib.suppress(ValueError):
            return values.duration(until, "until", zero=True)
    elif isinstance(until, timedelta | int | float):
        return values.duration(until, "until", zero=True)
    return values.instant(until, "until")


Main = Callable[[LentThread], Awaitable[T]]


def _run_beside(loop: Loop, main: Main[T]) -> T:
    """Run the trio function `main` on a loop in another thread, and lend it this thread."""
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
    """Like `_run_beside`, under `async_to_sync`.

    Only then does Django's async ORM find the thread that has the test's connection.
    """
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
                # Started here, the work inherits the context by which asgiref finds this thread.
                start()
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
