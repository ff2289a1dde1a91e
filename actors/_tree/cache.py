"""Which of a store's tasks have actors: the next ones, up to `cache_size`."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

import attrs

from actors._model.row import Row
from actors._tree.backlog import Backlog
from actors._tree.messages import Edge, Rank
from actors._tree.node import Node
from actors.stores._contract import DueQuery

MAX_STRETCH = 32


@attrs.frozen
class Window:
    rows: dict[str, Row]
    edge: Edge


class Cache:
    """Every unfinished task is cached, or lies past the edge that the limiter has been told of."""

    def __init__(self, node: Node) -> None:
        self._gateway = node.gateway
        # A store in memory is its own cache: a limit would save nothing.
        self._size = node.settings.cache_size if node.gateway.store.durable else None
        self._limited_groups = [
            group.name for group in node.settings.groups.values() if group.concurrency is not None
        ]
        self._backlogs = {lane: Backlog(node) for lane in (None, *self._limited_groups)}
        self._members: set[str] = set()
        self._ceiling = 0
        self._stretch = 1
        self.progress = True
        """Whether a task was claimed since the limiter last asked for more."""
        self.edge = Edge()

    @property
    def stuck(self) -> bool:
        return self._stretch == MAX_STRETCH and bool(self.edge.cutoffs)

    def covers(self, row: Row) -> bool:
        if row.finished_at is not None or row.definition.code.target is None:
            return False
        if row.id in self._gateway.code.lacking.ids:
            return False
        return self.edge.horizon is None or row.available_at < self.edge.horizon

    def admit(self, row: Row) -> bool:
        if self._size is None:  # there is no edge, and all code is at hand
            return row.finished_at is None
        if covered := self.covers(row):
            self._members.add(row.id)
        return covered

    def overflows_with(self, rows: Iterable[Row]) -> bool:
        if self._size is None:
            return False
        newcomers = sum(row.id not in self._members and self.covers(row) for row in rows)
        return len(self._members) + newcomers > self._ceiling

    def read(self, due_by: datetime, *, starved: bool) -> Window:
        """The best of what is due, and the soonest of what is not. It may block."""
        gateway, size = self._gateway, self._size
        if starved:
            # Due tasks that cannot start just now must not keep those behind them out.
            stretch = self._stretch // 2 if self.progress else self._stretch * 2
            self._stretch, self.progress = min(max(stretch, 1), MAX_STRETCH), False
        most_due = size and size * self._stretch
        rows: list[Row] = []
        cutoffs: dict[str | None, Rank] = {}
        # A group with a limit gets its own share, so that its backlog cannot crowd out the rest.
        for lane in (None, *self._limited_groups):
            others = () if lane else self._limited_groups
            query = DueQuery(by=due_by, group=lane, except_groups=others, limit=most_due)
            in_backlog = lane in self.edge.cutoffs and self._stretch == 1
            due = self._backlogs[lane].own_share(query, starved) if in_backlog else None
            due = due or gateway.due(query)
            if len(due) == most_due:
                cutoffs[lane] = max(row.rank for row in due)
            rows += due
        room = None if size is None else max(size - len(rows), size // 8, 1)
        upcoming = gateway.scan(lambda lacking: gateway.store.upcoming(due_by, lacking, room))
        horizon = max(row.available_at for row in upcoming) if len(upcoming) == room else None
        if horizon is not None and horizon <= due_by:  # damaged rows, filed under a wrong time
            horizon = due_by + timedelta(seconds=1)  # one that has passed would stop every grant
        self.progress |= not cutoffs
        return Window({row.id: row for row in (*rows, *upcoming)}, Edge(horizon, cutoffs))

    def install(self, window: Window) -> Collection[str]:
        """Take `window` as the cache, and return the ids that are no longer in it."""
        self.edge = window.edge
        if self._size is None:
            return ()
        evicted, self._members = self._members - window.rows.keys(), set(window.rows)
        # Some slack, so that a full cache is not read again for each task that is added.
        self._ceiling = max(len(window.rows), self._size) + self._size // 4
        return evicted
