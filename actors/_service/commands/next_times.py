"""`actors next`: when a cron expression fires."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime

import click

from actors import Cron, Schedule
from actors._service.commands.output import print_json
from actors._values import TICK, instant


@click.command("next")
@click.argument("words", metavar="EXPRESSION", nargs=-1, required=True)
@click.option("--tz", metavar="ZONE", help="An IANA time zone.  [default: this machine's]")
@click.option("--quartz", is_flag=True, help="Read it as Quartz cron, in which Sunday is 1.")
@click.option("--after", metavar="INSTANT", help="An ISO 8601 time to start from.  [default: now]")
@click.option(
    "--count",
    metavar="N",
    type=click.IntRange(1, 100_000),
    default=5,
    show_default=True,
    help="How many times to show.",
)
@click.option("--json", "as_json", is_flag=True, help="Print an array of ISO instants, in UTC.")
def next_times(
    words: tuple[str, ...],
    tz: str | None,
    quartz: bool,
    after: str | None,
    count: int,
    as_json: bool,
) -> None:
    """Explain a cron expression and show when it fires next."""
    if len(words) > 1:
        raise click.UsageError("put the expression in quotes, as in: actors next '30 2 * * *'")
    dialect = Cron.quartz if quartz else Cron
    try:
        cron = dialect(words[0], tz)
        local = None if tz is None else cron.tz
        start = datetime.now(UTC) if after is None else instant(after, "--after", local)
    except ValueError as error:
        raise click.UsageError(
            str(error).replace("Cron.quartz", "Cron.quartz (--quartz)")
        ) from None

    times = list(itertools.islice(_times(cron, start), count))
    if not times:
        raise click.ClickException(
            f"{cron.expression!r} never fires after {start.isoformat(timespec='seconds')}: {cron}"
        )
    if as_json:
        print_json(times)
        return
    click.echo(cron)
    steady = dialect(words[0], "UTC")
    for moment in times:
        click.echo(_row(moment, cron) + _remark(moment, cron, steady))
    if len(times) < count:
        click.echo("and never again")


def _times(schedule: Schedule, moment: datetime) -> Iterator[datetime]:
    while found := schedule.next_after(moment):
        yield (moment := found)


def _row(moment: datetime, cron: Cron) -> str:
    local = moment.astimezone(cron.tz)
    return f"{local:%a %Y-%m-%d %H:%M:%S} {local.tzname():5}  {moment:%Y-%m-%d %H:%M:%S} UTC"


def _remark(moment: datetime, cron: Cron, steady: Cron) -> str:
    """Return a note if a clock change moved this time. `steady` is the same expression in UTC."""
    before, wall = (
        each.astimezone(cron.tz).replace(tzinfo=UTC) for each in (moment - TICK, moment)
    )
    if steady.next_after(wall - TICK) == wall:
        return ""
    return f"   moved from {steady.next_after(before):%H:%M:%S} by a clock change"
