"""Turning an error into plain data and back, for tasks' processes and for saved steps.

Pickle is not used, because many errors do not survive it.
"""

import contextlib
import functools
import sys
from collections.abc import Iterable
from typing import Any

from actors._errors import ProcessFailed
from actors._model.failure import describe

Kind = type[BaseException]

# A rebuilt error is never initialised, so its own class's versions of these could fail.
_PLAIN = (
    *("__getattribute__", "__setattr__", "__delattr__", "__repr__", "__eq__", "__hash__"),
    "add_note",
)


def dump_error(error: BaseException) -> dict[str, Any]:
    group = error if isinstance(error, BaseExceptionGroup) else None
    return {
        "name": type(error).__name__,
        "classes": [[cls.__module__, cls.__qualname__] for cls in type(error).__mro__],
        "message": describe(error).partition(": ")[2] if group is None else str(group),
        "title": None if group is None else group.message,
        "members": [] if group is None else [dump_error(each) for each in group.exceptions],
    }


def load_error(
    dumped: dict[str, Any], retried: Iterable[Kind], members: list[BaseException] | None = None
) -> BaseException:
    """Build an error with the same name and text, derived from its classes that are imported.

    `retried` are the classes of `Retry(on=...)`, which may not be importable by name.
    """
    named = {(kind.__module__, kind.__qualname__): kind for kind in retried}
    found = (
        named.get((module, name)) or find_class(module, name) for module, name in dumped["classes"]
    )
    bases = list(dict.fromkeys(filter(None, found)))
    members = members or [load_error(each, named.values()) for each in dumped["members"]]
    for first in range(len(bases)):
        with contextlib.suppress(Exception):  # A class may refuse to have subclasses.
            return _imitation(dumped, tuple(bases[first:]), members)
    return ProcessFailed(dumped["message"], 1)


def find_class(module: str, name: str) -> Kind | None:
    # The scheduler's own script has another name in the task's process.
    home: Any = sys.modules.get(module) or sys.modules["__main__"]
    with contextlib.suppress(Exception):
        if issubclass(kind := functools.reduce(getattr, name.split("."), home), BaseException):
            return kind  # type: ignore[no-any-return]
    return None


def _imitation(
    dumped: dict[str, Any], bases: tuple[Kind, ...], members: list[BaseException]
) -> BaseException:
    module, qualname = dumped["classes"][0]
    namespace = {name: getattr(BaseException, name) for name in _PLAIN} | {
        "__module__": module,
        "__qualname__": qualname,
        "__str__": lambda _: dumped["message"],
        "__getattr__": BaseException.__getattribute__,
        "__bool__": lambda _: True,
        "__del__": lambda _: None,
    }
    alike: Any = type(dumped["name"], bases, namespace)
    built_in: Any = next(base for base in bases if base.__module__ == "builtins")
    arguments = (dumped["title"], members) if members else (dumped["message"],)
    error: BaseException = built_in.__new__(alike, *arguments)
    return error
