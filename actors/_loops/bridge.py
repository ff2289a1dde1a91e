"""Reaching trio from either loop. A program on trio alone never imports asyncio."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, TypeVarTuple

import trio

from actors._loops.either_loop import refuse_gevent

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Loop(StrEnum):
    """Where users' async code runs."""

    TRIO = auto()
    ASYNCIO = auto()


LoopName: TypeAlias = Literal["trio", "asyncio"]


def host_loop() -> "AbstractEventLoop | None":
    """The asyncio loop that this thread's trio run is a guest of, if it is one."""
    # Importing `guest` would import asyncio, and without that module there is no guest.
    if f"{__package__}.guest" not in sys.modules:
        return None
    from actors._loops import guest

    return guest.host_loop()


def on_trio(function: Callable[[*Args], Awaitable[T]], *args: *Args) -> Awaitable[T]:
    """Call a trio function from a task of either loop. Cancelling the caller cancels it."""
    if trio.lowlevel.in_trio_task():
        return function(*args)
    from actors._loops import guest

    return guest.call(function, *args)


def checkpoint() -> Awaitable[None]:
    """Let other tasks run, on either loop."""
    if trio.lowlevel.in_trio_task():
        return trio.lowlevel.checkpoint()
    import asyncio

    return asyncio.sleep(0)


def run_on(loop: str | None, main: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
    """Like `trio.run`. For `"asyncio"`, `main` runs as the guest of a new asyncio loop."""
    with runner_on(loop) as run:
        result: T = run(main, *args)
        return result


def runner_on(loop: str | None) -> AbstractContextManager[Callable[..., Any]]:
    """Give a function like `trio.run` for a `with` block. On asyncio, its calls share a loop."""
    refuse_gevent()
    if loop != Loop.ASYNCIO:
        return nullcontext(trio.run)
    from actors._loops import guest

    return guest.runner()
