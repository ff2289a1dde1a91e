"""Running users' async code in asyncio tasks, while a trio task waits for each."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Any, TypeVar

import sniffio
import trio

from actors._loops.bridge import Loop
from actors._run.errors import being_cancelled
from actors._run.executor import CancelledByHost, LoopTask, Owner, enter_context
from actors._run.shutdown import CLEANUP, CLEANUP_PAST_GRACE, Shutdown
from actors.core import Question

T = TypeVar("T")
_Request = Question[Callable[[], Awaitable[Any]]]

CANCEL_PAST_GRACE = 1
"""Seconds past the grace period for a cancelled task to end. Then it is left behind."""


class AsyncioExecutor:
    loop = Loop.ASYNCIO

    def __init__(self, event_loop: asyncio.AbstractEventLoop, shutdown: Shutdown) -> None:
        self.event_loop = event_loop
        self.shutdown = shutdown
        self.callers: tuple[Any, ...] = (_AsyncioTask._serve,)

    def call(
        self, owner: Owner | None, function: Callable[..., Awaitable[T]], /, *args: Any, **kw: Any
    ) -> Awaitable[T]:
        task = _AsyncioTask(self, owner, closed=True)
        return task.call(functools.partial(function, *args, **kw))

    def call_plain(self, function: Callable[..., T], /, *args: Any) -> T:
        # Libraries that work on either loop ask sniffio, and must choose asyncio.
        library, sniffio.thread_local.name = sniffio.thread_local.name, "asyncio"
        try:
            return function(*args)
        finally:
            sniffio.thread_local.name = library

    def open_task(self, owner: Owner) -> LoopTask:
        return _AsyncioTask(self, owner, closed=False)

    def as_seen(self, error: BaseException) -> BaseException:
        if not isinstance(error, trio.Cancelled | CancelledByHost):
            return error
        cause = error.__cause__
        return cause if isinstance(cause, asyncio.CancelledError) else asyncio.CancelledError()


class _AsyncioTask:
    """An asyncio task that makes calls in order. It ends once it is closed and has none left."""

    __slots__ = ("_calls", "_cancels", "_closed", "_executor", "_idle", "_owner", "_task")

    def __init__(self, executor: AsyncioExecutor, owner: Owner | None, *, closed: bool) -> None:
        self._executor = executor
        self._owner = owner
        self._closed = closed
        self._calls: list[_Request] = []
        self._cancels = 0  # How often we have cancelled the current call.
        self._task: asyncio.Task[None] | None = None
        self._idle: asyncio.Future[None] | None = None

    async def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        call: _Request = Question(functools.partial(function, *args) if args else function)
        self._calls.append(call)
        if (task := self._task) is None:
            # `create_task` is avoided, since an eager task factory would begin the call inside this
            # trio task.
            caller, loop = trio.lowlevel.current_task(), self._executor.event_loop
            task = self._task = asyncio.Task(
                self._serve(), loop=loop, context=caller.context, name=caller.name
            )
        else:
            self._wake()
        # The call begins during this checkpoint. If it also ends, trio need not go to sleep.
        await trio.lowlevel.cancel_shielded_checkpoint()
        if not call._replied and task.done():
            raise CancelledByHost
        try:
            result: T = await call.reply()
        except trio.Cancelled as cancelled:
            result = await self._cancel(task, call, cancelled)
        return result

    async def enter(self, stack: contextlib.AsyncExitStack, manager: Any) -> None:
        entered = contextlib.AsyncExitStack()
        stack.push_async_exit(functools.partial(self._exit, entered))
        await self.call(enter_context, entered, manager)

    def close(self) -> None:
        self._closed = True
        self._wake()

    async def _exit(
        self,
        entered: contextlib.AsyncExitStack,
        _: object,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool | None:
        seen = error and self._executor.as_seen(error)
        # asyncio cancels only once, so code written for it expects to await while it cleans up. The
        # shield lets it.
        cleanup = self._executor.shutdown.scope(past_grace=CLEANUP_PAST_GRACE, at_most=CLEANUP)
        with cleanup if being_cancelled() else contextlib.nullcontext():
            return await self.call(entered.__aexit__, seen and type(seen), seen, traceback)
        return False

    async def _cancel(
        self, task: asyncio.Task[None], call: _Request, cancelled: BaseException
    ) -> Any:
        """Pass trio's cancellation on to the asyncio task, and wait for the call to end."""
        if self._owner is not None:
            self._owner.tell_to_end()
        ended_by_itself = call._replied
        if not ended_by_itself:
            self._cancels += 1
            task.cancel()
        with self._executor.shutdown.scope(past_grace=CANCEL_PAST_GRACE):
            try:
                result = await call.reply()
            except (asyncio.CancelledError, CancelledByHost) as error:
                cancelled.__cause__ = error  # Its traceback shows where the task was.
            else:
                if ended_by_itself and self._owner and self._owner.accepts_late_return():
                    return result
        raise cancelled

    def _wake(self) -> None:
        if self._idle is not None and not self._idle.done():
            self._idle.set_result(None)

    async def _serve(self) -> None:
        task, loop = self._task, self._executor.event_loop
        assert task is not None
        while self._calls or not self._closed:
            if not self._calls:
                self._idle = loop.create_future()
                # Between calls, a thread or a process is at work, which a cancellation would not
                # stop.
                with contextlib.suppress(asyncio.CancelledError):
                    await self._idle
                continue
            call = self._calls.pop(0)
            try:
                call.answer(await call.message())
            except BaseException as error:  # An escaping `SystemExit` would end the host's loop.
                if loop.is_closed():
                    raise
                by_host = isinstance(error, asyncio.CancelledError) and not self._cancels
                call.refuse(_by_host(error) if by_host and task.cancelling() else error)
            # Otherwise a timeout in the next call would be taken for our cancellation.
            while self._cancels:
                self._cancels -= 1
                task.uncancel()


def _by_host(error: BaseException) -> CancelledByHost:
    stand_in = CancelledByHost()
    stand_in.__cause__ = error
    return stand_in
