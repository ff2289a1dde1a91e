"""The command group. It imports a subcommand only to run it or to list it."""

import codecs
import io
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click

from actors import ActorsError
from actors._imports import permanent_imports
from actors._service import text

# The name of each subcommand, and its import name within `actors._service.commands`.
SUBCOMMANDS = {
    "run": "run:run",
    "check": "check:check",
    "convert": "convert:convert",
    "list": "listing:list_tasks",
    "show": "show:show",
    "logs": "logs:logs",
    "history": "listing:history",
    "errors": "bulk:errors",
    "nodes": "listing:nodes",
    "pause": "control:pause",
    "resume": "control:resume",
    "run-now": "extra_runs:run_now",
    "retry-now": "extra_runs:retry_now",
    "retry-all": "bulk:retry_all",
    "cancel-all": "bulk:cancel_all",
    "backfill": "extra_runs:backfill",
    "edit": "edit:edit",
    "reset": "edit:reset",
    "interrupt": "control:interrupt",
    "remove": "control:remove",
    "copy": "stores:copy",
    "upgrade": "stores:upgrade",
    "next": "next_times:next_times",
}


class LazyCommands(Mapping[str, click.Command]):
    """Imports each subcommand on first use. click also suggests these names after a typo."""

    def __getitem__(self, name: str) -> click.Command:
        place = f"actors._service.commands.{SUBCOMMANDS[name]}"
        with permanent_imports():
            command: click.Command = pkgutil.resolve_name(place)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(SUBCOMMANDS)

    def __len__(self) -> int:
        return len(SUBCOMMANDS)


class MainGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # click would sort the names.

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        # The messages of these errors say what to do, so a traceback would only be noise.
        except (ActorsError, ValueError) as error:
            raise click.ClickException(text.lines(error)) from None


@click.group(
    cls=MainGroup, commands=LazyCommands(), context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="trio-actors")
def main() -> None:
    """A task scheduler built as a supervision tree on trio."""
    out = sys.stdout
    if isinstance(out, io.TextIOWrapper) and codecs.lookup(out.encoding).name != "utf-8":
        # Escape what the terminal cannot show, as stderr does, rather than fail.
        out.reconfigure(errors="backslashreplace")
