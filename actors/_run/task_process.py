"""An attempt at a task with `process = True`, from the scheduler's side."""

import contextlib
import functools
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from typing import Any

from actors._codec.definition import load_definition, with_local_code
from actors._codec.packing import DURABLE, has_typed_values
from actors._codec.schedule import load_schedule
from actors._errors import ProcessFailed, Snooze
from actors._model.times import micros
from actors._run.host import Host
from actors._run.output import Output
from actors._run.process_group import describe_exit, describe_killed, run_in_group
from actors._run.progress import read_from_pipe
from actors._run.secrets import without_our_secrets
from actors._run.sent_errors import load_error
from actors._run.tracing import current_trace
from actors._tasks.context import Context
from actors._tasks.definition import Definition
from actors._tasks.policies import IfExists
from actors._tasks.retry import Retry
from actors._tasks.spec import Addition

importing_a_task = False
"""Set in a task's own process, where importing the main script must not start its scheduler."""


async def run_task_process(
    host: Host, definition: Definition, ctx: Context, output: Output, keeps_result: bool
) -> str | None:
    """Return the result as JSON, if there is one to keep.

    The other half of this is `child_process`. The two talk through one file and one pipe.
    """
    job, code = ctx._job, definition.code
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
        "run": [micros(job.scheduled_for), job.number, job.attempt],
        "keeps_result": keeps_result,
        "trace": current_trace(),
        "inputs": [job.inputs.results, job.inputs.inbox],
    }
    with tempfile.TemporaryFile("w+", encoding="ascii") as exchange, _pipe() as (reading, writing):
        print(json.dumps(request | {"progress": writing}), file=exchange, flush=True)
        # -P keeps the working directory from hiding this package. -u keeps output in order.
        command = [sys.executable, "-P", "-u", "-c", _BOOT, _HOME, str(exchange.fileno())]
        listen = functools.partial(read_from_pipe, reading, ctx)
        env = without_our_secrets(os.environ)
        status, killed = await run_in_group(
            host, command, output, env, listen, pass_fds=[exchange.fileno(), writing]
        )
        exchange.seek(0)
        lines = exchange.readlines()
    if len(lines) < 2 or not lines[1].endswith("\n"):
        raise ProcessFailed(f"the task's process ended early: {describe_exit(status)}", status)
    _take_reply(ctx, reply := json.loads(lines[1]), definition.options.retry)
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
    ctx._letters = [(receiver, message) for receiver, message in reply.get("letters", ())]
    ctx._follow_ups = [
        Addition(
            task_id,
            with_local_code(load_definition(definition)),
            load_schedule(schedule),
            data,
            IfExists(if_exists),
            *flags,
            trace=trace,
        )
        for task_id, definition, schedule, data, if_exists, *flags, trace in reply.get(
            "follow_ups", ()
        )
    ]
