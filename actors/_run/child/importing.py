"""Importing a task's code in its own process, from the files that its node has."""

import functools
import importlib.abc
import importlib.util
import logging
import sys
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from actors._engine.carry import Carry
from actors._run.processes import protocol
from actors._run.processes.protocol import Environment
from actors._tasks.names import find


def load(name: str, environment: Environment) -> object:
    """Run the app's setup once, and import the task's code."""
    file = environment.file
    sys.path[:], sys.argv[:] = environment.path, [file or ""]
    _finder().sources |= environment.sources
    protocol.importing_a_task = True
    try:
        _set_up(environment.setup)
        module, _, attribute = name.partition(":")
        # The task is in the scheduler's own script.
        if file and module in ("__main__", Path(file).name):
            module = Path(file).stem
        if file and module not in sys.modules and _origin(module) != file:
            _finder().files[module] = file
        return find(f"{module}:{attribute}")
    finally:
        protocol.importing_a_task = False


def load_carry(target: object, environment: Environment) -> Carry:
    """Import the carried variables. One that cannot be imported gets a stand-in for its value."""
    variables: list[ContextVar[object]] = []
    for name, import_name in environment.carry.items():
        try:
            variables.append(find(import_name.replace("__main__:", f"{target.__module__}:")))
        except ValueError:
            variables.append(ContextVar(name))
    return Carry(variables)


@functools.cache
def _set_up(setup: str | None) -> None:
    if setup:
        find(setup)()
    logging.basicConfig(level=logging.INFO, format="%(message)s")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports modules from the sources that the node has sent, or from files off the path."""

    def __init__(self) -> None:
        self.sources: dict[str, tuple[str, str]] = {}
        self.files: dict[str, str] = {}  # The files of the modules that are not on the path.

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name in self.files:
            return importlib.util.spec_from_file_location(name, self.files[name])
        if name not in self.sources:
            return None
        file = Path(self.sources[name][0])
        package = [str(file.parent)] if file.stem == "__init__" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=package
        )

    def exec_module(self, module: ModuleType) -> None:
        file, source = self.sources[module.__name__]
        exec(compile(source, file, "exec"), vars(module))


@functools.cache
def _finder() -> _Finder:
    sys.meta_path.insert(0, finder := _Finder())
    return finder


def _origin(module: str) -> str | None:
    try:
        return getattr(importlib.util.find_spec(module), "origin", None)
    except ImportError:
        return None
