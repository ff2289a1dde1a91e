"""`actors run`: the service."""

import io
import os
import sys
from typing import Any

import click

from actors import _values as values
from actors._loops.bridge import Loop, run_on
from actors._run.first_process import leave_orphans_to_a_parent
from actors._service import logs
from actors._service.commands.flags import (
    app_flag,
    config_and_store,
    crontab_flag,
    folder_and_prefix,
    log_dir_flag,
    setting,
)
from actors._service.config.converters import address, names
from actors._service.problems import ConfigError
from actors._service.reading import Wait
from actors._service.reloading import Reloader
from actors._service.serving import ServiceRunner
from actors._service.startup import assemble

LOOPS = [loop.value for loop in Loop]


def _grace(text: str) -> object:
    return values.duration(text, "grace", zero=True)


@click.command()
@folder_and_prefix
@config_and_store
@crontab_flag
@setting("--concurrency", "N", "Runs at once; by default 10.", type=click.IntRange(1))
@setting("--only-groups", "A,B", "Run only the tasks of these groups.", type=names)
@setting("--except-groups", "A,B", "Leave these groups to other nodes.", type=names)
@setting("--grace", "DURATION", "How long runs get at shutdown; by default 25s.", type=_grace)
@click.option("--once", is_flag=True, help="Run what is already due, and exit.")
@setting("--web", "HOST:PORT", "Serve the dashboard. ACTORS_TOKEN holds its token.", type=address)
@setting("--no-token", None, "Open the dashboard to every user of this machine.", is_flag=True)
@setting("--editable", None, "Let the dashboard edit and add tasks.", is_flag=True)
@setting("--loop", None, "Where async tasks run; by default trio.", type=click.Choice(LOOPS, False))
@app_flag
@setting("--node", "NAME", "This process's name in the history.")
@log_dir_flag
@setting("--log-format", None, "By default text.", type=click.Choice(logs.FORMATS, False))
@setting("--log-level", None, "By default info.", type=click.Choice(logs.LEVELS, False))
def run(config: str | None, once: bool, editable: bool, no_token: bool, **flags: Any) -> None:
    """Run the tasks of a folder, a config file and a crontab, as a service.

    FOLDER is schedules by default. Changes to the files take effect at once. SIGTERM or Ctrl+C
    stops the service, after running tasks have had their grace period.
    """
    leave_orphans_to_a_parent()
    # Without line buffering, what tasks print may reach the journal hours late.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    wait = Wait.LONG if once else Wait.BRIEF
    service = assemble(config, flags, wait)
    if any(problem.stops_start for problem in service.problems):
        raise ConfigError(service.problems)
    options = service.options
    if service.web is not None:
        dashboard = _dashboard(*service.web, editable, no_token)
        options = options | {"plugins": [*options.get("plugins", ()), dashboard]}
    elif editable and "ACTORS_EDITABLE" not in os.environ:
        raise click.UsageError("--editable is for the dashboard: add --web HOST:PORT")
    reloader = Reloader(service.sources, wait, reload=not once, store=options["store"])
    runner = ServiceRunner(options, reloader, once=once)
    run_on(values.choice(Loop, options.get("loop", "trio"), "loop"), runner.run)
    if once and not runner.succeeded:
        sys.exit(1)


def _dashboard(host: str, port: int, editable: bool, no_token: bool) -> object:
    try:
        from actors.web import Dashboard
    except ImportError as error:
        raise click.ClickException(str(error)) from None
    token, read_token = (
        os.environ.get(name) or None for name in ("ACTORS_TOKEN", "ACTORS_READ_TOKEN")
    )
    if no_token and (token or read_token):
        raise click.UsageError("--no-token does not go with ACTORS_TOKEN or ACTORS_READ_TOKEN")
    return Dashboard(
        host, port, False if no_token else token, read_token=read_token, editable=editable
    )
