"""A run of a task that has the option `process`, from the node's side."""

import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Callable
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source

import trio
from msgspec.structs import replace

from actors._clock import thread_at_work
from actors._codec.packing import DURABLE
from actors._engine.finishing import Effects
from actors._engine.runs import Lease, Run
from actors._engine.steps import StepReport, key_of
from actors._errors import ProcessFailed, Snooze
from actors._resources import describe_exit
from actors._run.durable.link import StoreLink
from actors._run.durable.waits import Waiting
from actors._run.error_codec import load_error
from actors._run.host import Host, ThreadMiddleware
from actors._run.output import Output
from actors._run.process_group import Exit, describe_killed
from actors._run.processes.process import TaskProcess
from actors._run.processes.protocol import Environment, Reply, Request
from actors._run.tracing import current_trace
from actors._tasks.code import Code
from actors._tasks.context import Context
from actors._tasks.names import name_of
from actors._tasks.packing import Packed

WARM_UP = 300
"""Seconds beyond a task's timeout for a process of the pool to start, and to import its code."""


async def run_in_process(
    host: Host,
    run: Run,
    ctx: Context,
    output: Output,
    link: StoreLink,
    take_step_report: Callable[[StepReport], None],
    timer: trio.CancelScope | None,
) -> Effects:
    """Make the run in a process of the pool or in a new one. Return its effects, or raise."""
    code, borrow = run.definition.code, run.definition.is_pooled and host.borrow_process
    async with borrow(code) if borrow else _for_one_run(host, output) as process:
        request = _request(host, run, link.now(), process, is_last=not borrow)
        on_loaded = _suspend(timer if borrow and request.environment else None)
        try:
            with thread_at_work(host.clock):
                await process.run(request, ctx, link, output, on_loaded)
        finally:  # A process that was cancelled has undos to hand in too.
            if (reply := process.reply) and reply.step_report:
                take_step_report(reply.step_report)
            elif link.is_used:
                take_step_report(StepReport(cut_short=True))
    effects = _outcome(run, reply or Reply(), process.exit)
    if effects.state and host.packing.is_in_memory:
        return replace(effects, state=(host.packing.pack(DURABLE.unpack(*effects.state), "state"),))
    return effects


def _suspend(timer: trio.CancelScope | None) -> Callable[[], None]:
    """Pause the timeout, and return a function that resumes it.

    Otherwise a short timeout would kill each process of the pool while it imports the task.
    """
    if timer is None:
        return lambda: None
    left = timer.deadline - trio.current_time()
    timer.deadline += WARM_UP

    def resume() -> None:
        timer.deadline = trio.current_time() + left

    return resume


@contextlib.asynccontextmanager
async def _for_one_run(host: Host, output: Output) -> AsyncIterator[TaskProcess]:
    async with trio.open_nursery() as nursery:
        nursery.start_soon((process := TaskProcess(host)).live, output)
        try:
            yield process
        except Exception:
            nursery.cancel_scope.cancel()
            raise
        # The task has run, so a late cancellation must not discard its reply.
        nursery.cancel_scope.shield = True


def _request(host: Host, run: Run, now: int, process: TaskProcess, *, is_last: bool) -> Request:
    def as_text(packed: Packed, what: str) -> Packed:
        return packed if type(packed) is str else DURABLE.pack(host.packing.unpack(packed), what)

    code = run.definition.code
    request = Request(
        code=code.name,
        environment=None if code.name in process.loaded else _environment(host, code),
        is_last=is_last,
        lease=Lease(*key_of(run), run.claim, None),
        scheduled_for=run.scheduled_for,
        attempt=run.attempt,
        retries_left=run.retries_left,
        failures=run.failures,
        data=as_text(run.data, "data"),
        state=as_text(run.state, "state"),
        keeps_result=run.keeps_result,
        inputs=run.inputs,
        saved=run.saved,
        actor=(run.actor.task_id, as_text(run.actor.data, "data")) if run.actor else None,
        held=run.held,
        trace=current_trace(),
        carried=host.intake.carry.capture(),
        now=now,
    )
    process.loaded[code.name] = code.target
    return request


def _environment(host: Host, code: Code) -> Environment:
    file = getattr(sys.modules.get(code.target.__module__), "__file__", None)
    own = [name_of(type(each)) for each in host.middleware if isinstance(each, ThreadMiddleware)]
    loop, carry = host.executor.loop, host.intake.carry.import_names
    return Environment(sys.path, file, _loaded_sources(), host.setup, loop, own, carry)


def _loaded_sources() -> dict[str, tuple[str, str]]:
    """Return a task folder's modules as they were loaded, since their files may have changed."""
    loaders = {
        name: getattr(module, "__loader__", None) for name, module in sys.modules.copy().items()
    }
    return {
        name: (loader.path, decode_source(source))
        for name, loader in loaders.items()
        if isinstance(loader, SourceFileLoader) and (source := getattr(loader, "source", None))
    }


def _outcome(run: Run, reply: Reply, ending: Exit | Exception | None) -> Effects:
    if reply.step_report is not None and reply.step_report.waits:
        raise Waiting
    if reply.snooze is not None:
        raise Snooze(reply.snooze)
    if reply.error is not None:
        retried = run.definition.options.retry.on
        error = load_error(reply.error[0], retried if isinstance(retried, tuple) else [retried])
        error.add_note(f"In the task's process:\n{reply.error[1]}")
        raise error
    if isinstance(ending, Exception):
        raise ending
    if reply.effects is None:
        if ending is None:
            cause = "the run was cut off in its process, as by a KeyboardInterrupt"
            raise ProcessFailed(cause, -signal.SIGTERM)
        status = ending.status
        advice = ", as by the kernel when memory runs out" * (status == -signal.SIGKILL)
        cause = f"the task's process ended early: {describe_exit(status)}{advice}"
        raise ProcessFailed(cause, status)
    if ending and ending.killed and not run.definition.is_pooled:
        raise ProcessFailed(describe_killed(ending.killed), ending.status)
    return reply.effects
