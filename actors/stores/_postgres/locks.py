"""An update beside other transactions, which users may keep open for as long as they like."""

from collections.abc import Callable, Sequence, Set
from typing import TypeVar

import attrs
import psycopg

from actors._model.row import Row
from actors._model.transaction import Selection
from actors.stores._contract import Found, Wanted, Writes
from actors.stores._postgres.base import lock_selections
from actors.stores._postgres.session import PostgresSession
from actors.stores._sql.store import Decide
from actors.stores._sql.tasks import COLUMNS, all_columns

BRIEFLY = 0.02
FOR_A_SELECTION = 0.25
"""Seconds for a lock. Both are under `deadlock_timeout`, so a node gives way before a user does."""

T = TypeVar("T")


class Update:
    """`SKIP LOCKED` passes over rows that exist. This passes over all else that can be locked.

    That is a selection, and an id that another transaction is adding.
    A node that waited for either would hold up every other run in its batch.
    """

    def __init__(self, session: PostgresSession, wanted: Wanted, decide: Decide) -> None:
        self._session = session
        self._wanted = wanted
        self._decide = decide
        self._gives_way = not wanted.wait
        self._busy: set[str | Selection] = set()
        self._culprits: Callable[[], Set[str | Selection]] = set  # if the step under way is blocked

    def run(self, apply: Callable[[Wanted, Decide], T]) -> T:
        while True:
            ids = [each for each in self._wanted.ids if each not in self._busy]
            selections = set(self._wanted.selections) - self._busy
            try:
                self._lock_selections(selections)
                return apply(Wanted(ids, selections, self._wanted.wait), self._decide_without_busy)
            except psycopg.errors.LockNotAvailable:
                if not self._gives_way:
                    raise
                self._session.start_over()
                culprits = self._culprits() & {*ids, *selections}
                self._busy |= culprits
                self._gives_way = bool(culprits)  # or it is the server's own lock, which soon goes

    def _lock_selections(self, selections: Set[Selection]) -> None:
        self._culprits = lambda: selections
        if selections:
            self._wait_at_most(FOR_A_SELECTION)
        lock_selections(self._session, selections)

    def _decide_without_busy(self, found: Found) -> Writes:
        writes = self._decide(attrs.evolve(found, busy=found.busy | self._busy))
        new = [row for row in writes.saved if row.id not in found.rows]
        if new and not self._wanted.selections:
            self._wait_at_most(BRIEFLY)
        self._culprits = lambda: self._being_added(new) or set(self._wanted.selections)
        return writes

    def _being_added(self, rows: Sequence[Row]) -> Set[str]:
        """One of the rows whose id another transaction is adding. Only trying shows which."""
        if not (rows and self._blocks(rows)):
            return set()
        while half := len(rows) // 2:
            rows = rows[:half] if self._blocks(rows[:half]) else rows[half:]
        return {rows[0].id}

    def _blocks(self, rows: Sequence[Row]) -> bool:
        self._wait_at_most(BRIEFLY)
        try:
            self._session.insert("actors_tasks", COLUMNS, [all_columns(row) for row in rows])
        except psycopg.errors.LockNotAvailable:
            self._session.start_over()
            return True
        self._session.start_over()
        return False

    def _wait_at_most(self, seconds: float) -> None:
        if self._gives_way:
            self._session.execute(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")
