"""A task as `add` receives it, checked before anything is changed."""

import functools
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Unpack

import attrs

from actors import _values as values
from actors._schedules import After, Every, Once, OnDemand, Schedule
from actors._schedules.triggers import mail_triggers
from actors._tasks.addresses import actor_of, key_in
from actors._tasks.code import Code, code_of, defaults_of
from actors._tasks.definition import Definition, define
from actors._tasks.names import loaded_module
from actors._tasks.options import TaskOptions
from actors._tasks.packing import Packed
from actors._tasks.policies import IfExists, Overlap
from actors._tasks.task import Task, TaskLike

_REPLACE = IfExists.REPLACE  # Looking a member up on its enum is slow, and every `add` needs it.


@attrs.frozen(init=False)
class TaskSpec:
    """The arguments of one `add`, for `add_many` and for declared tasks.

    They are checked at once, so a mistake raises here. An import name is not imported yet.
    """

    task: TaskLike
    schedule: Schedule | None
    options: TaskOptions

    def __init__(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> None:
        # An import name is not imported yet, so its code may still bring a schedule.
        is_unimported = isinstance(task, str) and schedule is None
        prepare(task, Once() if is_unimported else schedule, options.copy(), imports=False)
        self.__attrs_init__(task, schedule, options)


@attrs.define
class Addition:
    """The checked arguments of one `add`, as the store takes them."""

    id: str
    definition: Definition
    schedule: Schedule
    data: Packed
    if_exists: IfExists = IfExists.REPLACE
    default_id: bool = False  # The caller gave no id, so this must not replace a different task.
    moves: bool = False  # The schedule counts from this call, even if it equals the stored one.
    repeated: bool = False  # This scheduler has added the same default id before.
    # The headers that the task's jobs get, such as a trace context.
    headers: dict[str, str] | None = attrs.field(default=None, kw_only=True)
    # The id of the addressed actor that the task is, or is a call of.
    actor: str | None = attrs.field(default=None, kw_only=True)
    # These two are set once, so that repeating the addition after a lost answer is harmless.
    added: int = attrs.field(default=0, kw_only=True)
    start: tuple[datetime, datetime | None] | Exception | None = attrs.field(
        default=None, kw_only=True
    )
    """When a user's own schedule was anchored and first fires. No transaction waits for it."""


def prepare(
    task: TaskLike,
    schedule: Schedule | None,
    options: TaskOptions,
    *,
    imports: bool = True,
    declared: bool = False,
    submitted: bool = False,
    follow_up: bool = False,
) -> Addition:
    """Check one `add`. This removes keys from `options`, and leaves the data unpacked.

    `declared`, `submitted` and `follow_up` say that the task comes from `tasks=[...]`, from
    `submit` or from `ctx.then`, which affects its default id.
    """
    if submitted and schedule is None:
        schedule = Once()
    code = code_of(task, imports=imports or schedule is None)
    code.check_runs(actor := actor_of(task))
    task_id, data = options.pop("id", None), options.pop("data", None)
    if_exists = options.pop("if_exists", None)
    definition = define(
        code, options, schedule=schedule is not None, data=data is not None, imports=imports
    )
    is_one_shot = isinstance(schedule, Once) and not declared
    default_id = task_id is None
    if defaults := code.defaults:
        schedule = defaults.schedule if schedule is None else schedule
        data = defaults.data if data is None else data
        if default_id and not submitted and isinstance(named := getattr(defaults, "id", None), str):
            task_id, default_id = named, "id" not in vars(defaults)
    if task_id is None:
        task_id = default_id_of(code, actor)
        if is_one_shot or submitted or (follow_up and type(schedule) is After):
            task_id, default_id = unique_id(task_id), False
    if schedule is None:
        raise ValueError(
            f"{code.short_name} has no schedule. Pass one, such as Every('5m'); "
            "Once() runs it now, and OnDemand() only when run_now asks"
        )
    data = checked_data({} if data is None else data)
    code.check_data(data)
    if definition.options.limit:
        check_limit_keys(definition, data)
    if definition.options.overlap is Overlap.ALLOW and mail_triggers(checked_schedule(schedule)):
        raise ValueError("a task with OnMail runs one job at a time: drop overlap='allow'")
    return Addition(
        values.name(task_id, "id"),
        definition,
        _shared(schedule) if type(schedule) is Every else checked_schedule(schedule),
        data,
        _REPLACE if if_exists is None else values.choice(IfExists, if_exists, "if_exists"),
        default_id,
        is_one_shot and counts_from_call(schedule),
        actor=actor,
    )


def default_id_of(code: Code, actor: str | None) -> str:
    return code.short_name if actor is None else f"{code.short_name}/{key_in(actor)}"


def prepare_actor(actor: str, method: Code) -> Addition:
    """Return the task that the first call of an actor creates, with its data still unpacked."""
    if (owner := method.owner) is None:
        code, schedule, data = Code(method.name.rpartition(".")[0]), None, Task.data
    else:
        code, schedule, data = code_of(owner), owner.schedule, checked_data(owner.data)
    if schedule is not None:
        code.check_runs(actor)
    definition = define(code, {}, schedule=False, data=False, imports=False)
    return Addition(actor, definition, checked_schedule(schedule or OnDemand()), data, actor=actor)


def check_limit_keys(definition: Definition, data: Mapping[str, Any]) -> None:
    """Raise if a limit is counted `per` a key that has no value for this task."""
    code = definition.code
    for limit in definition.options.limit if code.target is not None else ():
        if limit.per and limit.per not in data and limit.per not in code.parameter_defaults:
            raise ValueError(
                f"the limit {limit.name!r} is counted per {limit.per!r}, which the task's data "
                f"lacks.{values.suggestion(limit.per, data)}"
            )


@functools.lru_cache(maxsize=256)
def _shared(schedule: Every) -> Every:
    """Return one object for all equal intervals, since thousands of tasks tend to have the same."""
    return schedule


def unimported_names(task: object, options: Mapping[str, object]) -> list[str]:
    """Return the import names in one `add` whose modules have not been loaded yet."""
    on_give_up = options.get("on_give_up", getattr(defaults_of(task), "on_give_up", None))
    if type(task) is not str and type(on_give_up) is not str:
        return []
    names = (name for name in (task, on_give_up) if isinstance(name, str))
    return [name for name in names if not loaded_module(name.partition(":")[0].strip())]


def unique_id(stem: str, suffix: str | None = None) -> str:
    return f"{stem[: values.MAX_NAME_LENGTH - 17]}-{suffix or os.urandom(8).hex()}"


def counts_from_call(schedule: Schedule) -> bool:
    """Return whether adding a task again with this schedule moves its time."""
    return isinstance(schedule, Once) and schedule.at is None


def checked_schedule(schedule: object) -> Schedule:
    if not isinstance(schedule, Schedule):
        raise TypeError(
            f"schedule must be a schedule such as Every(5), DailyAt('02:30') or Once(), "
            f"not {schedule!r}"
        )
    return schedule


def checked_data(data: Mapping[str, Any]) -> Mapping[str, Any]:
    if type(data) is not dict and not isinstance(data, Mapping):
        raise TypeError(f"data must be a dict of the task's arguments by name, not {data!r}")
    for key in data:
        if not isinstance(key, str):
            raise TypeError(f"data's keys must be text, not {key!r}")
    return data
