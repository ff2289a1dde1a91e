"""`actors convert`: a crontab as an actors.toml."""

from pathlib import Path
from typing import BinaryIO

import click

from actors._service.crontab.as_toml import as_toml
from actors._service.crontab.jobs import Crontab
from actors._service.crontab.source import plan_of
from actors._service.output.text import lines
from actors._service.problems import ConfigError


@click.command()
@click.argument("file", type=click.File("rb"))
def convert(file: BinaryIO) -> None:
    """Print a user's crontab as an actors.toml that behaves the same.

    FILE can be - for standard input, as in: crontab -l | actors convert -
    """
    crontab = Crontab.of_bytes(Path(file.name).absolute(), file.read())
    if problems := plan_of(crontab).problems:
        raise ConfigError(problems)
    for warning in crontab.warnings:
        click.echo(f"warning: {lines(warning)}", err=True)
    click.echo(as_toml(crontab).encode(), nl=False)  # TOML is UTF-8, whatever the terminal is
