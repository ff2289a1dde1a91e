"""Statements and transactions on a PostgreSQL server that may be slow or silent."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from actors.stores._postgres.watchdog import watchdog
from actors.stores._sql.session import Query, Session, listed

STATEMENT_TIMEOUT = 10
"""Seconds for an answer to a statement. A silent peer would otherwise hang it for good."""

TIMEOUT_PER_ROW = 0.001

LOCK_TIMEOUT = 5
STALLED_AFTER = 5
"""Seconds after which the transaction of a frozen node is ended, which frees its rows."""

END_STALLED = r"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user AND datname = current_database()
AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
AND now() - query_start > substring(query FROM '^/\* actors, at most (\d+ s) \*/')::interval
"""
"""The server's own timeout covers a node that stalls between two statements, but not within one."""


class PostgresQuery(Query):
    def value(self, value: object) -> str:
        self.parameters.append(value)
        return f"${len(self.parameters)}"

    def among(self, column: str, items: Iterable[str]) -> str:
        return (
            f"{column} = ANY (ARRAY(SELECT json_array_elements_text({self.value(listed(items))})))"
        )

    def among_numbers(self, column: str, items: Iterable[int]) -> str:
        return f"{column} = ANY ('{{{','.join(f'{item:d}' for item in items)}}}'::bigint[])"


class PostgresSession(Session):
    def __init__(self, connection: psycopg.Connection[Any], *, timeout: float | None) -> None:
        self.connection = connection
        self.timeout = timeout
        self.used = False
        self.pooled = False
        self.server_epoch: object = None
        """Differs after the server has restarted, crashed or failed over."""
        self._limits = self._label = ""  # of the transaction under way
        # Not connection.cursor(), whose kind and row factory a user may have chosen.
        self._cursor = psycopg.RawCursor(connection, row_factory=tuple_row)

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
        self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._limits}")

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
        self.timeout, self._label = STATEMENT_TIMEOUT, ""

    def query(self) -> Query:
        return PostgresQuery()

    def fetch(self, sql: str, query: Query | None = None) -> list[Any]:
        """The rows of the last of the statements. Only a single one can have parameters."""
        self.execute(sql, query)
        while self._cursor.nextset():
            pass
        return self._cursor.fetchall()

    def execute(self, sql: str, query: Query | None = None) -> None:
        with watchdog.watching(self.connection, self.timeout):
            self._cursor.execute((self._label + sql).encode(), (query and query.parameters) or None)
        self.used = True

    # A batch travels as one JSON parameter: one round trip, and little work in Python.

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        query, names = self.query(), ", ".join(columns)
        records = f"json_populate_recordset(NULL::{table}, {query.value(_objects(columns, rows))})"
        self.execute(f"INSERT INTO {table} ({names}) SELECT {names} FROM {records}", query)

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        query, changes = self.query(), ", ".join(f"{column} = new.{column}" for column in columns)
        objects = query.value(_objects(("id", *columns), rows))
        among = query.among("actors_tasks.id", (str(row[0]) for row in rows))  # keeps to the index
        self.execute(
            f"UPDATE actors_tasks SET {changes} "
            f"FROM json_populate_recordset(NULL::actors_tasks, {objects}) AS new "
            f"WHERE actors_tasks.id = new.id AND {among}",
            query,
        )

    def has_table(self, name: str) -> bool:
        # Not to_regclass, whose cache may miss a table that was made while this waited for a lock.
        query = self.query().also("schemaname = ANY (current_schemas(false))")
        query.compare("tablename", "=", name)
        return bool(self.fetch(f"SELECT 1 FROM pg_tables {query.where}", query))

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


def _objects(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()
