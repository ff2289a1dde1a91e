"""Tasks in a SQLite file, which several processes on one machine can share."""

import contextlib
import functools
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from actors._errors import StoreError
from actors.stores._contract import WriteRefused
from actors.stores._sql.pool import Pool
from actors.stores._sql.session import Session
from actors.stores._sql.store import SqlStore
from actors.stores._sqlite import file
from actors.stores._sqlite.file import FileSession
from actors.stores._sqlite.pulling import SqlitePulling
from actors.stores._sqlite.schema import SCHEMA

T = TypeVar("T")


UPGRADE_TIMEOUT = 600
"""Seconds to wait for another process that may be upgrading a large store."""


class BaseSqliteStore(SqlStore):
    """What a store on SQLite does on any connection, its own or a caller's."""

    PULLING = SqlitePulling

    def _announce(self, session: Session, news: Collection[str] | None) -> None:
        session.execute("UPDATE actors_meta SET revision = revision + 1")

    def _format(self, session: Session) -> int:
        return self._schema.stored_format(session, self._name)


class SqliteStore(BaseSqliteStore):
    _watch_poll = 0.025

    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path.absolute()  # the program may change its directory later
        super().__init__(f"the SQLite store {self._path}", SCHEMA)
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

    def _open_unchanged(self) -> None:
        self._pool.open()
        with self._explaining_errors():
            if not self._path.is_file():
                problem = file.why_unusable(self._path, create=False)
                raise StoreError(f"{self._name} cannot be opened: {problem}")
        if not self._read(self._format):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")

    def _prepare(self) -> None:
        with self._explaining_errors():
            if problem := file.why_unusable(self._path, create=self._create):
                raise StoreError(f"{self._name} cannot be opened: {problem}")
            if self._create and not self._path.exists():
                # Not open(): closing that would drop every lock this process has on the file.
                sqlite3.connect(self._path).close()
        found = self._read(self._format)
        if not (found or self._create):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")
        self._read(lambda session: session.execute("PRAGMA journal_mode = WAL"))
        if not self._schema.is_current(found):
            self._migrate(time.monotonic() + (UPGRADE_TIMEOUT if found else 0))
        self._revision = self._read(_revision)

    def _migrate(self, deadline: float) -> None:
        while True:
            try:
                return self._write(lambda session: self._schema.migrate(session, self._name))
            except StoreError as error:
                if not file.is_busy(error.__cause__) or time.monotonic() > deadline:
                    raise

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

    def _announce(self, session: Session, news: Collection[str] | None) -> None:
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
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            kind = WriteRefused if file.is_refusal(error) else StoreError
            raise kind(f"{self._name}: {file.explain(error)}") from error

    @contextlib.contextmanager
    def _only_writer(self) -> Iterator[None]:
        lock = self._pool.write_lock
        if not lock.acquire(timeout=file.BUSY_TIMEOUT):
            raise StoreError(f"{self._name}: database is locked: an earlier write is still waiting")
        try:
            yield
        finally:
            lock.release()


def _revision(session: Session) -> int:
    return int(session.fetch("SELECT revision FROM actors_meta")[0][0])
