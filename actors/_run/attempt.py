"""One run of a task, from its middleware to its result.

`Attempt.perform` enters the middleware, starts the timeout, calls the task's code and its `commit`
or `rollback`, and turns what happened into a `Finish` or a `Failed`.
"""

import contextlib
import copy
import functools
import random
import threading
from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import timedelta
from typing import Any, NamedTuple, Protocol, cast

import trio
from msgspec import Struct
from msgspec.structs import replace

from actors._codec.packing import MemoryPacking
from actors._codec.typed import dump_result
from actors._engine.finishing import NO_EFFECTS, NO_FAULT, Effects, Fault, Finish, Replayed
from actors._engine.runs import Run
from actors._engine.steps import StepReport
from actors._errors import Snooze, StepMismatch, TaskTimeout, UnstorableResult
from actors._model.enums import Outcome
from actors._model.failure import describe, release_locals, trace
from actors._run import tracing
from actors._run.caller import Caller
from actors._run.command import run_command
from actors._run.durable.journal import Journal
from actors._run.durable.link import Link, StoreLink
from actors._run.durable.runner import DurableRunner
from actors._run.durable.waits import Waiting
from actors._run.errors import being_cancelled, explained, is_interrupt, own_error
from actors._run.executor import CancelledByHost
from actors._run.host import Host, ThreadMiddleware, logger
from actors._run.instance import Instance
from actors._run.output import Output
from actors._run.processes.attempt import run_in_process
from actors._run.shutdown import CLEANUP, CLEANUP_PAST_GRACE
from actors._run.stored_values import StoredValues
from actors._run.timeouts import within
from actors._run.worker import Worker
from actors._tasks.calls import call_of
from actors._tasks.context import Context, Job
from actors._tasks.current import activity
from actors._tasks.retry import retry_delay
from actors._tasks.task import Task

GetTask = Callable[[StoredValues | None], Awaitable[Task]]
"""Returns the task's instance once it is ready, given the stored attributes for this run."""

REPLAY_LIMIT = 30
"""Seconds in all for a replay whose only purpose is to find the job's undos."""

PAST_LAST_STEP = 1
"""Seconds for which such a replay goes on after its last saved step."""

HOST_CANCEL_WAIT = 1
"""Seconds to wait for a shutdown to begin after the asyncio host has cancelled a run.

A host that is exiting cancels all its tasks first, and leaves the scheduler's block only then.
"""

_runner_lock = threading.Lock()


class Failed(Struct, frozen=True):
    """A failed attempt, on its way to the supervisor that decides what follows."""

    finish: Finish
    run: Run
    error: BaseException

    def with_retry(self) -> Finish:
        """Return the result to store, with the delay before the next attempt if there is one."""
        # A retry would fail in the same way.
        if isinstance(self.error, UnstorableResult | StepMismatch):
            return self.finish
        retry = self.run.definition.options.retry
        delay = retry_delay(retry, self.run.retries, self.error, random.uniform(-1, 1))
        return replace(self.finish, delay=delay)


class CancelReason(NamedTuple):
    """How a run that has been told to end is recorded, if it does end early."""

    outcome: Outcome = Outcome.CANCELLED
    again_in: timedelta | None = None
    error: BaseException | None = None


BY_USER = CancelReason()
LOST = CancelReason(Outcome.LOST)
_SUCCEEDED = Outcome.SUCCEEDED


class Cancellable(Protocol):
    """A cancel scope, or a slot of `actors.core`."""

    @property
    def cancel_called(self) -> bool: ...

    def cancel(self) -> None: ...


class Attempt:
    """One run. Whoever starts it sets `scope`, awaits `perform`, and stores the `result`."""

    scope: Cancellable

    # These defaults live on the class, since most runs never change them.
    result: Finish | Failed | None = None
    reason: CancelReason | None = None
    is_taken_over = False  # The store no longer shows this run's claim.
    reporting: Cancellable | None = None  # The trio task that reports the run's progress.
    output: Output | None = None  # Set if the task runs outside this process.
    link: Link | None = None  # Set once the run may make durable calls.
    _runner: DurableRunner | None = None  # Set at the first durable call.
    _step_report: StepReport | None = None
    _replay: trio.CancelScope | None = None  # Set if the run only replays, to find undos.
    _ctx: Context | None = None
    _timer: trio.CancelScope | None = None  # Set if the task has a timeout.
    _effects = NO_EFFECTS
    _result_json: str | None = None
    _told_to_end = False
    _ended = False
    _cancelled_at_error: bool | None = None  # `None` until the task's code has raised.

    def __init__(self, host: Host, run: Run, instance: Instance | None) -> None:
        self.host = host
        self.run = run
        self.instance = instance

    def cancel(self, reason: CancelReason = BY_USER) -> None:
        """Cancel the run, unless it has a result already. The first reason is the one recorded."""
        if self.result is None:
            self.reason = self.reason or reason
            self.tell_to_end()
            self.scope.cancel()

    def tell_to_end(self) -> None:
        """Set `ctx.cancelled`, which is the only way to reach code that runs in a thread."""
        self._told_to_end = True
        if self._ctx is not None:
            self._ctx._cancelled = True
        if self._runner is not None:
            self._runner.cut_off()

    def accepts_late_return(self) -> bool:
        # Finished work must not be repeated just because of a restart. But a thread that has seen
        # `ctx.cancelled` may have returned before its work was done.
        is_late = self._timer is not None and trio.current_time() >= self._timer.deadline
        unwanted = self.reason == BY_USER or is_late
        return not (unwanted or (self._ctx and self._ctx._cancel_seen))

    @property
    def deadline(self) -> float | None:
        """When the timeout expires by trio's clock, or `None` once the task's code has ended."""
        at_work = self._cancelled_at_error is None and not self._ended
        return self._timer.deadline if at_work and self._timer else None

    @property
    def task_id(self) -> str:
        return self.run.task_id

    @property
    def actors(self) -> Collection[str]:
        return () if self._ended else self.run.actors

    def context(self) -> Context | None:
        return None if self._ended else self.ctx

    @property
    def ctx(self) -> Context:
        """The task's context. It is made on first use, since many runs never need one."""
        if self._ctx is None:
            run = self.run
            which = run.task_id, run.due, run.attempt, run.added, run.number
            job = Job(*which, run.failures, run.data, run.state, run.inputs, run.retries_left <= 0)
            self._ctx = Context(self.host, job, self._open_runner)
            self._ctx._cancelled = self._told_to_end
        return self._ctx

    @property
    def is_waiting(self) -> bool:
        """Whether the run ended in a durable wait, after which the job resumes."""
        return self._step_report is not None and bool(self._step_report.waits)

    @property
    def is_unwinding(self) -> bool:
        """Whether the body is only being unwound, so that an error in it is no failure."""
        return bool(self._replay or (self._runner and self._runner.journal.waits.unwound_for))

    def _new_link(self) -> StoreLink:
        return StoreLink(self.host, lambda: self.cancel(LOST))

    def _open_runner(self) -> DurableRunner:
        """Return the runner of the durable calls, made on first use. Any thread may call this."""
        with _runner_lock:
            if self._runner is None:
                task = self.instance and self.instance.task
                self.link = self.link or self._new_link()
                journal = Journal(self.host, self.run, self.ctx, self.link, task)
                journal.on_caught_up = self._end_replay_soon
                callers = (Attempt._run_and_commit, Worker._make, *self.host.executor.callers)
                self._runner = DurableRunner(
                    self.host, journal, [each.__code__ for each in callers]
                )
                if self._told_to_end:
                    self._runner.cut_off()
        return self._runner

    def perform(self, get_task: GetTask | None) -> Awaitable[Finish | Failed]:
        """Make the run. Whatever the task raises, and a cancellation too, ends up in the result."""
        work = self._only_replay(get_task) if self.run.only_replays else self._perform(get_task)
        return work if tracing.tracer is None else self._traced(tracing.tracer, work)

    async def _traced(
        self, tracer: tracing.Tracer, work: Awaitable[Finish | Failed]
    ) -> Finish | Failed:
        if not tracer.spans_attempts:
            return await work
        with tracer.attempt(self.run) as record:
            result = await work
            if isinstance(result, Failed):
                record(result.finish.outcome, result.error)
            else:
                record(result.outcome, None)
        return result

    async def _only_replay(self, get_task: GetTask | None) -> Finish | Failed:
        """Replay the saved steps of a job that is ending, so that its body registers its undos."""
        with trio.move_on_after(REPLAY_LIMIT) as self._replay:
            await self._perform(get_task)
        # A replay that a shutdown cuts short is left for another node to repeat.
        ending = Finish if being_cancelled() else Replayed
        now = self.host.clock.now()
        step_report = self._step_report and StepReport(self._step_report.unsaved)
        return ending(self.task_id, self.run, Outcome.CANCELLED, now, step_report=step_report)

    def _end_replay_soon(self) -> None:
        if self._replay is not None:
            self._replay.deadline = min(self._replay.deadline, trio.current_time() + PAST_LAST_STEP)

    async def _perform(self, get_task: GetTask | None) -> Finish | Failed:
        """Call the task through its middleware, and turn whatever happens into a result."""
        host, definition = self.host, self.run.definition
        code = definition.code
        activity.set(self)
        if definition.runs_outside:
            self.output = Output(host, self.ctx)
        try:
            if self.run.headers:
                host.intake.carry.restore(self.run.headers)
            # The last branch is the general case. The others are shortcuts for common tasks.
            if definition.is_bare_call and not host.middleware:
                await self._run_and_commit(None, [], None)
            elif code.is_async and not (code.hooks or host.middleware):
                await self._work(get_task, None)
            elif self._is_one_plain_call():
                with Caller(host, self) as caller:
                    caller.makes_one_call = True
                    await self._work(get_task, caller)
            else:
                await self._work_within_middleware(get_task)
        except BaseException as error:
            if isinstance(own_error(error), CancelledByHost):
                await host.shutdown.wait_for_start(HOST_CANCEL_WAIT)
            return self._unsuccessful(await self._close_runner(error) or error)
        finally:
            self._ended = True
            if self._ctx is not None:
                self._ctx._ended, self._ctx._get_runner, self._runner = True, None, None
        return self._finish(_SUCCEEDED, NO_FAULT, self._effects)

    def _is_one_plain_call(self) -> bool:
        """Whether the whole run fits in one trip to a thread, which is a plain task's main cost."""
        code, middleware = self.run.definition.code, self.host.middleware
        are_ours = all(isinstance(each, ThreadMiddleware) for each in middleware)
        return are_ours and not (code.is_async or code.hooks)

    async def _close_runner(self, error: BaseException | None) -> BaseException | None:
        """End the durable calls. Return the wait or the mismatch that ended the run, if any.

        That ending counts even if the body caught it, or raised something else.
        """
        if self._runner is None:
            return None
        await self._runner.close()
        self._step_report = self._runner.journal.step_report(error)
        return self._runner.journal.ending

    async def _end_body(self) -> None:
        """After the body has returned, raise whatever must keep the run from succeeding."""
        if ending := await self._close_runner(None):
            raise ending
        if self._replay is not None:
            raise Waiting

    async def _work_within_middleware(self, get_task: GetTask | None) -> None:
        failure = None
        with Caller(self.host, self) as caller:
            async with contextlib.AsyncExitStack() as stack:
                in_thread = not (self.run.definition.code.is_async or self.output)
                for middleware in self.host.middleware:
                    manager = self.host.executor.call_plain(middleware, self.ctx)
                    await _enter(stack, manager, caller, in_thread=in_thread)
                try:
                    await self._work(get_task, caller)
                except BaseException as error:
                    failure = error
                    raise
            if failure is not None:  # A middleware swallowed the error, but the work is not done.
                raise failure

    async def _work(self, get_task: GetTask | None, caller: Caller | None) -> None:
        """Run the task within its timeout, and roll it back if it fails.

        `caller` is `None` for an async task that has no hooks and no middleware.
        """
        timeout = self.run.definition.options.timeout
        # Holds the instance once its `run` has begun.
        started: list[Task] = []
        try:
            if timeout is None:
                await self._run_and_commit(get_task, started, caller)
            else:
                self._timer = trio.move_on_at(trio.current_time() + timeout.total_seconds())
                work = self._run_and_commit(get_task, started, caller)
                await within(timeout, work, "the attempt", self._timer)
        except BaseException as raised:
            self._cancelled_at_error = being_cancelled()
            error = explained(own_error(raised), self.host.executor.loop)
            if self._cancelled_at_error or isinstance(error, TaskTimeout):
                self.tell_to_end()
            if started and caller is not None and not self.is_unwinding:
                await self._roll_back(started[0], error, caller)
            if error is raised or self._cancelled_at_error:
                raise
            raise error from error.__cause__

    @trio.lowlevel.disable_ki_protection
    async def _run_and_commit(
        self, get_task: GetTask | None, started: list[Task], caller: Caller | None
    ) -> None:
        """Call the task's body and then its `commit`, and collect what the success stores."""
        code = self.run.definition.code
        if self.output is not None:
            await self._run_outside(self.output)
            return
        if get_task is None:
            await self._call(call_of(code, self._arguments()), code.target, caller)
        else:
            ctx = self.ctx
            values = StoredValues(code.stored, ctx.state) if code.stored else None
            task = await get_task(values)
            if code.is_class:
                started.append(task)
                await self._call(functools.partial(task.run, ctx), code.target.run, caller)
            else:
                await self._call(call_of(code, self._arguments(), task), code.target, caller)
            if values is not None:
                values.save()
            if caller is not None and "commit" in code.hooks:
                # State that cannot be saved must fail the run before its commit.
                self._effects_of(ctx)
                await caller.call(task.commit, ctx)
                if values is not None:
                    values.save()
        if self._ctx is not None or self._result_json is not None:
            self._effects = self._effects_of(self.ctx)

    def _arguments(self) -> Mapping[str, Any]:
        code = self.run.definition.code
        unpacked = self.ctx.data if code.takes_ctx or self._ctx is not None else None
        arguments = self.host.packing.arguments(self.run.data, code.target, unpacked)
        return {**arguments, "ctx": self.ctx} if code.takes_ctx else arguments

    async def _call(self, body: Callable[[], Any], annotated: Any, caller: Caller | None) -> None:
        if caller is None:
            returned = await self.host.executor.call(self, body)
        else:
            for each in self.host.middleware if caller.makes_one_call else ():
                body = cast(ThreadMiddleware, each).in_new_thread(body)
            returned = await caller.call(body)
        if self._runner or self._replay:
            await self._end_body()
        if self.run.keeps_result:
            self._keep_result(returned, annotated)

    async def _run_outside(self, output: Output) -> None:
        host, definition = self.host, self.run.definition
        if definition.code.is_command:
            assert self.run.schedule is not None
            await run_command(host, definition.code.target, self.run.schedule, self.ctx, output)
        else:
            self.link = link = self._new_link()
            self._effects = await run_in_process(
                host, self.run, self.ctx, output, link, self._take_step_report, self._timer
            )

    def _take_step_report(self, step_report: StepReport) -> None:
        self._step_report = step_report

    def _keep_result(self, returned: object, function: Callable[..., object]) -> None:
        try:
            self._result_json = dump_result(returned, function)
        except Exception as error:
            raise UnstorableResult(str(error)) from None

    def _effects_of(self, ctx: Context) -> Effects:
        """Collect what a success stores: the result, the state, follow-ups and letters."""
        state = None
        if ctx._state is not None:
            state = (self.host.packing.pack(self._copy_of(ctx._state), "state"),)
        read_inbox = ctx._inbox is not None and bool(self.run.inputs.inbox)
        if state or ctx._follow_ups or ctx._letters or read_inbox or self._result_json is not None:
            return Effects(self._result_json, state, ctx._follow_ups, ctx._letters, read_inbox)
        return NO_EFFECTS

    def _copy_of(self, state: dict[str, Any]) -> dict[str, Any]:
        """Copy the state for the store in memory, or the task could change what is stored."""
        try:
            return copy.deepcopy(state) if type(self.host.packing) is MemoryPacking else state
        except RecursionError:
            raise ValueError("state is nested too deeply to be kept") from None

    async def _roll_back(self, task: Task, error: BaseException, caller: Caller) -> None:
        if "rollback" not in self.run.definition.code.hooks:
            return
        with self.host.shutdown.scope(past_grace=CLEANUP_PAST_GRACE, at_most=CLEANUP) as scope:
            try:
                await caller.call(task.rollback, self.ctx, self.host.executor.as_seen(error))
            except BaseException as failure:
                if is_interrupt(failure):
                    self.host.shutdown.interrupt()
                if not being_cancelled():
                    logger.exception("the rollback of %r failed", self.run.task_id)
        if scope.cancel_called:
            logger.error("the rollback of %r ran out of time", self.run.task_id)

    def _unsuccessful(self, raised: BaseException) -> Finish | Failed:
        """Decide whether the run was cancelled, is snoozed or has failed."""
        error = explained(own_error(raised), self.host.executor.loop)
        if is_interrupt(error):
            self.host.shutdown.interrupt()
            return self._finish(Outcome.CANCELLED)
        if self.is_waiting:
            return self._finish(Outcome.SNOOZED)
        if being_cancelled() if self._cancelled_at_error is None else self._cancelled_at_error:
            outcome, again_in, cause = self.reason or BY_USER
            if cause is None:
                fault = _fault(error) if isinstance(error, Exception) else NO_FAULT
                return self._finish(outcome, fault, delay=again_in)
            error = cause
        elif isinstance(error, CancelledByHost):
            if self.host.shutdown.begun:
                return self._finish(Outcome.CANCELLED)
            error = RuntimeError(
                "something other than the scheduler has cancelled its asyncio task"
            )
            error.__cause__ = raised.__cause__
        if isinstance(error, Snooze):
            return self._finish(Outcome.SNOOZED, delay=error.delay)
        return Failed(self._finish(Outcome.FAILED, _fault(error)), self.run, error)

    def _finish(
        self,
        outcome: Outcome,
        fault: Fault = NO_FAULT,
        effects: Effects = NO_EFFECTS,
        delay: timedelta | None = None,
    ) -> Finish:
        now = self.host.clock.now()
        output = None if self.output is None else self.output.text
        ending = self.run.task_id, self.run, outcome, now
        return Finish(*ending, fault, effects, delay, None, output, True, self._step_report)


def _fault(error: BaseException) -> Fault:
    fault = Fault(describe(error), trace(error), error)
    release_locals(error)
    return fault


async def _enter(
    stack: contextlib.AsyncExitStack, manager: Any, caller: Caller, *, in_thread: bool
) -> None:
    """Enter an async manager on the loop, and a plain one where the task runs."""
    is_async = hasattr(manager, "__aenter__")
    if not (is_async or hasattr(manager, "__enter__")):
        raise TypeError(f"a middleware must return a context manager, not {manager!r}")
    if is_async or not in_thread:
        await caller.loop_task.enter(stack, manager)
    else:
        await caller.in_thread(manager.__enter__)
        stack.push_async_exit(functools.partial(caller.in_thread, manager.__exit__))
