"""Calling users' code where it belongs: async code on the loop, plain code in one thread."""

import contextlib
import inspect
import math
from collections.abc import AsyncIterator, Callable
from typing import Any

import trio

from actors._clock import thread_at_work
from actors._run.errors import CutOff
from actors._run.executor import Owner
from actors._run.host import Host
from actors._run.worker import Call, LentThread, LentWorker, Worker

THREAD_PAST_GRACE = 0.25
"""Seconds past the grace period for a thread to notice `ctx.cancelled` and roll back."""


class Caller:
    """Its async calls share one task, and its plain calls one thread."""

    def __init__(
        self, host: Host, nursery: trio.Nursery, owner: Owner, lent: LentThread | None
    ) -> None:
        self._host = host
        self._nursery = nursery
        self._owner = owner
        self.loop_task = host.executor.open_task(owner)
        self._worker = Worker() if lent is None else LentWorker(lent)
        self._thread_scope: trio.CancelScope | None = None

    @trio.lowlevel.disable_ki_protection
    async def call(self, function: Callable[..., Any], *args: object) -> Any:
        if inspect.iscoroutinefunction(function):
            return await self.loop_task.call(function, *args)
        result = await self.in_thread(function, *args)
        # A lambda or a plain decorator around an async function looks plain from outside.
        return await self.loop_task.call(lambda: result) if inspect.iscoroutine(result) else result

    @trio.lowlevel.enable_ki_protection
    async def in_thread(self, function: Callable[..., object], *args: object) -> Any:
        """A thread cannot be killed, so when this is cancelled it still waits for the call."""
        if self._thread_scope is None and type(self._worker) is Worker:
            self._thread_scope = trio.CancelScope(shield=True)
            self._nursery.start_soon(self._hold_thread, self._thread_scope)
        call = self._worker.submit(function, *args)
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

    def close(self) -> None:
        self.loop_task.close()
        self._worker.close()
        if self._thread_scope is not None:
            self._thread_scope.cancel()

    async def _wait_despite_cancel(self, call: Call) -> bool:
        """Wait for a call whose caller has been cancelled, and say whether it returned."""
        shutdown = self._host.shutdown
        over = shutdown.deadline <= trio.current_time()
        with (
            contextlib.nullcontext() if over else thread_at_work(self._host.clock),
            shutdown.scope(past_grace=THREAD_PAST_GRACE),
            contextlib.suppress(Exception, SystemExit, CutOff),  # the cancellation is what counts
        ):
            await call.reply()
            return True
        return False

    async def _hold_thread(self, scope: trio.CancelScope) -> None:
        with scope:
            await trio.to_thread.run_sync(
                self._worker.serve,
                abandon_on_cancel=True,
                limiter=trio.CapacityLimiter(math.inf),  # the limiter actor has done the limiting
                thread_name="actors task",
            )


@contextlib.asynccontextmanager
async def open_caller(
    host: Host, owner: Owner, lent: LentThread | None = None
) -> AsyncIterator[Caller]:
    error = None
    async with trio.open_nursery() as nursery:
        caller = Caller(host, nursery, owner, lent or host.lent_thread)
        try:
            yield caller
        except BaseException as raised:
            error = raised  # kept from the nursery, which would wrap it in a group
        caller.close()
        nursery.cancel_scope.shield = True  # or a late cancel would undo work that is done
    if error is not None:
        raise error
