"""The subcommands that move a store to another database, or to the current format."""

from collections.abc import Callable

import click

from actors import Client, StoreError, copy_store
from actors._service.commands.flags import with_client
from actors._service.commands.output import say
from actors._service.text import counted


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy(source: str, target: str) -> None:
    """Copy a store into an empty one. Both are URLs.

    Stop the nodes and clients first. It copies everything or nothing, and leaves FROM as it is.
    """
    show = _in_tenths(lambda percent: "Copying" if percent <= 50 else "Checking")
    stats = copy_store(source, target, progress=show)
    tasks, runs = sum(stats.tasks.values()), sum(stats.runs.values())
    say(f"Copied {counted(tasks, 'task')} and {counted(runs, 'run')}.")


@click.command()
@click.option("--drop-old", is_flag=True, help="Drop the old tables that a server has kept.")
@with_client
def upgrade(client: Client, drop_old: bool) -> None:
    """Bring a store that an earlier version has written to today's format.

    Stop the nodes of that version first. A SQLite file is copied beforehand. On a server the old
    tables stay as a way back, until --drop-old.
    """
    from actors._upgrade import upgrading

    database = client._async._database
    if not database.inspect():
        raise StoreError(f"{database.name} is a database, but holds no tasks yet")
    upgraded = upgrading.upgrade(database, _in_tenths(lambda _: "Upgrading"))
    say("Upgraded the store." if upgraded else "The store is up to date.")
    if drop_old:
        dropped = upgrading.drop_old_tables(database)
        say("Dropped the old tables." if dropped else "There are no old tables.")


def _in_tenths(doing: Callable[[int], str]) -> Callable[[int, int], None]:
    """Return a progress callback that prints every 10%, labelled by `doing(percent)`."""
    shown = 0

    def show(done: int, total: int) -> None:
        nonlocal shown
        if total and (percent := 10 * done // total * 10) > shown:
            shown = percent
            click.echo(f"{doing(percent)}: {percent}%", err=True)

    return show
