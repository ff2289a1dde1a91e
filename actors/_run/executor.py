"""What runs users' async code: the loop that opened the scheduler."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from actors._loops.bridge import Loop

T = TypeVar("T")


class Owner(Protocol):
    """The run or the message that a call is made for."""

    def tell_to_end(self) -> None: ...

    def accepts_late_return(self) -> bool:
        """Whether a call that has returned in spite of a cancellation counts as done."""


class CancelledByHost(BaseException):
    """Something other than the scheduler has cancelled the asyncio task that made a call."""


class LoopTask(Protocol):
    """One task of the users' loop, for calls that belong together."""

    def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> Awaitable[T]: ...

    async def enter(self, stack: contextlib.AsyncExitStack, manager: Any) -> None:
        """Enter a context manager, plain or async."""

    def close(self) -> None: ...


class Executor(Protocol):
    """Its methods are called from trio."""

    loop: Loop
    callers: tuple[Any, ...] = ()  # The functions from which it calls a task's body.

    def call(
        self, owner: Owner | None, function: Callable[..., Awaitable[T]], /, *args: Any, **kw: Any
    ) -> Awaitable[T]:
        """Make one call, in a task of its own."""

    def call_plain(self, function: Callable[..., T], /, *args: Any) -> T:
        """Make a call that does not wait, here and now."""

    def open_task(self, owner: Owner) -> LoopTask: ...

    def as_seen(self, error: BaseException) -> BaseException:
        """The error as users' code knows it: a cancellation is that of its own loop."""


async def enter_context(stack: contextlib.AsyncExitStack, manager: Any) -> None:
    if hasattr(manager, "__aenter__"):
        await stack.enter_async_context(manager)
    else:
        stack.enter_context(manager)
