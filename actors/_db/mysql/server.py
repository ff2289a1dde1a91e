"""Tasks in MySQL or MariaDB, which any number of machines can share."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Collection

from actors._db.callers.connector import Connector
from actors._db.callers.link import DriverError
from actors._db.callers.mysql_drivers import error_number
from actors._db.database import T, Work
from actors._db.mysql import errors, writers
from actors._db.mysql.base import CLAIMS, BaseMysql
from actors._db.mysql.session import MysqlSession
from actors._db.pool import Pool
from actors._db.session import Session
from actors._errors import StoreError

CONFLICTS = (errors.DUPLICATE_KEY, errors.DEADLOCK, errors.RECORD_CHANGED)
TRIES = 5
UPGRADE_SIZE = 60_000
"""An upgrade gets the time limits of a transaction with this many rows."""


class Mysql(BaseMysql):
    def __init__(self, connector: Connector, *, create: bool) -> None:
        super().__init__(connector.name, create=create)
        self._pool = Pool(functools.partial(MysqlSession, connector), MysqlSession.recover)
        self._sender = writers.random_number()  # Tells this process's changes from others'.
        self._closed = threading.Event()
        self._digest: object = None
        self._tidied_at = time.monotonic() - writers.KEPT_FOR

    def open(self) -> None:
        try:
            super().open()
            self._digest = self.read(lambda session: writers.digest(session, self._sender))
        except BaseException:
            self._pool.drop_idle()
            raise

    def inspect(self) -> int:
        self._closed.clear()
        self._pool.open()
        return self.read(self._inspect)

    def _inspect(self, session: Session) -> int:
        self._check_server(session)
        if session.fetch("SELECT @@innodb_rollback_on_timeout")[0][0]:
            raise StoreError(
                f"{self.name} needs innodb_rollback_on_timeout to be off, as it is by default: "
                "a node goes on with its transaction when it finds a row locked"
            )
        self._clock.sample(session)
        return self.stored_format(session)

    def close(self) -> None:
        self._closed.set()
        self._pool.close()

    def changes(self, timeout: float) -> Collection[str] | None:
        if self._closed.wait(timeout):
            return ()
        digest = self.read(lambda session: writers.digest(session, self._sender))
        seen, self._digest = self._digest, digest
        return () if seen == digest else None

    def wait_for_claims(self) -> None:
        with contextlib.suppress(StoreError):  # A node may be frozen.
            self.read(lambda session: session.fetch(f"{CLAIMS} FOR UPDATE"))

    def tidy(self) -> None:
        if time.monotonic() - self._tidied_at >= writers.KEPT_FOR:
            self._tidied_at = time.monotonic()
            with contextlib.suppress(StoreError):
                self.write(writers.forget_old, wait_for_locks=False)

    def read(self, work: Work[T]) -> T:
        return self._with_session(work)

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        def transact(session: MysqlSession) -> T:
            session.size, session.wait_for_locks = size, wait_for_locks
            result = work(session)
            if session.in_transaction:
                self._commit(session)
            return result

        return self._with_session(transact)

    def change_schema(self, work: Work[T]) -> T:
        """The work must begin its own transaction after its last DDL, since DDL commits."""

        def alone(session: MysqlSession) -> T:
            session.size, session.wait_for_locks = UPGRADE_SIZE, True
            with self._schema_lock(session):
                result = work(session)
                if session.in_transaction:
                    session.end("COMMIT")
                return result

        return self._with_session(alone)

    def _with_session(self, work: Callable[[MysqlSession], T]) -> T:
        """Try again after a conflict, and after an idle connection has turned out to be stale."""
        for tries_left in reversed(range(TRIES)):
            reused = None
            try:
                with self._pool.connection() as session:
                    reused = session if session.used else None
                    session.clock, session.known_queues = self._clock, self._known_queues
                    return work(session)
            except DriverError as error:
                if stale := reused is not None and reused.lost:
                    self._pool.drop_idle()
                if not (tries_left and (stale or error_number(error) in CONFLICTS)):
                    # The error is not chained, since the frames of a connect hold the password.
                    raise errors.explained(self.name, error) from None
        raise AssertionError("the last try has neither returned nor raised")

    def _commit(self, session: MysqlSession) -> None:
        signed_at, number = time.monotonic(), None
        if session.wrote:
            # This is a statement of its own, so that the row is locked before the COMMIT is sent.
            changed = session.changed_tasks
            number = writers.sign(session, session.writer, self._sender, changed=changed)
        try:
            session.end("COMMIT")
        except DriverError as error:
            if not session.lost:
                raise
            self._pool.drop_idle()
            if number is None or (committed := self._has_committed(session, number, signed_at)):
                return
            if committed is False:
                raise
            lost = "the connection was lost during a commit, which may or may not have happened"
            raise StoreError(str(errors.explained(f"{self.name}: {lost}", error))) from None

    def _has_committed(self, lost: MysqlSession, number: int, signed_at: float) -> bool | None:
        """Ask a new connection what became of a commit whose answer was lost."""
        with contextlib.suppress(DriverError), self._pool.connection() as session:
            if writers.last_commit(session, lost.writer) == number:
                return True
            # After that, the writer's row may have been deleted.
            if time.monotonic() - signed_at < writers.KEPT_FOR / 2:
                return False
        return None
