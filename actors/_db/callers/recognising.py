"""Recognising a caller's connection or SQLAlchemy session, and reaching its driver."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from actors._db.callers.link import Link, State, driver_errors
from actors._db.callers.mysql_drivers import MysqlLink
from actors._db.callers.postgres_drivers import (
    AsyncpgLink,
    AsyncPsycopgLink,
    Psycopg2Link,
    PsycopgLink,
)
from actors._db.callers.sqlite_drivers import AiosqliteLink, Sqlite3Link

T = TypeVar("T")

_LINKS: dict[str, type[Link]] = {
    "sqlite3.Connection": Sqlite3Link,
    "aiosqlite.Connection": AiosqliteLink,
    "psycopg.Connection": PsycopgLink,
    "psycopg.AsyncConnection": AsyncPsycopgLink,
    "psycopg2.extensions.connection": Psycopg2Link,
    "asyncpg.Connection": AsyncpgLink,  # This also matches a connection from a pool.
    "pymysql.connections.Connection": MysqlLink,
    "MySQLdb.connections.Connection": MysqlLink,
}

_SESSION = "sqlalchemy.orm.Session"
_SCOPED = "sqlalchemy.orm.scoped_session"
_CONNECTION = "sqlalchemy.engine.Connection"
_ASYNC_SESSION = "sqlalchemy.ext.asyncio.AsyncSession"
_ASYNC_SCOPED = "sqlalchemy.ext.asyncio.async_scoped_session"
_ASYNC_CONNECTION = "sqlalchemy.ext.asyncio.AsyncConnection"


class Caller:
    """A driver's connection that a caller has lent to a client."""

    def __init__(self, given: Any, *, awaited: bool) -> None:
        self._given = given
        self.awaited = awaited

    def database(self) -> str:
        return _link(self._given).database

    def in_scope(self) -> Any:
        """Return the connection or session, resolving a scoped session for this thread or task."""
        return self._given

    def borrow(self) -> Link:
        return _link(self._given)


class _SqlAlchemyCaller(Caller):
    def database(self) -> str:
        given = self.in_scope()
        bind = given if _is(given, _CONNECTION, _ASYNC_CONNECTION) else given.get_bind()
        return str(bind.dialect.name)

    def in_scope(self) -> Any:
        return self._given() if _is(self._given, _SCOPED, _ASYNC_SCOPED) else self._given

    def borrow(self) -> Link:
        with driver_errors():
            connection, driver = self._synchronously(_begun)
        link = _link(driver)
        link.two_phase |= hasattr(connection.get_transaction(), "xid")
        if link.database == "postgresql" and link.state() is State.AUTOCOMMIT:
            # On asyncpg, SQLAlchemy sends BEGIN only with its first statement.
            with driver_errors():
                self._synchronously(lambda _: connection.exec_driver_sql("SELECT 1").close())
        return link

    def _synchronously(self, work: Callable[[Any], T]) -> T:
        """Give `work` the synchronous session or connection, which an async one wraps."""
        if not self.awaited:
            return work(self.in_scope())
        from actors._db.callers.relay import current

        relay = current.get()
        run_sync: Callable[..., Awaitable[T]] = relay.connection.run_sync
        return relay.call(lambda: run_sync(work))


def recognise(given: object) -> Caller | None:
    if link := _link_class(given):
        return Caller(given, awaited=link.awaited)
    if _is(given, _SESSION, _SCOPED, _CONNECTION):
        return _SqlAlchemyCaller(given, awaited=False)
    if _is(given, _ASYNC_SESSION, _ASYNC_SCOPED, _ASYNC_CONNECTION):
        return _SqlAlchemyCaller(given, awaited=True)
    return None


def _begun(given: Any) -> tuple[Any, Any]:
    """Begin SQLAlchemy's transaction, and return its connection and the driver's.

    Unless that transaction has begun, the caller's `commit` does nothing.
    """
    connection = given.connection() if _is(given, _SESSION) else given
    if not connection.in_transaction():
        connection.begin()
    return connection, connection.connection.driver_connection


def _link(connection: object) -> Link:
    if (link := _link_class(connection)) is None:
        drivers = ", ".join(sorted({name.partition(".")[0] for name in _LINKS}))
        raise TypeError(
            f"a client cannot join a transaction of {type(connection).__module__}. "
            f"The drivers that it knows are {drivers}"
        )
    return link(connection)


def _link_class(connection: object) -> type[Link] | None:
    return next((link for name, link in _LINKS.items() if _is(connection, name)), None)


def _is(given: object, *classes: str) -> bool:
    """`isinstance` by class name. It imports nothing, since an unloaded class has no instances."""
    names = (each.rpartition(".") for each in classes)
    return any(isinstance(given, getattr(sys.modules.get(m), name, ())) for m, _, name in names)
