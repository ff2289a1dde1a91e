"""The subcommand that moves to another store."""

import click

from actors import copy_store
from actors._service.output.text import counted, say


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy(source: str, target: str) -> None:
    """Copy a store into an empty one. Both are URLs.

    Stop the nodes and clients first. It copies everything or nothing, and leaves FROM as it is.
    """
    shown = 0

    def show(done: int, total: int) -> None:
        nonlocal shown
        if total and (percent := 10 * done // total * 10) > shown:
            shown = percent
            click.echo(f"{'Copying' if percent <= 50 else 'Checking'}: {percent}%", err=True)

    stats = copy_store(source, target, progress=show)
    tasks, runs = sum(stats.tasks.values()), sum(stats.runs.values())
    say(f"Copied {counted(tasks, 'task')} and {counted(runs, 'run')}.")
