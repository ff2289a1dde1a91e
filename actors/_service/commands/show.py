"""`actors show`: all about one task."""

import functools
import reprlib
from collections.abc import Iterator
from datetime import datetime, tzinfo

import click

from actors import Client, Dropped, Limit, Progress, Retry, RunRecord, Status, TaskInfo
from actors._formats.edits import zone_of
from actors._model.reports import StepRecord
from actors._service.commands.flags import json_flag, task_id_argument, with_client
from actors._service.commands.output import (
    exact,
    length,
    print_fields,
    print_json,
    relative,
    to_json,
)
from actors._service.text import counted, lines, users_part

DROPPED_SHOWN = 5

_WITHOUT_NEXT_RUNS = (Status.PAUSED, Status.SUSPENDED, Status.RETIRED)


@click.command()
@task_id_argument
@json_flag
@with_client
def show(client: Client, task_id: str, as_json: bool) -> None:
    """Show a task's options, next times and last run, and what it waits for."""
    task = client.get(task_id)
    if as_json:
        print_json(task)
        return
    times = [] if task.status in _WITHOUT_NEXT_RUNS else client.next_times(task_id, 3)
    last = next(iter(client.history(task_id, 1)), None)
    code = client._call(functools.partial(client._async._view, task_id)).definition.code
    command = str(code.target) if code.is_command else None
    fields = [*_state(task, command, times), *(_last_run(last) if last else ())]
    fields += [*_dropped(client, task_id), *_options(task)]
    print_fields([(name, value) for name, value in fields if value is not None])
    if steps := client.steps(task_id):
        click.echo("\nSteps:")
        print_fields([(step.kind, _step(step)) for step in steps])
    if last is not None:
        trace = last.traceback and users_part(last.traceback)
        for title, text in [("Traceback", trace), ("Output", last.output)]:
            if text:
                click.echo(f"\n{title} of the last run:\n{lines(text)}")


def _step(step: StepRecord) -> str:
    if step.finished_at is None:
        return f"{step.name}: {'noted' if step.kind == 'undo' else 'not finished'}"
    return f"{step.name}: {step.error or reprlib.repr(step.result)}, {_when(step.finished_at)}"


def _state(
    task: TaskInfo, command: str | None, times: list[datetime]
) -> Iterator[tuple[str, object]]:
    yield "id", task.id
    yield "description", None if task.description == command else task.description
    yield ("command", command) if command else ("task", task.task)
    yield "declared by", task.app and f"the app {task.app}"
    yield "owner", task.owner
    yield "status", task.status
    yield "overdue", "yes" if task.overdue else None
    yield "edited", ", ".join(task.edited) or None
    yield "waiting for", task.waiting_for
    yield "mail", f"{counted(task.mail, 'letter')} waiting" if task.mail else None
    yield "running since", task.started_at and f"{_when(task.started_at)}, on {task.node}"
    yield "progress", task.progress and _progress(task.progress)
    yield "next attempt", _when(task.next_run) if task.status is Status.RETRYING else None
    yield "schedule", task.schedule
    for index, moment in enumerate(times):
        yield "" if index else "next runs", _when(moment, zone_of(task.schedule))
    yield "last success", _when(task.last_success)
    yield "failures in a row", task.failures or None


def _last_run(run: RunRecord) -> Iterator[tuple[str, object]]:
    yield "last run", f"{_when(run.started_at)}, on {run.node}"
    yield "key", run.key
    yield "outcome", run.outcome
    yield "took", length(run.finished_at - run.started_at)
    yield "error", run.error


def _dropped(client: Client, task_id: str) -> Iterator[tuple[str, object]]:
    found = [
        each for kind in Dropped for each in client.history(task_id, DROPPED_SHOWN, outcome=kind)
    ]
    found.sort(key=lambda each: each.finished_at, reverse=True)
    for each in found[:DROPPED_SHOWN]:
        yield each.outcome, f"{_when(each.scheduled_for)}: {each.error}"


def _options(task: TaskInfo) -> Iterator[tuple[str, object]]:
    yield "group", task.group
    yield "priority", task.priority
    for limit in task.limit:
        yield "limit", _limit(limit)
    yield "timeout", task.timeout and length(task.timeout)
    yield "retry", _retry(task.retry)
    yield "on_give_up", task.on_give_up
    yield "overlap", task.overlap
    yield "catch_up", task.catch_up
    yield "max_late", task.max_late and length(task.max_late)
    yield "overdue_after", task.overdue_after and length(task.overdue_after)
    yield "idle", task.idle and length(task.idle)
    for flag in ("rerun", "fresh", "process", "keep_result"):
        yield flag, {True: "yes", False: "no"}.get(value := getattr(task, flag), value)
    yield "data", to_json(task.data, for_people=True) if task.data else None
    yield "state", to_json(task.state, for_people=True) if task.state else None


def _when(moment: datetime | None, tz: tzinfo | None = None) -> str | None:
    return f"{exact(moment, tz)} ({relative(moment)})" if moment else None


def _progress(progress: Progress) -> str:
    amounts = [progress.done] if progress.total is None else [progress.done, progress.total]
    count = " of ".join(f"{each:,.2f}".rstrip("0").rstrip(".") for each in amounts)
    return f"{count}: {progress.text}" if progress.text else count


def _limit(limit: Limit) -> str:
    parts = [
        limit.concurrency and f"{limit.concurrency} at once",
        limit.rate and f"at a rate of {limit.rate}",
        limit.per and f"for each {limit.per}",
    ]
    return f"{limit.name}: {', '.join(part for part in parts if part)}"


def _retry(retry: Retry) -> str:
    return f"up to {retry.retries}, the first after {retry.delay:g} s" if retry.retries else "no"
