"""Calling users' code where it belongs: async code on the loop, plain code in one thread."""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import trio

from actors._clock import thread_at_work
from actors._run.errors import CutOff
from actors._run.executor import Owner
from actors._run.host import Host
from actors._run.worker import Call, LentThread, LentWorker, Worker

THREAD_PAST_GRACE = 0.25
"""Seconds past the grace period for a thread to notice `ctx.cancelled` and roll back."""


class Caller:
    """Makes the calls of one run. Async calls share one task, and plain calls one thread."""

    def __init__(self, host: Host, owner: Owner, lent: LentThread | None = None) -> None:
        self._host = host
        self._owner = owner
        self._lent = lent or host.lent_thread
        self._worker: Worker | None = None
        self.loop_task = host.executor.open_task(owner)
        # If this is set, the thread is released as soon as its first call returns.
        self.makes_one_call = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.loop_task.close()
        if self._worker is not None:
            self._worker.close()

    @trio.lowlevel.disable_ki_protection
    async def call(self, function: Callable[..., Any], *args: object) -> Any:
        """Call a function of the user's, plain or async, and return its result."""
        if inspect.iscoroutinefunction(function):
            return await self.loop_task.call(function, *args)
        result = await self.in_thread(function, *args)
        # A lambda or a plain decorator around an async function looks plain from outside.
        return await self.loop_task.call(lambda: result) if inspect.iscoroutine(result) else result

    @trio.lowlevel.enable_ki_protection
    async def in_thread(self, function: Callable[..., object], *args: object) -> Any:
        """Call a plain function. A thread cannot be killed, so a cancellation waits for it."""
        call = self._submit(function, args)
        try:
            with thread_at_work(self._host.clock):
                with self._host.shutdown.scope(past_grace=THREAD_PAST_GRACE, shield=False):
                    return await call.reply()
                raise TimeoutError("the grace period ended while a thread was still at work")
        except trio.Cancelled:
            self._owner.tell_to_end()
            returned = await self._wait_despite_cancel(call)
            if returned and self._owner.accepts_late_return():
                return await call.reply()
            raise

    def _submit(self, function: Callable[..., object], args: tuple[object, ...]) -> Call:
        if self._worker is None and self._lent is not None:
            self._worker = LentWorker(self._lent)
        if self._worker is not None:
            return self._worker.submit(function, *args)
        call = (worker := Worker()).submit(function, *args)
        if self.makes_one_call:
            worker.close()
        else:
            self._worker = worker
        serve = functools.partial(contextvars.copy_context().run, worker.serve)
        self._host.threads.start(serve, functools.partial(self._without_thread, call))
        return call

    def _without_thread(self, call: Call, error: Exception) -> None:
        self._worker = None
        call.refuse(error)

    async def _wait_despite_cancel(self, call: Call) -> bool:
        """Wait for a call whose caller has been cancelled. Return whether it returned."""
        shutdown = self._host.shutdown
        over = shutdown.deadline <= trio.current_time()
        with (
            contextlib.nullcontext() if over else thread_at_work(self._host.clock),
            shutdown.scope(past_grace=THREAD_PAST_GRACE),
            # The cancellation is what gets raised, so an error of the call is dropped.
            contextlib.suppress(Exception, SystemExit, CutOff),
        ):
            await call.reply()
            return True
        return False
