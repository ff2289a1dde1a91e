"""Reaching trio from either loop. A program on trio alone never imports asyncio."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, TypeVarTuple

import trio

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
    if trio.lowlevel.in_trio_task():
        return trio.lowlevel.checkpoint()
    import asyncio

    return asyncio.sleep(0)


def refuse_gevent() -> None:
    """gevent removes the `epoll` and `kqueue` that trio waits with."""
    if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("select"):
        raise RuntimeError(
            "tasks cannot run in a process that gevent has patched, as under `gunicorn -k gevent`. "
            "Add them here with a client, actors.connect(url), and run them in a separate worker, "
            "with `actors run --store URL`"
        )


def run_on(loop: str | None, main: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
    """Like `trio.run`. For `"asyncio"`, `main` runs as the guest of a new asyncio loop."""
    with runner_on(loop) as run:
        result: T = run(main, *args)
        return result


def runner_on(loop: str | None) -> AbstractContextManager[Callable[..., Any]]:
    """It gives a `run_on` for several calls. On asyncio they share one loop."""
    refuse_gevent()
    if loop != Loop.ASYNCIO:
        return nullcontext(trio.run)
    from actors._loops import guest

    return guest.runner()
