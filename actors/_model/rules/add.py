"""The rules for adding, declaring and rescheduling tasks."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime

import attrs

from actors._model.row import Hold, Row
from actors._model.rules.holds import follow_group, lift, place
from actors._model.transaction import Change, Selection, TaskChange, Transaction
from actors._schedules import OnDemand, Schedule
from actors._tasks.code import UNREADABLE
from actors._tasks.spec import Addition, counts_from_call, unique_id
from actors._values import instant

_last_order = 0


class Add(Change, frozen=True):
    """All of these tasks, or none."""

    additions: Sequence[Addition]

    def ids(self) -> Collection[str]:
        return [addition.id for addition in self.additions]

    def apply(self, tx: Transaction) -> None:
        for addition, first in [(each, _plan(tx, each)) for each in self.additions]:
            _put(tx, addition, first)


class Declare(Add, frozen=True):
    """These are the app's tasks now. Those that it declared earlier and no longer does retire."""

    app: str
    spare: Collection[str] | None = ()  # ids not to retire; None spares them all

    def selection(self) -> Selection:
        return Selection(app=self.app)

    def apply(self, tx: Transaction) -> None:
        Add.apply(self, tx)
        if self.spare is not None:
            current = {*self.ids(), *self.spare}
            for row in tx.select(self.selection()):
                if row.id not in current:
                    place(tx, row, Hold.RETIRED)


class Reschedule(TaskChange, frozen=True):
    schedule: Schedule

    def apply(self, tx: Transaction) -> None:
        row = tx.require(self.task_id)
        same = tx.node.packing.same(self.schedule, row.schedule)
        if not same or counts_from_call(self.schedule):
            first = _first_time(self.schedule, self.task_id, tx.now)
            row = tx.edit(row)
            _set_schedule(tx, row, self.schedule, first)
            given = row.definition.given | {"schedule"}
            row.definition = attrs.evolve(row.definition, given=given)


class Refile(TaskChange, frozen=True):
    """Write a row back, because its class has another group or priority than it is filed by."""

    def apply(self, tx: Transaction) -> None:
        if row := tx.get(self.task_id):
            follow_group(tx, tx.edit(row))


def add_quietly(tx: Transaction, addition: Addition) -> None:
    """Add a follow-up or an alert. Nobody is there to hear a refusal, and it must not be lost."""
    existing = tx.get(addition.id)
    if existing and not existing.removed and _conflict(tx, existing, addition):
        addition = attrs.evolve(addition, id=unique_id(addition.id))
    try:
        first = _first_time(addition.schedule, addition.id, tx.now)
    except Exception:  # it was checked when it was asked for, so it has run out since
        first = None
    _put(tx, addition, first)


def check_fires(addition: Addition, now: datetime) -> None:
    _first_time(addition.schedule, addition.id, now)


def _plan(tx: Transaction, addition: Addition) -> datetime | None:
    """Raise if `addition` is to be refused. Return its first time, if it needs one."""
    existing = tx.get(addition.id)
    if existing and not existing.removed:
        if conflict := _conflict(tx, existing, addition):
            raise ValueError(
                f"the id {addition.id!r} {conflict}. Pass id=... to add another task, "
                f"or id={addition.id!r} to replace that one"
            )
        if addition.keeps_existing or not _changes_schedule(tx, existing, addition):
            return None
    # A declared task whose end has passed must not keep its app from starting.
    may_be_over = addition.definition.app is not None and bool(getattr(addition.schedule, "end", 0))
    return _first_time(addition.schedule, addition.id, tx.now, may_be_over=may_be_over)


def _conflict(tx: Transaction, existing: Row, addition: Addition) -> str | None:
    old, new = existing.definition, addition.definition
    if not addition.default_id or (new.app is not None and new.app == old.app):
        return None
    if old.code == UNREADABLE:
        return None
    if not old.code.is_same(new.code):
        return f"already names other code, {old.code.name}"
    if addition.repeated and not addition.keeps_existing:
        unpack = tx.node.packing.unpack
        if unpack(existing.data) != unpack(addition.data):
            return "was already added with other data"
    return None


def _changes_schedule(tx: Transaction, existing: Row, addition: Addition) -> bool:
    return addition.moves or not tx.node.packing.same(addition.schedule, existing.schedule)


def _first_time(
    schedule: Schedule, task_id: str, now: datetime, *, may_be_over: bool = False
) -> datetime | None:
    first = schedule._anchored(now, task_id)._first(now)
    if first is not None:
        return instant(first, "the result of next_after")
    if may_be_over or isinstance(schedule, OnDemand):
        return None
    raise ValueError(f"{schedule!r} never fires after {now.isoformat()}, so {task_id!r} cannot run")


def _put(tx: Transaction, addition: Addition, first: datetime | None) -> None:
    definition = addition.definition
    row = tx.get(addition.id)
    if row is None or row.removed:
        # A run of the removed task may still be ending, and the new one must not overlap it.
        ending = () if row is None else row.occurrences
        row = tx.drafts[addition.id] = Row(
            addition.id,
            _next_order(),
            definition,
            addition.schedule,
            addition.data,
            None,
            tx.now,
            first,
            ending,
        )
        was_enabled = True
    elif addition.keeps_existing:
        lift(tx, row, Hold.RETIRED)
        return
    else:
        was_enabled = row.definition.options.enabled
        row = tx.edit(row)
        if _changes_schedule(tx, row, addition):
            _set_schedule(tx, row, addition.schedule, first)
        # Also a schedule that reads the same, since the stored one may be an unreadable stand-in.
        row.definition, row.schedule, row.data = definition, addition.schedule, addition.data
        lift(tx, row, Hold.RETIRED)
    # Only a change of `enabled` counts, so that a restart does not undo a `resume`.
    if definition.options.enabled != was_enabled:
        (lift if definition.options.enabled else place)(tx, row, Hold.DISABLED)
    follow_group(tx, row)


def _set_schedule(tx: Transaction, row: Row, schedule: Schedule, first: datetime | None) -> None:
    if row.one_shot:  # its one occurrence moves too, unless that is running
        row.occurrences = tuple(each for each in row.occurrences if each.lease or each.manual)
    row.schedule, row.anchor, row.next_at = schedule, tx.now, first


def _next_order() -> int:
    """Rises within a process, and across processes as far as their clocks agree."""
    global _last_order
    order = _last_order = max(_last_order + 1, time.time_ns() // 1000)
    return order
