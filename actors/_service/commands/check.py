"""`actors check`: every mistake in the files at once, without running a task."""

import contextlib
import importlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import click
import trio

from actors import Command, OnDemand, StoreError, TaskInfo, TaskSpec, connect, open_scheduler
from actors._service import lint
from actors._service.commands.flags import (
    app_flag,
    config_and_store,
    crontab_flag,
    folder_and_prefix,
)
from actors._service.commands.output import print_table
from actors._service.config.options import checked_store
from actors._service.declaring import undeclared_upstreams
from actors._service.paths import sqlite_file
from actors._service.reading import Wait
from actors._service.reloading import Reloader
from actors._service.startup import Assembly, assemble
from actors._service.stored import StoredTask, peek_at
from actors._service.text import counted, lines

NO_ALERTS = (
    "no alerts are set, so nobody is told when a job fails: set alerts in actors.toml or "
    "ACTORS_ALERTS, such as mailto://user:password@example.com"
)


@click.command()
@folder_and_prefix
@config_and_store
@crontab_flag
@app_flag
def check(config: str | None, **flags: Any) -> None:
    """Report every mistake in the files, and run nothing.

    It calls setup and imports the task files, and only reads the store. Warnings do not change
    the exit status.
    """
    with _collected_warnings() as warnings:
        service = assemble(config, flags | {"log_level": "critical"}, Wait.LONG)
        store = service.options["store"]
        reloader = Reloader(service.sources, Wait.LONG, reload=False, store=store)
        stored = _stored(service, warnings)
        reloader.take_ids_of(stored)
        upstreams = undeclared_upstreams(reloader.plan) if _may_have_tasks(store) else []
        tasks = trio.run(_declare_in_scratch_store, reloader, {each for _, each in upstreams})
    found = [*_start_problems(service, flags["store"]), *service.problems, *reloader.problems]
    problems = dict.fromkeys([*found, *lint.joins_that_never_fire(tasks)])
    if tasks:
        print_table(("ID", "SCHEDULE", "TASK"), [(t.id, t.schedule, t.task) for t in tasks])
    groups = [group.name for group in service.options.get("groups", ())]
    warnings += lint.check_groups(tasks, groups)
    warnings += lint.check_upstreams(upstreams, reloader.plan.ids)
    warnings += map(str, lint.check_pipes(reloader.declarations))
    warnings += lint.check_edits(stored, reloader.plan.ids)
    if tasks and not service.options.get("alerts"):
        warnings.append(NO_ALERTS)
    for warning in warnings:
        click.echo(f"warning: {lines(warning)}", err=True)
    for problem in problems:
        click.echo(lines(problem), err=True)
    summary = f"{counted(len(tasks), 'task')}, {counted(len(problems), 'problem')}"
    if warnings:
        summary += f", {counted(len(warnings), 'warning')}"
    click.echo(summary)
    sys.exit(1 if problems else 0)


@contextlib.contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """Collect the warnings that a service would log. Errors are shown later, as problems."""
    texts: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno == logging.WARNING:
                texts.append(record.getMessage())

    ours, collector = logging.getLogger("actors"), Collector()
    ours.setLevel(logging.WARNING)
    ours.addHandler(collector)
    ours.propagate = False
    try:
        yield texts
    finally:
        ours.setLevel(logging.NOTSET)
        ours.removeHandler(collector)
        ours.propagate = True


def _stored(service: Assembly, warnings: list[str]) -> list[StoredTask]:
    try:
        return peek_at(service.options["store"], service.options.get("app", "default"))
    except (StoreError, ValueError) as error:
        warnings.append(f"the store cannot be read, so edits of tasks are not shown: {error}")
        return []


def _may_have_tasks(store: object) -> bool:
    """Return `False` only for a SQLite file that does not exist, which is surely empty."""
    return (file := sqlite_file(store)) is None or os.path.exists(file)


async def _declare_in_scratch_store(reloader: Reloader, assumed_ids: set[str]) -> list[TaskInfo]:
    """Declare the tasks in a temporary store, which refuses just what the real one would.

    `assumed_ids` are the upstream tasks that no file declares, and that the real store may have.
    """
    with tempfile.TemporaryDirectory(prefix="actors-check-") as scratch:
        store = f"sqlite:///{scratch}/check.db"
        with connect(store) as client:
            client.add_many(TaskSpec(Command("true"), OnDemand(), id=each) for each in assumed_ids)
        async with open_scheduler(store=store, standby=True, plugins=[reloader]) as scheduler:
            return [task for task in await scheduler.tasks() if task.id not in assumed_ids]


def _start_problems(service: Assembly, store: str | None) -> Iterator[str]:
    """Yield the problems that the files do not show: a bad flag or variable, a missing extra."""
    checks: list[tuple[object, Callable[[Any], object]]] = [
        (store, checked_store),
        (service.options.get("alerts"), lambda urls: open_scheduler(alerts=urls)),
        (service.web, lambda _: importlib.import_module("actors.web")),
    ]
    for value, verify in checks:
        try:
            if value is not None:
                verify(value)
        except (ValueError, ImportError) as error:
            yield str(error)
