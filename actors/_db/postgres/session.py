"""Statements and transactions on a PostgreSQL server that may be slow or silent."""

import time
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from actors._db.postgres.statements import LIMITS_LOCK, SECONDS_NOW, PostgresStatements, numbered
from actors._db.postgres.watchdog import watchdog

STATEMENT_TIMEOUT = 10
"""Seconds for an answer to a statement. A silent peer would otherwise hang it for good."""

TIMEOUT_PER_ROW = 0.001

LOCK_TIMEOUT = "5s"
SHORT_LOCK_TIMEOUT = "50ms"
NODE_LOCK_TIMEOUT = "250ms"
"""A node waits less than `deadlock_timeout` for a lock, so it gives way before a user has to."""

STALLED_AFTER = 5
"""Seconds after which the transaction of a frozen node is ended, which frees its rows."""

END_STALLED = r"""
SET LOCAL ROLE NONE;
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = session_user AND datname = current_database()
AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
AND now() - query_start > substring(query FROM '^/\* actors, at most (\d+ s) \*/')::interval
"""
"""Ends sessions that stall within a statement. The server's timeout covers only those between two.

Sessions belong to the user who signed in, so a role that was assumed could not end them.
"""

_PLANNER = (
    *(
        f"enable_{each} = off"
        for each in ("seqscan", "bitmapscan", "hashjoin", "mergejoin", "sort")
    ),
    "jit = off",
    "plan_cache_mode = force_generic_plan",
)
"""A queue's statistics are always stale, so the planner is held to lookups in an index."""

PLAN_LIFETIME = 1
"""Seconds after which statements are planned again, for the size that the tables have by then."""


class PostgresSession(PostgresStatements):
    errors = (psycopg.Error,)
    adds_without_transaction = True

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.used = self.pooled = self.in_transaction = False
        self.unfit = False  # The server refuses all writes, as after it became a standby.
        self.server_epoch: object = None
        """Differs after the server has restarted, crashed or failed over."""
        self._planned_at = time.monotonic()
        self._cursor = psycopg.RawCursor(connection)
        self.expect(0, wait_for_locks=True)

    def identify_server(self) -> None:
        # When only a backend crashes the start time stays, but the statistics begin anew.
        [(pid, *self.server_epoch)] = self.fetch(
            "SELECT pg_backend_pid(), extract(epoch FROM pg_postmaster_start_time()), "
            "extract(epoch FROM stats_reset) FROM pg_stat_archiver"
        )
        # A connection pooler reports a made-up pid.
        self.pooled = pid != self.connection.info.backend_pid
        if not self.pooled:  # A pooler would hand the settings on to its other users.
            settings = (*_PLANNER, f"lock_timeout = '{LOCK_TIMEOUT}'")
            self.execute("; ".join(f"SET {each}" for each in settings))
        self.used = False

    def expect(self, size: int, *, wait_for_locks: bool) -> None:
        """Set the time limits for work on about `size` rows."""
        extra = size * TIMEOUT_PER_ROW
        self._timeout = STATEMENT_TIMEOUT + extra
        self._stalled = f"{STALLED_AFTER + extra:.0f} s"
        self._lock_timeout = LOCK_TIMEOUT if wait_for_locks else SHORT_LOCK_TIMEOUT
        self.add_settings = f"set_config('lock_timeout', '{self._lock_timeout}', true)"

    def begin(self) -> None:
        if self.in_transaction:
            return
        settings = [
            f"lock_timeout = '{self._lock_timeout}'",
            f"idle_in_transaction_session_timeout = '{self._stalled}'",
            *(_PLANNER if self.pooled else ()),
        ]
        local, sent = "".join(f"SET LOCAL {each}; " for each in settings), time.monotonic()
        if sent - self._planned_at > PLAN_LIFETIME and not self.pooled:
            local, self._planned_at = f"{local}DISCARD PLANS; ", sent
        [(now,)] = self.fetch(f"BEGIN ISOLATION LEVEL READ COMMITTED; {local}SELECT {SECONDS_NOW}")
        self.in_transaction = True
        self.clock.note(now, sent)

    def lock_limits(self) -> bool:
        try:
            self.execute(
                f"SAVEPOINT limits; SET LOCAL lock_timeout = '{NODE_LOCK_TIMEOUT}'; "
                f"SELECT {LIMITS_LOCK}; "
                f"SET LOCAL lock_timeout = '{self._lock_timeout}'; RELEASE limits"
            )
        except psycopg.errors.LockNotAvailable:
            self.execute("ROLLBACK TO limits; RELEASE limits")
            return False
        return True

    def prepare_to_commit(self) -> str | None:
        """Return the transaction's id, if it has written anything."""
        # A commit with a notice waits for a lock, and must not give up on it at once.
        [(transaction,)] = self.fetch(
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'; "
            "SELECT pg_current_xact_id_if_assigned()::text"
        )
        return None if transaction is None else str(transaction)

    def end(self, statement: str) -> None:
        self.execute(statement)
        self.in_transaction = False

    def execute(self, sql: str, *parameters: object) -> None:
        self._execute(*numbered(sql, parameters))

    def _send(self, sql: str, parameters: Sequence[str]) -> list[Any]:
        """Run statements, and return the rows of the last. Parameters need a single statement."""
        self._execute(sql, parameters)
        while self._cursor.nextset():
            pass
        return self._cursor.fetchall()

    def _execute(self, sql: str, parameters: Sequence[str]) -> None:
        labelled = f"/* actors, at most {self._stalled} */ {sql}"
        # With `None`, psycopg prepares a statement once it recurs. A pooler would lose it.
        prepare = None if parameters and not self.pooled else False
        with watchdog.watching(self.connection, self._timeout):
            self._cursor.execute(labelled.encode(), parameters or None, prepare=prepare)
        self.used = True

    def recover(self) -> bool:
        """Roll back after an error, and return whether the connection can be used again."""
        status = self.connection.info.transaction_status
        try:
            if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                self.end("ROLLBACK")
        except psycopg.Error:
            return False
        self.in_transaction = False
        return self.connection.info.transaction_status is TransactionStatus.IDLE and not self.unfit

    def close(self) -> None:
        self.connection.close()
