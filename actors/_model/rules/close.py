"""The conclusions that are the same whichever rule has changed a row."""

from datetime import datetime

import attrs
from msgspec import Struct

from actors._model.entries import is_entry
from actors._model.row import Hold, Row
from actors._model.rules import limits
from actors._model.transaction import Transaction
from actors._values import EARLIEST, FOREVER


class Summary(Struct, frozen=True):
    """What a transaction's rows mean for the node's timer and limiter."""

    wake_at: datetime  # when the first of them needs attention, unless it only wants a token now
    ready: int  # how many want a token now
    were_ready: int  # and how many did before


def close(tx: Transaction) -> Summary:
    wake_at, ready, were_ready, due_by = FOREVER, 0, 0, tx.due_by
    unreadable = []
    if tx.counts:
        limits.save(tx)
    for row in tx.drafts.values():
        if row.anchor is EARLIEST and not row.removed:
            unreadable.append(row.id)  # its progress is a stand-in, and must not replace the real
            continue
        if row.holds and is_entry(row.id):
            wake_at = min(wake_at, row.available_at)
            continue
        old = tx.stored.get(row.id)
        if old is not None and old._times()[0] <= due_by:
            were_ready += 1
        if row.holds and row.removed and not row.occurrences:
            if row.extras.own or row.extras.links:
                _keep_hidden(tx, row)
            else:
                tx.deleted[row.id] = None
        elif row.occurrences or row.next_at or not row.spent:
            row.finished_at = None
            if tx.paused_groups or row.holds:
                paused = {Hold.GROUP_PAUSED} if row.group in tx.paused_groups else set()
                row.holds = row.holds - {Hold.GROUP_PAUSED} | paused
            ready_at, advance_at = row._times()
            if ready_at <= due_by:
                ready += 1
            elif ready_at < wake_at:
                wake_at = ready_at
            if advance_at < wake_at:
                wake_at = advance_at
        elif row.finished_at is None:
            row.finished_at = tx.now
            if row.holds:  # resume_group does not look among finished tasks
                row.holds -= {Hold.SUSPENDED}
    for task_id in (*tx.deleted, *unreadable):
        tx.drafts.pop(task_id, None)
    return Summary(wake_at, ready, were_ready)


def _keep_hidden(tx: Transaction, row: Row) -> None:
    """A removed task stays for `result`, and for its followers in case it is added again."""
    row.finished_at, row.data, row.state = row.finished_at or tx.now, None, None
    if row.definition.app is not None or "schedule" not in row.definition.given:
        given = row.definition.given | {"schedule"}  # so that only a follower makes it lasting
        row.definition = attrs.evolve(row.definition, app=None, given=given)
