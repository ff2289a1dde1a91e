"""Checking what users add against what the store, and a task's own process, can take."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from actors._codec.packing import DURABLE
from actors._engine.carry import Carry
from actors._engine.editing import DataEdit
from actors._schedules import Once, Schedule
from actors._tasks.code import ANY_CODE, Code
from actors._tasks.definition import define, define_on_give_up
from actors._tasks.names import stored_name
from actors._tasks.options import TaskOptions
from actors._tasks.packing import Packing
from actors._tasks.spec import Addition, checked_data, checked_schedule, prepare, prepare_actor
from actors._tasks.task import TaskLike

_DATA_KEYS = frozenset({"data", "update_data", "remove_data"})


class Intake:
    """Turns what users pass to one scheduler into additions that its store can keep."""

    def __init__(self, packing: Packing, carry: Carry, *, imports: bool) -> None:
        self.carry = carry
        self._packing = packing
        self.imports = imports
        self._default_ids: set[str] = set()

    def take(
        self,
        task: TaskLike,
        schedule: Schedule | None,
        options: TaskOptions,
        app: str | None = None,
        *,
        submitted: bool = False,
        follow_up: bool = False,
    ) -> Addition:
        """Validate a task and pack its data.

        A `submitted` call ignores the task's own id and schedule. Its data is checked and copied as
        for a durable store, even in memory.
        """
        addition = prepare(
            task,
            schedule,
            options,
            imports=self.imports,
            declared=bool(app),
            submitted=submitted,
            follow_up=follow_up,
        )
        if app:
            addition.definition = attrs.evolve(addition.definition, app=app)
        else:
            addition.headers = self.carry.capture()
        self._packing.check(addition.definition, addition.schedule)
        if (alert := addition.definition.options.on_give_up) is not None:
            self._check_on_give_up(alert)
        code = addition.definition.code
        if addition.actor is not None:
            actor = prepare_actor(addition.actor, code)
            self._packing.check(actor.definition, actor.schedule)
        packing = DURABLE if submitted else self._packing
        if addition.definition.runs_outside:
            _check_outside(code)
            # The data reaches the process as text.
            packing = packing if code.is_command else DURABLE
        addition.data = packing.pack_data(addition.data, code)
        if addition.default_id or addition.id == code.short_name:
            addition.repeated = addition.id in self._default_ids
            self._default_ids.add(addition.id)
        return addition

    def take_all(
        self, specs: Iterable[tuple[Any, Schedule | None, Any]], app: str | None = None
    ) -> list[Addition]:
        """Call `take` for each (task, schedule, options), and refuse duplicate ids."""
        additions: dict[str, Addition] = {}
        for task, schedule, options in specs:
            addition = self.take(task, schedule, options.copy(), app)
            if additions.setdefault(addition.id, addition) is not addition:
                raise ValueError(f"two tasks have the id {addition.id!r}: give each its own id=...")
        return list(additions.values())

    def take_edits(
        self, code: Code, schedule: Schedule | None, edits: Mapping[str, Any]
    ) -> tuple[dict[str, Any], DataEdit | None]:
        """Validate an edit. Return its options, with `None` for cleared ones, and its data edit."""
        given = {name: value for name, value in edits.items() if value is not None}
        data = {**checked_data(given.pop("data", {})), **checked_data(given.pop("update_data", {}))}
        if not isinstance(removed := given.pop("remove_data", ()), list | tuple):
            raise TypeError(f"remove_data must be a list of keys, not {removed!r}")
        checked = define(ANY_CODE, given, schedule=True, data=False, imports=self.imports)
        self._packing.check(checked, Once() if schedule is None else checked_schedule(schedule))
        if checked.options.on_give_up is not None:
            self._check_on_give_up(checked.options.on_give_up)
        if checked.options.process:
            _check_outside(code)
        options = dict.fromkeys(edits.keys() - _DATA_KEYS)
        options |= {name: getattr(checked.options, name) for name in given}
        if _DATA_KEYS.isdisjoint(edits):
            return options, None
        return options, DataEdit(self._packing.pack_data(data, code), "data" in edits, removed)

    def _check_on_give_up(self, code: Code) -> None:
        try:
            self._packing.check(define_on_give_up(code), Once())
        except (TypeError, ValueError) as error:
            raise type(error)(f"on_give_up {code.short_name} cannot run: {error}") from None


def _check_outside(code: Code) -> None:
    """Raise unless the code can run in another process."""
    if os.name != "posix":
        raise ValueError("commands and process = True need process groups, which this system lacks")
    if code.target is not None and not code.is_command:
        stored_name(code.target)
