"""The interface of a store, for those who write another."""

from actors._codec.record import Record, from_record, to_record
from actors._model.row import Row
from actors._model.transaction import Selection
from actors.stores._contract import (
    KEPT_RUNS,
    DueQuery,
    Found,
    HistoryQuery,
    Lacking,
    Member,
    Pruned,
    Pull,
    Pulled,
    Share,
    Store,
    TaskQuery,
    Wanted,
    Writes,
)

__all__ = [
    "KEPT_RUNS",
    "DueQuery",
    "Found",
    "HistoryQuery",
    "Lacking",
    "Member",
    "Pruned",
    "Pull",
    "Pulled",
    "Record",
    "Row",
    "Selection",
    "Share",
    "Store",
    "TaskQuery",
    "Wanted",
    "Writes",
    "from_record",
    "to_record",
]
