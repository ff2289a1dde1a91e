"""Finding a folder's task files, and importing its modules from their source."""

import contextlib
import functools
import importlib.util
import io
import linecache
import re
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from actors._service.problems import EMPTY, is_blank

DEFAULT_FOLDER = "schedules"
DEFAULT_PREFIX = "schedule"

_SPELT_OUT = {".": "dot", "-": "dash", " ": "space"}

Check = Callable[[ModuleType], object]


def task_files(folder: Path, prefix: str) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() == ".py"
        and path.name.casefold().startswith(prefix.casefold())
        and not path.name.startswith((".", "__"))
        and not path.is_dir()
    )


def module_name(path: Path) -> str:
    """Turn the file's name into an identifier, adding underscores while that name is taken."""
    name = re.sub(r".", lambda found: _spelt(found[0]), path.stem, flags=re.S)
    name = name if name.isidentifier() else f"_{name}"
    while _is_taken(name, path):
        name += "_"
    return name


def _is_same_file(one: str | None, other: Path) -> bool:
    return one is not None and Path(one).resolve() == other.resolve()


def _spelt(character: str) -> str:
    if f"_{character}".isidentifier():
        return character
    return f"_{_SPELT_OUT.get(character, f'u{ord(character):x}')}_"


def _is_taken(name: str, path: Path) -> bool:
    if name in sys.stdlib_module_names:
        return True
    if name in sys.modules:
        return not _is_same_file(getattr(sys.modules[name], "__file__", None), path)
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.has_location and not _is_same_file(spec.origin, path)


class SourceLoader(SourceFileLoader):
    """Ignores cached bytecode, which misses an edit of the same size in the same second."""

    def __init__(self, name: str, path: str, finder: "FolderFinder") -> None:
        super().__init__(name, path)
        self._finder = finder

    @functools.cached_property
    def source(self) -> bytes:
        """The file's content at the time of the import, which is what a task's process runs."""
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
        # Tracebacks must quote the source that runs, even after the file has changed. linecache
        # never reloads an entry that has no modification time.
        with contextlib.suppress(SyntaxError, UnicodeError):
            lines = io.StringIO(importlib.util.decode_source(self.source)).readlines()
            linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        # Move the module to the end of the order.
        self._finder.imported.pop(self.name, None)
        self._finder.imported[self.name] = self


class FolderFinder(MetaPathFinder):
    """Gives a `SourceLoader` to the task files, and to what is imported from beside them."""

    def __init__(self, folder: Path, check: Check) -> None:
        self.check = check
        self.task_files: dict[str, Path] = {}
        self.imported: dict[str, SourceLoader] = {}
        """The modules, in the order their imports ended, so each follows those it imports."""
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
        """Import a new version of a module. The old one stays in place if that fails."""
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
    """Put the folder last on `sys.path`, so that its files hide no installed module."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
