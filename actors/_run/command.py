"""An attempt at a `Command`."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO

import trio

from actors._clock import thread_at_work
from actors._errors import ProcessFailed
from actors._run.env_file import read_env_file
from actors._run.host import Host
from actors._run.output import Output
from actors._run.process_group import describe_exit, report_killed, run_in_group
from actors._run.secrets import WITHHELD, secrets_in
from actors._run.tracing import current_trace
from actors._run.zones import local_time
from actors._schedules import Schedule
from actors._tasks.command import Command, arguments_of, shell_advice
from actors._tasks.context import Context

_END_WITH_WAIT = "to let it finish, end the command with: wait"


async def run_command(
    host: Host, command: Command, schedule: Schedule, ctx: Context, output: Output
) -> None:
    inherited = {**os.environ, **await _from_file(host, command)}
    given = command.env or {}
    output.masker.add([*secrets_in(inherited), *secrets_in(given)])
    variables = {name: value for name, value in inherited.items() if name not in WITHHELD}
    due = await local_time(host, schedule, ctx.scheduled_for)
    with _standard_input(command.stdin) as stdin:
        status, left_behind = await run_in_group(
            host,
            arguments_of(command),
            output,
            stdin=stdin,
            cwd=command.cwd,
            env={**variables, **given, **_about_the_run(ctx, due)},
        )
    if left_behind:
        report_killed(ctx.task_id, left_behind, output, shell_advice(command) or _END_WITH_WAIT)
    if status not in command.ok_codes:
        raise ProcessFailed(describe_exit(status), status)


async def _from_file(host: Host, command: Command) -> dict[str, str]:
    if command.env_file is None:
        return {}
    path = Path(command.cwd or "", command.env_file)
    with thread_at_work(host.clock):
        return await trio.to_thread.run_sync(read_env_file, path, abandon_on_cancel=True)


def _about_the_run(ctx: Context, due: datetime) -> dict[str, str]:
    # Data travels in variables, so that no shell ever reads it as code.
    told = {
        "task_id": ctx.task_id,
        "key": ctx.key,
        "attempt": ctx.attempt,
        "scheduled_for": due.isoformat(),
        "scheduled_date": due.date(),
        **ctx.data,
    }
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
