"""Entries: rows that are no tasks, and hold results, letters, joins and the counts of limits.

To a store an entry is a task that has been removed. So any store keeps it, leaves it out of its
listings, and prunes it with the history unless it is `lasting`. Its id begins with a control
character, which no task's id has. Its `data` and `state` are JSON text, on every store.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar

import msgspec

from actors._model.routing import ENTRY_GROUP
from actors._model.row import Hold, Row
from actors._model.transaction import Transaction
from actors._schedules import Once
from actors._tasks.code import Code
from actors._tasks.definition import define
from actors._tasks.keys import OccurrenceId

T = TypeVar("T")

FIRST_TASK_ID = " "
"""The ids of entries sort before this, and those of tasks do not."""

ENTRY_CODE = Code("actors:entry")

_PRUNABLE = define(ENTRY_CODE, {"group": ENTRY_GROUP}, schedule=True, data=False)
_LASTING = define(ENTRY_CODE, {"group": ENTRY_GROUP}, schedule=False, data=False)
_HIDDEN = frozenset([Hold.REMOVED])
_ONCE = Once()


def is_entry(row_id: str) -> bool:
    return row_id < FIRST_TASK_ID


def entry_id(kind: str, *parts: object) -> str:
    return f"\x01{kind} {' '.join(map(str, parts))}"


def kind_of(row_id: str) -> str:
    """Empty for a task."""
    return row_id.partition(" ")[0] if is_entry(row_id) else ""


def result_id(which: OccurrenceId) -> str:
    """That entry has the result as its data, or else as its state the reason why there is none."""
    return entry_id("result", f"{which.order:x}.{which.number}", which.task_id)


def text_of(tx: Transaction, entry: str) -> str | None:
    row = None if entry in tx.deleted else tx.get(entry)
    return None if row is None else row.data


def read(tx: Transaction, entry: str, kind: type[T]) -> T | None:
    text = text_of(tx, entry)
    return None if text is None else msgspec.json.decode(text, type=kind)


def content(entry: Row, kind: type[T]) -> T:
    """Of an entry that was read outside a transaction."""
    return msgspec.json.decode(entry.data, type=kind)


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def put(
    tx: Transaction, entry: str, data: str | None, *, lasting: bool, state: str | None = None
) -> Row:
    """If it may exist already, it must have been read or deleted."""
    if entry in tx.deleted:
        tx.get(entry)  # the store still has it, and would refuse it as a new row
        del tx.deleted[entry]
    return tx.create(_row(entry, tx.now, data, state, lasting))


def put_timer(
    tx: Transaction,
    entry: str,
    data: str,
    at: datetime | None,
    *,
    with_token: datetime | None = None,
) -> None:
    """A node looks at it `at` that time, and at the other if it has a free token."""
    row = put(tx, entry, data, lasting=True)
    if at or with_token:
        row._set(wakes=(with_token, at))
        row.finished_at = None


def delete(tx: Transaction, entry: str) -> None:
    tx.edits += 1
    tx.drafts.pop(entry, None)
    tx.deleted[entry] = None


def set_lasting(tx: Transaction, entries: Iterable[str], lasting: bool) -> None:
    """For those of them that exist."""
    tx.prefetch(entries := list(entries))
    for entry in entries:
        if entry not in tx.deleted and (row := tx.get(entry)) and row.definition.lasting != lasting:
            put(tx, entry, row.data, lasting=lasting)


def _row(entry: str, now: datetime, data: str | None, state: str | None, lasting: bool) -> Row:
    definition = _LASTING if lasting else _PRUNABLE
    return Row(entry, 0, definition, _ONCE, data, state, now, None, (), _HIDDEN, finished_at=now)
