"""The client through which a subcommand reaches the store."""

import functools
from collections.abc import Callable
from typing import Any

import click

from actors import UnknownTask, connect
from actors._service.commands.flags import config_and_store
from actors._service.config.location import Location
from actors._service.project import current_project
from actors._values import suggestion

MAX_IDS_TO_COMPARE = 5000


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Turn `--config` and `--store` into a first argument: a client, which creates no store."""

    @config_and_store
    @functools.wraps(command)
    def wrapper(config: str | None, store: str | None, **arguments: Any) -> None:
        project = current_project()
        target = store or (project.store() if project else Location.of(config).store())
        with connect(target, create=False) as client:
            try:
                command(client, **arguments)
            except UnknownTask as error:
                ids = [task.id for task in client.tasks(limit=MAX_IDS_TO_COMPARE)]
                raise click.ClickException(f"{error}.{suggestion(error.task_id, ids)}") from None

    return wrapper
