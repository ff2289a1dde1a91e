"""The subcommands that pause, resume, interrupt and remove tasks."""

import shlex
from collections.abc import Callable

import click

from actors import Client, Status
from actors._service.commands.flags import key_flag, task_id_argument, with_client
from actors._service.commands.output import say


def _task_or_groups(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--all", "everything", is_flag=True, help="Every group.")(command)
    command = click.option("--group", metavar="NAME", help="The tasks of this group.")(command)
    return click.argument("task_id", metavar="[ID]", required=False)(command)


def _require_one(task_id: str | None, group: str | None, everything: bool) -> None:
    if (task_id is not None) + (group is not None) + everything != 1:
        raise click.UsageError("give one of ID, --group NAME and --all")


def _groups(names: list[str]) -> str:
    return f"the group{'s' * (len(names) > 1)} {', '.join(names)}"


@click.command()
@_task_or_groups
@click.option("--for", "duration", metavar="DURATION", help="Resume by itself after this long.")
@with_client
def pause(
    client: Client, task_id: str | None, group: str | None, everything: bool, duration: str | None
) -> None:
    """Hold a task, a group or all groups until they are resumed. Runs under way go on."""
    _require_one(task_id, group, everything)
    groups = client._pause_for(duration, task_id, group)
    say(f"Paused {task_id or _groups(groups)}{f' for {duration}' if duration else ''}.")
    if group is not None and not client.tasks(group=group, limit=1):
        click.echo("That group has no tasks yet.", err=True)


@click.command()
@_task_or_groups
@with_client
def resume(client: Client, task_id: str | None, group: str | None, everything: bool) -> None:
    """Let a paused or suspended task, a group or all paused groups run again."""
    _require_one(task_id, group, everything)
    if task_id is None:
        for name in (names := [group] if group else [each.name for each in client.groups()]):
            client.resume_group(name)
        say(f"Resumed {_groups(names)}." if names else "No group is paused.")
        return
    client.resume(task_id)
    task = client.get(task_id)
    still = {Status.PAUSED: f"its group {task.group} is paused", Status.RETIRED: "it is retired"}
    say(f"Resumed {task_id}" + (f", but {still[task.status]}." if task.status in still else "."))


@click.command()
@task_id_argument
@key_flag
@with_client
def interrupt(client: Client, task_id: str, key: str | None) -> None:
    """End a task's current run, and keep the task."""
    status = client.get(task_id).status
    client.interrupt(task_id, key)
    idle = key is None and status in (Status.WAITING, Status.DONE, Status.FAILED)
    say(f"{task_id} is not running." if idle else f"Interrupted {key or task_id}.")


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
