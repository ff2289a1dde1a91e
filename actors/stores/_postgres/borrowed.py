"""Tasks in PostgreSQL, on a caller's connection whose transaction the changes join."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from actors._errors import StoreError
from actors.stores._borrowed.link import Borrow, DriverError, Link, State
from actors.stores._contract import Pull, Pulled, Wanted
from actors.stores._postgres.base import MIGRATION_LOCK, BasePostgresStore, lock_selections
from actors.stores._postgres.statements import Statements, error_class
from actors.stores._sql.session import Query, Session, listed
from actors.stores._sql.store import Decide

T = TypeVar("T")

UNIQUE_VIOLATION = "23505"
TRANSACTION_ROLLBACK = "40"
"""The class of SQLSTATEs that has serialization failures and deadlocks."""

MAX_KEY_BYTES = 2600
"""An index refuses a longer key, so no task has such an id."""

_ISOLATION = "current_setting('transaction_isolation')"
_WITH_SNAPSHOT = ("repeatable read", "serializable")


class BorrowedPostgres(BasePostgresStore):
    # Only tests pull here. A node's lock and planner settings would last the caller's transaction.
    BEFORE_PULL = ""

    def __init__(self, borrow: Borrow, *, create: bool, notify: bool) -> None:
        super().__init__("the PostgreSQL connection")
        self._borrow = borrow
        self._create = create
        self._notify = notify
        self._locked: tuple[str, set[str]] = "", set()  # the last transaction's id, and its tasks

    def _read(self, work: Callable[[Session], T]) -> T:
        return self._write(work)

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        try:
            link = self._borrow()
            try:
                return self._transact(link, work)
            except DriverError as error:
                if _sqlstate(error) != UNIQUE_VIOLATION:
                    raise
                return self._transact(link, work)  # another has just added the same id
        except DriverError as error:
            sqlstate = _sqlstate(error)
            retry = sqlstate.startswith(TRANSACTION_ROLLBACK)
            advice = ". Roll back and retry the transaction" if retry else ""
            # Chained, so that the caller's own code can tell a serialization failure.
            raise error_class(sqlstate)(f"{self._name}: {error}{advice}") from error.__cause__

    def _transact(self, link: Link, work: Callable[[Session], T]) -> T:
        session = _LinkSession(link)
        if link.state() is State.AUTOCOMMIT:
            block = link.transaction("BEGIN ISOLATION LEVEL READ COMMITTED", commit=True)
        else:  # an idle driver begins the caller's transaction first
            block = link.savepoint()
        with block:
            self._clock.sample(session)
            self._prepare(session)
            return work(session)

    def _prepare(self, session: Session) -> None:
        """At each call, since a rollback may have undone the last."""
        if self._schema.is_current(found := self._schema.stored_format(session, self._name)):
            return
        if not (found or self._create):
            [(path,)] = session.fetch("SELECT current_setting('search_path')")
            raise StoreError(f"{self._name} finds no tasks on its search_path, which is {path}")
        session.execute(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        self._schema.migrate(session, self._name)

    def _update(
        self, session: Session, wanted: Wanted, decide: Decide, pull: Pull | None
    ) -> Pulled:
        [(isolation, transaction)] = session.fetch(
            f"SELECT {_ISOLATION}, pg_current_xact_id()::text"
        )
        if isolation in _WITH_SNAPSHOT:
            _check_snapshot(session, wanted)
        lock_selections(session, wanted.selections)
        pulled = super()._update(session, wanted, decide, pull)
        if (locked := self._locked)[0] != transaction:
            locked = self._locked = transaction, set()
        locked[1].update(wanted.ids)
        return pulled

    def _why_frozen(self, task_id: str) -> str | None:
        sql = f"SELECT {_ISOLATION}, pg_current_xact_id_if_assigned()::text"
        [(isolation, transaction)] = self._read(lambda session: session.fetch(sql))
        locker, ids = self._locked
        if transaction == locker and task_id in ids:
            return "no node can run a task that this transaction has added or changed"
        if isolation in _WITH_SNAPSHOT:
            return f"a {isolation.upper()} transaction sees no other connection's changes"
        return None

    def _announce(self, session: Session, news: Collection[str] | None) -> None:
        assert isinstance(session, _LinkSession)
        # A transaction that has notified cannot be prepared. Nodes find its changes by polling.
        if self._notify and not session.link.two_phase:
            super()._announce(session, news)


class _LinkSession(Statements):
    def __init__(self, link: Link) -> None:
        self.link = link

    def fetch(self, sql: str, query: Query | None = None) -> list[Any]:
        return self.link.fetch(sql, query.parameters if query else ())

    def execute(self, sql: str, query: Query | None = None) -> None:
        self.link.execute(sql, query.parameters if query else ())


def _check_snapshot(session: Session, wanted: Wanted) -> None:
    """Have the server fail if a wanted task or a group's pause is newer than the snapshot.

    Locking does that for rows that the snapshot shows. Only an insert comes across the others.
    """

    def insert(into: str, others: str, keys: Collection[str]) -> None:
        query = session.query()
        session.execute(
            f"INSERT INTO {into} SELECT key{others} "
            f"FROM json_array_elements_text({query.value(listed(keys))}::text::json) AS key "
            f"WHERE octet_length(key) <= {MAX_KEY_BYTES} ORDER BY key ON CONFLICT DO NOTHING",
            query,
        )

    session.execute("SAVEPOINT actors_probe")
    if groups := [each.group for each in wanted.selections if each.group]:
        insert("actors_paused_groups (name)", "", groups)
    if wanted.ids:
        numbers = "added, failures, priority"
        texts = "phase, task_group, code, search, progress, schedule, definition"
        insert(f"actors_tasks (id, {numbers}, {texts})", ", 0" * 3 + ", ''" * 7, wanted.ids)
    session.execute("ROLLBACK TO SAVEPOINT actors_probe")
    session.execute("RELEASE SAVEPOINT actors_probe")


def _sqlstate(error: DriverError) -> str:
    cause = error.__cause__
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or ""
