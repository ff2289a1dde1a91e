"""A folder of task files, for a program that embeds the scheduler."""

import os
from collections.abc import Iterable
from pathlib import Path

from actors import TaskSpec
from actors._service.config.file import path_from
from actors._service.folder.importing import DEFAULT_FOLDER, DEFAULT_PREFIX
from actors._service.folder.source import FolderSource, check_folder
from actors._service.problems import ConfigError
from actors._service.reading import Wait
from actors._service.reloading import Reloader
from actors._tasks.task import TaskLike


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
