"""`@actors.task`: the options of a function."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from actors import _values as values
from actors._schedules import Schedule
from actors._tasks.code import ANY_CODE, DEFAULTS_ATTRIBUTE, defaults_of
from actors._tasks.definition import define
from actors._tasks.options import OPTION_NAMES, CommonOptions
from actors._tasks.spec import checked_data, checked_schedule
from actors._tasks.task import Task

F = TypeVar("F", bound=Callable[..., object])


class _DecoratorOptions(CommonOptions, total=False):
    schedule: Schedule | None


@overload
def task(function: F, /, **options: Unpack[_DecoratorOptions]) -> F: ...
@overload
def task(**options: Unpack[_DecoratorOptions]) -> Callable[[F], F]: ...
def task(*function: Any, **options: Any) -> Any:
    """Give a function the options that a `Task` class has as attributes.

    Write `@actors.task(schedule=Every("1h"), retry=3)` right above the `def`. The function is not
    wrapped, so you can still call it. The keywords of `add` override these options.
    """
    _check(options)
    attributes = {
        name: value for name, value in options.items() if value is not None or name != "data"
    }

    def decorate(function: F) -> F:
        if isinstance(function, type):
            raise TypeError(f"@task is for functions: give {function.__name__} class attributes")
        if not (callable(function) and hasattr(function, "__dict__")) or inspect.ismethod(function):
            raise TypeError(
                "@actors.task goes right above a def, so under Django's @task or the like, and "
                "takes its options by name, as in @actors.task(schedule=Every('5m')). "
                f"It was given {function!r}"
            )
        base = defaults_of(function) or Task
        setattr(function, DEFAULTS_ATTRIBUTE, type("Defaults", (base,), attributes))
        return function

    return decorate(*function) if function else decorate


def _check(options: dict[str, Any]) -> None:
    """Check the options now, so that a mistake is reported at the decorator and not by `add`."""
    values.refuse_unknown(options, _DecoratorOptions.__annotations__, "@task")
    given = {name: options[name] for name in OPTION_NAMES if name in options}
    define(ANY_CODE, given, schedule=False, data=False, imports=False)
    if options.get("id") is not None:
        values.name(options["id"], "id")
    if options.get("schedule") is not None:
        checked_schedule(options["schedule"])
    if options.get("data") is not None:
        checked_data(options["data"])
