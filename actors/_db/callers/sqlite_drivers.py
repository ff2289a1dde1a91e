"""sqlite3, and aiosqlite around it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from actors._db.callers.link import AsyncLink, Link, Parameters, State, driver_errors

if TYPE_CHECKING:
    from sqlite3 import Connection

T = TypeVar("T")


class Sqlite3Link(Link):
    database = "sqlite"

    def state(self) -> State:
        return self._use(_state)

    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        return self._use(lambda connection: _fetch(connection, sql, parameters))

    def _use(self, work: Callable[["Connection"], T]) -> T:
        with driver_errors():
            return work(self._connection)


class AiosqliteLink(Sqlite3Link, AsyncLink):
    def _use(self, work: Callable[["Connection"], T]) -> T:
        # Use aiosqlite's private API, since the public one does not reveal `autocommit=True`.
        in_its_thread: Callable[..., Awaitable[T]] = self._connection._execute
        return self._await(lambda: in_its_thread(work, self._connection._conn))


def _state(connection: "Connection") -> State:
    if connection.in_transaction:
        return State.IN_TRANSACTION
    if connection.isolation_level is None or getattr(connection, "autocommit", None) is True:
        return State.AUTOCOMMIT
    return State.IDLE


def _fetch(connection: "Connection", sql: str, parameters: Any) -> list[Any]:
    cursor = connection.cursor()
    cursor.row_factory = None
    # Swap the connection's text factory, since a cursor has none and the caller's may lose data.
    theirs, connection.text_factory = connection.text_factory, _text
    try:
        return cursor.execute(sql, parameters).fetchall()
    finally:
        connection.text_factory = theirs


def _text(stored: bytes) -> str:
    return stored.decode(errors="replace")
