"""What the subcommands print: tables, JSON and times. A table's cell is text, never markup."""

import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING

import click

from actors import Outcome, RunRecord, Status
from actors._formats.as_json import plain
from actors._service.text import one_line

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

UNLIMITED_WIDTH = 100_000
MIN_WRAPPED_WIDTH = 20

_STYLES = {
    **dict.fromkeys(["running", "succeeded"], "green"),
    **dict.fromkeys(["paused", "retrying", "cancelled"], "yellow"),
    **dict.fromkeys(["failed", "suspended", "missing", "lost"], "red"),
    **dict.fromkeys(["retired", "done"], "dim"),
}
_WRAPPED = ("SCHEDULE", "ERROR")
"""The columns that are wrapped to fit a terminal. Ids stay whole, so that they can be copied."""

# Each unit is used from twice its size, so that rounding never hides much.
_UNITS = ((365 * 86400, "years"), (86400, "days"), (3600, "h"), (60, "min"))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]], empty: str = "") -> None:
    if not rows:
        click.echo(empty)
        return
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    cells = [list(map(_cell, row)) for row in rows]
    least_width = 0
    for header, *column in zip(headers, *cells, strict=True):
        table.add_column(header, overflow="fold", no_wrap=header not in _WRAPPED)
        widest = max(len(header), *(cell.cell_len for cell in column))
        least_width += 2 + (min(widest, MIN_WRAPPED_WIDTH) if header in _WRAPPED else widest)
    for row in cells:
        table.add_row(*row)
    _print(table, least_width)


def print_fields(fields: Sequence[tuple[str, object]]) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in fields:
        table.add_row(name, _cell(value))
    _print(table)


def _cell(value: object) -> "Text":
    from rich.text import Text

    style = _STYLES.get(value, "") if isinstance(value, Status | Outcome) else ""
    return Text("-" if value is None else one_line(value), style)


def _print(table: "Table", least_width: int = 0) -> None:
    from rich.console import Console

    console = Console()
    # When the output is piped, each row stays on one line, so that grep finds all of it.
    console.width = max(console.width, least_width) if sys.stdout.isatty() else UNLIMITED_WIDTH
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(map(str.rstrip, captured.get().splitlines())))


def say(message: str) -> None:
    click.echo(one_line(message))


def print_json(value: object) -> None:
    click.echo(to_json(value))


def to_json(value: object, *, for_people: bool = False) -> str:
    return json.dumps(value, ensure_ascii=not for_people, default=plain)


def run_summary(run: RunRecord) -> str:
    took = length(run.finished_at - run.started_at)
    return f"{run.task_id} {run.outcome} after {took}" + (f": {run.error}" if run.error else ".")


def relative(moment: datetime | None) -> str | None:
    """Return a phrase such as "in 4 min" or "3 h ago"."""
    if moment is None:
        return None
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) < 1:
        return "now"
    return f"in {_rounded(seconds)}" if seconds > 0 else f"{_rounded(-seconds)} ago"


def length(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.2g} s" if seconds < 10 else _rounded(seconds)


def exact(moment: datetime, tz: tzinfo | None = None) -> str:
    """Return the date and time in `tz`, or else in the machine's zone."""
    try:
        moment = moment.astimezone(tz)
    except (OverflowError, ValueError):  # The local time would be outside the range of datetime.
        moment = moment.astimezone(UTC)
    return f"{moment:%a %Y-%m-%d %H:%M:%S %Z}"


def _rounded(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds / size:.0f} {unit}"
