"""The options of a task: as keywords that users pass, and as checked values."""

import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

import attrs

from actors import _values as values
from actors._tasks.code import Code, code_of
from actors._tasks.limit import Limit, checked_limits
from actors._tasks.policies import CatchUp, IfExists, Overlap
from actors._tasks.retry import Retry
from actors._tasks.task import TaskLike
from actors._values import Duration

MAX_TEXT_LENGTH = 10_000

IDLE_OF_ACTORS = timedelta(minutes=5)
"""The default of `idle` for an addressed actor."""


class Edits(TypedDict, total=False):
    """The keywords of `edit`. `None` clears an option."""

    data: Mapping[str, Any] | None
    update_data: Mapping[str, Any]
    """Sets these keys of the data, and leaves the others as they are."""
    remove_data: Sequence[str]
    """Removes these keys from the data."""
    priority: int | None
    timeout: Duration | None
    retry: int | Retry | None
    on_give_up: TaskLike | None
    overlap: Overlap | Literal["skip", "queue", "allow"] | None
    catch_up: CatchUp | Literal["once", "all", "skip"] | None
    max_late: Duration | None
    rerun: bool | None
    group: str | None
    enabled: bool | None
    fresh: bool | None
    process: bool | Literal["pool"] | None
    description: str | None
    owner: str | None
    keep_result: bool | None
    limit: Limit | Sequence[Limit] | None
    overdue_after: Duration | None
    idle: Duration | None


class CommonOptions(TypedDict, total=False):
    """The keywords that `add` and `@task` share."""

    id: str | None
    data: Mapping[str, Any] | None
    priority: int
    timeout: Duration | None
    retry: int | Retry
    on_give_up: TaskLike | None
    overlap: Overlap | Literal["skip", "queue", "allow"]
    catch_up: CatchUp | Literal["once", "all", "skip"]
    max_late: Duration | None
    rerun: bool
    group: str
    enabled: bool
    fresh: bool
    process: bool | Literal["pool"]
    description: str | None
    owner: str | None
    keep_result: bool
    limit: Limit | Sequence[Limit] | None
    overdue_after: Duration | None
    idle: Duration | None


class TaskOptions(CommonOptions, total=False):
    """The keywords of `add`. Each overrides the class attribute of the same name."""

    if_exists: IfExists | Literal["replace", "keep", "keep_unfinished"]


def checked(
    check: Callable[[Any, str], Any], *, optional: bool = False, default: Any = attrs.NOTHING
) -> Any:
    """Return an attrs field that is converted by `check(value, field_name)`."""

    def convert(value: object, field: "attrs.Attribute[Any]") -> object:
        return None if optional and value is None else check(value, field.name)

    return attrs.field(default=default, converter=attrs.Converter(convert, takes_field=True))


def _retry(value: int | Retry, option: str) -> Retry:
    if isinstance(value, Retry):
        return value
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{option} must be a count or a Retry(...), not {value!r}")
    return Retry(values.integer(value, option, 0))


def _on_give_up(value: object, option: str) -> Code:
    try:
        code = value if isinstance(value, Code) else code_of(value, imports=False)
        code.check_runs(None)
        code.check_data({"task_id": "", "error": ""})
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{option} must be a task that takes task_id and error: {error}"
        ) from None
    return code


def _process(value: object, option: str) -> object:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() == "pool":
        return "pool"
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f'{option} must be True or False, or "pool", not {value!r}')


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
    """The options of a task, checked and converted. `Task` describes each of them."""

    priority: int = checked(lambda value, option: values.integer(value, option, -(2**31) + 1))
    timeout: timedelta | None = checked(values.duration, optional=True)
    retry: Retry = checked(_retry)
    on_give_up: Code | None = checked(_on_give_up, optional=True)
    overlap: Overlap = checked(functools.partial(values.choice, Overlap))
    catch_up: CatchUp = checked(functools.partial(values.choice, CatchUp))
    max_late: timedelta | None = checked(values.duration, optional=True)
    rerun: bool = checked(values.flag)
    group: str = checked(values.name)
    enabled: bool = checked(values.flag)
    fresh: bool = checked(values.flag)
    process: bool | Literal["pool"] = checked(_process)
    description: str | None = checked(_text, optional=True)
    owner: str | None = checked(_text, optional=True)
    keep_result: bool = checked(values.flag)
    limit: tuple[Limit, ...] = checked(checked_limits)
    overdue_after: timedelta | None = checked(values.duration, optional=True)
    idle: timedelta | None = checked(functools.partial(values.duration, zero=True), optional=True)

    def idle_of(self, *, actor: bool) -> timedelta | None:
        return IDLE_OF_ACTORS if actor and self.idle is None else self.idle


OPTION_NAMES = tuple(attrs.fields_dict(Options))
