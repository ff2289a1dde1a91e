"""Tasks in MySQL or MariaDB, on a caller's connection whose transaction the changes join.

That is mostly at REPEATABLE READ, where a plain query sees a snapshot that may be old, and a query
that locks sees the latest rows but locks the gaps between them too.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from actors._errors import StoreError
from actors.stores._borrowed.link import Borrow, DriverError, Link, State
from actors.stores._borrowed.mysql_drivers import error_number
from actors.stores._contract import Pull, Wanted
from actors.stores._mysql import errors, writers
from actors.stores._mysql.base import BaseMysqlStore
from actors.stores._mysql.statements import WAIT, Statements, fits
from actors.stores._sql.session import Query, Session, firsts

T = TypeVar("T")

_RETRY = ". Roll back and retry the transaction"
_ADVICE = {
    errors.DEADLOCK: ". The server has rolled the whole transaction back: retry it",
    errors.LOCK_TIMEOUT: _RETRY,
    errors.RECORD_CHANGED: _RETRY,
    errors.TABLE_CHANGED: _RETRY,
}

_PLACEHOLDER = {
    **dict.fromkeys(["added", "failures", "priority"], 0),
    **dict.fromkeys(["phase", "task_group", "code", "search", "progress", "schedule"], "-"),
    "definition": "-",
}


class BorrowedMysql(BaseMysqlStore):
    def __init__(self, borrow: Borrow, *, create: bool) -> None:
        super().__init__("the MySQL connection")
        self._borrow = borrow
        self._create = create
        self._server_checked = False

    def _read(self, work: Callable[[Session], T]) -> T:
        with self._linked() as link:
            return work(self._prepared(link))

    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        with self._linked() as link:
            session, joins = self._prepared(link), link.state() is State.IN_TRANSACTION
            with link.savepoint() if joins else link.transaction("START TRANSACTION", commit=True):
                return work(session)

    @contextlib.contextmanager
    def _linked(self) -> Iterator[Link]:
        try:
            yield self._borrow()
        except DriverError as error:
            advice = _ADVICE.get(error_number(error), "")
            # Chained, so that the caller's own code can tell a deadlock.
            raise errors.explained(self._name, error, advice) from error.__cause__

    def _prepared(self, link: Link) -> Session:
        session = _LinkSession(link)
        if not self._server_checked:
            self._check_server(session)
            self._server_checked = True
        self._clock.sample(session)
        if self._schema.is_current(found := self._schema.stored_format(session, self._name)):
            return session
        if not (found or self._create):
            raise StoreError(f"{self._name} is to a database that holds no tasks yet")
        if link.state() is State.IN_TRANSACTION:
            raise StoreError(
                f"{self._name} is to a database whose tables for tasks have yet to be "
                f"{'upgraded' if found else 'created'}, and that would commit your transaction. "
                "Start a scheduler on it first, or call actors.connect(url).stats() with its URL"
            )
        self._migrate(session)
        return session

    def _paused_groups(self, session: Session, wanted: Wanted, pull: Pull | None) -> frozenset[str]:
        paused = super()._paused_groups(session, wanted, pull)
        if not wanted.selections:  # the pauses are then left as they are, so an old view will do
            return paused
        return firsts(session.fetch(f"SELECT name FROM actors_paused_groups {WAIT}"))

    def _announce(self, session: Session, news: Collection[str] | None) -> None:
        assert isinstance(session, Statements)
        writers.sign(session, writers.CALLER, 0, changed=True)

    def _why_frozen(self, task_id: str) -> str | None:
        with self._linked() as link:
            if link.state() is State.IN_TRANSACTION:
                return "a transaction on MySQL may see no other connection's changes"
        return None


class _LinkSession(Statements):
    def __init__(self, link: Link) -> None:
        self._link = link

    def _send(self, sql: str) -> list[Any]:
        return self._link.fetch(sql)

    def select(
        self, table: str, columns: str, query: Query, order: str, limit: int | None, lock: str
    ) -> list[Any]:
        if lock == WAIT:  # a selection, which must have the rows that are newer than the snapshot
            return Session.select(self, table, columns, query, order, limit, lock)
        return super().select(table, columns, query, order, limit, lock)

    def first_parked(self, limits: Mapping[str, int]) -> list[Any]:
        """With a lock, since a row that the snapshot lacks might never be woken."""
        return self._first_parked(limits, WAIT)

    def lock_tasks(self, columns: str, ids: Collection[str], lock: str) -> list[Any]:
        records = super().lock_tasks(f"{columns}, phase", self._reserve(ids), lock)
        super().delete_tasks([each[0] for each in records if each[-1] == _PLACEHOLDER["phase"]])
        return [each[:-1] for each in records if each[-1] != _PLACEHOLDER["phase"]]

    def delete_tasks(self, ids: Collection[str]) -> None:
        super().delete_tasks(self._reserve(ids))

    def _reserve(self, ids: Collection[str]) -> list[str]:
        """Give each absent id a row, whose lock is on that id alone and outlasts the row.

        Looking for an absent row would lock its gap. Two callers that add tasks side by side
        would then deadlock, and one that takes its time would hold up the nodes.
        """
        possible = sorted(filter(fits, ids))
        rows = [(each, *_PLACEHOLDER.values()) for each in possible]
        keep = "ON DUPLICATE KEY UPDATE id = id"
        self.insert_rows("actors_tasks", ("id", *_PLACEHOLDER), rows, keep)
        return possible
