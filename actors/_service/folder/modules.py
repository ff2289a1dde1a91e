"""Keeping a folder's modules in step with its files, and touching no more than has changed."""

import functools
import importlib
import logging
import sys
from collections.abc import Callable, Collection
from pathlib import Path

import attrs

from actors._service.folder.defined import BadTask, check_tasks
from actors._service.folder.importing import (
    FolderFinder,
    SourceLoader,
    abandon,
    is_importing,
    last_good,
    loader_of,
    replace_module,
    top_level,
)
from actors._service.folder.naming import module_name
from actors._service.problems import Lines, Problem, lines_in, lines_of, place, reason
from actors._service.reading import Import, Reading

logger = logging.getLogger("actors.service")


@attrs.frozen
class Pending:
    """An import that has outlasted a reading."""

    thread: Import
    problem: Problem
    replaces: bool
    """Whether other files get the old version meanwhile, and so must be imported again."""


class Modules:
    """A helper package counts as one module, since its parts hold on to each other."""

    def __init__(self, folder: Path) -> None:
        self.failed: dict[str, Problem] = {}
        self.pending: dict[str, Pending] = {}
        self._folder = folder
        self._finder = FolderFinder(folder, check_tasks, self._report)
        self._imports: dict[str, set[str]] = {}
        self._replaced_late: set[str] = set()

    @property
    def task_files(self) -> dict[str, Path]:
        """The path of each task file, by its module's name."""
        return self._finder.task_files

    @property
    def helper_folders(self) -> set[Path]:
        return {path.parent for path in list(self._finder.helper_files.values())}

    def collect(self) -> None:
        """Take the results of the pending imports that have ended."""
        for name, pending in list(self.pending.items()):
            if pending.thread.done:
                del self.pending[name]
                if pending.thread.error is not None:
                    self.failed[name] = self._failure(pending.problem.path, pending.thread.error)
                elif pending.replaces:
                    self._replaced_late.add(name)

    def refresh(self, files: Collection[Path], reading: Reading) -> None:
        """Make these the task files. One that fails or is slow keeps its last good module."""
        due: set[str] = set()
        renewed: set[str] = set()
        if reading.edited:
            importlib.invalidate_caches()
            retry, self.failed = set(self.failed), {}
            gone = self._update_task_files(files)
            changed = self._find_changes()
            renewed = gone | self._evict_helpers(changed | gone)
            due = changed | retry | {name for name in self.task_files if self._is_new(name)}
        while self._replaced_late:
            due |= self._importers_of(self._replaced_late.pop())
        # A file reaches fewer modules than any that imports it, so it comes before those.
        for name in sorted(self.task_files, key=lambda name: (len(self._reach(name)), name)):
            outdated = name in due or self._reach(name) & renewed
            if outdated and self._import_task_file(name, reading):
                renewed.add(name)
        self._restore_evicted_helpers(reading)

    def _is_new(self, name: str) -> bool:
        return name not in self.pending and last_good(name) is None

    def _import_task_file(self, name: str, reading: Reading) -> bool:
        """Return whether it has taken the place of an older version."""
        self._abandon(name)
        path, old = self.task_files[name], sys.modules.get(name)
        if old is None:
            self._import(name, path, functools.partial(importlib.import_module, name), reading)
            return False
        load = functools.partial(replace_module, self._finder.task_spec(name, path, old))
        return self._import(name, path, load, reading, replaces=True)

    def _abandon(self, package: str) -> None:
        abandon(package)
        for name in [name for name in self.pending if top_level(name) == package]:
            del self.pending[name]

    def _update_task_files(self, files: Collection[Path]) -> set[str]:
        """Name the new task files, and forget those that are gone. Return the latter."""
        gone = {name for name, path in self.task_files.items() if path not in files}
        for name in gone:
            del self.task_files[name]
            self._abandon(name)
            sys.modules.pop(name, None)
        for path in sorted(set(files) - set(self.task_files.values())):
            name = module_name(path)
            self.task_files[name] = path
            self._finder.helper_files.pop(name, None)
        return gone

    def _find_changes(self) -> set[str]:
        """Note who imports whom, and return the modules whose files differ from what was run."""
        changed = set()
        self._imports = {}
        for name, path in {**self._finder.helper_files, **self.task_files}.items():
            on_disk = SourceLoader(name, str(path))
            loader = loader_of(module := sys.modules.get(name))
            if module is not None and not isinstance(loader, SourceLoader):
                # The program has imported this task file itself, and may hold its classes.
                loader = module.__loader__ = on_disk
            if not isinstance(loader, SourceLoader):
                loader = on_disk
            elif not loader.is_current():
                changed.add(top_level(name))
                loader = on_disk
            self._imports.setdefault(top_level(name), set()).update(loader.imports)
        return changed

    def _reach(self, name: str) -> set[str]:
        """The module, and all that it imports directly or through others in the folder."""
        reached, pending = set(), [name]
        while pending:
            if (current := pending.pop()) not in reached:
                reached.add(current)
                pending += self._imports.get(current, ())
        return reached

    def _importers_of(self, module: str) -> set[str]:
        """Files in a cycle with it are left out, or slow ones would reload each other forever."""
        importers = {name for name in self.task_files if module in self._reach(name)}
        return importers - self._reach(module)

    def _evict_helpers(self, changed: set[str]) -> set[str]:
        """Remove from sys.modules the helpers that changed or import one that did. Return those."""
        helpers = self._imports.keys() - self.task_files.keys()
        outdated = {name for name in helpers if self._reach(name) & changed}
        evicted = outdated & set(map(top_level, list(sys.modules)))
        for package in outdated:
            self._abandon(package)
        for name in sorted(sys.modules):
            if top_level(name) in outdated:
                self._finder.evicted[name] = sys.modules.pop(name)
        return evicted

    def _restore_evicted_helpers(self, reading: Reading) -> None:
        """Import the evicted helpers that no task file has imported again: a run may need them.

        One that fails gets its last good version back.
        """
        reported = {top for name in self.failed for top in self._reach(top_level(name))}
        evicted = self._finder.evicted
        for name in sorted(evicted):
            package, path = top_level(name), self._finder.helper_files.get(name)
            if name not in sys.modules and package not in reported and not self._is_busy(package):
                if path is None or not path.exists():
                    del evicted[name]
                    continue
                self._import(name, path, functools.partial(importlib.import_module, name), reading)
            if not self._is_busy(package):
                sys.modules.setdefault(name, evicted.pop(name))

    def _is_busy(self, package: str) -> bool:
        return is_importing(package) or package in map(top_level, self.pending)

    def _import(
        self,
        name: str,
        path: Path,
        load: Callable[[], object],
        reading: Reading,
        *,
        replaces: bool = False,
    ) -> bool:
        """Return whether it has succeeded already."""
        self.failed.pop(name, None)
        thread = reading.run(place(path), load)
        if thread.late:
            problem = _problem(path, "still importing", lines_in(thread.frames(), self._folder))
            self.pending[name] = Pending(thread, problem, replaces)
            return False
        if thread.error is not None:
            self.failed[name] = self._failure(path, thread.error)
        return thread.error is None

    def _report(self, path: Path, error: Exception) -> None:
        logger.error("%s", self._failure(path, error))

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
