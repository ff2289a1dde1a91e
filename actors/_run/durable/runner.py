"""Carrying a durable call from the body, on either loop or in a thread, to the run's journal."""

import contextlib
import contextvars
import functools
import sys
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import Future
from types import CodeType, FrameType
from typing import Any

import trio

from actors._clock import thread_at_rest
from actors._loops.bridge import on_trio
from actors._loops.either_loop import running_loop
from actors._run.caller import THREAD_PAST_GRACE
from actors._run.durable.journal import Journal
from actors._run.durable.step import StepAttempt
from actors._run.durable.waits import Waiting
from actors._run.errors import CutOff
from actors._run.host import Host
from actors._run.worker import LentThread
from actors._tasks.current import activity
from actors._tasks.durable import Origin

Method = Callable[..., Awaitable[Any]]

HEAD_START = 0.005
"""Seconds for which a thread holds back a wait, so that other threads can begin a step first."""


class DurableRunner:
    """Makes the durable calls of one run.

    `callers` is the code that calls a task's body. A call without it on its stack comes from a
    branch: a task or a thread that the body has started.
    """

    def __init__(self, host: Host, journal: Journal, callers: Collection[CodeType]) -> None:
        self._host = host
        self.journal = journal
        self._callers = callers
        self._calls: dict[trio.CancelScope, Origin] = {}
        self._all_ended = trio.lowlevel.ParkingLot()
        self._is_cut_off = self._is_closed = False

    def cut_off(self) -> None:
        """Cancel the current and later durable calls of threads, which cannot be killed."""
        self._is_cut_off = True
        for scope, origin in self._calls.items():
            if origin.thread or self._is_closed:
                scope.cancel()

    async def close(self) -> None:
        """End the calls that outlived the body. A step in a thread gets a moment to finish."""
        self._is_closed = True
        self.cut_off()
        if self._calls:
            with self._host.shutdown.scope(past_grace=2 * THREAD_PAST_GRACE):
                await self._all_ended.park()

    def call(self, name: str, *arguments: object, blocking: bool) -> Any:
        """Call the journal's method `name`: awaitably on a loop, and blocking in a thread."""
        method = getattr(self.journal, name)
        if running_loop() is None:
            return self._from_thread(method, arguments)
        if blocking:
            raise RuntimeError(f"ctx.blocking.{name} would hold up the loop: await ctx.{name}")
        return self._from_loop(method, arguments)

    def undo(self, *arguments: Any) -> None:
        self.journal.undo(self._origin(None), *arguments)

    def _origin(self, thread: LentThread | None) -> Origin:
        if type(activity.get()) is StepAttempt:
            raise RuntimeError(
                "a step cannot make durable calls, since a replay skips it: make them in the "
                "task's body, or run that function with ctx.call"
            )
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code not in self._callers:
            frame = frame.f_back
        return Origin(frame is not None, thread)

    async def _from_loop(self, method: Method, arguments: Any) -> Any:
        with self._watching(origin := self._origin(None)):
            return await on_trio(self._make, method, origin, arguments)

    def _from_thread(self, method: Method, arguments: Any) -> Any:
        """Block until the call ends. Meanwhile this thread runs the step, if that is plain."""
        lent, outcome = self._host.lent_thread, Future[Any]()
        origin = self._origin(lent if lent is not None and lent.is_current else LentThread())
        if method != self.journal.step and self.journal.has_caught_up:
            time.sleep(HEAD_START)

        async def on_loop() -> None:
            with thread_at_rest(self._host.clock):
                try:
                    outcome.set_result(await self._make(method, origin, arguments))
                except BaseException as error:
                    outcome.set_exception(error)

        def start() -> None:
            context = contextvars.copy_context()
            spawn = functools.partial(trio.lowlevel.spawn_system_task, context=context)
            self._host.trio_token.run_sync_soon(spawn, on_loop)

        with self._watching(origin):
            return origin.thread.serve(start, outcome)

    async def _make(self, method: Method, origin: Origin, arguments: Any) -> Any:
        self.journal.raise_if_over()
        if not (self._is_closed or (self._is_cut_off and origin.thread)):
            with trio.CancelScope() as scope, self.journal.waits.call():
                self._calls[scope] = origin
                try:
                    return await method(origin, *arguments)
                finally:
                    del self._calls[scope]
                    if not self._calls:
                        self._all_ended.unpark_all()
        raise CutOff

    @contextlib.contextmanager
    def _watching(self, origin: Origin) -> Iterator[None]:
        """Note a call that is cancelled, since it may have an outcome that the body never sees."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception | Waiting):
                self.journal.interrupted.append(origin)
            raise
