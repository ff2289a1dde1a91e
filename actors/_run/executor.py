"""The interface to the loop that runs users' async code: the one that opened the scheduler.

`on_trio.py` and `on_asyncio.py` implement it.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from actors._loops.bridge import Loop

T = TypeVar("T")


class Owner(Protocol):
    """The run or the message that a call is made for."""

    def tell_to_end(self) -> None:
        """Let the user's code know that it is being cancelled."""

    def accepts_late_return(self) -> bool:
        """Whether a call that has returned in spite of a cancellation counts as done."""


class CancelledByHost(BaseException):
    """Something other than the scheduler has cancelled the asyncio task that made a call."""


class LoopTask(Protocol):
    """One task of the users' loop, for calls that belong together."""

    def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> Awaitable[T]: ...

    async def enter(self, stack: contextlib.AsyncExitStack, manager: Any) -> None:
        """Enter a context manager, plain or async."""

    def close(self) -> None:
        """Let the task end after the calls that it has been given."""


class Executor(Protocol):
    """Calls users' code on their loop. All its methods are called from trio."""

    loop: Loop
    callers: tuple[Any, ...] = ()  # The functions from which it calls a task's body.

    def call(
        self, owner: Owner | None, function: Callable[..., Awaitable[T]], /, *args: Any, **kw: Any
    ) -> Awaitable[T]:
        """Make one call, in a task of its own."""

    def call_plain(self, function: Callable[..., T], /, *args: Any) -> T:
        """Call a plain function at once, in the loop's thread."""

    def open_task(self, owner: Owner) -> LoopTask:
        """Return a task for several calls that must share context variables."""

    def as_seen(self, error: BaseException) -> BaseException:
        """Return the error as users' code should see it: a cancellation as its own loop's."""


async def enter_context(stack: contextlib.AsyncExitStack, manager: Any) -> None:
    if hasattr(manager, "__aenter__"):
        await stack.enter_async_context(manager)
    else:
        stack.enter_context(manager)
