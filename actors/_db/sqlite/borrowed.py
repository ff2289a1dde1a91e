"""Tasks in SQLite, on a caller's connection whose transaction the changes join."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actors._db.callers.link import Borrow, DriverError, Link, State
from actors._db.callers.sqlite_drivers import Sqlite3Link
from actors._db.database import Database, T, Work
from actors._db.session import WriteRefused
from actors._db.sqlite import file
from actors._db.sqlite.statements import SqliteSession
from actors._errors import StoreError

_RETRY = (
    "another connection is writing, or has written since this transaction first read. "
    "Roll back and retry the transaction; one that starts with BEGIN IMMEDIATE waits its turn"
)


class BorrowedSqlite(Database):
    """Checks the format in every call, since the caller's rollback may have undone the tables."""

    on_server = False

    def __init__(self, borrow: Borrow, *, create: bool) -> None:
        super().__init__("the SQLite connection", create=create)
        self._borrow = borrow

    def open(self) -> None:
        """Do nothing: the first change makes the tables."""

    def inspect(self) -> int:
        with self._linked() as link:
            return self.stored_format(_LinkSession(link))

    def read(self, work: Work[T]) -> T:
        with self._linked() as link:
            if found := self.stored_format(session := _LinkSession(link)):
                self.check_format(found)
                return work(session)
        self._check_may_create()
        # An empty store in memory gives the same answer, and takes no lock on the caller's file.
        with contextlib.closing(sqlite3.connect(":memory:")) as empty:
            self.create_if_absent(session := _LinkSession(Sqlite3Link(empty)))
            return work(session)

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        with self._transaction(commit=False) as session:
            if found := self.stored_format(session):
                self.check_format(found)
            else:
                self._check_may_create()
                self.create_if_absent(session)
            return work(session)

    def change_schema(self, work: Work[T]) -> T:
        """Commit an upgrade at once where possible, since it is not one of the caller's changes."""
        with self._transaction(commit=True) as session:
            return work(session)

    def back_up(self, found: int) -> bool:
        with self._linked() as link:
            [(path,)] = link.fetch("SELECT file FROM pragma_database_list WHERE name = 'main'")
        try:
            if path:
                file.back_up(Path(path), found)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self.name}: {file.explain(error)}") from error
        return True

    def why_frozen(self, task_id: str) -> str | None:
        with self._linked() as link:
            if link.state() is State.IN_TRANSACTION:
                return "an open transaction on SQLite sees no other connection's changes"
        return None

    @contextlib.contextmanager
    def _transaction(self, *, commit: bool) -> Iterator[SqliteSession]:
        """Join the caller's transaction, or begin one.

        Without `commit`, a new transaction is left open for the caller, as after an INSERT of their
        own.
        """
        with self._linked() as link:
            state = link.state()
            joins, commit = state is State.IN_TRANSACTION, commit or state is State.AUTOCOMMIT
            with link.savepoint() if joins else link.transaction("BEGIN IMMEDIATE", commit=commit):
                if joins:
                    self._take_write_lock(link)
                yield _LinkSession(link)

    def _take_write_lock(self, link: Link) -> None:
        """Take the write lock before any read.

        Once a transaction has read, SQLite does not let it wait for that lock.
        """
        try:
            link.execute("UPDATE actors_meta SET format = format WHERE FALSE")
        except DriverError as error:
            if "no such table" not in str(error):
                raise
            self._check_may_create()
            link.execute("CREATE TABLE actors_write_lock (unused)")
            link.execute("DROP TABLE actors_write_lock")

    def _check_may_create(self) -> None:
        if not self.may_create:
            raise StoreError(f"{self.name} is to a database that holds no tasks yet")

    @contextlib.contextmanager
    def _linked(self) -> Iterator[Link]:
        try:
            yield self._borrow()
        except DriverError as error:
            cause = error.__cause__
            assert isinstance(cause, Exception)
            kind = WriteRefused if file.is_refusal(cause) else StoreError
            reason = f"{error}: {_RETRY}" if file.is_busy(cause) else file.explain(cause)
            raise kind(f"{self.name}: {reason}") from cause


class _LinkSession(SqliteSession):
    def __init__(self, link: Link) -> None:
        self._link = link

    def _send(self, sql: str, parameters: Any) -> list[Any]:
        return self._link.fetch(sql, parameters)

    def begin(self) -> None:
        """The transaction is open already."""
