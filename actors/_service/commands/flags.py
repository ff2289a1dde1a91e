"""The flags and arguments that several subcommands take."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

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


crontab_flag = setting("--crontab", "FILE", "A crontab, whose jobs become tasks.")
log_dir_flag = setting("--log-dir", "FOLDER", "Where each run's whole output is kept as a file.")
app_flag = setting("--app", "NAME", "Tells this service's tasks from others' in one store.")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
task_id_argument = click.argument("task_id", metavar="ID")
