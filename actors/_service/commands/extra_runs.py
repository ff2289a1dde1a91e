"""`actors run-now`, `retry-now` and `backfill`: runs beside those of the schedule."""

import json
import sys
from datetime import datetime
from typing import NoReturn

import click

from actors import Client, Outcome, RunRecord, Schedule, TaskInfo
from actors._formats.edits import end_of_day, zone_of
from actors._service.commands.flags import key_flag, task_id_argument, with_client
from actors._service.commands.output import exact, run_summary, say
from actors._service.text import counted, lines
from actors._values import instant


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise ValueError(f"write KEY=VALUE, such as region=north, not {text!r}")
    return key.strip(), value


@click.command("run-now")
@task_id_argument
@click.option("--for", "due", metavar="INSTANT", help="The time that the run stands for.")
@click.option(
    "--data",
    "pairs",
    metavar="KEY=VALUE",
    type=_pair,
    multiple=True,
    help="Lay this over the task's data. It can be repeated.",
)
@click.option("--wait", is_flag=True, help="Wait for its end. The status is 0 if it succeeded.")
@with_client
def run_now(
    client: Client, task_id: str, due: str | None, pairs: tuple[tuple[str, str], ...], wait: bool
) -> None:
    """Have the service run a task one extra time, even a paused one."""
    task = client.get(task_id)
    scheduled_for = None if due is None else _instant(due, "--for", task.schedule)
    data = {key: _value(task, key, text) for key, text in pairs}
    if (key := client.run_now(task_id, scheduled_for, data or None)) is None:
        say(f"{task_id} has a run to finish already, and its overlap is skip: no run is added.")
        sys.exit(1 if wait else 0)
    stands_for = "" if scheduled_for is None else f", for {exact(scheduled_for)}"
    _say_asked(client, f"a run of {task_id}{stands_for}")
    if wait:
        _exit_with_outcome(client.wait(task_id, key))


@click.command("retry-now")
@task_id_argument
@key_flag
@with_client
def retry_now(client: Client, task_id: str, key: str | None) -> None:
    """Try a task that is retrying, or was given up, again now."""
    if not client.retry_now(task_id, key):
        what = f"{key} is no failed job" if key else f"{task_id} is {client.get(task_id).status}"
        raise click.ClickException(f"{what}, and has nothing to retry.")
    _say_asked(client, f"another attempt of {task_id}")


@click.command()
@task_id_argument
@click.argument("start")
@click.argument("end")
@with_client
def backfill(client: Client, task_id: str, start: str, end: str) -> None:
    """Run a task for each of its times from START to END.

    Both are ISO 8601, and included. A date alone stands for that whole day.
    """
    schedule = client.get(task_id).schedule
    first, last = _instant(start, "START", schedule), _instant(end_of_day(end), "END", schedule)
    if not (keys := client.backfill(task_id, first, last)):
        raise click.ClickException(
            f"{task_id} has no time from {exact(first)} to {exact(last)}: it runs {schedule}"
        )
    _say_asked(client, f"{counted(len(keys), 'run')} of {task_id}")


def _instant(text: str, name: str, schedule: Schedule) -> datetime:
    """Parse an instant. One without an offset is in the schedule's zone, if it has just one."""
    try:
        return instant(text, name, zone_of(schedule))
    except ValueError as error:
        raise click.UsageError(str(error).partition(", or make the datetime")[0]) from None


def _value(task: TaskInfo, key: str, text: str) -> object:
    """Parse a value as JSON, unless text is expected, where a version like 1.10 must survive."""
    if task.task.startswith("command:") or isinstance(task.data.get(key), str):
        return text
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _say_asked(client: Client, what: str) -> None:
    say(f"Asked for {what}." + ("" if client.nodes() else " It waits, because no node is running."))


def _exit_with_outcome(run: RunRecord) -> NoReturn:
    if run.output:
        click.echo(lines(run.output))
    say(run_summary(run))
    sys.exit(0 if run.outcome is Outcome.SUCCEEDED else 1)
