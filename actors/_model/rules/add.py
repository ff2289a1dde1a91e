"""The rules for adding, declaring and rescheduling tasks."""

import contextlib
import functools
import time
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

import attrs
from msgspec.structs import replace

from actors._model.row import Hold, Occurrence, Pinned, Row
from actors._model.rules.endings import REPLACED, end, end_own_time, reserve, swap
from actors._model.rules.holds import follow_group, lift, place
from actors._model.rules.links import link, unlink
from actors._model.rules.overdue import watch
from actors._model.transaction import Change, Transaction
from actors._schedules import After, Once, OnDemand, Schedule
from actors._schedules.search import latest
from actors._schedules.triggers import mail_triggers
from actors._tasks.code import UNREADABLE, Code
from actors._tasks.definition import Definition
from actors._tasks.keys import OccurrenceId
from actors._tasks.packing import Packed
from actors._tasks.policies import CatchUp, Overlap
from actors._tasks.spec import Addition, counts_from_call, random_suffix, unique_id
from actors._values import EARLIEST, FOREVER, instant

Start = tuple[datetime, datetime | None]
"""The instant from which a schedule counts, and its first time."""

STALE = timedelta(minutes=1)
"""An occurrence that is noticed later than this has passed unattended."""

_last_order = 0


class Add(Change, frozen=True):
    """All of these tasks, or none."""

    additions: Sequence[Addition]

    def ids(self) -> Collection[str]:
        return [addition.id for addition in self.additions]

    def apply(self, tx: Transaction) -> None:
        for addition, start in [(each, _plan(tx, each)) for each in self.additions]:
            _put(tx, addition, start)
        _link_followers(tx, self.additions)


class Submit(Add, frozen=True):
    """One call. It returns the occurrence that the call's handle follows."""

    def apply(self, tx: Transaction) -> OccurrenceId:  # type: ignore[override]
        Add.apply(self, tx)
        row = tx.require(self.additions[0].id)
        if not row.one_shot:
            raise ValueError(f"a call runs once, but {row.id!r} would repeat: use add")
        return OccurrenceId(row.id, row.order, row.extras.own)


def reschedule(tx: Transaction, row: Row, schedule: Schedule, *, makes_up: bool = False) -> None:
    if counts_from_call(schedule) or not _has_schedule(tx, row, schedule):
        start = _start(tx, schedule, row.id)
        row = tx.edit(row)
        # A call that is only put off stays the call that its handle follows.
        postponed = row._reserved and type(schedule) is type(row.schedule) is Once
        missed = _missed_time(tx, row, row.definition) if makes_up else None
        _set_schedule(tx, row, schedule, start, same_call=bool(postponed))
        _make_up(tx, row, missed)
        if type(schedule) is After:
            link(tx, [row])
        if row.definition.options.keep_result:
            reserve(row)
        row.definition = attrs.evolve(row.definition, given=row.definition.given | {"schedule"})
    if row.definition.options.overlap is Overlap.ALLOW and mail_triggers(schedule):
        raise ValueError(f"{row.id!r} has overlap='allow', and so takes no stored mail")


def add_quietly(tx: Transaction, additions: Iterable[Addition]) -> None:
    """Add follow-ups or an `on_give_up`. No caller can be refused, so a taken id gets a suffix."""
    _link_followers(tx, [_add_quietly(tx, addition) for addition in additions])


def _add_quietly(tx: Transaction, addition: Addition) -> Addition:
    try:
        start = _start(tx, addition.schedule, addition.id)
    except Exception:  # it was checked when it was asked for, so it has run out since
        start = tx.now, None
    existing = tx.get(addition.id)
    if existing and not existing.removed and _conflict(tx, existing, addition):
        addition = attrs.evolve(addition, id=unique_id(addition.id, tx.draw(random_suffix)))
    _put(tx, addition, start)
    return addition


def _link_followers(tx: Transaction, additions: Iterable[Addition]) -> None:
    if ids := [each.id for each in additions if type(each.schedule) is After]:
        link(tx, [tx.edit(row) for row in map(tx.require, ids) if type(row.schedule) is After])


def first_time(schedule: Schedule, task_id: str, now: datetime, may_be_over: bool = False) -> Start:
    first = schedule._anchored(now, task_id)._first(now)
    if first is not None:
        return now, instant(first, "the result of next_after")
    if may_be_over or isinstance(schedule, OnDemand | After) or mail_triggers(schedule):
        return now, None
    raise ValueError(f"{schedule!r} never fires after {now.isoformat()}, so {task_id!r} cannot run")


def _start(tx: Transaction, schedule: Schedule, task_id: str, may_be_over: bool = False) -> Start:
    ask = functools.partial(first_time, schedule, task_id, tx.now, may_be_over)
    return tx.consult(schedule, ("first", task_id, id(schedule)), ask, (tx.now, FOREVER))


def _plan(tx: Transaction, addition: Addition) -> Start:
    """Raise if `addition` is to be refused. Return its first time, if it needs one."""
    existing = tx.get(addition.id)
    if existing and not existing.removed:
        if conflict := _conflict(tx, existing, addition):
            raise ValueError(
                f"the id {addition.id!r} {conflict}. Pass id=... to add another task, "
                f"or id={addition.id!r} to replace that one"
            )
        allows = addition.definition.options.overlap is Overlap.ALLOW
        if allows and existing.extras.mail and not addition.keeps_existing:
            raise ValueError(f"{addition.id!r} has mail waiting, so it cannot get overlap='allow'")
        if addition.keeps_existing or not _changes_schedule(tx, existing, addition):
            return tx.now, None
    # A declared task whose end has passed must not keep its app from starting.
    may_be_over = addition.definition.app is not None and bool(getattr(addition.schedule, "end", 0))
    return _start(tx, addition.schedule, addition.id, may_be_over)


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
    return addition.moves or not _has_schedule(tx, existing, addition.schedule)


def _has_schedule(tx: Transaction, row: Row, schedule: Schedule) -> bool:
    # A row whose times are unreadable needs new ones, whatever its schedule.
    return row.anchor is not EARLIEST and tx.node.packing.same(schedule, row.schedule)


def _put(tx: Transaction, addition: Addition, start: Start) -> None:
    definition, schedule, data = addition.definition, addition.schedule, addition.data
    row = tx.get(addition.id)
    if row is None or row.removed:
        # A run of the removed task may still be ending, and the new one must not overlap it.
        removed, row = (
            row,
            Row(addition.id, tx.draw(_next_order), definition, schedule, data, None, *start),
        )
        if removed is not None:
            row.occurrences = _last_runs_of(removed)
            row._set(links=removed.extras.links)
        tx.create(row)
        was_enabled = True
    elif addition.keeps_existing:
        lift(tx, row, Hold.RETIRED)
        return
    else:
        was_enabled = row.definition.options.enabled
        row = tx.edit(row)
        if _changes_schedule(tx, row, addition):
            missed = _missed_time(tx, row, definition)
            _set_schedule(tx, row, schedule, start)
            _make_up(tx, row, missed)
        row._set(declared=None)
        row.occurrences = tuple(_pin(tx, row, each, addition) for each in row.occurrences)
        # Also a schedule that reads the same, since the stored one may be an unreadable stand-in.
        row.definition, row.schedule, row.data = definition, schedule, data
        lift(tx, row, Hold.RETIRED)
    if definition.options.keep_result:
        reserve(row)
    if definition.options.overdue_after:
        watch(tx, row)
    if addition.trace or row.extras.trace:
        row._set(trace=addition.trace)
    # Only a change of `enabled` counts, so that a restart does not undo a `resume`.
    if definition.options.enabled != was_enabled:
        (lift if definition.options.enabled else place)(tx, row, Hold.DISABLED)
    if tx.paused_groups or row.holds:
        follow_group(tx, row)


def _missed_time(tx: Transaction, row: Row, new: Definition) -> datetime | None:
    """The last time of the old schedule that has passed while no node ran, as before a deploy."""
    first, declared = row.due_at, new.app is not None
    if row.one_shot or row.anchor is EARLIEST or row.occurrences:
        return None
    if row._without_spread(first) > tx.now:  # one that only waits out its spread has come too
        return None
    if new.options.catch_up is CatchUp.SKIP or not (declared or tx.now - first > STALE):
        return None
    try:
        ask = functools.partial(latest, row.timetable, first, tx.now, 1)
        later = tx.consult(row.schedule, ("missed", row.id, first), ask, [])
        return row._without_spread(max([first, *later]))
    except Exception:  # the old schedule may be why it was changed
        return first


def _make_up(tx: Transaction, row: Row, due: datetime | None) -> None:
    if due and not row.one_shot and (row.next_at is None or row.next_at > tx.now):
        row.numbered += 1
        keeps_result = row.definition.options.keep_result
        row.occurrences += (Occurrence(due, row.numbered, due, keeps_result=keeps_result),)


def _last_runs_of(removed: Row) -> tuple[Occurrence, ...]:
    return tuple(replace(run, order=run.order or removed.order) for run in removed.occurrences)


def _set_schedule(
    tx: Transaction, row: Row, schedule: Schedule, start: Start, *, same_call: bool = False
) -> None:
    if row.one_shot:  # its one occurrence moves too, unless that is running
        for each in row.occurrences:
            if each.lease and not each.manual:
                trace = each.trace or row.extras.trace
                swap(row, each, replace(each, superseded=True, trace=trace))
            elif not each.manual:
                end(tx, row, each, REPLACED)
        row._set(given_up=None)
    if row.extras.own and not same_call:
        end_own_time(tx, row, REPLACED)
        row._set(own=0)
    unlink(tx, row)
    row.schedule, (row.anchor, row.next_at) = schedule, start


def _pin(tx: Transaction, row: Row, occurrence: Occurrence, addition: Addition) -> Occurrence:
    """Keep for an occurrence that has started what `addition` is about to replace in its row."""
    if not occurrence.attempt or occurrence.ending:
        return occurrence
    pinned, code = occurrence.pinned or Pinned(row.data, row.group), addition.definition.code
    same_code = code.is_same(row.definition.code)
    if occurrence.superseded:
        if pinned.definition is None and not same_code:
            pinned = replace(pinned, definition=row.definition)
    elif not (same_code and takes(tx, code, pinned.data)):
        # The task's code has been replaced, as by a deploy, and its data goes with it.
        return replace(occurrence, pinned=None)
    with contextlib.suppress(Exception):  # in memory data is any objects, whose == may raise
        if pinned.definition is None and pinned.data == addition.data:
            return replace(occurrence, pinned=None)
    return replace(occurrence, pinned=pinned)


def takes(tx: Transaction, code: Code, data: Packed) -> bool:
    try:
        code.check_data(tx.node.packing.unpack(data))
    except (TypeError, ValueError):
        return False
    return True


def _next_order() -> int:
    """Rises within a process, and across processes as far as their clocks agree."""
    global _last_order
    order = _last_order = max(_last_order + 1, time.time_ns() // 1000)
    return order
