"""Tasks in MySQL or MariaDB, which any number of machines can share."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Collection
from typing import TypeVar

import attrs

from actors._errors import StoreError
from actors._model.transaction import Purpose
from actors.stores._borrowed.link import DriverError
from actors.stores._borrowed.mysql_drivers import error_number
from actors.stores._contract import Found, Member, Pull, Pulled, Wanted, Writes
from actors.stores._mysql import errors, writers
from actors.stores._mysql.address import Address
from actors.stores._mysql.base import BaseMysqlStore
from actors.stores._mysql.session import MysqlSession, SelectionBusy
from actors.stores._mysql.statements import WAIT
from actors.stores._sql.pool import Pool
from actors.stores._sql.session import Session
from actors.stores._sql.store import Decide, size_of

T = TypeVar("T")

CONFLICTS = (errors.DUPLICATE_KEY, errors.DEADLOCK, errors.RECORD_CHANGED)
TRIES = 5

_PULLS = "SELECT 1 FROM actors_locks WHERE name = 'pulls'"
"""Every pull shares its lock, so that a pause can wait for those that began before it."""

_COUNTS = "SELECT 1 FROM actors_locks WHERE name = 'counts'"


class MysqlStore(BaseMysqlStore):
    BEFORE_PULL = f"{_PULLS} LOCK IN SHARE MODE; "

    def __init__(self, url: str, *, create: bool) -> None:
        address = Address(url)
        super().__init__(address.name)
        self._create = create
        self._pool = Pool(functools.partial(MysqlSession, address), MysqlSession.recover)
        self._sender = writers.random_number()  # to know its own changes
        self._closed = threading.Event()
        self._digest: object = None
        self._tidied_at = time.monotonic() - writers.KEPT_FOR

    def open(self) -> None:
        self._closed.clear()
        self._pool.open()
        try:
            self._with_session(self._prepare)
        except BaseException:
            self._pool.drop_idle()
            raise

    def _open_unchanged(self) -> None:
        self._pool.open()
        if not self._read(self._inspect):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")

    def _inspect(self, session: Session) -> int:
        self._check_server(session)
        if session.fetch("SELECT @@innodb_rollback_on_timeout")[0][0]:
            raise StoreError(
                f"{self._name} needs innodb_rollback_on_timeout to be off, as it is by default: "
                "a node goes on with its transaction when it finds a row locked"
            )
        self._clock.sample(session)
        return self._schema.stored_format(session, self._name)

    def _prepare(self, session: MysqlSession) -> None:
        found = self._inspect(session)
        if not (found or self._create):
            raise StoreError(f"{self._name} is a database, but holds no tasks yet")
        if not self._schema.is_current(found):
            self._migrate(session)
        self._digest = writers.digest(session, self._sender)

    def close(self) -> None:
        self._closed.set()
        self._pool.close()

    # Hearing of changes

    def changes(self, timeout: float) -> Collection[str] | None:
        if self._closed.wait(timeout):
            return ()
        digest = self._with_session(lambda session: writers.digest(session, self._sender))
        seen, self._digest = self._digest, digest
        return () if seen == digest else None

    def _announce(self, session: Session, news: Collection[str] | None) -> None:
        assert isinstance(session, MysqlSession)
        session.changed_tasks = True

    def check_in(self, member: Member) -> None:
        super().check_in(member)
        if time.monotonic() - self._tidied_at >= writers.KEPT_FOR:
            self._tidied_at = time.monotonic()
            with contextlib.suppress(StoreError):  # the check-in itself has been committed
                self._transact(writers.forget_old, gives_way=True)

    # Changing tasks

    def update(self, wanted: Wanted, decide: Decide) -> None:
        self._update_beside_others(wanted, decide, None)

    def update_due(self, pull: Pull, wanted: Wanted, decide: Decide) -> Pulled:
        return self._update_beside_others(wanted, decide, pull)

    def _update_beside_others(self, wanted: Wanted, decide: Decide, pull: Pull | None) -> Pulled:
        def without_selections(found: Found) -> Writes:
            return decide(attrs.evolve(found, busy={*found.busy, *wanted.selections}))

        def work(session: MysqlSession) -> Pulled:
            try:
                groups = {each.group for each in wanted.selections if each.group}
                session.lock_keys("actors_paused_groups", "name", groups, WAIT)
                return self._update(session, wanted, decide, pull)
            except SelectionBusy:
                rest = attrs.evolve(wanted, selections=())
                return self._update(session, rest, without_selections, pull)

        pulled = self._transact(work, size=size_of(wanted, pull), gives_way=not wanted.wait)
        if any(each._purpose is Purpose.PAUSE for each in wanted.selections):
            # So that no pull claims a task of the group after `pause_group` has returned.
            with contextlib.suppress(StoreError):  # a node may be frozen
                self._read(lambda session: session.fetch(f"{_PULLS} {WAIT}"))
        return pulled

    def _queue_for_counts(self, session: Session) -> None:
        # One lock for all limits, so that no order of taking them can deadlock. The rows have
        # their own locks too, so going on without it is safe.
        try:
            session.fetch(f"{_COUNTS} {WAIT}")
        except DriverError as error:
            if error_number(error) != errors.LOCK_TIMEOUT:  # its holder may be frozen
                raise

    # Transactions

    def _read(self, work: Callable[[Session], T]) -> T:
        return self._with_session(work)

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        return self._transact(work, size=size)

    def _transact(
        self, work: Callable[[MysqlSession], T], *, size: int = 0, gives_way: bool = False
    ) -> T:
        def transact(session: MysqlSession) -> T:
            session.begin(size, gives_way=gives_way)
            self._clock.sample(session)
            result = work(session)
            self._commit(session)
            return result

        # An id that was absent has been taken since, and the next try finds it busy.
        conflicts = (*CONFLICTS, errors.LOCK_TIMEOUT) if gives_way else CONFLICTS
        return self._with_session(transact, conflicts)

    def _with_session(
        self, work: Callable[[MysqlSession], T], conflicts: Collection[int] = ()
    ) -> T:
        """Try again after a conflict, and after an idle connection has turned out to be dead."""
        for tries_left in reversed(range(TRIES)):
            reused = None
            try:
                with self._pool.connection() as session:
                    reused = session if session.used else None
                    return work(session)
            except DriverError as error:
                if dead := reused is not None and reused.lost:
                    self._pool.drop_idle()
                if not (tries_left and (dead or error_number(error) in conflicts)):
                    # Not chained: the frames of a failed connect hold the password.
                    raise errors.explained(self._name, error) from None
        raise AssertionError("unreachable")

    def _commit(self, session: MysqlSession) -> None:
        signed_at, number = time.monotonic(), None
        if session.wrote:
            # In a statement of its own: the row must be locked before the COMMIT is on its way.
            changed = session.changed_tasks
            number = writers.sign(session, session.writer, self._sender, changed=changed)
        try:
            session.commit()
        except DriverError as error:
            if not session.lost:
                raise
            self._pool.drop_idle()
            if number is None or (committed := self._has_committed(session, number, signed_at)):
                return
            if committed is False:
                raise
            lost = "the connection was lost during a commit, which may or may not have happened"
            raise StoreError(str(errors.explained(f"{self._name}: {lost}", error))) from None

    def _has_committed(self, lost: MysqlSession, number: int, signed_at: float) -> bool | None:
        """Ask a new connection what became of a commit whose answer was lost."""
        with contextlib.suppress(DriverError), self._pool.connection() as session:
            if writers.last_commit(session, lost.writer) == number:
                return True
            if time.monotonic() - signed_at < writers.KEPT_FOR / 2:  # or it may be forgotten
                return False
        return None
