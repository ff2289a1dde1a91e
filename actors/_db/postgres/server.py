"""Tasks in PostgreSQL, which any number of machines can share."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection
from datetime import datetime

import psycopg

from actors._db.callers.connector import Connector
from actors._db.clock import ServerClock
from actors._db.database import Database, T, Work
from actors._db.pool import Pool
from actors._db.postgres.connection import explaining_errors, open_session
from actors._db.postgres.listener import Listener
from actors._db.postgres.session import LOCK_TIMEOUT, NODE_LOCK_TIMEOUT, PostgresSession
from actors._db.postgres.statements import SCHEMA_LOCK, SECONDS_NOW
from actors._db.postgres.watchdog import watchdog
from actors._db.session import Session
from actors._errors import StoreError

OLDEST_SERVER = 13  # This is the first with pg_current_snapshot and pg_xact_status.
CONFLICTS = (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected)
TRIES = 5

UPGRADE_SIZE = 3_600_000
"""An upgrade gets the time limits of a transaction with this many rows, which is an hour."""


class Postgres(Database):
    def __init__(self, connector: Connector, *, create: bool) -> None:
        super().__init__(connector.name, create=create)
        self._clock = ServerClock(f"SELECT {SECONDS_NOW}")
        self._sender = os.urandom(8).hex()
        self._pool = Pool(functools.partial(open_session, connector), PostgresSession.recover)
        self._listener = Listener(connector, self._sender, self._clock)

    def now(self) -> datetime:
        return self._clock.now()

    def inspect(self) -> int:
        self._pool.open()
        self._listener.open()
        return self.read(self._inspect)

    def _inspect(self, session: Session) -> int:
        [(version, encoding)] = session.fetch(
            "SELECT current_setting('server_version_num')::int, current_setting('server_encoding')"
        )
        if version // 10_000 < OLDEST_SERVER:
            raise StoreError(f"{self.name} needs PostgreSQL {OLDEST_SERVER} or later")
        if encoding not in ("UTF8", "SQL_ASCII"):  # Any other refuses some error texts.
            raise StoreError(f"{self.name} has the encoding {encoding}, but needs UTF8")
        self._clock.sample(session)
        return self.stored_format(session)

    def close(self) -> None:
        self._listener.close()
        self._pool.close()
        watchdog.stop_if_idle()

    def changes(self, timeout: float) -> Collection[str] | None:
        with explaining_errors(self.name):
            return self._listener.changes(timeout)

    def stop_listening(self) -> None:
        self._listener.hang_up()

    def wait_for_claims(self) -> None:
        """Lock the table of groups for a moment. Every claim reads it, so this waits for them."""
        wait = f"SET LOCAL lock_timeout = '{NODE_LOCK_TIMEOUT}'; LOCK TABLE actors_groups"
        with contextlib.suppress(StoreError):  # A node may be frozen.
            self.read(lambda session: session.execute(wait))

    def read(self, work: Work[T]) -> T:
        return self._with_session(work, 0, wait_for_locks=True)

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        def transact(session: PostgresSession) -> T:
            result = work(session)
            if session.in_transaction:
                self._commit(session)
            return result

        return self._with_session(transact, size, wait_for_locks=wait_for_locks)

    def change_schema(self, work: Work[T]) -> T:
        def alone(session: Session) -> T:
            session.begin()
            # Wait without limit for another process's upgrade, but not for later locks, since that
            # would stall other transactions.
            session.execute(
                f"SET LOCAL lock_timeout = 0; SELECT {SCHEMA_LOCK}; "
                f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'"
            )
            return work(session)

        return self.write(alone, size=UPGRADE_SIZE if self.read(self.stored_format) else 0)

    def _with_session(
        self, work: Callable[[PostgresSession], T], size: int, *, wait_for_locks: bool
    ) -> T:
        """Try again after a conflict, and after an idle connection has turned out to be stale."""
        with explaining_errors(self.name):
            for tries_left in reversed(range(TRIES)):
                stale = False
                try:
                    with self._pool.connection() as session:
                        if stale := session.connection.closed:
                            raise psycopg.OperationalError("the connection is closed")
                        reused = session.used
                        session.clock, session.sender = self._clock, self._sender
                        session.expect(size, wait_for_locks=wait_for_locks)
                        try:
                            return work(session)
                        except psycopg.Error as error:
                            session.unfit = isinstance(error, psycopg.errors.ReadOnlySqlTransaction)
                            stale = reused and (session.connection.broken or session.unfit)
                            raise
                except psycopg.Error as error:
                    if stale:
                        self._pool.drop_idle()
                    if not (tries_left and (stale or isinstance(error, CONFLICTS))):
                        raise
        raise AssertionError("the last try has neither returned nor raised")

    def _commit(self, session: PostgresSession) -> None:
        transaction = session.prepare_to_commit()
        try:
            session.end("COMMIT")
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
                f"{self.name}: the connection was lost during a commit, "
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
