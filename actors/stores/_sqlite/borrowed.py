"""Tasks in SQLite, on a caller's connection whose transaction the changes join."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from actors._errors import StoreError
from actors.stores._borrowed.link import Borrow, DriverError, Link, State
from actors.stores._borrowed.sqlite_drivers import Sqlite3Link
from actors.stores._contract import WriteRefused
from actors.stores._sql.session import Session
from actors.stores._sqlite import file
from actors.stores._sqlite.schema import SCHEMA
from actors.stores._sqlite.session import SqliteSession
from actors.stores._sqlite.store import BaseSqliteStore

T = TypeVar("T")

_RETRY = (
    "another connection is writing, or has written since this transaction first read. "
    "Roll back and retry the transaction; one that starts with BEGIN IMMEDIATE waits its turn"
)


class BorrowedSqlite(BaseSqliteStore):
    def __init__(self, borrow: Borrow, *, create: bool) -> None:
        super().__init__("the SQLite connection", SCHEMA)
        self._borrow = borrow
        self._create = create

    def _read(self, work: Callable[[Session], T]) -> T:
        with self._linked() as link:
            session = _LinkSession(link)
            if self._schema.is_current(found := self._format(session)):
                return work(session)
            if found:  # the upgrade is none of the caller's changes, so it is not left open
                return self._transact(link, work, commit=True)
        self._check_may_create()
        # An empty store in memory gives the same answer, and takes no lock on the caller's file.
        with contextlib.closing(sqlite3.connect(":memory:")) as empty:
            self._schema.migrate(session := _LinkSession(Sqlite3Link(empty)), self._name)
            return work(session)

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        with self._linked() as link:
            return self._transact(link, work, commit=False)

    def _why_frozen(self, task_id: str) -> str | None:
        with self._linked() as link:
            if link.state() is State.IN_TRANSACTION:
                return "an open transaction on SQLite sees no other connection's changes"
        return None

    def _transact(self, link: Link, work: Callable[[Session], T], *, commit: bool) -> T:
        """Without `commit`, a transaction that this begins is left as the caller's INSERT would."""
        session, state = _LinkSession(link), link.state()
        joins, commit = state is State.IN_TRANSACTION, commit or state is State.AUTOCOMMIT
        with link.savepoint() if joins else link.transaction("BEGIN IMMEDIATE", commit=commit):
            if joins:
                self._take_write_lock(link)
            if not self._schema.is_current(found := self._format(session)):
                if not found:
                    self._check_may_create()
                self._schema.migrate(session, self._name)
            return work(session)

    def _take_write_lock(self, link: Link) -> None:
        """Before any read: SQLite does not wait for the lock in a transaction that has read."""
        try:
            link.execute("UPDATE actors_meta SET format = format WHERE FALSE")
        except DriverError as error:
            if "no such table" not in str(error):
                raise
            self._check_may_create()
            link.execute("CREATE TABLE actors_write_lock (unused)")
            link.execute("DROP TABLE actors_write_lock")

    def _check_may_create(self) -> None:
        if not self._create:
            raise StoreError(f"{self._name} is to a database that holds no tasks yet")

    @contextlib.contextmanager
    def _linked(self) -> Iterator[Link]:
        try:
            yield self._borrow()
        except DriverError as error:
            cause = error.__cause__
            assert isinstance(cause, Exception)
            kind = WriteRefused if file.is_refusal(cause) else StoreError
            reason = f"{error}: {_RETRY}" if file.is_busy(cause) else file.explain(cause)
            raise kind(f"{self._name}: {reason}") from cause


class _LinkSession(SqliteSession):
    def __init__(self, link: Link) -> None:
        self._link = link

    def _fetch(self, sql: str, parameters: Mapping[str, object]) -> list[Any]:
        return self._link.fetch(sql, parameters)

    def _execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        self._link.execute_many(sql, rows)
