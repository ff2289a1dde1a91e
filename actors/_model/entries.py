"""Entries: rows that are no tasks, and hold what the rules keep beside them, such as results.

To a store an entry is a task that has been removed and has finished. So any store keeps it, leaves
it out of its listings, and prunes it with the history. Its id begins with a control character,
which no task's id has.
"""

from datetime import datetime

from actors._model.row import Hold, Row
from actors._schedules import Once
from actors._tasks.code import Code
from actors._tasks.definition import define
from actors._tasks.keys import OccurrenceId

FIRST_TASK_ID = " "
"""The ids of entries sort before this, and those of tasks do not."""

ENTRY_CODE = Code("actors:entry")

_DEFINITION = define(ENTRY_CODE, {}, schedule=True, data=False)
_HIDDEN = frozenset([Hold.REMOVED])
_ONCE = Once()


def is_entry(row_id: str) -> bool:
    return row_id < FIRST_TASK_ID


def entry(entry_id: str, now: datetime, data: str | None, state: str | None = None) -> Row:
    """`data` and `state` are JSON text, on every store."""
    return Row(
        entry_id, 0, _DEFINITION, _ONCE, data, state, now, None, (), _HIDDEN, finished_at=now
    )


def result_id(which: OccurrenceId) -> str:
    """That entry has the result as its data, or else as its state the reason why there is none."""
    return f"\x01result {which.order:x}.{which.number} {which.task_id}"
