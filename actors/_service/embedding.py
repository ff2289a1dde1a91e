"""A config file or a folder of task files, for a program that embeds the scheduler."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from actors import TaskSpec
from actors._service.at_start import StartingRuns
from actors._service.config.file import DEFAULT_CONFIG
from actors._service.config.options import scheduler_options, service_settings
from actors._service.config.source import ConfigSource
from actors._service.config.table import Table
from actors._service.crontab.source import CONCURRENCY, Crontab, CrontabSource
from actors._service.folder.importing import DEFAULT_FOLDER, DEFAULT_PREFIX, add_to_path
from actors._service.folder.source import FolderSource, check_folder
from actors._service.log_dir import LogDir
from actors._service.paths import path_from
from actors._service.problems import ConfigError
from actors._service.reading import Wait
from actors._service.reloading import Reloader, Source
from actors._tasks.task import TaskLike


def load_config(path: str | os.PathLike[str] = DEFAULT_CONFIG) -> dict[str, Any]:
    """Call the file's `setup`, and return its options: `open_scheduler(**load_config(path))`.

    The file's tasks are in `tasks`. If it names a folder or a crontab, a plug-in declares all tasks
    instead, and follows their changes. Mistakes raise one `ValueError`, with a line for each.
    """
    top = Table.of_file(path_from(Path(), path))
    settings = service_settings(top)
    sources: list[Source] = []
    if folder := settings.get("folder"):
        top.problems.extend(check_folder(folder))
        add_to_path(folder)
        sources.append(FolderSource(folder, settings.get("prefix", DEFAULT_PREFIX)))
    options = scheduler_options(top)
    sources.append(config := ConfigSource(top, Wait.INLINE))
    if crontab := settings.get("crontab"):
        top.problems.extend(Crontab.of_file(crontab).problems)
        sources.append(CrontabSource(crontab))
        options.setdefault("concurrency", CONCURRENCY)
    if top.problems:
        raise ConfigError(top.problems)
    plugins = [*options.get("plugins", ())]
    if log_dir := settings.get("log_dir"):
        plugins.append(LogDir(log_dir))
    if folder or crontab:
        plugins.insert(0, reloader := Reloader(sources, Wait.INLINE))
        starting = StartingRuns(lambda: reloader.plan, reloader.declared)
    else:
        options["tasks"] = [each.spec for each in config.plan.declarations]
        starting = StartingRuns(lambda: config.plan)
    if starting.ids:
        plugins.append(starting)
    return options | ({"plugins": plugins} if plugins else {})


def load_folder(
    path: str | os.PathLike[str] = DEFAULT_FOLDER,
    prefix: str = DEFAULT_PREFIX,
    *,
    reload: bool = True,
    also: Iterable[TaskLike | TaskSpec] = (),
) -> Reloader:
    """Import the files whose names begin with `prefix`, and return a plug-in that declares them.

    The plug-in declares all of the app's tasks, so pass your others as `also` and not as `tasks=`.
    A folder that does not exist raises `ValueError`. A bad file does not: see `problems`.
    """
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be text, not {prefix!r}")
    folder = path_from(Path(), path)
    if problems := check_folder(folder):
        raise ConfigError(problems)
    specs = [each if isinstance(each, TaskSpec) else TaskSpec(each) for each in also]
    return Reloader([FolderSource(folder, prefix)], Wait.INLINE, specs, reload=reload)
