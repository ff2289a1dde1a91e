"""`actors errors`, `retry-all` and `cancel-all`: what is failing, and changes to many jobs."""

import sys
from collections.abc import Callable
from typing import Any

import click

from actors import Client
from actors._service.commands.flags import filter_flags, json_flag, since_flag, with_client
from actors._service.commands.output import print_json, print_table, relative, say
from actors._service.text import counted, shortened

_yes_flag = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


@click.command()
@since_flag
@click.option("--limit", metavar="N", type=click.IntRange(1), default=100, help="How many to show.")
@json_flag
@with_client
def errors(client: Client, since: Any, limit: int, as_json: bool) -> None:
    """List what is failing now, by code and class of error."""
    groups = client.errors(since, limit)
    if as_json:
        print_json(groups)
        return
    rows = [
        (
            group.count,
            group.task,
            relative(group.first),
            relative(group.last),
            group.example,
            shortened(group.message or group.error),
        )
        for group in groups
    ]
    print_table(("COUNT", "TASK", "FIRST", "LAST", "EXAMPLE", "ERROR"), rows, "Nothing is failing.")


@click.command("retry-all")
@filter_flags
@_yes_flag
@with_client
def retry_all(client: Client, yes: bool, **filters: Any) -> None:
    """Try the failed and retrying jobs of all matching tasks again."""
    _for_all(client.retry_all, filters, "Retry", "Retried", ask=not yes)


@click.command("cancel-all")
@filter_flags
@_yes_flag
@with_client
def cancel_all(client: Client, yes: bool, **filters: Any) -> None:
    """Remove all matching one-shots, and end the unfinished jobs of other matching tasks."""
    _for_all(client.cancel_all, filters, "Cancel", "Cancelled", ask=not yes)


def _for_all(
    change: Callable[..., int], filters: dict[str, Any], verb: str, past: str, *, ask: bool
) -> None:
    if all(each in (None, False) for each in filters.values()):
        raise click.UsageError("give at least one filter, such as --task or --error")
    if not (total := change(dry_run=True, **filters)):
        say("No job matches.")
        return
    if ask:
        click.confirm(f"{verb} {counted(total, 'job')}?", abort=True)
    with click.progressbar(length=total, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        count = change(on_progress=lambda done, _: bar.update(done - bar.pos), **filters)
    say(f"{past} {counted(count, 'job')}.")
