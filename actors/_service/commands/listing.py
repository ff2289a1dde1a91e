"""`actors list`, `history` and `nodes`."""

from typing import Any

import click

from actors import Client, Dropped, Outcome, TaskInfo
from actors._service.commands.flags import filter_flags, json_flag, with_client
from actors._service.commands.output import exact, length, print_json, print_table, relative
from actors._service.text import shortened


@click.command("list")
@filter_flags
@json_flag
@with_client
def list_tasks(client: Client, as_json: bool, **filters: Any) -> None:
    """List the tasks, with their next and last runs."""
    tasks = client.tasks(**filters)
    if as_json:
        print_json(tasks)
        return
    rows = [
        (t.id, _status(t), t.schedule, relative(t.next_run), relative(t.last_run), t.last_outcome)
        for t in tasks
    ]
    print_table(("ID", "STATUS", "SCHEDULE", "NEXT RUN", "LAST RUN", "OUTCOME"), rows, "No tasks.")


def _status(task: TaskInfo) -> str:
    remarks = ["overdue"] * task.overdue + ["edited"] * bool(task.edited)
    # A status alone stays an enum, which the table colours.
    return ", ".join([task.status, *remarks]) if remarks else task.status


@click.command()
@click.argument("task_id", metavar="[ID]", required=False)
@click.option(
    "--outcome",
    type=click.Choice([each.value for each in (*Outcome, *Dropped)], False),
    metavar="OUTCOME",
    help="Only runs that ended so, such as failed.",
)
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="How many runs to show.",
)
@click.option("--dropped", is_flag=True, help="Also the jobs that were skipped or missed.")
@json_flag
@with_client
def history(
    client: Client,
    task_id: str | None,
    outcome: str | None,
    limit: int,
    dropped: bool,
    as_json: bool,
) -> None:
    """List the runs that have ended, newest first."""
    runs = client.history(task_id, limit, outcome=outcome, dropped=dropped)
    if as_json:
        print_json(runs)
        return
    rows = [
        (
            (task_id and run.key) or run.task_id,
            exact(run.scheduled_for),
            relative(run.started_at),
            length(run.finished_at - run.started_at) if run.attempt else None,
            run.attempt or None,
            run.outcome,
            run.error and shortened(run.error),
        )
        for run in runs
    ]
    headers = ("KEY" if task_id else "ID", "DUE", "STARTED", "TOOK", "ATTEMPT", "OUTCOME", "ERROR")
    print_table(headers, rows, "No runs.")
    if runs.next is not None:
        click.echo("There are older runs: raise --limit to see them.", err=True)


@click.command()
@json_flag
@with_client
def nodes(client: Client, as_json: bool) -> None:
    """List the processes that run tasks from the store."""
    found = client.nodes()
    if as_json:
        print_json(found)
        return
    rows = [(n.name, n.state.value, relative(n.started_at), relative(n.last_seen)) for n in found]
    print_table(("NODE", "STATE", "STARTED", "LAST SEEN"), rows, "No node is running.")
