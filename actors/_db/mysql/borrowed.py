"""Tasks in MySQL or MariaDB, on a caller's connection whose transaction the changes join.

Callers mostly use REPEATABLE READ, where a plain query sees a snapshot that may be old, and a query
that locks sees the latest rows but locks the gaps between them too.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from actors._db.callers.link import Borrow, DriverError, Link, State
from actors._db.callers.mysql_drivers import error_number
from actors._db.database import T, Work
from actors._db.mysql import errors, writers
from actors._db.mysql.base import LOCK_LIMITS, BaseMysql
from actors._db.mysql.statements import MAX_NAME_BYTES, MysqlStatements
from actors._db.session import Lock
from actors._db.tables import FORMAT, JOBS, TASKS, JobRow, Stage, TaskRow
from actors._errors import StoreError

_RETRY = ". Roll back and retry the transaction"
_ADVICE = {
    errors.DEADLOCK: ". The server has rolled the whole transaction back: retry it",
    errors.LOCK_TIMEOUT: _RETRY,
    errors.RECORD_CHANGED: _RETRY,
    errors.TABLE_CHANGED: _RETRY,
}
_PLACEHOLDER = "placeholder"


class BorrowedMysql(BaseMysql):
    def __init__(self, borrow: Borrow, *, create: bool) -> None:
        super().__init__("the MySQL connection", create=create)
        self._borrow = borrow
        self._server_checked = False

    def open(self) -> None:
        """Do nothing: the first call makes the tables, if no transaction is open."""

    def inspect(self) -> int:
        with self._linked() as link:
            return self.stored_format(_LinkSession(link, self._known_queues))

    def read(self, work: Work[T]) -> T:
        with self._linked() as link:
            return work(self._prepared(link))

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        with self._linked() as link:
            session, joins = self._prepared(link), link.state() is State.IN_TRANSACTION
            session.latest = "LOCK IN SHARE MODE" if joins else ""
            with link.savepoint() if joins else link.transaction("START TRANSACTION", commit=True):
                return work(session)

    def change_schema(self, work: Work[T]) -> T:
        with self._linked() as link, contextlib.ExitStack() as stack:
            session = _LinkSession(link, self._known_queues)
            stack.enter_context(self._schema_lock(session))
            session.transactions = stack
            return work(session)

    def why_frozen(self, task_id: str) -> str | None:
        with self._linked() as link:
            if link.state() is State.IN_TRANSACTION:
                return "a transaction on MySQL may see no other connection's changes"
        return None

    @contextlib.contextmanager
    def _linked(self) -> Iterator[Link]:
        try:
            yield self._borrow()
        except DriverError as error:
            advice = _ADVICE.get(error_number(error), "")
            # The error is chained, so that the caller's own code can tell a deadlock.
            raise errors.explained(self.name, error, advice) from error.__cause__

    def _prepared(self, link: Link) -> "_LinkSession":
        session = _LinkSession(link, self._known_queues)
        if not self._server_checked:
            self._check_server(session)
            self._server_checked = True
        self._clock.sample(session)
        if (found := self.stored_format(session)) == FORMAT:
            return session
        if not (found or self.may_create):
            raise StoreError(f"{self.name} is to a database that holds no tasks yet")
        if link.state() is State.IN_TRANSACTION:
            raise StoreError(
                f"{self.name} is to a database whose tables for tasks have yet to be "
                f"{'upgraded' if found else 'created'}, and that would commit your transaction. "
                "Start a scheduler on it first, or call actors.connect(url).stats() with its URL"
            )
        with self._schema_lock(session):
            self.create_if_absent(session)
        self.check_format(self.stored_format(session))
        return session


class _LinkSession(MysqlStatements):
    transactions: contextlib.ExitStack | None = None
    """Set during an upgrade, whose transaction can begin only after its DDL."""

    def __init__(self, link: Link, known_queues: dict[str, set[int]]) -> None:
        self._link = link
        self.known_queues = known_queues

    def _send(self, sql: str) -> list[Any]:
        return self._link.fetch(sql)

    def begin(self) -> None:
        if (stack := self.transactions) is not None:
            self.transactions = None
            stack.enter_context(self._link.transaction("START TRANSACTION", commit=True))

    def announce(self, ids: Collection[str] | None) -> None:
        writers.sign(self, writers.CALLER, 0, changed=True)

    def lock_limits(self) -> bool:
        self.fetch(LOCK_LIMITS)
        return True

    def lock_tasks(self, ids: Collection[str], lock: Lock) -> tuple[list[TaskRow], Collection[str]]:
        """Lock tasks, inserting a placeholder for each absent id so that only that id is locked.

        Looking for an absent row would lock its gap. Two callers that add tasks side by side
        would then deadlock, and one that takes its time would hold up the nodes.
        """
        possible = sorted(each for each in ids if len(each.encode()) <= MAX_NAME_BYTES)
        placeholders = [TaskRow(each, 0, None, None, 0, phase=_PLACEHOLDER) for each in possible]
        self.insert(TASKS, placeholders, "ON DUPLICATE KEY UPDATE id = id")
        rows = self.get(TASKS, [(each,) for each in possible], Lock.WAIT)
        self.delete(TASKS, [(row.id,) for row in rows if row.phase == _PLACEHOLDER])
        return [row for row in rows if row.phase != _PLACEHOLDER], ()

    def lock_open_jobs(self, tasks: Sequence[TaskRow]) -> list[JobRow]:
        """Lock jobs by their full keys, which locks no gaps, if the snapshot of their task is
        current.
        """
        seen = {row.id: row for row in self._get(TaskRow, TASKS, [(t.id,) for t in tasks], "")}
        current = [(each.id, Stage.OPEN) for each in tasks if seen.get(each.id) == each]
        keys = list(map(JOBS.key_of, self._get(JobRow, JOBS, current, "")))
        changed = [each for each in tasks if seen.get(each.id) != each]
        return self.get(JOBS, keys, Lock.WAIT) + super().lock_open_jobs(changed)
