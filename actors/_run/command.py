"""An attempt at a `Command`."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import trio

from actors._clock import thread_at_work
from actors._errors import ProcessFailed
from actors._run.env_file import read_env_file
from actors._run.host import Host
from actors._run.process_group import Output, describe_exit, run_in_group
from actors._run.tracing import current_trace
from actors._tasks.command import Command, arguments_of
from actors._tasks.context import Context


async def run_command(host: Host, command: Command, ctx: Context, output: Output) -> None:
    variables = {**os.environ, **await _from_file(host, command), **(command.env or {})}
    with _standard_input(command.stdin) as stdin:
        status = await run_in_group(
            host,
            arguments_of(command),
            output,
            stdin=stdin,
            cwd=command.cwd,
            env=variables | _about_the_run(ctx),
        )
    if status not in command.ok_codes:
        raise ProcessFailed(describe_exit(status), status)


async def _from_file(host: Host, command: Command) -> dict[str, str]:
    if command.env_file is None:
        return {}
    path = Path(command.cwd or "", command.env_file)
    with thread_at_work(host.clock):
        return await trio.to_thread.run_sync(read_env_file, path, abandon_on_cancel=True)


def _about_the_run(ctx: Context) -> dict[str, str]:
    # Data travels in variables, so that no shell ever reads it as code.
    told = {"task_id": ctx.task_id, "key": ctx.key, "attempt": ctx.attempt, **ctx.data}
    variables = {f"ACTORS_{name.upper()}": str(value) for name, value in told.items()}
    for header, value in (current_trace() or {}).items():  # as TRACEPARENT and the like
        variables[header.upper().replace("-", "_")] = value
    return variables


@contextlib.contextmanager
def _standard_input(text: str | None) -> Iterator[IO[bytes] | int]:
    if text is None:
        yield subprocess.DEVNULL
        return
    # A file and not a pipe, so that nothing waits for a program that does not read it.
    with tempfile.TemporaryFile() as file:
        file.write(os.fsencode(text))
        file.seek(0)
        yield file
