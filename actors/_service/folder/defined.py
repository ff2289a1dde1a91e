"""The tasks that a module defines: `Task` classes, and functions under `@task`."""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from actors import OnDemand, Task, TaskSpec
from actors._tasks.code import defaults_of
from actors._tasks.names import adapted


class Defined(NamedTuple):
    """A task found in a module, with the class that holds its default options."""

    task: Callable[..., object]
    defaults: type[Task]

    @property
    def id(self) -> str:
        named = getattr(self.defaults, "id", None)
        return named if isinstance(named, str) else self.task.__name__

    @property
    def is_scheduled(self) -> bool:
        return self.defaults.schedule is not None

    def line(self) -> int | None:
        try:
            return inspect.getsourcelines(self.task)[1]
        except (OSError, TypeError, SyntaxError):
            return None


class BadTask(Exception):
    def __init__(self, defined: Defined, error: Exception) -> None:
        super().__init__(f"{defined.task.__name__}: {error}")
        self.line = defined.line()


def defined_in(module: ModuleType) -> list[Defined]:
    """Return the module's own tasks, without imported ones and base classes that cannot run."""
    found = (
        Defined(value, defaults)
        for value in map(adapted, list(vars(module).values()))
        if _may_be_task(value)
        and (defaults := defaults_of(value))
        and value.__module__ == module.__name__
    )
    return list(dict.fromkeys(found))


def check_tasks(module: ModuleType) -> None:
    """Raise `BadTask` for a task that `add` would refuse, such as one with a misspelt option."""
    for each in defined_in(module):
        try:
            if each.is_scheduled:
                TaskSpec(each.task)
            # A function is not checked, since it may need data that only `add` gives.
            elif isinstance(each.task, type):
                TaskSpec(each.task, OnDemand())
        except (TypeError, ValueError) as error:
            raise BadTask(each, error) from None


def _may_be_task(value: Any) -> bool:
    # `isinstance` and `getattr` are avoided, since they load lazy objects such as Django's
    # settings.
    if issubclass(type(value), type):
        return issubclass(value, Task) and not _is_only_a_base(value)
    if issubclass(type(value), FunctionType):
        return True
    # The value may be a function that another decorator has wrapped in an object.
    return callable(value) and inspect.getattr_static(value, "__wrapped__", None) is not None


def _is_only_a_base(cls: type[Task]) -> bool:
    if cls.schedule is None and (cls.run is Task.run or cls.__subclasses__()):
        return True
    return inspect.isabstract(cls) or (cls.run is Task.run and bool(cls.__subclasses__()))
