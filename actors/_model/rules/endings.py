"""The rules for an occurrence that is over, with or without a run.

A `reason` goes on from the task's id, as in "was missed".
"""

import json
from datetime import datetime

from actors._model import entries
from actors._model.enums import Dropped
from actors._model.reports import RunRecord
from actors._model.row import NO_EXTRAS, Occurrence, Row
from actors._model.rules.backlog import refill
from actors._model.transaction import Ending, Transaction
from actors._tasks.keys import OccurrenceId

CANCELLED = "was cancelled and removed"
INTERRUPTED = "was interrupted"
REPLACED = "was replaced"
"""Those who come after it wait for the occurrence that has replaced it."""


def swap(row: Row, old: Occurrence, new: Occurrence | None) -> None:
    replacement, before = () if new is None else (new,), row.occurrences
    if len(before) == 1:
        row.occurrences = replacement
    else:
        at = next(index for index, each in enumerate(before) if each is old)
        row.occurrences = before[:at] + replacement + before[at + 1 :]


def end(
    tx: Transaction, row: Row, occurrence: Occurrence, reason: str | None, result: str | None = None
) -> None:
    """Take it out of the row. Without a `reason` it has succeeded."""
    swap(row, occurrence, None)
    if occurrence.keeps_result or row.extras is not NO_EXTRAS:
        conclude(tx, row, occurrence, reason, result)
        refill(tx, row)


def conclude(
    tx: Transaction,
    row: Row,
    occurrence: Occurrence,
    reason: str | None,
    result: str | None = None,
    cause: str | None = None,
) -> None:
    """Tell those who wait for it. `cause` is for followers, if it lies with another task."""
    if occurrence.keeps_result:
        entry = entries.result_id(
            OccurrenceId(row.id, occurrence.order or row.order, occurrence.number)
        )
        if reason is None:
            entries.put(tx, entry, result or "null", lasting=False)
        else:
            entries.put(tx, entry, None, lasting=False, state=json.dumps(reason))
        tx.awaited.add(row.id)
    current = not (occurrence.order or occurrence.superseded or reason == REPLACED)
    if current and (row.extras.links or row.extras.join):
        cause = reason and (cause or f"{row.id!r} {reason}")
        tx.endings.append(Ending(row.id, occurrence.scheduled_for, cause, result, None, occurrence))


def end_own_time(tx: Transaction, row: Row, reason: str, cause: str | None = None) -> None:
    """End a one-shot's time that has not become an occurrence, if it has one."""
    if row.one_shot and (row.next_at is not None or row.extras.waits):
        due, number = row.next_at or tx.now, row._reserved
        row.next_at = None
        row._set(waits=False)
        conclude(
            tx, row, Occurrence(due, number, due, keeps_result=number > 0), reason, cause=cause
        )


def reserve(row: Row) -> None:
    """Number a one-shot's occurrence ahead of its time, so that callers can wait for it."""
    if not row.extras.own and row.one_shot and (row.next_at is not None or row.extras.waits):
        row.numbered += 1
        row._set(own=row.numbered)


def record_dropped(
    tx: Transaction, row: Row, what: Occurrence | datetime, outcome: Dropped, why: str
) -> None:
    """For `history(dropped=True)`."""
    due, key = (
        (what.scheduled_for, row._key(what)) if isinstance(what, Occurrence) else (what, None)
    )
    node = tx.node.name
    tx.dropped.append(RunRecord(row.id, due, 0, tx.now, tx.now, outcome, node, why, key=key))


def drop_times(
    tx: Transaction,
    row: Row,
    due: datetime,
    outcome: Dropped,
    why: str,
    *,
    until: datetime | None = None,
    cause: str | None = None,
) -> None:
    """A time of a repeating task makes no occurrence, nor do any from there to `until`."""
    record_dropped(tx, row, due, outcome, why)
    if row.extras.links:
        tx.endings.append(Ending(row.id, due, cause or f"{row.id!r} was {outcome}", None, until))
