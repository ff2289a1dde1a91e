"""The flags and arguments that several subcommands take."""

import contextlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

from actors import Status
from actors._values import duration, instant

F = TypeVar("F", bound=Callable[..., Any])


def setting(flag: str, metavar: str | None, help: str, **options: Any) -> Callable[[F], F]:
    """A flag that a variable can stand in for."""
    variable = "ACTORS_" + flag.removeprefix("--").upper().replace("-", "_")
    return click.option(
        flag, metavar=metavar, help=help, envvar=variable, show_envvar=True, **options
    )


def config_and_store(command: F) -> F:
    command = setting("--store", "URL", "The store; by default sqlite:///actors.db.")(command)
    return setting("--config", "FILE", "The config file; by default actors.toml.")(command)


def folder_and_prefix(command: F) -> F:
    prefix = setting("--prefix", "TEXT", "How task files' names begin; by default schedule.")
    return click.argument("folder", required=False, envvar="ACTORS_FOLDER")(prefix(command))


def _time(text: str) -> datetime:
    with contextlib.suppress(ValueError):
        return datetime.now(UTC) - duration(text, "the time")
    return instant(text, "the time")


since_flag = click.option(
    "--since", metavar="TIME", type=_time, help="From this instant on, or from so long ago: 8h."
)
_FILTER_FLAGS = (
    click.option(
        "--status",
        type=click.Choice([each.value for each in Status], False),
        metavar="STATUS",
        help="Only tasks with this status, such as paused.",
    ),
    click.option("--group", metavar="NAME", help="Only the tasks of this group."),
    click.option("--search", metavar="TEXT", help="With this in their id or import name."),
    click.option("--task", metavar="NAME", help="With this code, such as shop.tasks:invoice."),
    click.option(
        "--failing", is_flag=True, help="Those that have failed since their last success."
    ),
    click.option("--error", metavar="TEXT", help="With this in their last error."),
    click.option("--root", metavar="ID", help="The descendants of this task."),
    since_flag,
    click.option("--until", metavar="TIME", type=_time, help="With --since, when they last ran."),
)


def filter_flags(command: F) -> F:
    for flag in reversed(_FILTER_FLAGS):
        command = flag(command)
    return command


key_flag = click.option("--run", "key", metavar="KEY", help="One job, by its key in `history ID`.")
crontab_flag = setting("--crontab", "FILE", "A crontab, whose jobs become tasks.")
log_dir_flag = setting("--log-dir", "FOLDER", "Where each run's whole output is kept as a file.")
app_flag = setting("--app", "NAME", "Tells this service's tasks from others' in one store.")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
task_id_argument = click.argument("task_id", metavar="ID")
