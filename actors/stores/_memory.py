"""The store that lives and ends with its process."""

import heapq
import itertools
import operator
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Set
from datetime import datetime

from msgspec import Struct

from actors._model.entries import FIRST_TASK_ID, kind_of
from actors._model.enums import Outcome
from actors._model.reports import Page, RunRecord, Stats
from actors._model.row import Row
from actors._model.run import as_record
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
    Store,
    TaskQuery,
    Wanted,
    Writes,
)
from actors.stores._memory_index import DueIndex, ParkedIndex

MAX_KEPT = 10_000
"""Of runs, of finished tasks, and of each kind of entry, such as results."""

QUICK_SCAN = 2000
"""Rows and runs that a query can go through in a few milliseconds."""


class Numbered(Struct, gc=False):
    """A run and its place in the history. The garbage collector would have to visit a tuple."""

    number: int
    record: RunRecord


class MemoryStore(Store):
    """It is changed on the loop alone. A query may run in a thread, and so works on a copy."""

    durable = False
    _built_in = True

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        self._index = DueIndex(self._rows)
        self._parked = ParkedIndex(self._rows)
        self._paused_groups: Set[str] = frozenset()
        # The rows that may be pruned, by their kind.
        self._finished: defaultdict[str, OrderedDict[str, datetime]] = defaultdict(OrderedDict)
        self._numbers = itertools.count(1)
        self._runs: deque[Numbered] = deque(maxlen=MAX_KEPT)
        self._dropped: deque[Numbered] = deque(maxlen=MAX_KEPT)
        self._kept_runs: dict[str, tuple[Numbered, ...]] = {}
        self._members: dict[str, Member] = {}

    def update(self, wanted: Wanted, decide: Callable[[Found], Writes]) -> None:
        self._write(
            decide(Found(self._rows, self._paused_groups, all_rows_with=self._parked.parked))
        )

    def update_due(self, pull: Pull, wanted: Wanted, decide: Callable[[Found], Writes]) -> Pulled:
        index = self._index
        advancing, complete = index.take_in(pull.by)
        best, waiting = index.pop_best(pull) if complete else [], index.waiting
        try:
            due = [entry[3] for entry in best] + advancing
            self._write(
                decide(
                    Found(
                        self._rows,
                        self._paused_groups,
                        due=due,
                        ranked=complete,
                        all_rows_with=self._parked.parked,
                    )
                )
            )
        finally:
            index.put_back(best)
        if not complete:
            return Pulled(True, pull.by, waiting)
        return Pulled(len(best) >= pull.limit, index.next_at(), waiting)

    def _write(self, writes: Writes) -> None:
        self._paused_groups = writes.paused_groups
        rows, kept_runs, index = self._rows, self._kept_runs, self._index
        tasks = self._finished[""]
        for record in writes.runs:
            self._runs.append(run := Numbered(next(self._numbers), record))
            kept = kept_runs.get(task_id := record.task_id)
            kept_runs[task_id] = (run,) if kept is None else (*kept[1 - KEPT_RUNS :], run)
        for record in writes._dropped:
            self._dropped.append(Numbered(next(self._numbers), record))
        size_if_all_new = len(rows) + len(writes.saved)
        for row in writes.saved:
            rows[row.id] = row
            index.save(row)
            if row.extras.parked is not None:
                self._parked.save(row)
            finished = tasks if row.id >= FIRST_TASK_ID else self._finished[kind_of(row.id)]
            if row.finished_at is not None and not row.definition.lasting:
                finished[row.id] = row.finished_at
            elif row.id in finished:
                del finished[row.id]
        for task_id in writes.deleted:
            self._delete(task_id)
        if len(rows) < size_if_all_new:  # new rows outdate nothing in the indexes
            self._index.compact()
            self._parked.compact()

    def get(self, ids: Collection[str]) -> dict[str, Row]:
        return {row.id: row for row in map(self._rows.get, ids) if row is not None}

    def find(self, query: TaskQuery) -> list[Row]:
        rows = filter(query._admits, self._all_rows())
        return heapq.nsmallest(query.limit or sys.maxsize, rows, key=operator.attrgetter("id"))

    def due(self, query: DueQuery) -> list[Row]:
        rows = [
            row
            for row in self._unfinished(query.lacking)
            if row.available_at <= query.by
            and query.group in (None, row.group)
            and row.group not in query.except_groups
        ]
        return _lowest(rows, "rank", query.limit)

    def upcoming(self, after: datetime, lacking: Lacking, limit: int | None) -> list[Row]:
        rows = [row for row in self._unfinished(lacking) if row.available_at > after]
        return _lowest(rows, "available_at", limit)

    def running(self) -> list[Row]:
        return [row for row in self._all_rows() if row.running]

    def paused_groups(self) -> Set[str]:
        return self._paused_groups

    def history(self, query: HistoryQuery) -> Page[RunRecord]:
        found = self._newest_first(query.task_id) if query._runs else ()
        if query._dropped:
            dropped = [
                each
                for each in reversed(list(self._dropped))
                if each.record.outcome in query._dropped
                and query.task_id in (None, each.record.task_id)
            ]
            found = heapq.merge(found, dropped, key=lambda run: -run.number)
        matches = (
            run
            for run in found
            if (query.before is None or run.number < query.before)
            and query.outcome in (None, run.record.outcome)
            and query._is_in_span(run.record)
        )
        runs = list(itertools.islice(matches, query.limit))
        cursor = None if next(matches, None) is None else str(runs[-1].number)
        return Page((as_record(run.record) for run in runs), cursor)

    def count(self, now: datetime, lacking: Lacking) -> Stats:
        rows = (row for row in self._all_rows() if not row.removed)
        return Stats(
            Counter(row.status(now, missing=lacking.covers(row)) for row in rows),
            Counter(Outcome(run.record.outcome) for run in self._newest_first(None)),
        )

    def prune(self, before: datetime) -> Pruned:
        for records in (self._runs, self._dropped):
            while records and records[0].record.finished_at < before:
                records.popleft()
        return Pruned(
            [each for kind in self._finished.values() for each in self._expire(kind, before)]
        )

    def _expire(self, finished: dict[str, datetime], before: datetime) -> list[str]:
        expired, surplus = list[str](), len(finished) - MAX_KEPT
        for task_id, finished_at in finished.items():
            if len(expired) >= surplus and finished_at >= before:
                break
            expired.append(task_id)
        for task_id in expired:
            del self._rows[task_id], finished[task_id]
            self._kept_runs.pop(task_id, None)
        return expired

    def check_in(self, member: Member) -> None:
        self._members[member.identity] = member

    def check_out(self, identity: str) -> None:
        self._members.pop(identity, None)

    def members(self) -> list[Member]:
        return list(self._members.values())

    def _list_unfinished(self, limit: int) -> list[tuple[str, str]]:
        # All of them, since they are in memory anyway.
        rows = (row for row in self._all_rows() if row.finished_at is None)
        return [(row.id, row.group) for row in rows if not row.removed]

    def _entries(self, prefix: str, limit: int) -> list[Row]:
        return [row for row in self._all_rows() if row.id.startswith(prefix)][:limit]

    def _groups(self, limit: int) -> Collection[str]:
        return sorted({row.group for row in self._all_rows() if not row.removed})[:limit]

    def _scans_long(self) -> bool:
        return len(self._rows) + len(self._runs) > QUICK_SCAN

    def _all_rows(self) -> list[Row]:
        return list(self._rows.values())

    def _delete(self, task_id: str) -> None:
        self._rows.pop(task_id, None)
        self._index.delete(task_id)
        self._finished[kind_of(task_id)].pop(task_id, None)
        self._kept_runs.pop(task_id, None)

    def _unfinished(self, lacking: Lacking) -> Iterable[Row]:
        rows = self._all_rows()
        return (row for row in rows if row.finished_at is None and not lacking.covers(row))

    def _newest_first(self, task_id: str | None) -> Iterable[Numbered]:
        if task_id is None:
            yield from reversed(recent := list(self._runs))
            oldest = recent[0].number if recent else float("inf")
            kept = itertools.chain.from_iterable(list(self._kept_runs.values()))
            yield from sorted(
                (run for run in kept if run.number < oldest), key=lambda run: -run.number
            )
        else:
            latest = self._kept_runs.get(task_id, ())
            yield from reversed(latest)
            oldest = latest[0].number if latest else float("inf")
            for run in reversed(list(self._runs)):
                if run.number < oldest and run.record.task_id == task_id:
                    yield run


def _lowest(rows: list[Row], key: str, limit: int | None) -> list[Row]:
    return rows if limit is None else heapq.nsmallest(limit, rows, key=operator.attrgetter(key))
