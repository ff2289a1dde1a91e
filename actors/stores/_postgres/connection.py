"""Talking to a PostgreSQL server that may be slow, silent or gone, and keeping its password."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import tuple_row

from actors._errors import StoreError
from actors.stores._postgres.watchdog import watchdog
from actors.stores._sql.session import Session, listed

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

_DEFAULTS = {
    "application_name": "actors",
    "connect_timeout": "4",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "10000",
}


class Address:
    """Where the server is. Nothing that this shows holds the password."""

    def __init__(self, url: str) -> None:
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, UnicodeError):
            given = None  # not chained: libpq quotes the URL
        # A password with a bare @ or / is taken apart into the host, the port or the database.
        if (
            given is None
            or "@" in given.get("host", "") + given.get("dbname", "")
            or given.get("port", "").strip("0123456789,")
        ):
            raise ValueError(
                "store is not a valid PostgreSQL URL. Write postgresql://user:password@host:port/"
                "database, with @, /, ? and % in the password percent-encoded, and only "
                "parameters that libpq knows"
            )
        self._parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8"}
        port = f":{given['port']}" if given.get("port") else ""
        self.name = f"the PostgreSQL store {given.get('host', '')}{port}/{given.get('dbname', '')}"

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def connect(self) -> "PostgresSession":
        # No prepared statements: a transaction pooler would lose them.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        session = PostgresSession(connection, timeout=STATEMENT_TIMEOUT)
        try:
            session.identify_server()
        except BaseException:
            session.close()
            raise
        return session


@contextlib.contextmanager
def explaining_errors(name: str, *, chained: bool = False) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        cause = error if chained else None  # the error of a failed connect holds the password
        raise StoreError(f"{name}: {' '.join(str(error).split())}") from cause


class PostgresSession(Session):
    TYPES = {  # noqa: RUF012
        "bytewise_text": 'TEXT COLLATE "C"',
        "counter": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    }

    def __init__(self, connection: psycopg.Connection[Any], *, timeout: float | None) -> None:
        self.connection = connection
        self.timeout = timeout
        self.used = False
        self.pooled = False
        self.server_epoch: object = None
        """Differs after the server has restarted, crashed or failed over."""
        self._limits = self._label = ""  # of the transaction under way
        # Not connection.cursor(), whose kind and row factory a user may have chosen.
        self._cursor = psycopg.Cursor(connection, row_factory=tuple_row)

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
            f"SELECT pg_current_xact_id_if_assigned()::text; {self._limits}"
        )
        return None if transaction is None else str(transaction)

    def commit(self) -> None:
        self.execute("COMMIT")
        self.timeout, self._label = STATEMENT_TIMEOUT, ""

    def fetch(self, sql: str, *parameters: object) -> list[Any]:
        self.execute(sql, *parameters)
        return self._cursor.fetchall()

    def execute(self, sql: str, *parameters: object) -> None:
        sql = sql.replace("IN ?", "= ANY (ARRAY(SELECT json_array_elements_text(?::json)))")
        with watchdog.watching(self.connection, self.timeout):
            query = self._label + (sql.replace("%", "%%").replace("?", "%s") if parameters else sql)
            self._cursor.execute(query.encode(), parameters or None)
        self.used = True

    # A batch travels as one JSON parameter: one round trip, and little work in Python.

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        names = ", ".join(columns)
        self.execute(
            f"INSERT INTO {table} ({names}) "
            f"SELECT {names} FROM json_populate_recordset(NULL::{table}, ?::json)",
            _as_objects(columns, rows),
        )

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        changes = ", ".join(f"{column} = new.{column}" for column in columns)
        self.execute(
            f"UPDATE actors_tasks SET {changes} "
            "FROM json_populate_recordset(NULL::actors_tasks, ?::json) AS new "
            "WHERE actors_tasks.id = new.id AND actors_tasks.id IN ?",  # the IN keeps to the index
            _as_objects(("id", *columns), rows),
            listed(str(row[0]) for row in rows),
        )

    def has_table(self, name: str) -> bool:
        # Not to_regclass, whose cache may miss a table that was made while this waited for a lock.
        sql = (
            "SELECT 1 FROM pg_tables "
            "WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        )
        return bool(self.fetch(sql, name))

    def close(self) -> None:
        self.connection.close()


def _as_objects(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()
