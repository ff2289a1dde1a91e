"""psycopg, psycopg2 and asyncpg. None prepares a named statement, which a pooler would lose."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

from actors._db.callers.link import AsyncLink, Link, Parameters, State, driver_errors

_IDLE = 0  # libpq's PQTRANS_IDLE


class PsycopgLink(Link):
    database = "postgresql"

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        # psycopg sets `_tpc` in `tpc_begin`.
        self.two_phase = getattr(connection, "_tpc", None) is not None

    def server_process(self) -> int:
        with driver_errors():
            return int(self._connection.info.backend_pid)

    def state(self) -> State:
        if self._connection.pgconn.pipeline_status:
            self.execute("SELECT 1")  # The status is unknown until the queued statements have run.
        return _state(self._connection)

    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        import psycopg

        with driver_errors():
            # Not connection.cursor(), whose kind and row factory the caller may have chosen.
            cursor = psycopg.RawCursor(self._connection, row_factory=psycopg.rows.tuple_row)
            with self._unpipelined():
                cursor.execute(sql.encode(), parameters or None, prepare=False)
            while cursor.nextset():
                pass
            return _decoded(cursor.fetchall()) if cursor.description else []

    def _unpipelined(self) -> Any:
        """In pipeline mode, return a nested pipeline, whose exit waits for the statement."""
        pipelined = self._connection.pgconn.pipeline_status
        return self._connection.pipeline() if pipelined else contextlib.nullcontext()


class AsyncPsycopgLink(PsycopgLink, AsyncLink):
    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        import psycopg

        async def fetch() -> list[Any]:
            cursor = psycopg.AsyncRawCursor(self._connection, row_factory=psycopg.rows.tuple_row)
            async with self._unpipelined():
                await cursor.execute(sql.encode(), parameters or None, prepare=False)
            return await cursor.fetchall() if cursor.description else []

        return _decoded(self._await(fetch))


class Psycopg2Link(Link):
    database = "postgresql"

    def server_process(self) -> int:
        with driver_errors():
            return int(self._connection.info.backend_pid)

    def state(self) -> State:
        if _state(self._connection) is State.AUTOCOMMIT:
            # Inside `with connection`, this begins a transaction despite autocommit.
            self.execute("SELECT 1")
        return _state(self._connection)

    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        from psycopg2.extensions import cursor as plain_cursor  # type: ignore[import-untyped]

        sql = re.sub(r"\$(\d+)", r"%(\1)s", sql.replace("%", "%%"))
        with driver_errors(), self._connection.cursor(cursor_factory=plain_cursor) as cursor:
            cursor.execute(sql, {str(n): value for n, value in enumerate(parameters, 1)})
            return _decoded(cursor.fetchall()) if cursor.description else []


class AsyncpgLink(AsyncLink):
    database = "postgresql"

    def server_process(self) -> int:
        with driver_errors():
            return int(self._connection.get_server_pid())

    def state(self) -> State:
        with driver_errors():  # This raises if the connection has gone back to its pool.
            return (
                State.IN_TRANSACTION if self._connection.is_in_transaction() else State.AUTOCOMMIT
            )

    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        async def fetch() -> Any:
            statement = await self._connection.prepare(sql, name="")
            return await statement.fetch(*parameters)

        return _decoded(self._await(fetch))

    def execute(self, sql: str, parameters: Parameters = ()) -> None:
        if parameters:
            self.fetch(sql, parameters)
        else:
            self._await(lambda: self._connection.execute(sql))


def _state(connection: Any) -> State:
    with driver_errors():
        if connection.info.transaction_status != _IDLE:
            return State.IN_TRANSACTION
        return State.AUTOCOMMIT if connection.autocommit else State.IDLE


def _decoded(rows: Iterable[Iterable[object]]) -> list[Any]:
    """From a database with the encoding SQL_ASCII, text comes as bytes."""
    return [
        tuple(each.decode(errors="replace") if isinstance(each, bytes) else each for each in row)
        for row in rows
    ]
