"""Importing a folder's modules from their source, and remembering that source."""

import ast
import contextlib
import functools
import importlib.util
import io
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from actors._service.folder import unfinished
from actors._service.problems import EMPTY, is_blank
from actors._service.reading import for_reading

Check = Callable[[ModuleType], object]
Report = Callable[[Path, Exception], None]


class SourceLoader(SourceFileLoader):
    """It uses no cached bytecode, which misses an edit of the same size in the same second."""

    def __init__(
        self, name: str, path: str, check: Check | None = None, old: ModuleType | None = None
    ) -> None:
        super().__init__(name, path)
        self._check = check
        self.old = old
        """The last good version, which other threads see until this one is finished."""
        self.unfinished = False
        self.abandoned = False

    @functools.cached_property
    def source(self) -> bytes:
        """The file as it was imported, for comparing with what is there now."""
        return self.get_data(self.path)

    @functools.cached_property
    def imports(self) -> frozenset[str]:
        """The top-level names in its import statements, also those inside functions."""
        names: list[str] = []
        with contextlib.suppress(SyntaxError, ValueError, OSError):  # importing it reports these
            for node in ast.walk(ast.parse(self.source)):
                if isinstance(node, ast.Import):
                    names += (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.append(node.module)
        return frozenset(map(top_level, names))

    def is_current(self) -> bool:
        try:
            return self.source == self.get_data(self.path)
        except OSError:
            return False

    def get_code(self, fullname: str) -> CodeType:
        if self._check is not None and is_blank(self.source):  # Only task files are checked.
            raise ImportError(EMPTY)
        return self.source_to_code(self.source, self.path)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        self.unfinished = True
        if self.old is not None:
            return unfinished.hidden_module(self.name, self.old)
        return unfinished.first_version(self.name) if self._check else None

    def exec_module(self, module: ModuleType) -> None:
        if self.old is not None:
            # `import a.b` locks a.b before it runs a, and a run that asks for a.b must not wait.
            _forget_locks(lambda name: name.startswith(f"{self.name}."))
        try:
            with self._quoted_in_tracebacks():
                super().exec_module(module)
                if self._check is not None:
                    self._check(module)
        except BaseException:
            # On an error Python removes the name from sys.modules, where a newer version is now.
            if not self.abandoned:
                raise
        if not self.abandoned:
            unfinished.reveal(module)
            self.unfinished, self.old = False, None

    @contextlib.contextmanager
    def _quoted_in_tracebacks(self) -> Iterator[None]:
        """Tracebacks quote the source that runs, whatever the file holds by then."""
        before = linecache.cache.get(self.path)
        with contextlib.suppress(SyntaxError, UnicodeError):  # importing it reports these
            lines = io.StringIO(importlib.util.decode_source(self.source)).readlines()
            # Without a time of modification, an entry is never compared with its file.
            linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        try:
            yield
        except BaseException:
            if before is not None and not self.abandoned:
                linecache.cache[self.path] = before
            raise


class _RunsLoader(SourceLoader):
    """Loads a changed helper for a run that imports it before the reload has.

    If the new version fails, the run gets the last good one.
    """

    def __init__(self, name: str, path: str, old: ModuleType, report: Report) -> None:
        super().__init__(name, path, old=old)
        self._last_good = old
        self._report = report

    def exec_module(self, module: ModuleType) -> None:
        try:
            super().exec_module(module)
        except Exception as error:
            sys.modules[self.name] = self._last_good  # which is what the import returns
            self._report(Path(self.path), error)


class FolderFinder(MetaPathFinder):
    """Gives a `SourceLoader` to the task files, and to what is imported from beside them."""

    def __init__(self, folder: Path, check: Check, report: Report) -> None:
        self.task_files: dict[str, Path] = {}
        self.helper_files: dict[str, Path] = {}
        """Every helper that was ever looked for, whether or not it could be imported."""
        self.evicted: dict[str, ModuleType] = {}
        """The last good versions of the helpers that are to be imported again."""
        self._folder = folder
        self._check = check
        self._report = report
        self._packages: set[str] = set()
        add_to_path(folder)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if file := self.task_files.get(fullname):
            return self.task_spec(fullname, file)
        top = top_level(fullname)
        here = self._folder / top
        # A package that the program imported before the folder is the program's, and stays.
        ours = top in self._packages if path else here.is_dir() or here.with_suffix(".py").exists()
        if not ours:
            return None
        spec = PathFinder.find_spec(fullname, path, target)
        if spec is None:
            return None
        if str(here) in (spec.submodule_search_locations or ()):
            self._packages.add(top)
        found = Path(spec.origin or "")
        if found.suffix == ".py" and (here in found.parents or found == here.with_suffix(".py")):
            self.helper_files[fullname] = found
            # The reading may have put it back since this import found it missing.
            old = self.evicted.get(fullname) or (None if target else sys.modules.get(fullname))
            if old is None or for_reading.get():
                spec.loader = SourceLoader(fullname, str(found), old=old)
            else:
                spec.loader = _RunsLoader(fullname, str(found), old, self._report)
        return spec

    def task_spec(self, name: str, file: Path, old: ModuleType | None = None) -> ModuleSpec:
        loader = SourceLoader(name, str(file), self._check, old)
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        return spec


def replace_module(spec: ModuleSpec) -> None:
    """Import a module again, as a new object. If that fails, the old one stays."""
    old, new = sys.modules[spec.name], importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = new
    try:
        assert spec.loader is not None
        spec.loader.exec_module(new)
    except BaseException:
        sys.modules[spec.name] = old
        raise


def loader_of(module: object) -> object:
    """The module's own loader, even while the module shows the attributes of its last version."""
    if issubclass(type(module), ModuleType):
        return object.__getattribute__(module, "__dict__").get("__loader__")
    return getattr(module, "__loader__", None)


def last_good(name: str) -> ModuleType | None:
    """The newest version of a module that has been imported to its end."""
    module = sys.modules.get(name)
    if isinstance(loader := loader_of(module), SourceLoader):
        old = loader.old  # read first, since it is cleared when the import ends
        return old if loader.unfinished else module
    return module


def is_importing(package: str) -> bool:
    return bool(_unfinished_loaders(package))


def abandon(package: str) -> None:
    """Drop the results of its unfinished imports, which cannot be stopped, to import it anew."""
    for loader in _unfinished_loaders(package):
        loader.abandoned = True
        if (old := loader.old) is not None:
            sys.modules[loader.name] = old
        else:
            sys.modules.pop(loader.name, None)
    _forget_locks(lambda name: top_level(name) == package)


def _forget_locks(matches: Callable[[str], bool]) -> None:
    """Make the next import of these modules take a new lock, and not one that a thread holds."""
    locks = sys.modules["_frozen_importlib"]._module_locks  # there is no public way to do this
    for name in filter(matches, list(locks)):
        locks.pop(name, None)


def _unfinished_loaders(package: str) -> list[SourceLoader]:
    modules = sys.modules.copy()
    loaders = (loader_of(module) for name, module in modules.items() if top_level(name) == package)
    return [each for each in loaders if isinstance(each, SourceLoader) and each.unfinished]


def add_to_path(folder: Path) -> None:
    """Append it, so that no file in it hides the standard library or an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def top_level(name: str) -> str:
    return name.partition(".")[0]
