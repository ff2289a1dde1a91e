"""An error on its way from a task's own process. It is not pickled, which many do not survive."""

import contextlib
import functools
import sys
from collections.abc import Iterable
from typing import Any

from actors._errors import ProcessFailed
from actors._model.failure import describe

Kind = type[BaseException]

# An instance that was never initialised must not reach its class's own code for these.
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
    sent: dict[str, Any], awaited: Iterable[Kind], members: list[BaseException] | None = None
) -> BaseException:
    """One with the same name and text, and of all its classes that are imported here.

    `awaited` are those of `Retry(on=...)`, which may have no name to be found by.
    """
    named = {(kind.__module__, kind.__qualname__): kind for kind in awaited}
    found = (
        named.get((module, name)) or find_class(module, name) for module, name in sent["classes"]
    )
    bases = list(dict.fromkeys(filter(None, found)))
    members = members or [load_error(each, named.values()) for each in sent["members"]]
    for first in range(len(bases)):
        with contextlib.suppress(Exception):  # a class may refuse to have subclasses
            return _alike(sent, tuple(bases[first:]), members)
    return ProcessFailed(sent["message"], 1)


def find_class(module: str, name: str) -> Kind | None:
    # The scheduler's own script has another name in the task's process.
    home: Any = sys.modules.get(module) or sys.modules["__main__"]
    with contextlib.suppress(Exception):
        if issubclass(kind := functools.reduce(getattr, name.split("."), home), BaseException):
            return kind  # type: ignore[no-any-return]
    return None


def _alike(
    sent: dict[str, Any], bases: tuple[Kind, ...], members: list[BaseException]
) -> BaseException:
    module, qualname = sent["classes"][0]
    namespace = {name: getattr(BaseException, name) for name in _PLAIN} | {
        "__module__": module,
        "__qualname__": qualname,
        "__str__": lambda _: sent["message"],
        "__getattr__": BaseException.__getattribute__,
        "__bool__": lambda _: True,
        "__del__": lambda _: None,
    }
    alike: Any = type(sent["name"], bases, namespace)
    built_in: Any = next(base for base in bases if base.__module__ == "builtins")
    arguments = (sent["title"], members) if members else (sent["message"],)
    error: BaseException = built_in.__new__(alike, *arguments)
    return error
