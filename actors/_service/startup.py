"""Putting the service together from flags, variables and files, for `run` and `check`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from actors._service import logs
from actors._service.config.file import DEFAULT_CONFIG, SERVICE_KEYS, TASK_TABLES, Location
from actors._service.config.options import scheduler_options, service_settings
from actors._service.config.source import ConfigSource
from actors._service.config.table import Table
from actors._service.crontab.source import CONCURRENCY, Crontab, CrontabSource
from actors._service.folder.importing import DEFAULT_FOLDER, DEFAULT_PREFIX, add_to_path
from actors._service.folder.source import FolderSource, check_folder
from actors._service.handover import Orders
from actors._service.log_dir import LogDir
from actors._service.paths import path_from
from actors._service.problems import Problem
from actors._service.project import current_project
from actors._service.reading import Wait
from actors._service.reloading import Source

NOTHING_TO_RUN = (
    f"nothing to run: there is no folder {DEFAULT_FOLDER}, no {DEFAULT_CONFIG} and no store here. "
    "Name a folder of task files, or pass --config, --crontab or --store"
)


@attrs.frozen
class Assembly:
    """All that is needed to run or check the service."""

    options: dict[str, Any] = attrs.field(repr=False)
    """The arguments for `open_scheduler`."""
    sources: list[Source]
    web: tuple[str, int] | None
    problems: list[Problem]
    """The mistakes found so far. Those that do not stop the start are found again by `sources`."""
    config_file: Path | None
    config: Mapping[str, Any] = attrs.field(repr=False)
    """The keys of the file that change only with a restart."""
    log_settings: tuple[str | None, str | None]


def assemble(
    config: str | None, flags: Mapping[str, Any], wait: Wait, orders: Orders | None = None
) -> Assembly:
    """Read the settings, set up logging and call `setup`, but import no task yet.

    `flags` has the values from the command line and the environment, under the config file's keys.
    A worker takes the file's options from its `orders`, as the service read them at its start.
    """
    location = Location.of(str(orders.config_file) if orders and orders.config_file else config)
    base = location.base
    top = Table(location.config or base / DEFAULT_CONFIG, (orders and orders.config) or {})
    if location.config and not (orders and orders.config is not None):
        top = Table.of_file(location.config)
    given = {key: value for key, value in flags.items() if value is not None}
    settings = service_settings(top) | {key: given.pop(key) for key in SERVICE_KEYS if key in given}
    crontab, project = settings.get("crontab"), current_project()
    configure_logs = logs.configure_beside_project if project else logs.configure
    configure_logs(*(log_settings := (settings.get("log_format"), settings.get("log_level"))))

    sources: list[Source] = [project.source()] if project else []
    # The folder goes on `sys.path` before the options are read, since they may name code in it. A
    # project gets no default folder, since one of its own packages may have that name.
    if "folder" in settings or not project:
        folder = path_from(Path(), settings.get("folder", base / DEFAULT_FOLDER))
        if "folder" in settings or folder.exists():
            top.problems.extend(check_folder(folder))
        elif not (
            location.config or crontab or "store" in given or location.default_store_file.exists()
        ):
            top.problems.append(Problem(base, NOTHING_TO_RUN, stops_start=True))
        add_to_path(folder)
        prefix = settings.get("prefix", DEFAULT_PREFIX)
        sources.append(FolderSource(folder, prefix, orders and orders.loaded.modules))

    options = {"store": location.default_store} | scheduler_options(top)
    options = (project.options(options) if project else options) | given
    if alerts := os.environ.get("ACTORS_ALERTS", "").strip():
        options["alerts"] = alerts
    if location.config:
        sources.append(ConfigSource(top, wait))
    if crontab:
        sources.append(source := CrontabSource(path_from(Path(), crontab)))
        top.problems.extend(Crontab.of_file(source.path).problems)
        options.setdefault("concurrency", CONCURRENCY)
    if log_dir := settings.get("log_dir"):
        options["plugins"] = [*options.get("plugins", ()), LogDir(path_from(Path(), log_dir))]
    lasting = {key: value for key, value in top.content.items() if key not in TASK_TABLES}
    return Assembly(
        options, sources, settings.get("web"), top.problems, location.config, lasting, log_settings
    )
