"""One run of a task, from its middleware to its result."""

import contextlib
import functools
import math
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import trio

from actors._errors import Snooze, TaskTimeout
from actors._model.enums import Outcome
from actors._model.failure import describe, release_locals, trace
from actors._model.row import Occurrence, Row
from actors._model.rules.finish import NO_FAULT, Effects, Fault, Finish
from actors._run.errors import being_cancelled, explained, is_interrupt, own_error
from actors._run.in_process import run_outside
from actors._run.in_thread import Caller, open_caller
from actors._run.instance import Instance
from actors._run.process_group import Output
from actors._run.shutdown import CLEANUP, CLEANUP_PAST_GRACE
from actors._tasks.context import Context
from actors._tasks.task import Task
from actors._tree.messages import Failed, Request
from actors._tree.node import Node, logger

inside: ContextVar[tuple[Node, str] | None] = ContextVar("inside", default=None)
"""The task whose code this is. It is what keeps a task from waiting for itself."""


class Attempt:
    __slots__ = (
        "_ctx",
        "_cut_off",
        "_deadline",
        "_effects",
        "_node",
        "_output",
        "_verdict",
        "instance",
        "result",
        "row",
        "run",
        "scope",
        "token",
    )

    scope: trio.CancelScope

    def __init__(
        self,
        node: Node,
        row: Row,
        run: Occurrence,
        token: Request | None,
        instance: Instance | None,
    ) -> None:
        self._node = node
        self.row = row
        self.run = run
        self.instance = instance
        self.token = token
        self.result: Finish | Failed | None = None
        self._ctx = Context(node, row, run)
        self._output = Output() if row.definition.runs_outside else None
        self._deadline = math.inf
        self._effects: Effects | None = None
        self._cut_off: bool | None = None  # whether it was being cancelled when it first raised
        self._verdict: tuple[Outcome, timedelta | None, BaseException | None] | None = None

    def cancel(
        self,
        outcome: Outcome = Outcome.CANCELLED,
        *,
        again_in: timedelta | None = None,
        error: BaseException | None = None,
    ) -> None:
        """Tell the run to end. If it does so early, this is how it is recorded."""
        self._verdict = self._verdict or (outcome, again_in, error)
        self.tell_to_end()
        self.scope.cancel()

    def tell_to_end(self) -> None:
        self._ctx._told = True

    def accepts_late_return(self) -> bool:
        # Work that was done in full must not be done again just because of a restart. But a
        # thread that has seen ctx.cancelled may have returned early.
        unwanted = self._verdict == _UNWANTED or trio.current_time() >= self._deadline
        return not (unwanted or self._ctx._noticed)

    async def perform(self, instance: Callable[[], Awaitable[Task]] | None) -> Finish | Failed:
        """Run it. Whatever the task raises, and cancellation too, ends up in the result."""
        node, code = self._node, self.row.definition.code
        inside.set((node, self.row.id))
        try:
            if code.is_async and not (code.hooks or node.settings.middleware):
                await self._work(instance, _no_thread)
            else:
                await self._work_within_middleware(instance)
        except BaseException as error:
            return self._unsuccessful(error)
        finally:
            self._ctx._ended = True
        return self._finish(Outcome.SUCCEEDED, effects=self._effects)

    async def _work_within_middleware(self, instance: Callable[[], Awaitable[Task]] | None) -> None:
        failure = None
        async with open_caller(self._node, self) as caller:
            async with contextlib.AsyncExitStack() as stack:
                thread = None if self.row.definition.code.is_async or self._output else caller
                for middleware in self._node.settings.middleware:
                    await _enter(stack, middleware(self._ctx), thread)
                try:
                    await self._work(instance, caller)
                except BaseException as error:
                    failure = error
                    raise
            if failure is not None:  # a middleware swallowed it, but the work is still undone
                raise failure

    async def _work(self, instance: Callable[[], Awaitable[Task]] | None, caller: Caller) -> None:
        timeout = self.row.definition.options.timeout
        started: list[Task] = []
        try:
            if timeout is None:
                await self._run_and_commit(instance, started, caller)
            else:
                self._deadline = trio.current_time() + timeout.total_seconds()
                await _within(timeout, self._run_and_commit(instance, started, caller))
        except BaseException as raised:
            self._cut_off = being_cancelled()
            error = explained(own_error(raised))
            if self._cut_off or isinstance(error, TaskTimeout):
                self.tell_to_end()
            if started:
                await self._roll_back(started[0], error, caller)
            if error is raised or self._cut_off:
                raise
            raise error from error.__cause__

    @trio.lowlevel.disable_ki_protection
    async def _run_and_commit(
        self, instance: Callable[[], Awaitable[Task]] | None, started: list[Task], caller: Caller
    ) -> None:
        code, ctx = self.row.definition.code, self._ctx
        if self._output is not None:
            await run_outside(self._node, ctx, self._output)
        elif instance is None:
            arguments = {**ctx.data, "ctx": ctx} if code.takes_ctx else ctx.data
            if code.is_async:
                await code.target(**arguments)
            else:
                await caller.call(functools.partial(code.target, **arguments))
        else:
            started.append(task := await instance())
            await (task.run(ctx) if code.is_async else caller.call(task.run, ctx))  # type: ignore[misc]
            if "commit" in code.hooks:
                ctx._effects()  # state that cannot be saved must fail the run before its commit
                await caller.call(task.commit, ctx)
        self._effects = ctx._effects()

    async def _roll_back(self, task: Task, error: BaseException, caller: Caller) -> None:
        if "rollback" not in self.row.definition.code.hooks:
            return
        with self._node.shutdown.scope(past_grace=CLEANUP_PAST_GRACE, at_most=CLEANUP) as scope:
            try:
                await caller.call(task.rollback, self._ctx, error)
            except BaseException as failure:
                if is_interrupt(failure):
                    self._node.interrupt()
                if not being_cancelled():
                    logger.exception("the rollback of %r failed", self.row.id)
        if scope.cancel_called:
            logger.error("the rollback of %r ran out of time", self.row.id)

    def _unsuccessful(self, raised: BaseException) -> Finish | Failed:
        error = own_error(raised)
        if is_interrupt(error):
            self._node.interrupt()
            return self._finish(Outcome.CANCELLED)
        if being_cancelled() if self._cut_off is None else self._cut_off:
            outcome, again_in, cause = self._verdict or _UNWANTED
            if cause is None:
                fault = _fault(error) if isinstance(error, Exception) else NO_FAULT
                return self._finish(outcome, fault, delay=again_in)
            error = cause
        if isinstance(error, Snooze):
            return self._finish(Outcome.SNOOZED, delay=error.delay)
        return Failed(self._finish(Outcome.FAILED, _fault(error)), self.row, self.run, error)

    def _finish(
        self,
        outcome: Outcome,
        fault: Fault = NO_FAULT,
        effects: Effects | None = None,
        delay: timedelta | None = None,
    ) -> Finish:
        assert self.run.lease is not None
        now = self._node.clock.now()
        output = None if self._output is None else self._output.text
        return Finish(
            self.row.id, self.run.lease, outcome, now, fault, effects, delay, None, output
        )


_UNWANTED = (Outcome.CANCELLED, None, None)
"""The verdict on a run that a user has cancelled or interrupted."""

_no_thread: Any = None
"""In place of a `Caller`, for the common task that is async and nothing more."""


def _fault(error: BaseException) -> Fault:
    fault = Fault(describe(error), trace(error), error)
    release_locals(error)
    return fault


async def _within(timeout: timedelta, work: Awaitable[None]) -> None:
    seconds = timeout.total_seconds()
    where = None
    with trio.move_on_after(seconds):
        try:
            return await work
        except BaseException as error:
            where = error  # its traceback shows where the task hung
            raise
    raise TaskTimeout(f"the attempt ran past its timeout of {seconds:g} s") from where


async def _enter(stack: contextlib.AsyncExitStack, manager: Any, thread: Caller | None) -> None:
    """Enter an async manager on the loop, and a plain one where the task runs."""
    if hasattr(manager, "__aenter__"):
        await stack.enter_async_context(manager)
    elif not hasattr(manager, "__enter__"):
        raise TypeError(f"a middleware must return a context manager, not {manager!r}")
    elif thread is None:
        stack.enter_context(manager)
    else:
        await thread.in_thread(manager.__enter__)
        stack.push_async_exit(functools.partial(thread.in_thread, manager.__exit__))
