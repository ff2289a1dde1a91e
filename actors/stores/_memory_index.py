"""Finding the due rows of the store in memory, without looking at the others."""

import heapq
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from actors._model.parking import ParkedQuery, Place, place_of
from actors._model.routing import ALL_GROUPS
from actors._model.row import Row
from actors._values import FOREVER
from actors.stores._contract import Lacking, Pull

TIMES_PER_PULL = 2000
"""A burst is taken in over several pulls, between which the loop does its other work."""

Ranked = tuple[int, datetime, int, str]
T = TypeVar("T", bound=Any)


class Time(Struct, order=True, gc=False):
    """When a task may need attention. It takes half the memory of a tuple."""

    at: datetime
    order: int
    task_id: str


class PriorityQueue(Generic[T]):
    """Entries that come in order, as most do, wait in a plain queue and only the rest in a heap."""

    __slots__ = ("_heap", "_in_order")

    def __init__(self) -> None:
        self._in_order: deque[T] = deque()
        self._heap: list[T] = []

    def __len__(self) -> int:
        return len(self._in_order) + len(self._heap)

    def push(self, entry: T) -> None:
        if self._in_order and entry < self._in_order[-1]:
            heapq.heappush(self._heap, entry)
        else:
            self._in_order.append(entry)

    def drain(self) -> Iterator[T]:
        """Take entries out, the lowest first, for as long as the caller goes on."""
        in_order, heap = self._in_order, self._heap
        while in_order or heap:
            if heap and (not in_order or heap[0] < in_order[0]):
                yield heapq.heappop(heap)
            else:
                yield in_order.popleft()

    def put_back(self, entry: T) -> None:
        """Undo the taking of the last entry."""
        if self._in_order and self._in_order[0] < entry:
            heapq.heappush(self._heap, entry)
        else:
            self._in_order.appendleft(entry)


class DueIndex:
    """Its queues keep entries that no longer apply, and drop each when it comes to the front."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self._rows = rows
        self._clear()

    def _clear(self) -> None:
        self._times = PriorityQueue[Time]()
        self._due: dict[str, Ranked] = {}  # the entries of `_queues` that still apply
        # Apart for each group that has a limit.
        self._queues: dict[str | None, PriorityQueue[Ranked]] = {None: PriorityQueue()}

    @property
    def waiting(self) -> int:
        return len(self._due)

    def save(self, row: Row) -> None:
        self._due.pop(row.id, None)
        if row.finished_at is None:
            ready_at, advance_at = row._times()
            if advance_at is not FOREVER:
                self._times.push(Time(advance_at, row.order, row.id))
            if ready_at < advance_at:
                self._times.push(Time(ready_at, row.order, row.id))

    def delete(self, task_id: str) -> None:
        self._due.pop(task_id, None)

    def take_in(self, by: datetime) -> tuple[list[str], bool]:
        """Queue what has fallen due. Return the rows to advance, and whether that was all."""
        rows, due, push = self._rows, self._due, self._queues[None].push
        advancing: list[str] = []
        for taken, time in enumerate(self._times.drain()):
            if time.at > by or taken == TIMES_PER_PULL:
                self._times.put_back(time)
                return advancing, time.at > by
            if (row := rows.get(task_id := time.task_id)) is None:
                continue
            ready_at, advance_at = row._times()
            if advance_at <= by:
                advancing.append(task_id)
            if ready_at <= by and task_id not in due:
                priority = row.definition.options.priority
                entry = due[task_id] = (-priority, ready_at, row.order, task_id)
                push(entry)
        return advancing, True

    def pop_best(self, pull: Pull) -> list[Ranked]:
        """The best of each queue. Call `put_back` with them once they have been decided on."""
        best, lacked, lacks = list[Ranked](), list[Ranked](), pull.lacking != Lacking()
        rows, limited, routed = self._rows, pull.group_limits, pull._routing is not ALL_GROUPS
        for group in limited.keys() - self._queues.keys():
            self._queues[group] = PriorityQueue()
        for name, queue in self._queues.items():  # the common queue first, which feeds the others
            limit = min(pull.limit, limited.get(name, pull.limit)) if name else pull.limit
            for entry in queue.drain() if limit else ():
                if self._due.get(task_id := entry[3]) is not entry:
                    continue
                if entry[1] > pull.by:  # the clock has been set back
                    del self._due[task_id]
                    self._times.push(Time(*entry[1:]))
                elif routed and not pull.runs_group(rows[task_id].group):
                    del self._due[task_id]  # no other node has this store
                elif limited and name is None and rows[task_id]._token_group in limited:
                    self._queues[rows[task_id]._token_group].push(entry)
                elif lacks and pull.lacking.covers(rows[task_id]):
                    lacked.append(entry)
                else:
                    best.append(entry)
                    if not (limit := limit - 1):
                        break
        self.put_back(lacked)
        return best

    def put_back(self, entries: list[Ranked]) -> None:
        for entry in reversed(entries):
            if self._due.get(entry[3]) is entry:
                self._queues[None].put_back(entry)

    def next_at(self) -> datetime:
        for time in self._times.drain():
            row = self._rows.get(time.task_id)
            if row is not None and time.at in row._times():
                self._times.put_back(time)
                return time.at
        return FOREVER

    def compact(self) -> None:
        """Start afresh if most entries no longer apply, as when tasks are added and cancelled."""
        if len(self._times) + sum(map(len, self._queues.values())) > 4 * len(self._rows) + 1000:
            self._clear()
            for row in self._rows.values():
                self.save(row)


class ParkedIndex:
    """The rows that limits hold back, in a heap for each queue."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self._rows = rows
        self._queues: dict[str, list[Place]] = {}
        self._emptying: set[str] = set()

    def save(self, row: Row) -> None:
        assert row.extras.parked is not None
        heapq.heappush(self._queues.setdefault(row.extras.parked.queue, []), place_of(row))

    def parked(self, queues: Mapping[str, ParkedQuery]) -> Mapping[str, Sequence[str]]:
        return {queue: self._best(queue, query.limit) for queue, query in queues.items()}

    def _best(self, queue: str, limit: int) -> list[str]:
        heap, best = self._queues.get(queue, []), dict[str, Place]()
        while heap and len(best) < limit:
            place = heapq.heappop(heap)
            row = self._rows.get(place[3])
            parked = row and row.extras.parked
            if row and parked and parked.queue == queue and place_of(row) == place:
                best[row.id] = place
        for place in best.values():  # they are dropped once they have been woken
            heapq.heappush(heap, place)
        if len(best) < limit:  # all of them are being woken
            self._emptying.add(queue)
        return list(best)

    def compact(self) -> None:
        """Forget the queues that have been emptied."""
        while self._emptying:
            queue = self._emptying.pop()
            if not self._best(queue, 1):
                self._queues.pop(queue, None)
            self._emptying.discard(queue)
