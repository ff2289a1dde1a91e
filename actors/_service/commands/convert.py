"""`actors convert`: a crontab as an actors.toml."""

from pathlib import Path
from typing import BinaryIO

import click

from actors import StoreError
from actors._service.commands.flags import app_flag, config_and_store
from actors._service.config.file import Location
from actors._service.crontab.as_toml import as_toml
from actors._service.crontab.source import Crontab, plan_of
from actors._service.problems import ConfigError
from actors._service.stored import peek_at
from actors._service.text import lines


@click.command()
@click.argument("file", type=click.File("rb"))
@config_and_store
@app_flag
def convert(file: BinaryIO, config: str | None, store: str | None, app: str | None) -> None:
    """Print a crontab as an actors.toml that behaves the same.

    The jobs keep the ids that they have in the store, if there is one.
    FILE can be - for standard input, as in: crontab -l | actors convert -
    """
    crontab = Crontab.of_bytes(Path(file.name).absolute(), file.read())
    if (plan := plan_of(crontab)).problems:
        raise ConfigError(plan.problems)
    warnings = list(map(str, crontab.warnings))
    try:
        location = Location.of(config)
        app = app or location.setting("app") or "default"
        plan = plan.with_ids_of(peek_at(store or location.store(), app))
    except (ConfigError, StoreError) as error:
        warnings.append(f"the ids are those of a new store: {error}")
    for warning in warnings:
        click.echo(f"warning: {lines(warning)}", err=True)
    text = as_toml(crontab, [each.id for each in plan.declarations])
    click.echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the terminal's encoding is.
