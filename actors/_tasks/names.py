"""Import names such as `billing.jobs:Invoice`, and the objects behind them."""

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from actors._tasks.addresses import Method, is_method

T = TypeVar("T")

importer: ContextVar[Callable[[str], ModuleType]] = ContextVar(
    "importer", default=importlib.import_module
)
"""The function with which `find` imports. Code that must not wait for an import sets another."""


@functools.singledispatch
def adapters(thing: Any) -> Any:
    """A framework registers a function here that turns its task objects into functions to run."""
    return thing


def adapted(thing: Any) -> Any:
    """Return the function behind a framework's task object, and anything else unchanged."""
    # Calling `adapters` would read `__class__`, which makes a lazy object load itself.
    return adapters.dispatch(type(thing))(thing)


def name_of(thing: Any) -> str:
    """Return the import name of a class or function. In a script it is like "nightly.py:backup"."""
    module = getattr(thing, "__module__", None) or "builtins"
    return f"{_main_name() if module == '__main__' else module}:{thing.__qualname__}"


def stored_name(thing: Any) -> str:
    """Return the name by which another process finds `thing`, or raise `ValueError`."""
    name = name_of(thing) if hasattr(thing, "__qualname__") else None
    with contextlib.suppress(ValueError):
        if name is not None and (find(name) == thing or _was_reloaded(thing, find(name))):
            return name
    raise ValueError(
        f"{thing!r} has no import name, by which a durable store or a task's process would find "
        "it. It must be defined at the top level of a module, and not be a lambda, a local "
        "function, a partial or an object's method. Pass arguments as data={...}"
    )


def find(name: str) -> Any:
    """Import the object with this import name, or raise `ValueError` with the reason."""
    module, _, path = (part.strip() for part in name.partition(":"))
    if not (module and path):
        raise ValueError(f"an import name looks like 'billing.jobs:Invoice', not {name!r}")
    try:
        return adapted(functools.reduce(_attribute, path.split("."), _module(module)))
    except (Exception, SystemExit) as error:  # Importing runs the module, which may raise anything.
        raise ValueError(f"cannot import {name!r}: {type(error).__name__}: {error}") from error


def checked_name(text: str) -> str:
    """Check the form of an import name, without importing anything."""
    module, _, attribute = (part.strip() for part in text.partition(":"))
    if not all(word.isidentifier() for word in f"{module}.{attribute}".split(".")):
        raise ValueError(f"an import name looks like 'billing.jobs:Invoice', not {text!r}")
    return f"{module}:{attribute}"


def _attribute(owner: object, name: str) -> Any:
    return Method(owner, name) if is_method(owner, name) else getattr(owner, name)


def loaded_module(name: str) -> ModuleType | None:
    """Return the module if its import has finished, so that importing it again cannot block."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


def without_imports(function: Callable[[], T]) -> T:
    """Call `function` with `find` limited to loaded modules, to read rows without their code."""
    token = importer.set(_if_loaded)
    try:
        return function()
    finally:
        importer.reset(token)


def _if_loaded(name: str) -> ModuleType:
    if (module := loaded_module(name)) is None:
        raise ImportError("it has not been imported")
    return module


def _was_reloaded(old: Any, new: Any) -> bool:
    """Return whether `new` has replaced `old` in a reload of their module.

    A run that outlasts the reload still holds the module's old classes and functions.
    """
    if type(old) is Method:
        return type(new) is Method
    if isinstance(old, type):
        return isinstance(new, type) and name_of(new) == name_of(old)
    return getattr(inspect.unwrap(old), "__globals__", {}).get(old.__qualname__) is old


def _module(name: str) -> ModuleType:
    plain, main = name.removesuffix(".py"), _main_name()
    if plain == main.removesuffix(".py"):
        return sys.modules["__main__"]
    if plain != name and not hasattr(sys.modules.get(plain), "__path__"):
        # Never import another program's script: that could start the program.
        if plain in sys.modules:
            return sys.modules[plain]
        raise ImportError(f"it is in the script {name}, which this process does not run")
    return importer.get()(name)


def _main_name() -> str:
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):  # The program was started with `python -m`.
        return str(spec.name)
    path = Path(getattr(main, "__file__", ""))
    return path.name if path.suffix == ".py" else "__main__"
