"""Helpers for code that may run on trio or on asyncio. They load neither loop for the other."""

import contextlib
import math
import sys
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal


def running_loop() -> Literal["trio", "asyncio"] | None:
    if (trio := sys.modules.get("trio")) and trio.lowlevel.in_trio_task():
        return "trio"
    if asyncio := sys.modules.get("asyncio"):
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop()
            return "asyncio"
    return None


def refuse_gevent() -> None:
    """Raise under gevent, which removes the `epoll` and `kqueue` that trio waits with."""
    if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("select"):
        raise RuntimeError(
            "tasks cannot run in a process that gevent has patched, as under `gunicorn -k gevent`. "
            "Add them here with a client, actors.connect(url), and run them in a separate worker, "
            "with `actors run --store URL`"
        )


async def until_done(future: Future[Any], seconds: float | None = None) -> bool:
    """Wait for a thread's future, and return whether it is done in time.

    Neither a timeout nor a cancellation cancels the future.
    """
    await (_on_trio if running_loop() == "trio" else _on_asyncio)(future, seconds)
    return future.done()


async def _on_trio(future: Future[Any], seconds: float | None) -> None:
    import trio

    done = trio.Event()
    _call_when_done(future, trio.lowlevel.current_trio_token().run_sync_soon, done.set)
    with trio.move_on_after(math.inf if seconds is None else seconds):
        await done.wait()


async def _on_asyncio(future: Future[Any], seconds: float | None) -> None:
    import asyncio

    done = asyncio.Event()
    _call_when_done(future, asyncio.get_running_loop().call_soon_threadsafe, done.set)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await done.wait()


def _call_when_done(
    future: Future[Any], on_loop: Callable[[Callable[[], None]], object], wake: Callable[[], None]
) -> None:
    def call(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have ended.
            on_loop(wake)

    future.add_done_callback(call)
