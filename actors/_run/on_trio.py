"""Running users' async code on trio, in the very task that calls it."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from actors._loops.bridge import Loop
from actors._run.executor import LoopTask, Owner, enter_context

T = TypeVar("T")


class TrioExecutor:
    loop = Loop.TRIO
    callers: tuple[Any, ...] = ()

    def call(
        self, owner: Owner | None, function: Callable[..., Awaitable[T]], /, *args: Any, **kw: Any
    ) -> Awaitable[T]:
        return function(*args, **kw)

    def call_plain(self, function: Callable[..., T], /, *args: Any) -> T:
        return function(*args)

    def open_task(self, owner: Owner) -> LoopTask:
        return _CallersTask()

    def as_seen(self, error: BaseException) -> BaseException:
        return error


class _CallersTask:
    def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> Awaitable[T]:
        return function(*args)

    async def enter(self, stack: contextlib.AsyncExitStack, manager: Any) -> None:
        await enter_context(stack, manager)

    def close(self) -> None:
        pass
