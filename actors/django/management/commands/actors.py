"""`manage.py actors`."""

import argparse
import contextlib
import sys
from typing import Any

import click
from django.core.management.base import BaseCommand, CommandError

from actors._service.cli import main
from actors.django._connections import check_pooled_connections
from actors.django._project import DjangoProject


class Command(BaseCommand):
    help = "Runs, inspects and steers this project's tasks."
    # A mistake elsewhere in the project must not keep anyone from pausing a task.
    requires_system_checks = ()

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> Any:
        parser = super().create_parser(prog_name, subcommand, add_help=False, **kwargs)
        parser.add_argument("-h", "--help", action="store_const", const=["--help"], dest="instead")
        parser.add_argument("args", nargs=argparse.REMAINDER)
        return parser

    def print_help(self, prog_name: str, subcommand: str) -> None:
        self.handle("--help")

    def handle(self, *args: str, **options: Any) -> None:
        words = options.get("instead") or _without_djangos_flags(args) or ["--help"]
        if words[0] in ("run", "check"):
            self.check()
            check_pooled_connections()
        try:
            with contextlib.redirect_stdout(options.get("stdout") or sys.stdout):
                status = main(words, "manage.py actors", standalone_mode=False, obj=DjangoProject())
        except click.ClickException as error:
            raise CommandError(error.format_message(), returncode=error.exit_code) from None
        except click.Abort:
            status = 1
        if status:
            sys.exit(status)


def _without_djangos_flags(words: tuple[str, ...]) -> list[str]:
    """Remove `--settings` and `--pythonpath`, on which `manage.py` has already acted."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    return parser.parse_known_args(words)[1]
