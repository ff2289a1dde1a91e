"""A folder as a source of tasks."""

import functools
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from actors import TaskSpec
from actors._service.declaring import Declaration, Plan
from actors._service.folder.defined import defined_in
from actors._service.folder.modules import Modules
from actors._service.folder.naming import task_files
from actors._service.problems import Problem
from actors._service.reading import Reading
from actors._service.watching import Watched

# Modules belong to the whole process, so all who load one folder share them.
_modules_of = functools.cache(Modules)
_refreshing = threading.RLock()


class FolderSource:
    """A folder may appear later. One that vanishes, as a drive can, keeps its last tasks.

    A service's worker gives `earlier`, which the worker before it has imported. It then imports the
    files only once, since a change brings a new worker.
    """

    def __init__(self, path: Path, prefix: str, earlier: Mapping[str, Path] | None = None) -> None:
        self._path = path
        self._prefix = prefix
        self._earlier = earlier
        self._modules = _modules_of(path)
        self._has_existed = False
        self._may_import = True

    def read(self, reading: Reading) -> Plan | None:
        imports, self._may_import = self._may_import and reading.edited, self._earlier is None
        self._has_existed |= imports and self._path.is_dir()
        if not self._has_existed:
            return None
        modules, problems = self._modules, check_folder(self._path)
        finder = modules.finder
        with _refreshing:
            modules.collect()
            if imports and not problems:
                modules.load(task_files(self._path, self._prefix), reading)
                helpers = (self._earlier or {}).items()
                modules.load_helpers({n: p for n, p in helpers if self._path in p.parents}, reading)
            problems += modules.failed.values()
            for thread, problem in modules.pending.values():
                problems.append(problem)
                reading.pending.add(thread)
            # Looked up once, or a file whose import ends now could count as read and as empty.
            loaded = {name: modules.module(name) for name in finder.task_files}
            unread = {name for name, module in loaded.items() if module is None}
            unread |= {*modules.failed, *modules.pending} - finder.imported.keys()
            imported = {name: Path(each.path) for name, each in finder.imported.copy().items()}
            return Plan(list(self._entries(loaded)), problems, unread, modules=imported)

    def watched(self) -> Watched:
        return Watched(folders=frozenset({self._path}))

    def _entries(self, loaded: dict[str, ModuleType | None]) -> Iterator[Declaration]:
        for name, path in sorted(self._modules.finder.task_files.items()):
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
