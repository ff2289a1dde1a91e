"""The rules for a task that has gone too long without a success.

The time is kept in an entry of its own, since nobody looks at a task that hangs or has no code.
A success leaves that entry alone: when its time comes, it moves itself on.
"""

from datetime import datetime, timedelta

from actors._model import entries
from actors._model.enums import Outcome
from actors._model.row import PAUSES, Hold, Row
from actors._model.rules.outbox import AlertKind, raise_alert
from actors._model.transaction import Step, Transaction
from actors._schedules.wording import date_and_time, length
from actors._values import FOREVER, TICK

DEADLINE = "overdue"

MIN_RECHECK = timedelta(minutes=1)

_NOT_EXPECTED = PAUSES | {Hold.RETIRED, Hold.REMOVED}


def is_overdue(row: Row, now: datetime) -> bool:
    done = row.finished_at is not None and row.last_outcome is Outcome.SUCCEEDED
    return now > _deadline(row) and not done and row.holds.isdisjoint(_NOT_EXPECTED)


def watch(tx: Transaction, row: Row) -> None:
    """Set the time of a task that has `overdue_after`."""
    row._set(watched_since=row.extras.watched_since or min(row.anchor, tx.now))
    tx.get(entry := entries.entry_id(DEADLINE, row.id))
    entries.put_timer(tx, entry, entries.encode(row.id), _deadline(row) + TICK)


class CheckDeadline(Step, frozen=True):
    def apply(self, tx: Transaction) -> None:
        if (task_id := entries.read(tx, self.task_id, str)) is None:
            return
        row = tx.get(task_id)
        span = row.definition.options.overdue_after if row else None
        if row is None or span is None or row.removed or row.finished_at is not None:
            entries.delete(tx, self.task_id)
            if row is not None and row.extras.watched_since:
                tx.edit(row)._set(watched_since=None)
            return
        if is_overdue(row, tx.now):
            raise_alert(tx, row, AlertKind.OVERDUE, _why(row, span))
        at = _deadline(row) + TICK
        if at <= tx.now:  # it may be resumed, or succeed and then be overdue again
            alerted = AlertKind.OVERDUE in tx.require(task_id).extras.alerted
            at = tx.now + (span if alerted else min(span, max(span / 10, MIN_RECHECK)))
        entries.put_timer(tx, self.task_id, entries.encode(task_id), at)


def _deadline(row: Row) -> datetime:
    if (span := row.definition.options.overdue_after) is None:
        return FOREVER
    return (row._last_success or row.extras.watched_since or row.anchor) + span


def _why(row: Row, span: timedelta) -> str:
    last = row._last_success
    since = f"since {date_and_time(last)}" if last else "yet"
    return f"It should succeed within {length(span)}, and has not {since}. It is {row.phase}."
