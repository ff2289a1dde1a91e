"""Running a `Command`: its environment, its input, and what its exit status means."""

import contextlib
import errno
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TypeVar
from zoneinfo import ZoneInfo

import trio

from actors._clock import thread_at_work
from actors._errors import ProcessFailed, StoreError, UnknownTask
from actors._resources import describe_exit
from actors._run.host import Host
from actors._run.output import Output
from actors._run.process_group import describe_killed, run_in_group
from actors._run.secrets import secrets_in, secrets_in_command, values_to_mask, without_our_secrets
from actors._run.tracing import current_trace
from actors._run.users import User
from actors._schedules import After, OnDemand, Schedule
from actors._tasks.command import Command, arguments_of, shell_advice
from actors._tasks.context import Context
from actors._values import TICK, zone

T = TypeVar("T")


MAX_TASKS_TO_READ = 100
"""How many tasks of a pipeline are read in search of a time zone."""

STORE_RETRY_PAUSE = 1

_HOW_TO_KEEP = "end the command with `wait` to let that finish, or set leave_running"
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'((?:\\.|[^'\\])*)'", re.DOTALL)


async def run_command(
    host: Host, command: Command, schedule: Schedule, ctx: Context, output: Output
) -> None:
    """Run the command to its end, and raise `ProcessFailed` if it did not succeed."""
    inherited, user, from_file = dict(os.environ), None, {}
    if command.user is not None:
        user = await _in_thread(host, User.named, command.user)
        inherited = user.variables(inherited)
    if command.env_file is not None:
        from_file = await _in_thread(
            host, _read_env_file, Path(command.cwd or "", command.env_file)
        )
    due = await _local_time(host, schedule, ctx.scheduled_for)
    given = {**(command.env or {}), **_run_variables(ctx, due)}
    output.masker.add([*secrets_in(from_file), *values_to_mask(from_file), *secrets_in(given)])
    output.masker.add(secrets_in_command(str(command)))
    with thread_at_work(host.clock), _standard_input(command.stdin) as stdin:
        try:
            status, killed = await run_in_group(
                host,
                arguments_of(command, from_file),
                output,
                env=without_our_secrets(inherited | from_file) | given,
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


def _run_variables(ctx: Context, due: datetime) -> dict[str, str]:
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
    for header, value in (current_trace() or {}).items():  # Such as TRACEPARENT.
        variables[header.upper().replace("-", "_")] = value
    return variables


@contextlib.contextmanager
def _standard_input(text: str | None) -> Iterator[IO[bytes] | int]:
    if text is None:
        yield subprocess.DEVNULL
        return
    # With a pipe, we would wait for ever for a program that does not read its input.
    with tempfile.TemporaryFile() as file:
        file.write(os.fsencode(text))
        file.seek(0)
        yield file


def _read_env_file(path: Path) -> dict[str, str]:
    """Read a dotenv file. Errors give a line's number but not its text, which may be secret."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise ValueError(f"the env_file {path} is not in UTF-8: save it with that encoding")
    if not text.strip():
        raise ValueError(f"the env_file {path} is empty: write a comment in it if that is meant")
    values: dict[str, str] = {}
    for name, value, (source, line), error in parse_stream(io.StringIO(text)):
        # python-dotenv would skip such a line, and the command would run without the variable.
        if error or (name is not None and value is None):
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ValueError(f"line {line} of the env_file {path} is not of the form NAME=value")
        if name is None or value is None:
            continue
        # python-dotenv would expand ${NAME} and halve backslashes in single quotes too.
        if quoted := _SINGLE_QUOTED.match(source):
            value = _as_written(quoted[1].replace("\\'", "'"))
        else:
            known = os.environ | values
            value = "".join(part.resolve(known) for part in parse_variables(_as_written(value)))
        values[_as_written(name)] = value
    return values


def _as_written(text: str) -> str:
    """Re-encode the text so that the command gets the file's own bytes in any locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


async def _local_time(host: Host, schedule: Schedule, due: datetime) -> datetime:
    """Convert `due` to the zone of the schedule, or to the machine's if the schedule has none.

    `After` takes the zone of the tasks that it follows, so that a night's steps agree on the date.
    """
    ahead: list[str] = []
    for _ in range(MAX_TASKS_TO_READ):
        if isinstance(schedule, After):
            ahead += reversed(schedule.ids[:MAX_TASKS_TO_READ])
        elif own := _zone_at(schedule, due):
            return due.astimezone(own)
        if not ahead:
            break
        schedule = await _schedule_of(host, ahead.pop())
    return due.astimezone(zone(None))


def _zone_at(schedule: Schedule, due: datetime) -> ZoneInfo | None:
    """Return the schedule's zone. If its parts have several, prefer the part that fires then."""
    parts = [part for part in schedule._parts() if part._zone()]
    if len({part._zone() for part in parts}) > 1:
        parts.sort(key=lambda part: part.next_after(due - TICK) != due)
    return parts[0]._zone() if parts else None


async def _schedule_of(host: Host, task_id: str) -> Schedule:
    while True:
        try:
            schedule: Schedule = (await host.scheduler().get(task_id)).schedule
            return schedule
        except UnknownTask:
            return OnDemand()
        except StoreError:  # Failing would lose the run, and guessing could name the wrong day.
            await trio.sleep(STORE_RETRY_PAUSE)
