"""A folder as a source of tasks."""

import functools
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from actors import TaskSpec
from actors._service.declaring import Declaration, Plan
from actors._service.folder.defined import defined_in
from actors._service.folder.importing import last_good
from actors._service.folder.modules import Modules
from actors._service.folder.naming import task_files
from actors._service.problems import Problem
from actors._service.reading import Reading
from actors._service.watching import Watched

# Modules belong to the whole process, so all who load one folder share them.
_modules_of = functools.cache(Modules)
_refreshing = threading.RLock()


class FolderSource:
    """A folder may appear later. One that vanishes, as a drive can, keeps its last tasks."""

    def __init__(self, path: Path, prefix: str) -> None:
        self._path = path
        self._prefix = prefix
        self._modules = _modules_of(path)
        self._has_existed = False

    def read(self, reading: Reading) -> Plan | None:
        self._has_existed |= self._path.is_dir()
        if not self._has_existed:
            return None
        modules, problems = self._modules, []
        with _refreshing:
            modules.collect()
            try:
                modules.refresh(task_files(self._path, self._prefix), reading)
            except OSError as error:
                problems.append(_unreadable(self._path, error))
            problems += modules.failed.values()
            for pending in modules.pending.values():
                problems.append(pending.problem)
                reading.pending.add(pending.thread)
            # Looked up once, or a file whose import ends now could count as read and as empty.
            loaded = {name: last_good(name) for name in modules.task_files}
            unread = {name for name, module in loaded.items() if module is None}
            return Plan(list(self._entries(loaded)), problems, unread)

    def watched(self) -> Watched:
        return Watched(folders=frozenset({self._path, *self._modules.helper_folders}))

    def _entries(self, loaded: dict[str, ModuleType | None]) -> Iterator[Declaration]:
        for name, path in sorted(self._modules.task_files.items()):
            module = loaded[name]
            for each in defined_in(module) if module is not None else ():
                if each.is_scheduled:
                    yield Declaration(each.id, TaskSpec(each.task), path, each.line)


def check_folder(folder: Path) -> list[Problem]:
    try:
        task_files(folder, "")
    except OSError as error:
        return [_unreadable(folder, error)]
    return []


def _unreadable(folder: Path, error: OSError) -> Problem:
    match error:
        case FileNotFoundError():
            message = "this folder does not exist"
        case NotADirectoryError():
            message = "this is a file: name the folder that holds the task files"
        case _:
            message = f"this folder cannot be read: {error.strerror}"
    return Problem(folder, message, stops_start=True)
