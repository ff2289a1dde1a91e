"""The rules for holding a task back, and for letting it go again."""

import contextlib
import functools

from actors._model.enums import Dropped
from actors._model.row import Hold, Row
from actors._model.rules.endings import record_dropped
from actors._model.transaction import Transaction
from actors._schedules.search import following
from actors._values import FOREVER, TICK


def place(tx: Transaction, row: Row, hold: Hold) -> None:
    if hold not in row.holds:
        tx.edit(row).holds |= {hold}


def follow_group(tx: Transaction, row: Row) -> None:
    if row.group in tx.paused_groups:
        place(tx, row, Hold.GROUP_PAUSED)
    elif row.holds:
        lift(tx, row, Hold.GROUP_PAUSED)


def lift(tx: Transaction, row: Row, *holds: Hold) -> None:
    if row.holds.isdisjoint(holds):
        return
    row = tx.edit(row)
    row.holds = row.holds.difference(holds)
    if Hold.SUSPENDED in holds:
        row.losses = 0
        row._set(suspended_by=None)
    if row.holds or row.next_at is None or row.next_at >= (now := tx.now):
        return
    if row.one_shot:
        row.anchor = now  # it has waited, and not passed: it is due as if added just now
        return
    # What fell due meanwhile is dropped. A schedule that raises does so again when it is next
    # due, and that is where it gets reported.
    with contextlib.suppress(Exception):
        ask = functools.partial(following, row.timetable, now - TICK)
        first = row.next_at
        row.next_at = tx.consult(row.schedule, ("resume", row.id, first), ask, FOREVER)
        why = f"the task was on hold until {now:%Y-%m-%d %H:%M:%S} UTC"
        record_dropped(tx, row, row._without_spread(first), Dropped.SKIPPED, why)
