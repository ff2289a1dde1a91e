"""Finding the due rows of the store in memory, without looking at the others."""

import heapq
from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from actors._model.row import Row
from actors._values import FOREVER
from actors.stores._contract import Lacking, Pull

TIMES_PER_PULL = 2000
"""A burst is taken in over several pulls, between which the loop does its other work."""

Ranked = tuple[int, datetime, int, str]


class Time(Struct, order=True, gc=False):
    """When a task may need attention. It takes half the memory of a tuple."""

    at: datetime
    task_id: str


class DueIndex:
    """Its heaps keep entries that no longer apply, and drop each when it comes to the top."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self._rows = rows
        self._times: list[Time] = []
        self._due: dict[str, Ranked] = {}  # the entries of `_queues` that still apply
        self._queues: dict[str | None, list[Ranked]] = {None: []}  # apart for limited groups

    @property
    def waiting(self) -> int:
        return len(self._due)

    def save(self, row: Row) -> None:
        self._due.pop(row.id, None)
        if row.finished_at is None:
            ready_at, advance_at = row._times()
            if advance_at is not FOREVER:
                heapq.heappush(self._times, Time(advance_at, row.id))
            if ready_at < advance_at:
                heapq.heappush(self._times, Time(ready_at, row.id))

    def delete(self, task_id: str) -> None:
        self._due.pop(task_id, None)

    def take_in(self, by: datetime) -> tuple[list[str], bool]:
        """Queue what has fallen due. Return the rows to advance, and whether that was all."""
        times, rows, due, queue = self._times, self._rows, self._due, self._queues[None]
        advancing: list[str] = []
        for _ in range(TIMES_PER_PULL):
            if not times or times[0].at > by:
                return advancing, True
            task_id = heapq.heappop(times).task_id
            if (row := rows.get(task_id)) is None:
                continue
            ready_at, advance_at = row._times()
            if advance_at <= by:
                advancing.append(task_id)
            if ready_at <= by and task_id not in due:
                priority = row.definition.options.priority
                entry = due[task_id] = (-priority, ready_at, row.order, task_id)
                heapq.heappush(queue, entry)
        return advancing, False

    def pop_best(self, pull: Pull) -> list[Ranked]:
        """The best of each queue. Call `put_back` with them once they have been decided on."""
        best, lacked, lacks = list[Ranked](), list[Ranked](), pull.lacking != Lacking()
        for group in pull.group_limits:
            self._queues.setdefault(group, [])
        for name, queue in self._queues.items():  # the common queue first, which feeds the others
            limit = min(pull.limit, pull.group_limits.get(name, pull.limit)) if name else pull.limit
            while limit and queue:
                entry = heapq.heappop(queue)
                if self._due.get(task_id := entry[3]) is not entry:
                    continue
                row = self._rows[task_id]
                if entry[1] > pull.by:  # the clock has been set back
                    del self._due[task_id]
                    heapq.heappush(self._times, Time(entry[1], task_id))
                elif name is None and pull.group_limits and row._token_group in pull.group_limits:
                    heapq.heappush(self._queues[row._token_group], entry)
                elif lacks and pull.lacking.covers(row):
                    lacked.append(entry)
                else:
                    best.append(entry)
                    limit -= 1
        self.put_back(lacked)
        return best

    def put_back(self, entries: list[Ranked]) -> None:
        for entry in entries:
            if self._due.get(entry[3]) is entry:
                heapq.heappush(self._queues[None], entry)

    def next_at(self) -> datetime:
        times = self._times
        while times:
            row = self._rows.get(times[0].task_id)
            if row is not None and times[0].at in row._times():
                return times[0].at
            heapq.heappop(times)
        return FOREVER

    def compact(self) -> None:
        """Start afresh if most entries no longer apply, as when tasks are added and cancelled."""
        if len(self._times) + sum(map(len, self._queues.values())) < 4 * len(self._rows) + 1000:
            return
        self._times, self._due, self._queues = [], {}, {None: []}
        for row in self._rows.values():
            self.save(row)
