"""An attempt at a task with `process = True`, from the scheduler's side."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from typing import Any

import msgspec
import trio

from actors._codec.addition import load_addition
from actors._codec.packing import DURABLE, has_typed_values
from actors._engine.runs import Run
from actors._engine.steps import Stretch
from actors._errors import ProcessFailed, Snooze
from actors._model.times import micros
from actors._run.durable.link import StoreLink
from actors._run.durable.remote import Channel, serve
from actors._run.durable.waits import Waiting
from actors._run.host import Host
from actors._run.output import Output
from actors._run.process_group import describe_exit, describe_killed, run_in_group
from actors._run.progress import read_from_pipe
from actors._run.secrets import without_our_secrets
from actors._run.sent_errors import load_error
from actors._run.tracing import current_trace
from actors._tasks.context import Context, Letter
from actors._tasks.retry import Retry

importing_a_task = False
"""Set in a task's own process, where importing the main script must not start its scheduler."""


async def run_task_process(
    host: Host,
    run: Run,
    ctx: Context,
    output: Output,
    link: StoreLink,
    take_stretch: Callable[[Stretch], None],
) -> str | None:
    """Return the result as JSON, if there is one to keep.

    The other half of this is `child_process`. The two talk through a file, a pipe for progress,
    and a socket for durable calls.
    """
    job, code = ctx._job, run.definition.code
    actor_data = host.packing.unpack(run.actor and run.actor.data)
    request = {
        "path": sys.path,
        "setup": host.setup,
        "loop": host.executor.loop,
        "code": code.name,
        "file": getattr(sys.modules.get(code.target.__module__), "__file__", None),
        "sources": _loaded_sources(),
        "id": job.task_id,
        "added": job.added,
        "failures": job.failures,
        "data": job.data if has_typed_values(job.data) else DURABLE.pack(ctx.data, "data"),
        "state": DURABLE.pack(host.packing.unpack(job.state), "state"),
        "run": [micros(job.scheduled_for), job.number, job.attempt, run.claim],
        "actor": run.actor and [run.actor.task_id, DURABLE.pack(actor_data, "data")],
        "held": run.held,
        "keeps_result": run.keeps_result,
        "saved": msgspec.to_builtins(run.saved),
        "now": link.now(),
        "trace": current_trace(),
        "inputs": [job.inputs.results, job.inputs.inbox],
    }
    ours, theirs = trio.socket.socketpair()
    with (
        ours,
        theirs,
        tempfile.TemporaryFile("w+", encoding="ascii") as exchange,
        _pipe() as (reading, writing),
    ):
        request |= {"progress": writing, "link": theirs.fileno()}
        print(json.dumps(request), file=exchange, flush=True)
        # -P keeps the working directory from hiding this package. -u keeps output in order.
        command = [sys.executable, "-P", "-u", "-c", _BOOT, _HOME, str(exchange.fileno())]

        async def listen() -> None:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve, Channel(trio.SocketStream(ours)), link)
                await read_from_pipe(reading, ctx)

        env = without_our_secrets(os.environ)
        passed = [exchange.fileno(), writing, theirs.fileno()]
        try:
            status, killed = await run_in_group(host, command, output, env, listen, pass_fds=passed)
        finally:  # A process that was cancelled has undos to hand in too.
            exchange.seek(0)
            lines = exchange.readlines()
            reply = json.loads(lines[1]) if len(lines) > 1 and lines[1].endswith("\n") else {}
            if stretch := reply.pop("stretch", None):
                take_stretch(msgspec.convert(stretch, Stretch))
            elif link.is_used:
                take_stretch(Stretch(cut_short=True))
    if not reply:
        raise ProcessFailed(f"the task's process ended early: {describe_exit(status)}", status)
    _take_reply(ctx, reply, run.definition.options.retry)
    if killed:
        raise ProcessFailed(describe_killed(killed), status)
    result: str | None = reply.get("result")
    return result


@contextlib.contextmanager
def _pipe() -> Iterator[tuple[int, int]]:
    ends = os.pipe()
    try:
        yield ends
    finally:
        for end in ends:
            os.close(end)


def _loaded_sources() -> dict[str, tuple[str, str]]:
    """Modules of a task folder as this process loaded them; their files may have changed since."""
    loaders = {
        name: getattr(module, "__loader__", None) for name, module in sys.modules.copy().items()
    }
    return {
        name: (loader.path, decode_source(source))
        for name, loader in loaders.items()
        if isinstance(loader, SourceFileLoader) and (source := getattr(loader, "source", None))
    }


_HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); from actors._run.child_process import main; main()"
)


def _take_reply(ctx: Context, reply: dict[str, Any], retry: Retry) -> None:
    if "waiting" in reply:
        raise Waiting
    if "snooze" in reply:
        raise Snooze(timedelta(seconds=reply["snooze"]))
    if "error" in reply:
        error = load_error(reply["error"], retry.on if isinstance(retry.on, tuple) else [retry.on])
        error.add_note(f"In the task's process:\n{reply['traceback']}")
        raise error
    if "state" in reply:
        ctx.state = DURABLE.unpack(reply["state"])
    if reply.get("read_inbox"):
        ctx._inbox = []
    ctx._letters = [Letter(*each) for each in reply["letters"]]
    ctx._follow_ups = [load_addition(each) for each in reply["follow_ups"]]
