"""`actors check`: every mistake in the files at once, without running a task."""

import sys
import tempfile
from typing import Any

import click
import trio

from actors import TaskInfo, open_scheduler
from actors._service.commands.flags import config_and_store, folder_and_prefix
from actors._service.config.options import checked_store
from actors._service.output.tables import print_table
from actors._service.output.text import counted, lines
from actors._service.reading import Wait
from actors._service.reloading import Reloader
from actors._service.startup import assemble


@click.command()
@folder_and_prefix
@config_and_store
def check(config: str | None, **flags: Any) -> None:
    """Report every mistake in the files, and run nothing.

    It calls setup and imports the task files, but does not touch the store.
    """
    quiet = {"log_level": "critical"}  # or problems would show twice
    service = assemble(config, flags | quiet, Wait.LONG)
    reloader = Reloader(service.sources, Wait.LONG, reload=False)
    tasks = trio.run(_rehearse, reloader)
    problems = dict.fromkeys(
        [*_store_problems(flags["store"]), *service.problems, *reloader.problems]
    )
    if tasks:
        print_table(("ID", "SCHEDULE", "TASK"), [(t.id, t.schedule, t.task) for t in tasks])
    for problem in problems:
        click.echo(lines(problem), err=True)
    click.echo(f"{counted(len(tasks), 'task')}, {counted(len(problems), 'problem')}")
    sys.exit(1 if problems else 0)


async def _rehearse(reloader: Reloader) -> list[TaskInfo]:
    """Declare the tasks in a scratch store, which refuses just what the real one would."""
    with tempfile.TemporaryDirectory(prefix="actors-check-") as scratch:
        store = f"sqlite:///{scratch}/check.db"
        async with open_scheduler(store=store, standby=True, plugins=[reloader]) as scheduler:
            return await scheduler.tasks()


def _store_problems(url: str | None) -> list[str]:
    try:
        if url is not None:
            checked_store(url)
    except ValueError as error:
        return [str(error)]
    return []
