"""The filters that choose tasks for a list, a count, or a change to many."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from actors import _values as values
from actors._engine.queries import TaskFilter
from actors._engine.settling import folded
from actors._model.enums import Status
from actors._model.failure import MAX_ERROR_LENGTH, storable
from actors._model.times import micros
from actors._tasks.code import code_of
from actors._tasks.task import TaskLike
from actors._values import Instant


class Filters(TypedDict, total=False):
    """A task has to match all the filters that are given. `None` means the same as no filter."""

    group: str | None
    status: Status | str | None
    search: str | None
    """A part of the id, the import name or the command, in upper or lower case."""
    name: str | None
    """Like `search`, but without the text of commands."""
    prefix: str | None
    """The start of the id."""
    ids: Iterable[str] | None
    failing: bool
    """Whether the task has failed since it last succeeded."""
    has_error: bool
    """Whether the task is failing, or has an earlier job left to repair, as `errors` counts."""
    declared: bool
    task: TaskLike | None
    """A function or a class, or its import name. A class stands for its methods too."""
    error: str | None
    """A part of the task's last error, in upper or lower case."""
    kind: str | None
    """The `kind` of an `ErrorGroup`."""
    root: str | None
    """The id of the task whose family of children and follow-ups is wanted."""
    actor: str | None
    """The calls of the addressed actor with this id."""
    addressed: bool | None
    """`True` keeps only addressed actors. `False` leaves them and their calls out."""
    since: Instant | None
    """`since` and `until` bound the time of the task's last run."""
    until: Instant | None


def checked_filters(
    filters: Filters, limit: int | None = None, cursor: str | None = None
) -> TaskFilter:
    """Check the filters. The query reads one task past `limit`, to see if a next page exists."""
    values.refuse_unknown(filters, _CHECKS, "a filter for tasks")
    given: dict[str, Any] = {
        name: _CHECKS[name](value, name) for name, value in filters.items() if value is not None
    }
    return TaskFilter(
        **given,
        after=None if cursor is None else values.name(cursor, "cursor"),
        limit=None if limit is None else values.integer(limit, "limit", 1) + 1,
    )


def _part(text: object, name: str) -> str | None:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be text, not {text!r}")
    return folded(storable(text.strip(), 2 * MAX_ERROR_LENGTH)) or None


def _part_of_name(text: Any, name: str) -> str | None:
    """Check a search for a name. Pasted text may have line breaks, which count as spaces."""
    if part := _part(text, name):
        values.name(" ".join(text.split()), name)
    return part


def _code_name(task: Any, name: str) -> str:
    if not isinstance(task, str):
        return code_of(task, imports=False).name
    if ":" not in (text := values.name(task, name).strip()):
        raise ValueError(f"{name} must be an import name like 'billing.jobs:Invoice', not {task!r}")
    return text


def _kind(text: object, name: str) -> int:
    if not (isinstance(text, str) and re.fullmatch("[0-7]?[0-9a-f]{1,15}", text)):
        raise ValueError(f"{name} must be that of a group from errors(), not {text!r}")
    return int(text, 16)


def _ids(ids: Any, name: str) -> list[str]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise TypeError(f"{name} must be a list of ids, not {ids!r}")
    return [values.name(each, "an id") for each in ids]


_CHECKS: dict[str, Callable[[Any, str], object]] = {
    **dict.fromkeys(("group", "root", "actor", "prefix"), values.name),
    **dict.fromkeys(("search", "name"), _part_of_name),
    "error": _part,
    **dict.fromkeys(("failing", "has_error", "declared", "addressed"), values.flag),
    **dict.fromkeys(("since", "until"), lambda time, name: micros(values.instant(time, name))),
    "status": lambda status, name: values.choice(Status, status, name),
    "task": _code_name,
    "kind": _kind,
    "ids": _ids,
}
