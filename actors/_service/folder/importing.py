"""Importing a folder's modules from their source, and remembering that source."""

import contextlib
import functools
import importlib.util
import io
import linecache
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from actors._service.problems import EMPTY, is_blank

Check = Callable[[ModuleType], object]


class SourceLoader(SourceFileLoader):
    """It uses no cached bytecode, which misses an edit of the same size in the same second."""

    def __init__(self, name: str, path: str, finder: "FolderFinder") -> None:
        super().__init__(name, path)
        self._finder = finder

    @functools.cached_property
    def source(self) -> bytes:
        """The file as it was imported, which is what a task's process runs."""
        return self.get_data(self.path)

    def is_current(self) -> bool:
        try:
            return self.source == self.get_data(self.path)
        except OSError:
            return False

    def get_code(self, fullname: str) -> CodeType:
        if self.name in self._finder.task_files and is_blank(self.source):
            raise ImportError(EMPTY)
        return self.source_to_code(self.source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if self.name in self._finder.task_files:
            self._finder.check(module)
        # Tracebacks are to quote the source that runs. An entry with no time is never read again.
        with contextlib.suppress(SyntaxError, UnicodeError):
            lines = io.StringIO(importlib.util.decode_source(self.source)).readlines()
            linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        self._finder.imported.pop(self.name, None)
        self._finder.imported[self.name] = self


class FolderFinder(MetaPathFinder):
    """Gives a `SourceLoader` to the task files, and to what is imported from beside them."""

    def __init__(self, folder: Path, check: Check) -> None:
        self.check = check
        self.task_files: dict[str, Path] = {}
        self.imported: dict[str, SourceLoader] = {}
        """In the order in which their imports have ended, so each follows those that it imports."""
        self._folder = folder
        self._packages: set[str] = set()
        add_to_path(folder)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if file := self.task_files.get(fullname):
            return self.spec_of(fullname, file)
        here = self._folder / (top := fullname.partition(".")[0])
        # A package that the program imported before the folder is the program's, and stays.
        ours = top in self._packages if path else here.is_dir() or here.with_suffix(".py").exists()
        if not ours or (spec := PathFinder.find_spec(fullname, path, target)) is None:
            return None
        if str(here) in (spec.submodule_search_locations or ()):
            self._packages.add(top)
        found = Path(spec.origin or "")
        if found.suffix == ".py" and (here in found.parents or found == here.with_suffix(".py")):
            spec.loader = SourceLoader(fullname, str(found), self)
        return spec

    def spec_of(self, name: str, file: Path) -> ModuleSpec:
        loader = SourceLoader(name, str(file), self)
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        return spec

    def import_again(self, name: str, file: Path) -> None:
        """The old module stays in its place until the new one is whole."""
        module = importlib.util.module_from_spec(spec := self.spec_of(name, file))
        assert spec.loader is not None
        spec.loader.exec_module(module)
        sys.modules[name] = module
        for each in self.imported.copy().keys() & sys.modules.keys():
            package, _, member = each.rpartition(".")
            if each == name and package in sys.modules:
                setattr(sys.modules[package], member, module)
            elif package == name:
                vars(module).setdefault(member, sys.modules[each])


def add_to_path(folder: Path) -> None:
    """Append it, so that no file in it hides the standard library or an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
