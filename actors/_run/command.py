"""An attempt at a `Command`."""

import contextlib
import errno
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TypeVar

import trio

from actors._clock import thread_at_work
from actors._errors import ProcessFailed
from actors._resources import describe_exit
from actors._run.env_file import read_env_file
from actors._run.host import Host
from actors._run.output import Output
from actors._run.process_group import describe_killed, run_in_group
from actors._run.secrets import secrets_in, secrets_in_command, values_to_mask, without_our_secrets
from actors._run.tracing import current_trace
from actors._run.users import User
from actors._run.zones import local_time
from actors._schedules import Schedule
from actors._tasks.command import Command, arguments_of, shell_advice
from actors._tasks.context import Context

T = TypeVar("T")

_HOW_TO_KEEP = "end the command with `wait` to let that finish, or set leave_running"


async def run_command(
    host: Host, command: Command, schedule: Schedule, ctx: Context, output: Output
) -> None:
    inherited, user, filed = dict(os.environ), None, {}
    if command.user is not None:
        user = await _in_thread(host, User.named, command.user)
        inherited = user.variables(inherited)
    if command.env_file is not None:
        filed = await _in_thread(host, read_env_file, Path(command.cwd or "", command.env_file))
    due = await local_time(host, schedule, ctx.scheduled_for)
    given = {**(command.env or {}), **_about_the_run(ctx, due)}
    output.masker.add([*secrets_in(filed), *values_to_mask(filed), *secrets_in(given)])
    output.masker.add(secrets_in_command(str(command)))
    with thread_at_work(host.clock), _standard_input(command.stdin) as stdin:
        try:
            status, killed = await run_in_group(
                host,
                arguments_of(command, filed),
                output,
                env=without_our_secrets(inherited | filed) | given,
                stdin=stdin,
                leave_running=command.leave_running,
                cwd=command.cwd,
                **(user.process_options() if user else {}),
            )
        except* PermissionError as errors:
            if user is None or getattr(errors.exceptions[0], "errno", None) != errno.EPERM:
                raise
            raise PermissionError(user.refusal) from None
    faults = [] if status in command.ok_codes else [describe_exit(status)]
    if killed:
        faults += describe_killed(killed), shell_advice(command) or _HOW_TO_KEEP
    if faults:
        raise ProcessFailed("; ".join(faults), status)


async def _in_thread(host: Host, function: Callable[..., T], argument: object) -> T:
    with thread_at_work(host.clock):
        return await trio.to_thread.run_sync(function, argument, abandon_on_cancel=True)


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
