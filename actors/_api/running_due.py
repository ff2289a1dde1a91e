"""Running a client's due tasks for a test, with no scheduler."""

import contextlib
from collections.abc import Coroutine, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict, Unpack, overload

from actors import _values as values
from actors._api.async_client import AsyncClient
from actors._api.calling_thread import run_beside
from actors._api.client import Client
from actors._api.serial_node import SerialNode
from actors._loops.bridge import Loop, LoopName, on_trio
from actors._model.reports import RunRecord
from actors._node.settings import Settings
from actors._run.host import Middleware
from actors._tasks.current import activity
from actors._values import Duration, Instant

MAX_RUNS = 10_000


class RunOptions(TypedDict, total=False):
    """Those options of `open_scheduler` that concern a run."""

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

    With `until`, an instant or a duration from now, it goes through each due time up to that.
    Plain functions run in the calling thread, and async ones on `loop`, by default asyncio.
    With an `AsyncClient` it is awaited, and async tasks run on the caller's loop.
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
        return run_beside(values.choice(Loop, loop or Loop.ASYNCIO, "loop"), node.run)
    finally:
        node.abandon()  # if Ctrl+C has ended the wait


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
