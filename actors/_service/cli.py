"""The command group. It imports a subcommand only to run it or to list it."""

import codecs
import io
import pkgutil
import sys
from typing import Any

import click

from actors import ActorsError
from actors._service.output import text

# Each name, and where its click command is below `actors._service.commands`.
SUBCOMMANDS = {
    "run": "run:run",
    "check": "check:check",
    "convert": "convert:convert",
    "list": "listing:list_tasks",
    "show": "show:show",
    "logs": "logs:logs",
    "history": "listing:history",
    "nodes": "listing:nodes",
    "pause": "steering:pause",
    "resume": "steering:resume",
    "run-now": "extra_runs:run_now",
    "retry-now": "extra_runs:retry_now",
    "backfill": "extra_runs:backfill",
    "edit": "edit:edit",
    "reset": "edit:reset",
    "interrupt": "steering:interrupt",
    "remove": "steering:remove",
    "copy": "copy:copy",
    "next": "next_times:next_times",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        place = f"actors._service.commands.{SUBCOMMANDS[cmd_name]}"
        command: click.Command = pkgutil.resolve_name(place)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ActorsError, ValueError) as error:  # how the library refuses, with advice
            raise click.ClickException(text.lines(error)) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trio-actors")
def main() -> None:
    """A task scheduler built as a supervision tree on trio."""
    out = sys.stdout
    if isinstance(out, io.TextIOWrapper) and codecs.lookup(out.encoding).name != "utf-8":
        out.reconfigure(errors="backslashreplace")  # as stderr does, for what it cannot show
