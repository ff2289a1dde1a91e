"""The rules for an occurrence that is over, with or without a run."""

import json

from msgspec.structs import replace

from actors._model.entries import entry, result_id
from actors._model.row import Occurrence, Row
from actors._model.transaction import Transaction
from actors._tasks.keys import OccurrenceId


def swap(row: Row, old: Occurrence, new: Occurrence | None) -> None:
    replacement, before = () if new is None else (new,), row.occurrences
    if len(before) == 1:
        row.occurrences = replacement
    else:
        at = next(index for index, each in enumerate(before) if each is old)
        row.occurrences = before[:at] + replacement + before[at + 1 :]


def succeed(tx: Transaction, row: Row, occurrence: Occurrence, result: str | None) -> None:
    swap(row, occurrence, None)
    if occurrence.keeps_result:
        _keep(tx, row, occurrence.order, occurrence.number, result or "null", None)


def end(tx: Transaction, row: Row, occurrence: Occurrence, reason: str) -> None:
    """End it without a success. `reason` goes on from its task's id: "was missed"."""
    swap(row, occurrence, None)
    if occurrence.keeps_result:
        _keep(tx, row, occurrence.order, occurrence.number, None, reason)


def end_reserved(tx: Transaction, row: Row, reason: str) -> None:
    """The same for a one-shot's time that has not become an occurrence."""
    if number := row._reserved:
        _keep(tx, row, 0, number, None, reason)
    row.next_at = None


def reserve(row: Row) -> None:
    """Number a one-shot's occurrence ahead of its time, so that callers can wait for it."""
    if not row.extras.own and row.one_shot and row.next_at is not None:
        row.numbered += 1
        row.extras = replace(row.extras, own=row.numbered)


def _keep(
    tx: Transaction, row: Row, order: int, number: int, result: str | None, reason: str | None
) -> None:
    which = OccurrenceId(row.id, order or row.order, number)
    tx.create(entry(result_id(which), tx.now, result, reason and json.dumps(reason)))
    tx.awaited.add(row.id)
