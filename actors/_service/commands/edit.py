"""`actors edit` and `actors reset`: changes that outlast a restart."""

import functools
import shlex
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from actors import Client
from actors._formats.edits import EDIT_KEYS, read_edits
from actors._formats.options import OPTION_KEYS
from actors._service.commands.flags import task_id_argument, with_client
from actors._service.commands.output import say
from actors._service.config.converters import imported
from actors._service.config.tasks import read_option

_TEXT_KEYS = ("group", "description", "owner")


def _flag_for_each_key(command: Callable[..., None]) -> Callable[..., None]:
    for key in reversed(EDIT_KEYS):
        command = click.option(f"--{key.replace('_', '-')}", key, metavar="VALUE")(command)
    return command


@click.command()
@task_id_argument
@click.option(
    "--clear", metavar="KEY", multiple=True, help="Clear this option. It can be repeated."
)
@_flag_for_each_key
@with_client
def edit(client: Client, task_id: str, clear: tuple[str, ...], **flags: str | None) -> None:
    """Change a task's schedule or options, from its next job on.

    Each flag is a key of actors.toml, and takes that key's value, as in --cron '0 3 * * *',
    --timeout 10m or --data '{ region = "north" }'. It lasts until `actors reset`, or until the
    file changes the same key.
    """
    keys = {key: _value(key, text) for key, text in flags.items() if text is not None}
    for key in (each.strip().replace("-", "_") for each in clear):
        if key not in OPTION_KEYS or key in keys:
            raise click.UsageError(f"--clear takes an option that is not also set, not {key!r}")
        keys[key] = None
    if not keys:
        raise click.UsageError("name what to change, such as --cron '0 3 * * *' or --timeout 10m")
    try:
        option = functools.partial(read_option, Path.cwd(), imported)
        schedule, options = read_edits(keys, client.get(task_id).schedule, option)
        client.edit(task_id, schedule, **options)
    except TypeError as error:
        raise click.ClickException(str(error)) from None
    task = client.get(task_id)
    runs = f" It runs {task.schedule}." if schedule else ""
    undo = f" To undo: actors reset {shlex.quote(task_id)}" if task.edited else ""
    say(f"Edited {task_id}.{runs}{undo}")


@click.command()
@task_id_argument
@with_client
def reset(client: Client, task_id: str) -> None:
    """Undo the edits of a task, so that it is as its file declares it."""
    edited = client.get(task_id).edited
    client.reset(task_id)
    say(f"Reset {', '.join(edited)} of {task_id}." if edited else f"{task_id} has no edits.")


def _value(key: str, text: str) -> Any:
    """Parse a flag's value as TOML, or else take it as text, so that text needs no quotes."""
    try:
        return text if key in _TEXT_KEYS else tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
