"""One attempt at a step's function."""

import math
from collections.abc import Callable, Collection
from typing import Any

import trio

from actors._run import tracing
from actors._run.caller import Caller
from actors._run.durable.matching import Invocation
from actors._run.host import Host, ThreadMiddleware
from actors._run.timeouts import within
from actors._run.worker import LentThread
from actors._tasks.calls import call_of
from actors._tasks.context import Context, StepContext
from actors._tasks.current import activity


class StepAttempt:
    """The current activity during a step, so that `actors.current()` has the step's own key."""

    def __init__(
        self, host: Host, ctx: Context, key: str, call: Invocation, actors: Collection[str]
    ) -> None:
        self.host = host
        self.task_id = ctx.task_id
        self.actors = actors
        self.options = call.options
        self._ctx = StepContext(ctx, key)
        self._call = call
        self._deadline = math.inf

    def context(self) -> Context:
        return self._ctx

    def tell_to_end(self) -> None:
        self._ctx._step_told_to_end = True

    def accepts_late_return(self) -> bool:
        """A finished step has to be saved, or its work would be neither kept nor undone."""
        return trio.current_time() < self._deadline and not self._ctx._step_saw_cancel

    async def run(self, thread: LentThread | None) -> object:
        """Call the function. A plain one runs in the calling `thread`, or else in a new one."""
        token, timeout = activity.set(self), self.options.timeout
        try:
            with tracing.step_span(self._call.code):
                work = self._make_call(thread)
                if timeout is not None:
                    self._deadline = trio.current_time() + timeout.total_seconds()
                    work = within(timeout, work, f"the step {self._call.code.short_name}")
                returned = await work
        finally:
            activity.reset(token)
        self._ctx._refuse_changes()
        return returned

    async def _make_call(self, thread: LentThread | None) -> object:
        code, data = self._call.code, self._call.data
        function: Callable[[], Any] = call_of(
            code, data | {"ctx": self._ctx} if code.takes_ctx else data
        )
        if code.is_async:
            return await self.host.executor.call(self, function)
        for middleware in self.host.middleware if thread is None else ():
            if isinstance(middleware, ThreadMiddleware):
                function = middleware.in_new_thread(function)
        with Caller(self.host, self, thread) as caller:
            caller.makes_one_call = True
            return await caller.call(function)
