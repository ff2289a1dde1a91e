"""Tasks in a SQLite file, which several processes on one machine can share."""

import contextlib
import functools
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from actors._errors import StoreError
from actors.stores._sql.migration import STEPS, migrate, stored_format
from actors.stores._sql.pool import Pool
from actors.stores._sql.session import Session
from actors.stores._sql.store import SqlStore
from actors.stores._sqlite import file
from actors.stores._sqlite.file import FileSession, SqliteSession

T = TypeVar("T")


class _Sqlite(SqlStore):
    BY_RANK = "INDEXED BY actors_tasks_by_rank"

    def _announce(self, session: Session, news: Collection[str]) -> None:
        session.execute("UPDATE actors_meta SET revision = revision + 1")

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._name}: {file.explain(error)}") from error


class SqliteStore(_Sqlite):
    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path.absolute()  # the program may change its directory later
        self._name = f"the SQLite store {self._path}"
        self._create = create
        self._pool = Pool(functools.partial(FileSession, self._path), FileSession.recover)
        self._closed = threading.Event()
        self._revision: int | None = None  # the last that this process wrote or heard of

    def open(self) -> None:
        self._closed.clear()
        self._pool.open()
        try:
            self._prepare()
        except BaseException:
            self._pool.drop_idle()  # or their log and its index would stay beside a refused file
            raise

    def _prepare(self) -> None:
        with self._explaining_errors():
            if problem := file.why_unusable(self._path, create=self._create):
                raise StoreError(f"{self._name} cannot be opened: {problem}")
            if self._create and not self._path.exists():
                # Not open(): closing that would drop every lock this process has on the file.
                sqlite3.connect(self._path).close()
        found = self._read(lambda session: stored_format(session, self._name))
        if not (found or self._create):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")
        self._read(lambda session: session.execute("PRAGMA journal_mode = WAL"))
        if found < len(STEPS):
            self._write(lambda session: migrate(session, self._name))
        self._revision = self._read(_revision)

    def close(self) -> None:
        self._closed.set()
        self._pool.close()

    def changes(self, timeout: float) -> Collection[str] | None:
        if self._closed.wait(timeout):
            return ()
        # Not PRAGMA data_version, which other nodes' check-ins would move as well.
        with self._only_writer():
            seen, self._revision = self._revision, self._read(_revision)
            return () if seen == self._revision else None

    def _announce(self, session: Session, news: Collection[str]) -> None:
        [(revision,)] = session.fetch(
            "UPDATE actors_meta SET revision = revision + 1 RETURNING revision"
        )
        self._revision = revision if self._revision == revision - 1 else None

    def _read(self, work: Callable[[Session], T]) -> T:
        with self._explaining_errors(), self._pool.connection() as session:
            return work(session)

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        # After an error, the pool has the session roll back.
        with self._only_writer(), self._explaining_errors(), self._pool.connection() as session:
            if not session.is_on_its_file():
                self._pool.drop_idle()
                raise FileNotFoundError(file.GONE)
            session.execute("BEGIN IMMEDIATE")
            try:
                result = work(session)
                session.execute("COMMIT")
            except BaseException:
                self._revision = None  # another process may yet use the number that this took
                raise
            return result

    @contextlib.contextmanager
    def _only_writer(self) -> Iterator[None]:
        lock = self._pool.write_lock
        if not lock.acquire(timeout=file.BUSY_TIMEOUT):
            raise StoreError(f"{self._name}: database is locked: an earlier write is still waiting")
        try:
            yield
        finally:
            lock.release()


class BorrowedSqlite(_Sqlite):
    """On a user's connection, whose transaction its changes join."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._name = "the SQLite connection"

    def _read(self, work: Callable[[Session], T]) -> T:
        with self._explaining_errors():
            session = SqliteSession(self._connection)
            if stored_format(session, self._name) == len(STEPS):
                return work(session)
        return self._write(work)

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        connection = self._connection
        with self._explaining_errors():
            session = SqliteSession(connection)
            began = not connection.in_transaction
            session.execute("BEGIN IMMEDIATE" if began else "SAVEPOINT actors")
            try:
                migrate(session, self._name)  # each time, since a rollback may have undone it
                result = work(session)
            except BaseException:
                if connection.in_transaction:  # some errors end it by themselves
                    for step in ["ROLLBACK"] if began else ["ROLLBACK TO actors", "RELEASE actors"]:
                        session.execute(step)
                raise
            # One that this began stays open, as after the user's own INSERT.
            if not began:
                session.execute("RELEASE actors")
            elif connection.isolation_level is None or getattr(connection, "autocommit", 0) is True:
                session.execute("COMMIT")
            return result


def _revision(session: Session) -> int:
    return int(session.fetch("SELECT revision FROM actors_meta")[0][0])
