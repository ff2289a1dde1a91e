"""Tasks in PostgreSQL, on a caller's connection whose transaction the changes join."""

import contextlib
import functools
import os
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from actors._db.callers.link import Borrow, DriverError, Link, State
from actors._db.clock import ServerClock
from actors._db.database import Database, T, Work
from actors._db.postgres.statements import (
    LIMITS_LOCK,
    SCHEMA_LOCK,
    SECONDS_NOW,
    PostgresStatements,
    error_class,
    numbered,
)
from actors._db.session import Lock, to_json
from actors._db.tables import GroupRow, JobRow, TaskRow
from actors._errors import StoreError

UNIQUE_VIOLATION = "23505"
MISSING_TABLE_OR_COLUMN = ("42P01", "42703")
TRANSACTION_ROLLBACK = "40"
"""The class of SQLSTATEs that has serialization failures and deadlocks."""

CLOCK_LIFETIME = 600
"""Seconds for which a reading of the server's clock spares a connection another round trip."""

_ISOLATION = "current_setting('transaction_isolation')"
_WITH_SNAPSHOT = ("repeatable read", "serializable")


class BorrowedPostgres(Database):
    """Checks the format in every call, since the caller's rollback may have undone the tables."""

    def __init__(self, borrow: Borrow, *, create: bool, notify: bool) -> None:
        super().__init__("the PostgreSQL connection", create=create)
        self._borrow = borrow
        self._sender = os.urandom(8).hex() if notify else None
        self._clock = ServerClock(f"SELECT {SECONDS_NOW}")
        # The id of the caller's transaction, and the tasks that it has locked.
        self._locked: tuple[str | None, set[str]] = None, set()

    def now(self) -> datetime:
        return self._clock.now()

    def open(self) -> None:
        """Do nothing: the first call makes the tables."""

    def inspect(self) -> int:
        with self._explaining_errors():
            return self._transact(self.stored_format)

    def read(self, work: Work[T]) -> T:
        def prepared(session: Any) -> T:
            session.begin()
            return work(session)

        return self.write(prepared)

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        with self._explaining_errors():
            try:
                return self._transact(work)
            except DriverError as error:
                # Another transaction has just added the same id, or `add_new` has found no tables.
                if _sqlstate(error) not in (UNIQUE_VIOLATION, *MISSING_TABLE_OR_COLUMN):
                    raise
                return self._transact(work, prepare=True)

    def change_schema(self, work: Work[T]) -> T:
        def alone(session: Any) -> T:
            if (isolation := session.fetch(f"SELECT {_ISOLATION}")[0][0]) in _WITH_SNAPSHOT:
                raise StoreError(
                    f"{self.name} is to a store of an older format, and an upgrade in a "
                    f"{isolation.upper()} transaction would lose the tasks that are newer than its "
                    "snapshot. Run `actors upgrade` first"
                )
            session.execute(f"SELECT {SCHEMA_LOCK}")
            session.prepared = True
            return work(session)

        with self._explaining_errors():
            return self._transact(alone)

    def why_frozen(self, task_id: str) -> str | None:
        sql = f"SELECT {_ISOLATION}, pg_current_xact_id_if_assigned()::text"
        [(isolation, transaction)] = self.read(lambda session: session.fetch(sql))
        if transaction == self._locked[0] and task_id in self._locked[1]:
            return "no node can run a task that this transaction has added or changed"
        if isolation in _WITH_SNAPSHOT:
            return f"a {isolation.upper()} transaction sees no other connection's changes"
        return None

    def _transact(self, work: Work[T], *, prepare: bool = False) -> T:
        link = self._borrow()
        if link.state() is State.AUTOCOMMIT:
            block = link.transaction("BEGIN ISOLATION LEVEL READ COMMITTED", commit=True)
        else:  # A driver that is idle begins the caller's transaction first.
            block = link.savepoint()
        with block:
            session = _LinkSession(self, link)
            self._clock = session.clock
            if prepare:
                session.begin()
            return work(session)

    def _prepare(self, session: "_LinkSession") -> None:
        if not (found := self.stored_format(session)):
            if not self.may_create:
                [(path,)] = session.fetch("SELECT current_setting('search_path')")
                raise StoreError(f"{self.name} finds no tasks on its search_path, which is {path}")
            session.execute(f"SELECT {SCHEMA_LOCK}")
            self.create_if_absent(session)
            found = self.stored_format(session)
        self.check_format(found)

    def _note_locked(self, transaction: str | None, ids: Collection[str]) -> None:
        if self._locked[0] != transaction:
            self._locked = transaction, set()
        self._locked[1].update(ids)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except DriverError as error:
            sqlstate = _sqlstate(error)
            retry = sqlstate.startswith(TRANSACTION_ROLLBACK)
            advice = ". Roll back and retry the transaction" if retry else ""
            # The error is chained, so that the caller's own code can tell a serialization failure.
            raise error_class(sqlstate)(f"{self.name}: {error}{advice}") from error.__cause__


class _LinkSession(PostgresStatements):
    def __init__(self, database: BorrowedPostgres, link: Link) -> None:
        self._database = database
        self._link = link
        self.prepared = False
        # A transaction that has notified cannot be prepared. Nodes find its changes by polling.
        self.sender = None if link.two_phase else database._sender
        self.clock = _clock_of(link.server_process(), time.monotonic() // CLOCK_LIFETIME)
        if not self.clock.is_set:
            self.clock.sample(self)

    def _send(self, sql: str, parameters: Sequence[str]) -> list[Any]:
        return self._link.fetch(sql, parameters)

    def execute(self, sql: str, *parameters: object) -> None:
        self._link.execute(*numbered(sql, parameters))

    def begin(self) -> None:
        if not self.prepared:
            self.prepared = True
            self._database._prepare(self)

    def add_new(self, task: TaskRow, job: JobRow | None) -> bool:
        added = super().add_new(task, job)
        self._database._note_locked(self.added_in, [task.id])
        return added

    def lock_tasks(self, ids: Collection[str], lock: Lock) -> tuple[list[TaskRow], Collection[str]]:
        sent = time.monotonic()
        [(isolation, transaction, seconds)] = self.fetch(
            f"SELECT {_ISOLATION}, pg_current_xact_id()::text, {SECONDS_NOW}"
        )
        self.clock.note(seconds, sent)
        self._database._note_locked(transaction, ids)
        rows, busy = super().lock_tasks(ids, lock)
        if isolation in _WITH_SNAPSHOT and len(rows) < len(ids):
            self._check_snapshot(
                "INSERT INTO actors_tasks (id, added, anchor) "
                "SELECT id, 0, 0 FROM json_array_elements_text(?::json) AS id "
                "WHERE length(id) <= 500 ORDER BY id",
                to_json(list(set(ids).difference(row.id for row in rows))),
            )
        return rows, busy

    def lock_group(self, name: str) -> GroupRow | None:
        row = super().lock_group(name)
        if row is None and self.fetch(f"SELECT {_ISOLATION}")[0][0] in _WITH_SNAPSHOT:
            self._check_snapshot("INSERT INTO actors_groups (name) VALUES (?)", name)
        return row

    def lock_limits(self) -> bool:
        self.execute(f"SELECT {LIMITS_LOCK}")
        return True

    def _check_snapshot(self, insert: str, absent: str) -> None:
        """Have the server fail if a row that seems to be absent is newer than the snapshot.

        Locking does that for rows that the snapshot shows. Only an insert comes across the others.
        """
        self.execute("SAVEPOINT actors_probe")
        self.execute(f"{insert} ON CONFLICT DO NOTHING", absent)
        self.execute("ROLLBACK TO SAVEPOINT actors_probe; RELEASE SAVEPOINT actors_probe")


@functools.lru_cache(maxsize=256)
def _clock_of(server_process: int | None, period: float) -> ServerClock:
    """Return a connection's clock.

    It is cached here because a client may last for only one request. `period` makes the entry
    expire.
    """
    return ServerClock(f"SELECT {SECONDS_NOW}")


def _sqlstate(error: DriverError) -> str:
    cause = error.__cause__
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or ""
