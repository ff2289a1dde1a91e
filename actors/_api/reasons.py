"""Why a task has not started, in words."""

import functools
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from actors._gateway.gateway import StoreGateway
from actors._model.enums import Status
from actors._model.join import read_join
from actors._model.routing import Routing
from actors._model.row import Hold, Row
from actors._model.rules.firing import followed_ids
from actors._model.rules.joins import absence_of, is_to_come
from actors._model.rules.rounds import read_marks
from actors._model.transaction import NodeView, Transaction
from actors._schedules.triggers import listing, mail_triggers
from actors._tasks.names import without_imports
from actors._values import FOREVER

MAX_LOOKED_AT = 100
"""Of the tasks that one comes after. If there are more, they are only counted."""

_HOLDS = {
    Hold.RETIRED: "its app to declare it again",
    Hold.SUSPENDED: "resume, since it is suspended",
    Hold.PAUSED: "resume, since it is paused",
    Hold.DISABLED: "resume, since it is disabled",
}


class Reasons:
    """For one query. Each reason goes on from "waiting for"."""

    def __init__(
        self, gateway: StoreGateway, now: datetime, live_nodes: Callable[[], Sequence[Routing]]
    ) -> None:
        self._gateway = gateway
        self._now = now
        self._live_nodes = functools.cache(live_nodes)

    def waiting_for(self, row: Row, status: Status) -> str | None:
        if status in (Status.RUNNING, Status.DONE, Status.FAILED):
            return None
        if status is Status.MISSING:
            return f"a node that has its code, {row.definition.code.name}"
        if row.extras.parked is not None:
            return row.extras.parked.limit
        if row.ready_at <= self._now:
            if any(node.runs(row.group) for node in self._live_nodes()):
                return "a free token"
            return f"a live node that runs the group {row.group!r}"
        if row.holds:
            own = next((words for hold, words in _HOLDS.items() if hold in row.holds), None)
            return own or f"the group {row.group!r}, which is paused"
        if row.occurrences:
            return "its next attempt"
        if row.extras.join is not None:
            return self._upstream(row)
        if row._mail_at is not FOREVER:
            return "its mail to go quiet"
        return "mail" if mail_triggers(row.schedule) and row.next_at is None else None

    def _upstream(self, row: Row) -> str | None:
        rows = _Reading(self._gateway, self._now)
        tx = Transaction(self._now, NodeView(self._gateway.packing), rows.rows, source=rows)
        if (join := read_join(tx, row.extras.join)) is None:
            return None
        if len(ids := followed_ids(row)) > MAX_LOOKED_AT:
            return (
                f"{join.pending + join.repeating:,} of the {len(ids):,} tasks that it comes after"
            )
        tx.prefetch(ids)
        ended = read_marks(tx, join, ids, join.open[-1][1]) if join.open else {}
        awaited, notes = [], []
        for task_id in ids:
            upstream = tx.get(task_id)
            if upstream is None or task_id in ended or _has_succeeded(upstream):
                continue
            awaited.append(task_id)
            if gone := absence_of(upstream):
                notes.append(gone)
            elif upstream.holds or upstream.finished_at:
                notes.append(f"{task_id!r} is {upstream.phase}")
        return "; ".join([listing(awaited or ids), *notes[:3]]) if ids else None


def _has_succeeded(row: Row) -> bool:
    return row.one_shot and not is_to_come(row) and not row.gave_up


class _Reading:
    """Rows for rules that only look, and so need no locks."""

    busy = ()

    def __init__(self, gateway: StoreGateway, now: datetime) -> None:
        self._store = gateway.store
        self._now = now
        self.rows: dict[str, Row] = {}
        self.asked: set[str] = set()

    def load(self, ids: Collection[str]) -> datetime:
        self.asked.update(ids)
        self.rows |= without_imports(lambda: self._store.get(ids))
        return self._now
