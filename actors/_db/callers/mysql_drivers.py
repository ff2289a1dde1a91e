"""PyMySQL, mysqlclient, and any other driver for MySQL that keeps to the DB-API."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from actors._db.callers.link import DriverError, Link, Parameters, State, driver_errors

NO_SUCH_SAVEPOINT = 1305


class MysqlLink(Link):
    database = "mysql"

    def state(self) -> State:
        """Never returns `IDLE`: without autocommit, MySQL is always in a transaction."""
        # No variable shows an open transaction, but a savepoint survives only inside one.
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
    """Return the error number from the server or the client library, or 0 if there is none."""
    match getattr(error.__cause__, "args", ()):
        case [int(number), *_]:
            return number
    return 0


def decoded(rows: Iterable[Iterable[object]]) -> list[Any]:
    """Decode the text in rows. It is stored as bytes, so that no collation affects it."""
    return [
        tuple([each.decode(errors="replace") if type(each) is bytes else each for each in row])
        for row in rows
    ]
