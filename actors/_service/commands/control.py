"""The subcommands that change one task."""

import shlex

import click

from actors import Client, Status
from actors._service.commands.client import with_client
from actors._service.commands.flags import task_id_argument
from actors._service.output.text import say


@click.command()
@task_id_argument
@with_client
def pause(client: Client, task_id: str) -> None:
    """Hold a task until it is resumed. A run under way goes on."""
    client.pause(task_id)
    say(f"Paused {task_id}.")


@click.command()
@task_id_argument
@with_client
def resume(client: Client, task_id: str) -> None:
    """Let a paused or suspended task run again."""
    client.resume(task_id)
    task = client.get(task_id)
    still = {Status.PAUSED: f"its group {task.group} is paused", Status.RETIRED: "it is retired"}
    say(f"Resumed {task_id}" + (f", but {still[task.status]}." if task.status in still else "."))


@click.command()
@task_id_argument
@with_client
def interrupt(client: Client, task_id: str) -> None:
    """End a task's current run, and keep the task."""
    status = client.get(task_id).status
    client.interrupt(task_id)
    idle = status in (Status.WAITING, Status.DONE, Status.FAILED)
    say(f"{task_id} is not running." if idle else f"Interrupted {task_id}.")


@click.command()
@task_id_argument
@with_client
def remove(client: Client, task_id: str) -> None:
    """Remove a task that a program added, or a retired one."""
    task = client.get(task_id)
    if task.app is not None and task.status is not Status.RETIRED:
        raise click.ClickException(
            f"{task_id} is declared in a file or a program, and would come back. Take it out "
            f"there, or hold it with: actors pause {shlex.quote(task_id)}"
        )
    client.cancel(task_id)
    say(f"Removed {task_id}.")
