"""Statements and transactions on a PostgreSQL server that may be slow or silent."""

import time
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from actors.stores._postgres.statements import Statements
from actors.stores._postgres.watchdog import watchdog
from actors.stores._sql.session import Query

STATEMENT_TIMEOUT = 10
"""Seconds for an answer to a statement. A silent peer would otherwise hang it for good."""

TIMEOUT_PER_ROW = 0.001

LOCK_TIMEOUT = 5
STALLED_AFTER = 5
"""Seconds after which the transaction of a frozen node is ended, which frees its rows."""

PLAN_LIFETIME = 1
"""Seconds. The server would keep a plan that it made for an empty table until the next ANALYZE."""

END_STALLED = r"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user AND datname = current_database()
AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
AND now() - query_start > substring(query FROM '^/\* actors, at most (\d+ s) \*/')::interval
"""
"""The server's own timeout covers a node that stalls between two statements, but not within one."""


class PostgresSession(Statements):
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.timeout: float = STATEMENT_TIMEOUT
        self.used = False
        self.pooled = False
        self.server_epoch: object = None
        """Differs after the server has restarted, crashed or failed over."""
        self._limits = self._label = ""  # of the transaction under way
        self._unsent = ""  # statements that travel with the next one
        self._prepares = False
        self._planned_at = time.monotonic()
        self._cursor = psycopg.RawCursor(connection)

    def identify_server(self) -> None:
        # When only a backend crashes the start time stays, but the statistics begin anew.
        [(pid, *self.server_epoch)] = self.fetch(
            "SELECT pg_backend_pid(), extract(epoch FROM pg_postmaster_start_time()), "
            "extract(epoch FROM stats_reset) FROM pg_stat_archiver"
        )
        self.pooled = pid != self.connection.info.backend_pid  # a pooler makes one up
        self.used = False

    def begin(self, size: int) -> None:
        """Start a transaction of about `size` rows."""
        extra = size * TIMEOUT_PER_ROW
        stalled = f"{STALLED_AFTER + extra:.0f} s"
        self.timeout = STATEMENT_TIMEOUT + extra
        self._label = f"/* actors, at most {stalled} */ "
        # LOCAL, because a transaction pooler hands the connection on.
        self._limits = (
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT} s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{stalled}'"
        )
        self._unsent = f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._limits}; "

    def prepare_statements(self) -> None:
        """For the rest of this transaction, unless a pooler could lose them."""
        self._prepares = not self.pooled
        if self._prepares and time.monotonic() > self._planned_at + PLAN_LIFETIME:
            self._unsent += "DISCARD PLANS; "
            self._planned_at = time.monotonic()

    def start_over(self) -> None:
        self.execute(f"ROLLBACK AND CHAIN; {self._limits}")

    def prepare_to_commit(self) -> str | None:
        """Return the transaction's id, if it has written anything."""
        # The limits again, since a commit with a notice waits for a lock.
        [(transaction,)] = self.fetch(
            f"{self._limits}; SELECT pg_current_xact_id_if_assigned()::text"
        )
        return None if transaction is None else str(transaction)

    def commit(self) -> None:
        self._end("COMMIT")

    def _end(self, statement: str) -> None:
        self.execute(statement)
        self.timeout, self._label, self._prepares = STATEMENT_TIMEOUT, "", False

    def fetch(self, sql: str, query: Query | None = None) -> list[Any]:
        """The rows of the last of the statements. Only a single one can have parameters."""
        self.execute(sql, query)
        while self._cursor.nextset():
            pass
        return self._cursor.fetchall()

    def execute(self, sql: str, query: Query | None = None) -> None:
        parameters = query.parameters if query else []
        if self._unsent and parameters:
            self.execute("")
        sql, self._unsent = self._label + self._unsent + sql, ""
        with watchdog.watching(self.connection, self.timeout):
            prepare = None if self._prepares and parameters else False  # None: once it recurs
            self._cursor.execute(sql.encode(), parameters or None, prepare=prepare)
        self.used = True

    def recover(self) -> bool:
        """After an error, return whether it is fit for more: only if the error was not its own."""
        if self.connection.info.transaction_status is not TransactionStatus.INTRANS:
            return False
        try:
            self._end("ROLLBACK")
        except psycopg.Error:
            return False
        return True

    def close(self) -> None:
        self.connection.close()
