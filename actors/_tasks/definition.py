"""A task's code together with its options. Tasks that are alike share one definition."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import attrs

from actors import _values as values
from actors._tasks.code import Code, code_of
from actors._tasks.command import Command
from actors._tasks.options import MAX_TEXT_LENGTH, OPTION_NAMES, Options, TaskOptions
from actors._tasks.task import Task

ALERTS_GROUP = "alerts"
"""Alerts run in this group, so that they are not paused or suspended with the failing task."""

_class_options = operator.attrgetter(*OPTION_NAMES)


@attrs.frozen(eq=False)
class Definition:
    code: Code
    options: Options
    given: frozenset[str]  # What was passed to `add`: the options' names, "schedule" and "data".
    app: str | None = None  # The app that declared the task.
    source: str | None = None  # The stored text, if this version does not know all its parts.
    problem: str | None = None  # Why this version cannot run the task.

    @functools.cached_property
    def runs_outside(self) -> bool:
        """Whether a run takes place in another process."""
        return bool(self.options.process) or type(self.code.target) is Command

    @functools.cached_property
    def is_pooled(self) -> bool:
        return self.options.process == "pool" and not self.code.is_command

    @functools.cached_property
    def has_instance(self) -> bool:
        """Whether the node keeps an instance of the task's class."""
        return bool(self.code.is_class or self.code.owner) and not self.options.process

    @functools.cached_property
    def is_bare_call(self) -> bool:
        """Whether a run is one call of an async function, with nothing around it."""
        is_wrapped = self.has_instance or self.runs_outside or self.options.timeout
        return self.code.is_async and not is_wrapped

    @functools.cached_property
    def must_be_kept(self) -> bool:
        """Whether the finished task must be kept, so that the next start does not run it again."""
        return self.app is not None or "schedule" not in self.given


def define(
    code: Code, given: Mapping[str, Any], *, schedule: bool, data: bool, imports: bool = True
) -> Definition:
    """Lay the options `given` over the code's defaults, and check the result.

    `schedule` and `data` say whether `add` was given those too.
    """
    defaults = tuple(map(_hashable, _class_options(own))) if (own := code.defaults) else ()
    if "limit" in given:
        given = {**given, "limit": _hashable(given["limit"])}
    try:
        return _define(code.target or code, schedule, data, imports, *defaults, **given)
    except TypeError:
        # The cache could not hash a value, or a value is wrong. Without the cache, the error
        # names the option.
        return _define.__wrapped__(code.target or code, schedule, data, imports, *defaults, **given)


def define_on_give_up(code: Code) -> Definition:
    """Return the definition with which `code` runs as another task's `on_give_up`."""
    options: dict[str, object] = {"on_give_up": None}  # An alert never sets off another.
    if (code.defaults or Task).group == Task.group:
        options["group"] = ALERTS_GROUP
    return define(code, options, schedule=True, data=True)


def _hashable(value: object) -> object:
    return tuple(value) if type(value) is list else value


@functools.lru_cache(maxsize=1024, typed=True)
def _define(
    task: object, schedule: bool, data: bool, imports: bool, /, *defaults: object, **given: Any
) -> Definition:
    """`defaults` is an argument so that the cache notices a class attribute that has changed."""
    values.refuse_unknown(given, ("schedule", *TaskOptions.__annotations__), "a task")
    code = task if isinstance(task, Code) else code_of(task)
    merged: dict[str, Any] = dict(zip(OPTION_NAMES, defaults or _class_options(Task), strict=True))
    if code.is_command:
        merged["rerun"] = False  # Few commands are safe to run twice.
    merged |= given
    if merged["description"] is None and code.summary:
        merged["description"] = code.summary[:MAX_TEXT_LENGTH]
    if imports and isinstance(merged["on_give_up"], str):
        merged["on_give_up"] = code_of(merged["on_give_up"])
    also = [name for name, was_given in [("schedule", schedule), ("data", data)] if was_given]
    return Definition(code, Options(**merged), frozenset([*given, *also]))
