"""`stored`: an attribute of a task that lives in its state."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

import attrs

T = TypeVar("T")

VALUES = "_stored_values"
"""The attribute in which a task's instance keeps the values of its stored attributes."""


class Stored:
    """The descriptor that `stored` returns."""

    name: str
    owner: type  # The class that declares the attribute, and so has its annotation.

    def __init__(self, factory: Callable[[], object]) -> None:
        self.factory = factory

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, task: object, owner: type | None = None) -> Any:
        if task is None:
            return self
        if self not in (values := _values_of(task)):
            values[self] = self.factory()
        return values[self]

    def __set__(self, task: object, value: object) -> None:
        _values_of(task)[self] = value

    def __delete__(self, task: object) -> None:
        _values_of(task).pop(self, None)


def _values_of(task: object) -> Any:
    """An instance that no scheduler has made, as in a unit test, keeps its values in a dict."""
    return vars(task).setdefault(VALUES, {})


@overload
def stored(default: T) -> T: ...
@overload
def stored(*, factory: Callable[[], T]) -> T: ...
def stored(default: Any = attrs.NOTHING, *, factory: Any = None) -> Any:
    """Declare an attribute of a `Task` that is saved whenever a run succeeds.

    Write `count: int = stored(0)` or `seen: set[str] = stored(factory=set)`. The value outlasts the
    instance, is the same on every node, and is rebuilt by the attribute's annotation.
    """
    if (default is attrs.NOTHING) == (factory is None):
        raise TypeError("stored takes one of default and factory, as in stored(factory=list)")
    if factory is not None and not callable(factory):
        raise TypeError(f"factory must be a function or a class, such as list, not {factory!r}")
    return Stored(factory or functools.partial(copy.deepcopy, default))
