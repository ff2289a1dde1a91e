"""The rules that match the runs of repeating tasks by the times at which they were due.

Time is cut into rounds as long as `within`. Each round has a counter, and a mark for each task
that has ended in it. The marks are read only when the counters say that a set may be complete.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from actors._model import entries
from actors._model.join import Firing, Join
from actors._model.transaction import Transaction
from actors._values import EARLIEST, TICK

MAX_OPEN = 1000
"""Rounds that are kept from pruning. Older ones last as long as the history does."""

Marks = dict[datetime, str | None]
"""How one task's runs in a round have ended: with the cause of a failure, or `None`."""


class Round(Struct, omit_defaults=True):
    tasks: int = 0
    skipped: datetime | None = None  # the time for which the follower has been skipped


class Match(Struct, frozen=True):
    firing: Firing
    cause: str | None  # why one of the runs did not succeed


def note(tx: Transaction, join: Join, task_id: str, due: datetime, cause: str | None) -> None:
    number = _round_of(join, due)
    mark = _mark_entry(join, number, task_id)
    tx.prefetch([mark, *(_round_entry(join, each) for each in _near(join, due))])
    marks, current = entries.read(tx, mark, Marks) or {}, _read_round(tx, join, number)
    current.tasks += not marks
    entries.put(tx, mark, entries.encode(marks | {due: cause}), lasting=True)
    _save_round(tx, join, number, current)
    if all(_round_of(join, time) != number for _, time in join.open):
        join.open.append((task_id, due))


def may_be_complete(tx: Transaction, join: Join, due: datetime) -> bool:
    ended = sum(_read_round(tx, join, number).tasks for number in _near(join, due))
    return ended + len(join.absent) >= join.repeating


def match(
    tx: Transaction, join: Join, ids: Sequence[str], task_id: str, due: datetime
) -> Match | None:
    """The set that this run completes, in which each run is the nearest that its task has."""
    marks = read_marks(tx, join, ids, due)
    times, causes = dict[str, datetime](), list[str | None]()
    for other in ids:
        if (time := _nearest(join, marks.get(other, {}), due)) is not None:
            times[other] = time
            causes.append(marks[other][time])
        elif (absence := join.absent.get(other)) and absence.since <= due <= absence.until:
            causes.append(absence.cause)
    if len(causes) < join.repeating or task_id not in times:
        return None
    latest = max(times.values())
    if latest - min(times.values()) > join.within:
        return None
    if any(_nearest(join, marks[task_id], time) != due for time in set(times.values())):
        return None  # another of its runs belongs with those
    matched = times if len(set(times.values())) > 1 else None
    return Match(Firing(latest, matched), next(filter(None, causes), None))


def read_marks(tx: Transaction, join: Join, ids: Sequence[str], due: datetime) -> dict[str, Marks]:
    wanted = [(each, _mark_entry(join, n, each)) for each in ids for n in _near(join, due)]
    tx.prefetch(entry for _, entry in wanted)
    marks: dict[str, Marks] = {}
    for task_id, entry in wanted:
        if found := entries.read(tx, entry, Marks):
            marks[task_id] = marks.get(task_id, {}) | found
    return marks


def first_skip(tx: Transaction, join: Join, due: datetime) -> bool:
    """Note that the follower is skipped for this time, and return whether that is news."""
    for number in _near(join, due):
        if (skipped := _read_round(tx, join, number).skipped) and abs(skipped - due) <= join.within:
            return False
    current = _read_round(tx, join, number := _round_of(join, due))
    current.skipped = due
    _save_round(tx, join, number, current)
    return True


def close_until(tx: Transaction, join: Join, ids: Sequence[str], due: datetime) -> None:
    """Nothing waits for these rounds any more, so pruning may take them."""
    for run in [run for run in join.open if run[1] <= due]:
        close(tx, join, ids, run)


def close(tx: Transaction, join: Join, ids: Sequence[str], run: tuple[str, datetime]) -> None:
    join.open.remove(run)
    number = _round_of(join, run[1])
    marks = {task_id: _mark_entry(join, number, task_id) for task_id in ids}
    entries.set_lasting(tx, [_round_entry(join, number), *marks.values()], False)
    if join.has_inputs:
        runs = [(each, entries.read(tx, mark, Marks) or {}) for each, mark in marks.items()]
        inputs = (join.input_entry(task_id, due) for task_id, dues in runs for due in dues)
        entries.set_lasting(tx, inputs, False)


def _nearest(join: Join, marks: Marks, due: datetime) -> datetime | None:
    near = (time for time in marks if abs(time - due) <= join.within)
    return min(near, key=lambda time: (abs(time - due), time), default=None)


def _round_of(join: Join, due: datetime) -> int:
    return (due - EARLIEST) // (join.within or TICK)


def _near(join: Join, due: datetime) -> range:
    number, reach = _round_of(join, due), bool(join.within)
    return range(number - reach, number + reach + 1)


def _read_round(tx: Transaction, join: Join, number: int) -> Round:
    return entries.read(tx, _round_entry(join, number), Round) or Round()


def _save_round(tx: Transaction, join: Join, number: int, content: Round) -> None:
    entries.put(tx, _round_entry(join, number), entries.encode(content), lasting=True)


def _round_entry(join: Join, number: int) -> str:
    return entries.entry_id("round", join.id, number)


def _mark_entry(join: Join, number: int, task_id: str) -> str:
    return entries.entry_id("mark", join.id, number, task_id)
