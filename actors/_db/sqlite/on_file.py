"""Tasks in a SQLite file, which several processes on one machine can share."""

import contextlib
import functools
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from actors._db.database import Database, T, Work
from actors._db.pool import Pool
from actors._db.session import Session, WriteRefused
from actors._db.sqlite import file
from actors._db.sqlite.file import FileConnection
from actors._db.sqlite.statements import SqliteSession
from actors._db.tables import FORMAT
from actors._errors import StoreError

UPGRADE_TIMEOUT = 600
"""Seconds to wait for another process that may be upgrading a large store."""


class SqliteFile(Database):
    on_server = False
    watch_poll = 0.025

    def __init__(self, path: Path, *, create: bool) -> None:
        self._path = path.absolute()  # The program may change its directory later.
        super().__init__(f"the SQLite store {self._path}", create=create)
        self._pool = Pool(functools.partial(FileConnection, self._path), FileConnection.recover)
        self._closed = threading.Event()
        self._revision: int | None = None  # The last revision that this process wrote or saw.
        self._listening = False

    def open(self) -> None:
        try:
            with self._explaining_errors():
                if problem := file.why_unusable(self._path, create=self.may_create):
                    raise StoreError(f"{self.name} cannot be opened: {problem}")
                file.create_if_absent(self._path)
            # A file that is about to be refused stays as it is.
            if (found := self.inspect()) == FORMAT or (not found and self.may_create):
                self.read(_use_log)
            super().open()
            self._revision = self.read(_revision)
        except BaseException:
            # An open connection would leave log files beside a refused file.
            self._pool.drop_idle()
            raise

    def inspect(self) -> int:
        self._closed.clear()
        self._pool.open()
        with self._explaining_errors():
            if not self._path.is_file():
                problem = file.why_unusable(self._path, create=False)
                raise StoreError(f"{self.name} cannot be opened: {problem}")
        return self.read(self.stored_format)

    def close(self) -> None:
        self._closed.set()
        self._pool.close()

    def back_up(self, found: int) -> bool:
        with self._explaining_errors():
            file.back_up(self._path, found)
        return True

    def changes(self, timeout: float) -> Collection[str] | None:
        self._listening = True
        if self._closed.wait(timeout):
            return ()
        # PRAGMA data_version would not do, because check-ins move it as well.
        seen, self._revision = self._revision, self.read(_revision)
        return () if seen == self._revision else None

    def read(self, work: Work[T]) -> T:
        with self._explaining_errors(), self._pool.connection() as connection:
            return work(_FileSession(self, connection))

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        # After an error, the pool has the connection roll back.
        with self._explaining_errors(), self._pool.connection() as connection:
            session = _FileSession(self, connection)
            try:
                result = work(session)
                if session.write_lock is not None:
                    self._commit(session, connection)
                return result
            finally:
                if session.write_lock is not None:
                    session.write_lock.release()

    def _commit(self, session: "_FileSession", connection: FileConnection) -> None:
        own = _revision(session) if session.announced and self._listening else None
        connection.send("COMMIT")
        # `changes` must not report this process's own commit.
        if own is not None and self._revision == own - 1:
            self._revision = own
        # The commit stands whatever happens here, and the next one tries again.
        with contextlib.suppress(sqlite3.Error, OSError):
            if connection.needs_checkpoint():
                with self._pool.connection() as other:
                    connection.checkpoint(other)

    def change_schema(self, work: Work[T]) -> T:
        def in_transaction(session: Session) -> T:
            session.begin()
            return work(session)

        deadline = time.monotonic() + (UPGRADE_TIMEOUT if self.inspect() else 0)
        while True:
            try:
                return self.write(in_transaction)
            except StoreError as error:
                if not file.is_busy(error.__cause__) or time.monotonic() > deadline:
                    raise

    def _take_write_lock(self, connection: FileConnection) -> "threading.Lock":
        """Take this process's lock for writing.

        Threads queue on it, since SQLite's own waiting is by polling.
        """
        if not connection.is_same_file():
            self._pool.drop_idle()
            raise FileNotFoundError(file.GONE)
        lock = self._pool.write_lock
        if not lock.acquire(timeout=file.BUSY_TIMEOUT):
            raise StoreError(f"{self.name}: database is locked: an earlier write is still waiting")
        return lock

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            kind = WriteRefused if file.is_refusal(error) else StoreError
            raise kind(f"{self.name}: {file.explain(error)}") from error


class _FileSession(SqliteSession):
    def __init__(self, database: SqliteFile, connection: FileConnection) -> None:
        self._database = database
        self._connection = connection
        self.write_lock: threading.Lock | None = None
        self.announced = False

    def _send(self, sql: str, parameters: Any) -> list[Any]:
        return self._connection.send(sql, parameters)

    def begin(self) -> None:
        if self.write_lock is None:
            self.write_lock = self._database._take_write_lock(self._connection)
            self._connection.send("BEGIN IMMEDIATE")

    def announce(self, ids: Collection[str] | None) -> None:
        if not self.announced:
            super().announce(ids)
            self.announced = True


def _use_log(session: Session) -> None:
    session.execute(f"PRAGMA page_size = {file.PAGE_SIZE}")  # It has an effect on a new file only.
    session.execute("PRAGMA journal_mode = WAL")


def _revision(session: Session) -> int:
    return int(session.fetch("SELECT revision FROM actors_meta")[0][0])
