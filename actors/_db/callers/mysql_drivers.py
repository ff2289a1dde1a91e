"""PyMySQL, mysqlclient, and any other driver for MySQL that keeps to the DB-API."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from actors._db.callers.link import DriverError, Link, Parameters, State, driver_errors

NO_SUCH_SAVEPOINT = 1305


class MysqlLink(Link):
    database = "mysql"

    def state(self) -> State:
        """Never idle: without autocommit, MySQL is always in a transaction."""
        # No variable tells of an open transaction, but only in one does a savepoint last.
        self.execute("SAVEPOINT actors_probe")
        try:
            self.execute("RELEASE SAVEPOINT actors_probe")
        except DriverError as error:
            if error_number(error) != NO_SUCH_SAVEPOINT:
                raise
            return State.AUTOCOMMIT
        return State.IN_TRANSACTION

    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        with driver_errors(), contextlib.closing(self._connection.cursor()) as cursor:
            cursor.execute(sql, parameters or None)
            rows = cursor.fetchall() if cursor.description else ()
            return decoded(row.values() if isinstance(row, Mapping) else row for row in rows)


def error_number(error: DriverError) -> int:
    """The server's or the client library's, or 0."""
    match getattr(error.__cause__, "args", ()):
        case [int(number), *_]:
            return number
    return 0


def decoded(rows: Iterable[Iterable[object]]) -> list[Any]:
    """Text is kept as bytes, which no character set or collation has a say in."""
    return [
        tuple([each.decode(errors="replace") if type(each) is bytes else each for each in row])
        for row in rows
    ]
