"""Tasks in PostgreSQL, which any number of machines can share."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection
from typing import TypeVar

import psycopg

from actors._errors import StoreError
from actors._model.transaction import Purpose
from actors.stores._contract import Pull, Pulled, Wanted
from actors.stores._postgres.base import MIGRATION_LOCK, PULL_LOCK, STORE_KEY, BasePostgresStore
from actors.stores._postgres.connection import Address, explaining_errors
from actors.stores._postgres.listener import Listener
from actors.stores._postgres.locks import FOR_A_SELECTION, Update
from actors.stores._postgres.session import LOCK_TIMEOUT, PostgresSession
from actors.stores._postgres.watchdog import watchdog
from actors.stores._sql.pool import Pool
from actors.stores._sql.session import Session
from actors.stores._sql.store import Decide

T = TypeVar("T")

OLDEST_SERVER = 13  # for pg_current_snapshot and pg_xact_status

CONFLICTS = (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected)
TRIES = 5


UPGRADE_SIZE = 3_600_000
"""An upgrade gets the time limits of a transaction with this many rows: an hour."""


class PostgresStore(BasePostgresStore):
    def __init__(self, url: str, *, create: bool) -> None:
        self._address = Address(url)
        super().__init__(self._address.name)
        self._create = create
        self._pool = Pool(self._address.connect, PostgresSession.recover)
        self._listener = Listener(self._address, self._sender, self._clock)

    def open(self) -> None:
        self._pool.open()
        self._listener.open()
        found = self._read(self._inspect)
        if not (found or self._create):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")
        if not self._schema.is_current(found):
            self._write(self._upgrade, size=UPGRADE_SIZE if found else 0)

    def _open_unchanged(self) -> None:
        self._pool.open()
        if not self._read(self._inspect):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")

    def close(self) -> None:
        self._listener.close()
        self._pool.close()
        watchdog.stop_if_idle()

    def update(self, wanted: Wanted, decide: Decide) -> None:
        super().update(wanted, decide)
        self._after_update(wanted)

    def update_due(self, pull: Pull, wanted: Wanted, decide: Decide) -> Pulled:
        pulled = super().update_due(pull, wanted, decide)
        self._after_update(wanted)
        return pulled

    def changes(self, timeout: float) -> Collection[str] | None:
        with explaining_errors(self._name):
            return self._listener.changes(timeout)

    def _stop_listening(self) -> None:
        self._listener.hang_up()

    def _update(
        self, session: Session, wanted: Wanted, decide: Decide, pull: Pull | None
    ) -> Pulled:
        assert isinstance(session, PostgresSession)
        if pull is not None:  # a busy node makes the same few statements again and again
            session.prepare_statements()
        update = super()._update
        return Update(session, wanted, decide).run(functools.partial(update, session, pull=pull))

    def _inspect(self, session: Session) -> int:
        [(version, encoding)] = session.fetch(
            "SELECT current_setting('server_version_num')::int, current_setting('server_encoding')"
        )
        if version // 10_000 < OLDEST_SERVER:
            raise StoreError(f"{self._name} needs PostgreSQL {OLDEST_SERVER} or later")
        if encoding not in ("UTF8", "SQL_ASCII"):  # any other refuses some error texts
            raise StoreError(f"{self._name} has the encoding {encoding}, but needs UTF8")
        self._clock.sample(session)
        return self._schema.stored_format(session, self._name)

    def _upgrade(self, session: Session) -> None:
        # Another node's upgrade may take long. Past that lock, a long wait would stall others.
        session.execute(
            f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({MIGRATION_LOCK}); "
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT} s'"
        )
        self._schema.migrate(session, self._name)

    def _after_update(self, wanted: Wanted) -> None:
        if any(each._purpose is Purpose.PAUSE for each in wanted.selections):
            with contextlib.suppress(StoreError):  # the pause itself has been committed
                self._read(self._wait_for_pulls)

    def _queue_for_counts(self, session: Session) -> None:
        # One lock for all limits, so that no order of taking them can deadlock. The rows have
        # their own locks too, so going on without it is safe.
        try:
            session.execute(
                f"SAVEPOINT counts; SET LOCAL lock_timeout = '{FOR_A_SELECTION} s'; "
                f"SELECT pg_advisory_xact_lock({STORE_KEY}, -2); "
                f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT} s'; RELEASE counts"
            )
        except psycopg.errors.LockNotAvailable:  # its holder may be frozen
            session.execute("ROLLBACK TO counts; RELEASE counts")

    def _wait_for_pulls(self, session: Session) -> None:
        """So that none claims a task of a group after `pause_group` has returned."""
        session.execute(
            f"SET LOCAL lock_timeout = '{FOR_A_SELECTION} s'; "  # a node may be frozen
            f"SELECT pg_advisory_xact_lock({PULL_LOCK})"
        )

    def _read(self, work: Callable[[Session], T]) -> T:
        return self._with_session(work)

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        def transact(session: PostgresSession) -> T:
            session.begin(size)
            self._clock.sample(session)
            result = work(session)
            self._commit(session)
            return result

        return self._with_session(transact)

    def _with_session(self, work: Callable[[PostgresSession], T]) -> T:
        """Try again after a conflict, and after an idle connection has turned out to be dead."""
        with explaining_errors(self._name):
            for tries_left in reversed(range(TRIES)):
                reused = False
                try:
                    with self._pool.connection() as session:
                        if session.connection.closed:
                            reused = True
                            raise psycopg.OperationalError("the connection is closed")
                        reused = session.used
                        try:
                            return work(session)
                        except psycopg.Error:
                            reused = reused and session.connection.broken
                            raise
                except psycopg.Error as error:
                    if reused:
                        self._pool.drop_idle()
                    if not (tries_left and (reused or isinstance(error, CONFLICTS))):
                        raise
        raise AssertionError("unreachable")

    def _commit(self, session: PostgresSession) -> None:
        transaction = session.prepare_to_commit()
        try:
            session.commit()
        except psycopg.Error as error:
            if not session.connection.broken:
                raise
            self._pool.drop_idle()
            status = transaction and self._status_of(transaction, session.server_epoch)
            if transaction is None or status == "committed":
                return
            if status == "aborted":
                raise
            raise StoreError(
                f"{self._name}: the connection was lost during a commit, "
                f"which may or may not have happened: {' '.join(str(error).split())}"
            ) from None

    def _status_of(self, transaction: str, server_epoch: object) -> str | None:
        """Ask a new connection what became of a commit whose answer was lost."""
        with contextlib.suppress(psycopg.Error), self._pool.connection() as session:
            for _ in range(10):
                [(status,)] = session.fetch(f"SELECT pg_xact_status('{int(transaction)}')")
                # After a crash, ids that had not reached the log are given out again.
                if status == "committed" and session.server_epoch != server_epoch:
                    return None
                if status != "in progress":
                    return str(status)
                time.sleep(0.05)
        return None
