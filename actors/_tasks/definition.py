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

ALERTS = "alerts"
"""Alerts run in this group, so that they are not paused or suspended with the failing task."""

_class_options = operator.attrgetter(*OPTION_NAMES)


@attrs.frozen(eq=False)
class Definition:
    code: Code
    options: Options
    given: frozenset[str]  # what was passed to `add`: names of options, "schedule" and "data"
    app: str | None = None  # the app that declared it
    source: str | None = None  # the stored text, if it has parts that this version does not know
    problem: str | None = None  # why this version cannot run it

    @functools.cached_property
    def runs_outside(self) -> bool:
        return bool(self.options.process) or type(self.code.target) is Command

    @functools.cached_property
    def is_pooled(self) -> bool:
        return self.options.process == "pool" and not self.code.is_command

    @functools.cached_property
    def has_instance(self) -> bool:
        return bool(self.code.is_class or self.code.owner) and not self.options.process

    @functools.cached_property
    def is_bare_call(self) -> bool:
        """Whether a run is one call of an async function, with nothing around it."""
        is_wrapped = self.has_instance or self.runs_outside or self.options.timeout
        return self.code.is_async and not is_wrapped

    @functools.cached_property
    def lasting(self) -> bool:
        """Whether its finished row has to stay, so that the next start-up does not run it again."""
        return self.app is not None or "schedule" not in self.given


def define(
    code: Code, given: Mapping[str, Any], *, schedule: bool, data: bool, imports: bool = True
) -> Definition:
    """Lay the options `given` over the code's own. The flags say what else `add` was given."""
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
    """The definition with which an `on_give_up` runs."""
    options: dict[str, object] = {"on_give_up": None}  # alerts never set off alerts
    if (code.defaults or Task).group == Task.group:
        options["group"] = ALERTS
    return define(code, options, schedule=True, data=True)


def _hashable(value: object) -> object:
    return tuple(value) if type(value) is list else value


@functools.lru_cache(maxsize=1024, typed=True)
def _define(
    task: object, schedule: bool, data: bool, imports: bool, /, *defaults: object, **given: Any
) -> Definition:
    values.refuse_unknown(given, ("schedule", *TaskOptions.__annotations__), "a task")
    code = task if isinstance(task, Code) else code_of(task)
    merged: dict[str, Any] = dict(zip(OPTION_NAMES, defaults or _class_options(Task), strict=True))
    if code.is_command:
        merged["rerun"] = False  # few commands are safe to run twice
    merged |= given
    if merged["description"] is None and code.summary:
        merged["description"] = code.summary[:MAX_TEXT_LENGTH]
    if imports and isinstance(merged["on_give_up"], str):
        merged["on_give_up"] = code_of(merged["on_give_up"])
    also = [name for name, was_given in [("schedule", schedule), ("data", data)] if was_given]
    return Definition(code, Options(**merged), frozenset([*given, *also]))
