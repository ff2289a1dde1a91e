"""`actors run`: the service."""

import io
import os
import sys
from typing import Any

import click
import trio

from actors import _values as values
from actors._imports import permanent_imports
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
from actors._service.handover import ToParent
from actors._service.parent import Parent
from actors._service.problems import ConfigError, reason
from actors._service.systemd import Systemd

LOOPS = [loop.value for loop in Loop]


def _grace(text: str) -> object:
    return values.duration(text, "grace", zero=True)


def _size(text: str) -> int:
    return values.size(text, "the limit")


@click.command()
@folder_and_prefix
@config_and_store
@crontab_flag
@setting("--concurrency", "N", "Runs at once; by default 10.", type=click.IntRange(1))
@setting("--processes", "N", "Nodes to run, each with that concurrency.", type=click.IntRange(1))
@setting("--max-memory", "SIZE", "Replace a node that outgrows this, as 500MB.", type=_size)
@setting("--reload", None, "Also follow the application's modules.", is_flag=True)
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
def run(processes: int | None, max_memory: int | None, once: bool, **flags: Any) -> None:
    """Run the tasks of a folder, a config file and a crontab, as a service.

    FOLDER is schedules by default. Changes to the files take effect at once. SIGTERM or Ctrl+C
    stops the service, after running tasks have had their grace period.
    """
    has_workers = os.name == "posix" and not once
    if not has_workers and (processes or max_memory or flags["reload"]):
        raise click.UsageError(
            "--processes, --max-memory and --reload need a POSIX system, and do not go with --once"
        )
    systemd = Systemd()  # This comes before the fork, since WATCHDOG_PID names this process.
    leave_orphans_to_a_parent()
    parent = ToParent.of_this_process()
    if has_workers and parent is None:
        sys.exit(trio.run(Parent(processes, max_memory, systemd).run))
    try:
        _run_node(parent, once, **flags)
    except Exception as error:
        if parent is not None:
            parent.send("failed", str(error) if isinstance(error, ConfigError) else reason(error))
        raise


def _run_node(
    parent: ToParent | None,
    once: bool,
    config: str | None,
    editable: bool,
    no_token: bool,
    reload: bool,
    **flags: Any,
) -> None:
    # These are imported here so that the parent starts sooner and stays small.
    with permanent_imports():
        from actors._service.reading import Wait
        from actors._service.reloading import Reloader
        from actors._service.serving import OneTick, Service, WorkerService
        from actors._service.startup import assemble
        from actors._service.watching import ApplicationModules

    # Without line buffering, what tasks print may reach the journal hours late.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    wait = Wait.LONG if once else Wait.BRIEF
    parts = assemble(config, flags, wait, parent.orders if parent else None)
    if any(problem.stops_start for problem in parts.problems):
        raise ConfigError(parts.problems)
    if parent is not None:
        parent.send("configured", parts.config_file, parts.config, *parts.log_settings)
    options = parts.options
    if parts.web is not None:
        dashboard = _dashboard(*parts.web, editable, no_token)
        options = options | {"plugins": [*options.get("plugins", ()), dashboard]}
    elif editable and "ACTORS_EDITABLE" not in os.environ:
        raise click.UsageError("--editable is for the dashboard: add --web HOST:PORT")
    sources = [*parts.sources, ApplicationModules()] if reload else parts.sources
    reloader = Reloader(sources, wait, reload=not once, store=options["store"], parent=parent)
    loop = values.choice(Loop, options.get("loop", "trio"), "loop")
    if parent is not None:
        if not parent.orders.replaces or parent.orders.is_forced or reloader.can_take_over():
            run_on(loop, WorkerService(options, reloader, parent).run)
    elif once:
        run_on(loop, (tick := OneTick(options, reloader)).run)
        if not tick.succeeded:
            sys.exit(1)
    else:
        run_on(loop, Service(options, reloader).run)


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
