"""A folder as a source of tasks."""

import functools
import importlib
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from types import ModuleType

import attrs

from actors import TaskSpec
from actors._service.folder.defined import BadTask, check_tasks, defined_in
from actors._service.folder.importing import FolderFinder, SourceLoader, module_name, task_files
from actors._service.plan import Declaration, Plan
from actors._service.problems import Lines, Problem, lines_in, lines_of, place, reason
from actors._service.reading import Import, Reading
from actors._service.watching import Watched
from actors._tasks.names import loaded_module

_import_lock = threading.RLock()


class Modules:
    """Imports a folder's task files, so that one that fails or hangs holds up no other."""

    def __init__(self, folder: Path) -> None:
        self.failed: dict[str, Problem] = {}
        # The imports that were still running when their reading ended.
        self.pending: dict[str, tuple[Import, Problem]] = {}
        self.finder = FolderFinder(folder, check_tasks)
        self._folder = folder

    def collect(self) -> None:
        """Take the results of the pending imports that have ended."""
        for name, (thread, problem) in list(self.pending.items()):
            if thread.done:
                del self.pending[name]
                if thread.error is not None:
                    self.failed[name] = self._failure(problem.path, thread.error)

    def module(self, name: str) -> ModuleType | None:
        """Return the latest version of the module that was imported completely, if any."""
        return loaded_module(name) if name in self.finder.imported else None

    def load(self, files: Collection[Path], reading: Reading) -> None:
        """Make these the task files, and import those that have changed or are new."""
        importlib.invalidate_caches()
        finder, retried, self.failed = self.finder, set(self.failed), {}
        gone = {name for name, path in finder.task_files.items() if path not in files}
        for name in gone:
            del finder.task_files[name]
            for each in (sys.modules, finder.imported, self.pending):
                each.pop(name, None)
        self._import_changed(gone, retried, reading)
        for path in sorted(set(files) - set(finder.task_files.values())):
            finder.task_files[name := module_name(path)] = path
            if name in sys.modules:  # The program has imported it itself, and may hold its classes.
                loader = finder.imported[name] = SourceLoader(name, str(path), finder)
                loader.is_current()  # This reads and caches the source.
        for name, path in sorted(finder.task_files.items()):
            if name not in finder.imported and name not in self.pending:
                self._import(name, path, functools.partial(importlib.import_module, name), reading)

    def load_helpers(self, files: dict[str, Path], reading: Reading) -> None:
        """Import the helper modules that still exist, to find a mistake before a run does."""
        for name, path in files.items():
            if not (name in sys.modules or self.failed or self.pending) and path.exists():
                self._import(name, path, functools.partial(importlib.import_module, name), reading)

    def _import_changed(self, reloaded: set[str], retried: set[str], reading: Reading) -> None:
        """Import again the modules that have changed or failed, and those that depend on them.

        A module is taken to depend on another if that one's name appears in its source.
        """
        helpers_first = sorted(
            self.finder.imported.copy().items(), key=lambda item: item[0] in self.finder.task_files
        )
        for name, loader in helpers_first:
            words = re.findall(r"\w+", loader.source.decode(errors="replace"))
            is_outdated = name in retried or not (
                reloaded.isdisjoint(words) and loader.is_current()
            )
            if is_outdated and name not in self.pending and (path := Path(loader.path)).exists():
                again = functools.partial(self.finder.import_again, name, path)
                self._import(name, path, again, reading)
                if name not in self.failed:
                    reloaded.update(name.split("."))

    def _import(self, name: str, path: Path, load: Callable[[], object], reading: Reading) -> None:
        thread = reading.run(place(path), load)
        if thread.late:
            lines = lines_in(thread.frames(), self._folder)
            problem = _problem(path, "still importing", lines)
            self.pending[name] = thread, attrs.evolve(problem, pending=True)
        elif thread.error is not None:
            self.failed[name] = self._failure(path, thread.error)

    def _failure(self, path: Path, error: BaseException) -> Problem:
        lines = lines_of(error, self._folder)
        if isinstance(error, BadTask):
            return Problem(path, str(error), _line_in(path, lines) or error.line)
        return _problem(path, reason(error), lines)


def _problem(path: Path, message: str, lines: Lines) -> Problem:
    elsewhere = f" (at {place(*lines[-1])})" if lines and lines[-1][0] != path else ""
    return Problem(path, message + elsewhere, _line_in(path, lines))


def _line_in(path: Path, lines: Lines) -> int | None:
    return next((number for file, number in reversed(lines) if file == path), None)


@functools.cache
def _modules_of(folder: Path) -> Modules:
    """Imported modules belong to the whole process, so all sources of one folder share them."""
    return Modules(folder)


class FolderSource:
    """Reads the tasks of a folder, which may appear later.

    If the folder vanishes, as a drive can, its last tasks are kept. A service's worker passes
    `earlier`, the modules that the previous worker imported. The files are then imported only once,
    since a change to them brings a new worker.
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
        with _import_lock:
            modules.collect()
            if imports and not problems:
                modules.load(task_files(self._path, self._prefix), reading)
                helpers = (self._earlier or {}).items()
                modules.load_helpers({n: p for n, p in helpers if self._path in p.parents}, reading)
            problems += modules.failed.values()
            for thread, problem in modules.pending.values():
                problems.append(problem)
                reading.pending.add(thread)
            # Each module is looked up only once. Otherwise a file whose import ends just now could
            # count as read but as having no tasks, which would retire them.
            loaded = {name: modules.module(name) for name in finder.task_files}
            unread = {name for name, module in loaded.items() if module is None}
            unread |= {*modules.failed, *modules.pending} - finder.imported.keys()
            imported = {name: Path(each.path) for name, each in finder.imported.copy().items()}
            return Plan(list(self._declarations(loaded)), problems, unread, modules=imported)

    def watched(self) -> Watched:
        return Watched(folders=frozenset({self._path}))

    def _declarations(self, loaded: dict[str, ModuleType | None]) -> Iterator[Declaration]:
        for name, path in sorted(self._modules.finder.task_files.items()):
            module = loaded[name]
            for each in defined_in(module) if module is not None else ():
                if each.is_scheduled:
                    yield Declaration(each.id, TaskSpec(each.task), path, each.line)


def check_folder(folder: Path) -> list[Problem]:
    try:
        task_files(folder, "")
    except FileNotFoundError:
        message = "this folder does not exist"
    except NotADirectoryError:
        message = "this is a file: name the folder that holds the task files"
    except OSError as error:
        message = f"this folder cannot be read: {error.strerror}"
    else:
        return []
    return [Problem(folder, message, stops_start=True)]
