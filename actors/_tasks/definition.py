"""A task's code together with its options. Tasks that are alike share one definition."""

import functools
import operator
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypedDict

import attrs

from actors import _values as values
from actors._model.enums import CatchUp, IfExists, Overlap
from actors._tasks.code import Code, code_of
from actors._tasks.command import Command
from actors._tasks.retry import Retry
from actors._tasks.task import Task, TaskLike
from actors._values import Duration

MAX_TEXT_LENGTH = 10_000


class TaskOptions(TypedDict, total=False):
    """The keywords of `add`. Each overrides the class attribute of the same name."""

    id: str | None
    data: Mapping[str, Any] | None
    priority: int
    timeout: Duration | None
    retry: int | Retry
    on_give_up: TaskLike | None
    overlap: Overlap | str
    catch_up: CatchUp | str
    max_late: Duration | None
    rerun: bool
    group: str
    enabled: bool
    fresh: bool
    process: bool
    description: str | None
    owner: str | None
    if_exists: IfExists | str


def checked(
    check: Callable[[Any, str], Any], *, optional: bool = False, default: Any = attrs.NOTHING
) -> Any:
    """A field that `check` converts. It gets the field's name, for its error messages."""

    def convert(value: object, field: "attrs.Attribute[Any]") -> object:
        return None if optional and value is None else check(value, field.name)

    return attrs.field(default=default, converter=attrs.Converter(convert, takes_field=True))


def _retry(value: int | Retry, option: str) -> Retry:
    if isinstance(value, Retry):
        return value
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{option} must be a count or a Retry(...), not {value!r}")
    return Retry(values.integer(value, option, 0))


def _alert(value: object, option: str) -> Code:
    try:
        code = value if isinstance(value, Code) else code_of(value, imports=False)
        code.check_data({"task_id": "", "error": ""})
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{option} must be a task that takes task_id and error: {error}"
        ) from None
    return code


def _text(value: str, option: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{option} must be text, not {value!r}")
    if len(value) > MAX_TEXT_LENGTH:
        raise ValueError(
            f"{option} must have at most {MAX_TEXT_LENGTH} characters, not {len(value)}"
        )
    return value


@attrs.frozen(kw_only=True)
class Options:
    priority: int = checked(lambda value, option: values.integer(value, option, -(2**31) + 1))
    timeout: timedelta | None = checked(values.duration, optional=True)
    retry: Retry = checked(_retry)
    on_give_up: Code | None = checked(_alert, optional=True)
    overlap: Overlap = checked(functools.partial(values.choice, Overlap))
    catch_up: CatchUp = checked(functools.partial(values.choice, CatchUp))
    max_late: timedelta | None = checked(values.duration, optional=True)
    rerun: bool = checked(values.flag)
    group: str = checked(values.name)
    enabled: bool = checked(values.flag)
    fresh: bool = checked(values.flag)
    process: bool = checked(values.flag)
    description: str | None = checked(_text, optional=True)
    owner: str | None = checked(_text, optional=True)


OPTION_NAMES = tuple(attrs.fields_dict(Options))
_class_options = operator.attrgetter(*OPTION_NAMES)


@attrs.frozen(eq=False)
class Definition:
    code: Code
    options: Options
    given: frozenset[str]  # what `add` set itself, of the options, the schedule and the data
    app: str | None = None  # the app that declared it

    @property
    def runs_outside(self) -> bool:
        return self.options.process or type(self.code.target) is Command

    @property
    def lasting(self) -> bool:
        """Whether start-up will add the task again, so that its finished row has to stay."""
        return self.app is not None or "schedule" not in self.given


def define(
    code: Code, given: Mapping[str, Any], *, schedule: bool, data: bool, imports: bool = True
) -> Definition:
    """Lay the options `given` over the class's. The flags say what else `add` was given."""
    defaults = _class_options(code.target) if code.is_class else ()
    try:
        return _define(code.target or code, schedule, data, imports, *defaults, **given)
    except TypeError:
        # Either the cache could not hash a value, or the value is wrong. This says which option.
        return _define.__wrapped__(code.target or code, schedule, data, imports, *defaults, **given)


@functools.lru_cache(maxsize=1024, typed=True)
def _define(
    task: object, schedule: bool, data: bool, imports: bool, /, *defaults: object, **given: Any
) -> Definition:
    values.refuse_unknown(given, ("schedule", *TaskOptions.__annotations__), "a task")
    code = task if isinstance(task, Code) else code_of(task)
    merged = dict[str, Any](zip(OPTION_NAMES, defaults or _class_options(Task), strict=True))
    if code.is_command:
        merged["rerun"] = False  # few commands are safe to run twice
    merged |= given
    if merged["description"] is None and code.summary:
        merged["description"] = code.summary[:MAX_TEXT_LENGTH]
    if imports and isinstance(merged["on_give_up"], str):
        merged["on_give_up"] = code_of(merged["on_give_up"])
    also = [name for name, was_given in [("schedule", schedule), ("data", data)] if was_given]
    return Definition(code, Options(**merged), frozenset([*given, *also]))
