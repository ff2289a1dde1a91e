"""An update beside other transactions, which users may keep open for as long as they like."""

import zlib
from collections.abc import Callable, Mapping, Sequence, Set

import attrs
import psycopg

from actors._codec.record import Record, to_record
from actors._model.row import Hold, Row
from actors._model.transaction import Selection
from actors.stores._contract import Found, Wanted, Writes
from actors.stores._postgres.connection import PostgresSession
from actors.stores._sql.session import listed

BRIEFLY = 0.02
FOR_A_SELECTION = 0.25
"""Seconds for a lock. Both are under `deadlock_timeout`, so a node gives way before a user does."""

Decide = Callable[[Found], Writes]


class _Resumed(Exception):
    """A group that was read as paused no longer is."""


class Update:
    """`SKIP LOCKED` passes over rows that exist. This passes over all else that can be locked.

    That is a selection, an id that another transaction is adding, and a group that it is resuming.
    A node that waited for any of them would hold up every other run in its batch.
    """

    def __init__(self, session: PostgresSession, wanted: Wanted, decide: Decide) -> None:
        self._session = session
        self._wanted = wanted
        self._decide = decide
        self._hasty = not wanted.wait
        self._busy: set[str | Selection] = set()
        self._culprits: Callable[[], Set[str | Selection]] = set  # if the step under way is blocked

    def run(self, apply: Callable[[Wanted, Decide], None]) -> None:
        while True:
            ids = [each for each in self._wanted.ids if each not in self._busy]
            selections = set(self._wanted.selections) - self._busy
            try:
                self._lock_selections(selections)
                return apply(Wanted(ids, selections, self._wanted.wait), self._decide_and_pin)
            except _Resumed:
                pass
            except psycopg.errors.LockNotAvailable:
                if not self._hasty:
                    raise
                self._session.start_over()
                culprits = self._culprits() & {*ids, *selections}
                self._busy |= culprits
                self._hasty = bool(culprits)  # or it is the server's own lock, which soon goes

    def _lock_selections(self, selections: Set[Selection]) -> None:
        self._culprits = lambda: selections
        if selections:
            self._wait_at_most(FOR_A_SELECTION)
        # On an empty store there is no row to queue at, and every node would do the work in vain.
        for app in sorted(each.app for each in selections if each.app):
            self._session.execute(
                "SELECT pg_advisory_xact_lock('actors_tasks'::regclass::oid::int, ?::int)",
                zlib.crc32(app.encode()) >> 1,
            )
        if groups := {each.group for each in selections if each.group}:
            self._lock_paused(groups, "FOR UPDATE")

    def _decide_and_pin(self, found: Found) -> Writes:
        held = _held(found.rows) if found.paused_groups else {}
        writes = self._decide(attrs.evolve(found, busy=found.busy | self._busy))
        if found.paused_groups:
            joining = _held({row.id: row for row in writes.saved}).items() - held.items()
            self._pin({each: group for each, group in joining if group in found.paused_groups})
        new = [row for row in writes.saved if row.id not in found.rows]
        if new and not self._wanted.selections:
            self._wait_at_most(BRIEFLY)
        self._culprits = lambda: self._being_added(new) or set(self._wanted.selections)
        return writes

    def _pin(self, groups: Mapping[str, str]) -> None:
        """Keep these tasks' groups paused: a resume cannot see the tasks, and would miss them."""
        if names := set(groups.values()):
            self._culprits = groups.keys
            self._wait_at_most(BRIEFLY)
            if self._lock_paused(names, "FOR SHARE") < len(names):
                raise _Resumed

    def _lock_paused(self, groups: Set[str], lock: str) -> int:
        sql = f"SELECT 1 FROM actors_paused_groups WHERE name IN ? ORDER BY name {lock}"
        return len(self._session.fetch(sql, listed(groups)))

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
            self._session.insert("actors_tasks", Record._fields, [to_record(row) for row in rows])
        except psycopg.errors.LockNotAvailable:
            self._session.start_over()
            return True
        self._session.start_over()
        return False

    def _wait_at_most(self, seconds: float) -> None:
        if self._hasty:
            self._session.execute(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")


def _held(rows: Mapping[str, Row]) -> dict[str, str]:
    """The group of each task that is paused with its group."""
    return {task_id: row.group for task_id, row in rows.items() if Hold.GROUP_PAUSED in row.holds}
