"""The flags and arguments that several subcommands take, and the client that they lead to."""

import contextlib
import functools
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

import actors
from actors import Status, UnknownTask
from actors._service.config.file import Location
from actors._service.project import current_project
from actors._values import duration, instant, suggestion

F = TypeVar("F", bound=Callable[..., Any])

MAX_IDS_TO_COMPARE = 5000


def setting(flag: str, metavar: str | None, help: str, **options: Any) -> Callable[[F], F]:
    """Return an option that can also be given as an environment variable `ACTORS_*`."""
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
    """Parse an instant, or a duration that means so long ago."""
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


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--config` and `--store`, and pass a client of that store as the first argument."""

    @config_and_store
    @functools.wraps(command)
    def wrapper(config: str | None, store: str | None, **arguments: Any) -> None:
        project = current_project()
        target = store or (project.store() if project else Location.of(config).store())
        # `connect` is looked up only now, so that the service's parent does not import the client.
        with actors.connect(target, create=False) as client:
            try:
                command(client, **arguments)
            except UnknownTask as error:
                ids = [task.id for task in client.tasks(limit=MAX_IDS_TO_COMPARE)]
                raise click.ClickException(f"{error}.{suggestion(error.task_id, ids)}") from None

    return wrapper
