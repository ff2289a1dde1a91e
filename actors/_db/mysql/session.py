"""The store's own connection to MySQL, which must not wait long for users' transactions."""

import contextlib
import time
from collections.abc import Collection
from typing import Any

from actors._db.callers.connector import Connector
from actors._db.callers.link import DriverError, driver_errors
from actors._db.callers.mysql_drivers import decoded, error_number
from actors._db.clock import ServerClock
from actors._db.mysql import writers
from actors._db.mysql.base import CLAIMS, LOCK_LIMITS
from actors._db.mysql.errors import DISCONNECTED, LOCKED, READ_ONLY
from actors._db.mysql.statements import MysqlStatements
from actors._db.session import TaskId
from actors._db.tables import TASKS

STATEMENT_TIMEOUT = 10
"""Seconds for an answer to a statement. A silent peer would otherwise hang it for good."""

LOCK_TIMEOUT = 5
SHORT_LOCK_TIMEOUT = 1
"""Seconds for a lock that could not be tried beforehand. MySQL has no shorter timeout."""

STALLED_AFTER = 5
"""Seconds after which the server hangs up on a frozen node's transaction, which frees its rows."""

TIMEOUT_PER_ROW = 0.001

_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 4,
    "read_timeout": STATEMENT_TIMEOUT,
    "write_timeout": STATEMENT_TIMEOUT,
}
_OUTSIDE_TRANSACTIONS = (
    f"SET wait_timeout = DEFAULT, innodb_lock_wait_timeout = {SHORT_LOCK_TIMEOUT}"
)
_SETTINGS = f"""
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', completion_type = 'NO_CHAIN',
    sql_safe_updates = 0, sql_select_limit = {2**64 - 1}, max_sort_length = 3072,
    lock_wait_timeout = {LOCK_TIMEOUT},
    net_read_timeout = {STALLED_AFTER}, net_write_timeout = {STALLED_AFTER};
{_OUTSIDE_TRANSACTIONS}
"""
_DEEPEST_PIPELINE = 100_000

# The driver is PyMySQL or, under Django, also mysqlclient. These numbers are the same in both.
_MULTI_STATEMENTS = 1 << 16
_CLIENT_ERRORS = range(2000, 3000)
"""The driver's own error numbers.

They reveal a lost connection, which mysqlclient still reports as open.
"""


def _with_own_arguments(given: dict[str, Any]) -> dict[str, Any]:
    flags = given.get("client_flag", 0) | _MULTI_STATEMENTS
    arguments = _TIMEOUTS | given | {"charset": "utf8mb4", "client_flag": flags}
    arguments.pop("collation", None)  # It may belong to another character set.
    return arguments


class MysqlSession(MysqlStatements):
    clock: ServerClock

    def __init__(self, connector: Connector) -> None:
        self.writer = -writers.random_number()
        self.used = self.lost = self.in_transaction = self.wrote = self.changed_tasks = False
        self.size, self.wait_for_locks = 0, True
        with driver_errors():
            self._connection = connector.connect(_with_own_arguments)
        self._cursor = self._connection.cursor()
        on_mariadb = "mariadb" in self._connection.get_server_info().lower()
        depth = "max_recursive_iterations" if on_mariadb else "cte_max_recursion_depth"
        try:
            self._send(f"{_SETTINGS.strip()}, {depth} = {_DEEPEST_PIPELINE}")
        except BaseException:
            self.close()
            raise
        self.used = False

    def _send(self, sql: str) -> list[Any]:
        """Run one or more statements, and return the rows of the last."""
        try:
            with driver_errors():
                self._cursor.execute(sql)
                rows = self._cursor.fetchall()  # The `nextset` of mysqlclient discards the rows.
                while self._cursor.nextset():
                    rows = self._cursor.fetchall()
        except DriverError as error:
            number = error_number(error)
            broken = not self._connection.open or number in _CLIENT_ERRORS
            self.lost = broken or number in (*DISCONNECTED, *READ_ONLY)
            raise
        self.used = True
        return decoded(rows)

    def execute(self, sql: str, *parameters: object) -> None:
        self.wrote = True
        super().execute(sql, *parameters)

    def announce(self, ids: Collection[str] | None) -> None:
        self.changed_tasks = True

    # Transactions

    def begin(self) -> None:
        if self.in_transaction:
            return
        self.in_transaction, self.wrote, self.changed_tasks = True, False, False
        # A node's transactions share this lock, so that a pause can wait for their claims.
        claims = "" if self.wait_for_locks else f"{CLAIMS} LOCK IN SHARE MODE; "
        lock_timeout = LOCK_TIMEOUT if self.wait_for_locks else SHORT_LOCK_TIMEOUT
        sent = time.monotonic()
        [(seconds,)] = self._send(
            f"SET wait_timeout = {STALLED_AFTER + self.size * TIMEOUT_PER_ROW:.0f}, "
            f"innodb_lock_wait_timeout = {lock_timeout}; "
            f"BEGIN; {claims}SELECT {writers.NOW} / 1e6"
        )
        self.clock.note(float(seconds), sent)

    def end(self, statement: str) -> None:
        self._send(f"{_OUTSIDE_TRANSACTIONS}; {statement}")
        self.in_transaction = False

    def recover(self) -> bool:
        """Roll back after an error, and return whether the connection can be used again."""
        with contextlib.suppress(DriverError):
            if not self.lost:
                self.end("ROLLBACK")
                return True
        return False

    def close(self) -> None:
        with contextlib.suppress(self._connection.Error):  # It is closed already.
            self._connection.close()

    # Locks that another transaction may hold

    def lock_limits(self) -> bool:
        try:
            self.fetch(LOCK_LIMITS)
        except DriverError as error:
            if error_number(error) not in LOCKED:
                raise
            return False
        return True

    def busy_tasks(self, missed: list[str]) -> Collection[str]:
        """Also find the tasks that another transaction is inserting, which only NOWAIT reveals."""
        try:
            rows = self._get(TaskId, TASKS, [(each,) for each in missed], "FOR UPDATE NOWAIT")
        except DriverError as error:
            if error_number(error) not in LOCKED:
                raise
            if not (half := len(missed) // 2):
                return missed
            return [*self.busy_tasks(missed[:half]), *self.busy_tasks(missed[half:])]
        return [row.id for row in rows]
