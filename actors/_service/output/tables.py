"""Tables for the terminal. A cell is text, never markup."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from actors import Outcome, Status
from actors._service.output.text import one_line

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
"""The columns that are wrapped to fit a terminal. An id stays whole, to be copied."""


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
    # Through a pipe a row stays on one line, for grep.
    console.width = max(console.width, least_width) if sys.stdout.isatty() else UNLIMITED_WIDTH
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(map(str.rstrip, captured.get().splitlines())))
