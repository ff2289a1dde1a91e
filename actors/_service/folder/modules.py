"""Importing a folder's task files, so that one that fails or hangs holds up no other."""

import functools
import importlib
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType

from actors._service.folder.defined import BadTask, check_tasks
from actors._service.folder.importing import FolderFinder, SourceLoader
from actors._service.folder.naming import module_name
from actors._service.problems import Lines, Problem, lines_in, lines_of, place, reason
from actors._service.reading import Import, Reading
from actors._tasks.names import loaded_module


class Modules:
    def __init__(self, folder: Path) -> None:
        self.failed: dict[str, Problem] = {}
        self.pending: dict[str, tuple[Import, Problem]] = {}  # These have outlasted a reading.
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
        """The latest version that has been imported to its end."""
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
                loader.is_current()  # which reads the source
        for name, path in sorted(finder.task_files.items()):
            if name not in finder.imported and name not in self.pending:
                self._import(name, path, functools.partial(importlib.import_module, name), reading)

    def load_helpers(self, files: dict[str, Path], reading: Reading) -> None:
        """Import those that are still there, to find a mistake before a run does."""
        for name, path in files.items():
            if not (name in sys.modules or self.failed or self.pending) and path.exists():
                self._import(name, path, functools.partial(importlib.import_module, name), reading)

    def _import_changed(self, renewed: set[str], retried: set[str], reading: Reading) -> None:
        """A module that has the name of a renewed one in its source is taken to import that."""
        helpers_first = sorted(
            self.finder.imported.copy().items(), key=lambda item: item[0] in self.finder.task_files
        )
        for name, loader in helpers_first:
            words = re.findall(r"\w+", loader.source.decode(errors="replace"))
            is_outdated = name in retried or not (renewed.isdisjoint(words) and loader.is_current())
            if is_outdated and name not in self.pending and (path := Path(loader.path)).exists():
                again = functools.partial(self.finder.import_again, name, path)
                self._import(name, path, again, reading)
                if name not in self.failed:
                    renewed.update(name.split("."))

    def _import(self, name: str, path: Path, load: Callable[[], object], reading: Reading) -> None:
        thread = reading.run(place(path), load)
        if thread.late:
            lines = lines_in(thread.frames(), self._folder)
            self.pending[name] = thread, _problem(path, "still importing", lines)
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
