"""A connection of the store's own, beside transactions that users may keep open for long."""

import contextlib
import time
from collections.abc import Collection, Iterable, Set
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from actors.stores._borrowed.link import DriverError, driver_errors
from actors.stores._borrowed.mysql_drivers import decoded, error_number
from actors.stores._mysql import writers
from actors.stores._mysql.address import Address
from actors.stores._mysql.errors import HUNG_UP, LOCKED
from actors.stores._mysql.schema import MAX_ID_BYTES
from actors.stores._mysql.statements import WAIT, Statements
from actors.stores._sql.session import Query, firsts

STATEMENT_TIMEOUT = 10
"""Seconds for an answer to a statement. A silent peer would otherwise hang it for good."""

LOCK_TIMEOUT = 5
BRIEFLY = 1
"""Seconds for a lock that could not be tried beforehand. MySQL has no shorter timeout."""

FOR_A_SELECTION = 0.25

STALLED_AFTER = 5
"""Seconds after which the server hangs up on a frozen node's transaction, which frees its rows."""

TIMEOUT_PER_ROW = 0.001

_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 4,
    "read_timeout": STATEMENT_TIMEOUT,
    "write_timeout": STATEMENT_TIMEOUT,
}

_NO_WAIT = "FOR UPDATE NOWAIT"

_OUTSIDE_TRANSACTIONS = f"SET wait_timeout = DEFAULT, innodb_lock_wait_timeout = {BRIEFLY}"
_SETTINGS = f"""
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', completion_type = 'NO_CHAIN',
    sql_safe_updates = 0, sql_select_limit = {2**64 - 1}, max_sort_length = {MAX_ID_BYTES},
    lock_wait_timeout = {LOCK_TIMEOUT},
    net_read_timeout = {STALLED_AFTER}, net_write_timeout = {STALLED_AFTER};
{_OUTSIDE_TRANSACTIONS}
"""


class SelectionBusy(Exception):
    """Another transaction has some of a selection's rows, and this one is not to wait."""


class MysqlSession(Statements):
    def __init__(self, address: Address) -> None:
        self.writer = -writers.random_number()
        self.used = self.lost = False
        self.wrote = self.changed_tasks = self._gives_way = False  # of the transaction under way
        with driver_errors():
            address.check_files()
            self._connection = pymysql.connect(
                autocommit=True,
                charset="utf8mb4",
                client_flag=CLIENT.MULTI_STATEMENTS,
                program_name="actors",
                **_TIMEOUTS | address.arguments,
            )
        self._cursor = self._connection.cursor()
        try:
            self._send(_SETTINGS.strip())
        except BaseException:
            self.close()
            raise
        self.used = False

    def _send(self, sql: str) -> list[Any]:
        """The rows of the last of the statements."""
        try:
            with driver_errors():
                self._cursor.execute(sql)
                while self._cursor.nextset():
                    pass
        except DriverError as error:
            self.lost = not self._connection.open or error_number(error) in HUNG_UP
            raise
        self.used = True
        return decoded(self._cursor.fetchall())

    def execute(self, sql: str, query: Query | None = None) -> None:
        self.wrote = True
        super().execute(sql, query)

    # Transactions

    def begin(self, size: int, *, gives_way: bool) -> None:
        """Start a transaction of about `size` rows."""
        self.wrote, self.changed_tasks, self._gives_way = False, False, gives_way
        self._send(
            f"SET wait_timeout = {STALLED_AFTER + size * TIMEOUT_PER_ROW:.0f}, "
            f"innodb_lock_wait_timeout = {BRIEFLY if gives_way else LOCK_TIMEOUT}; BEGIN"
        )

    def commit(self) -> None:
        self._end("COMMIT")

    def _end(self, statement: str) -> None:
        self._gives_way = False
        self._send(f"{_OUTSIDE_TRANSACTIONS}; {statement}")

    def recover(self) -> bool:
        """After an error, return whether it is fit for more."""
        with contextlib.suppress(DriverError):
            if not self.lost:
                self._end("ROLLBACK")
                return True
        return False

    def close(self) -> None:
        with contextlib.suppress(pymysql.Error):  # it is closed already
            self._connection.close()

    # Giving way

    def lock_keys(
        self, table: str, columns: str, keys: Iterable[Any], lock: str, still: Query | None = None
    ) -> list[Any]:
        if not (self._gives_way and lock == WAIT):
            return super().lock_keys(table, columns, keys, lock, still)
        # It asks again and again. In the server's queue it could cost a user a deadlock.
        keys, deadline = list(keys), time.monotonic() + FOR_A_SELECTION
        while (records := self._try_lock(table, columns, keys, still)) is None:
            if time.monotonic() > deadline:
                raise SelectionBusy
            time.sleep(FOR_A_SELECTION / 20)
        return records

    def busy_tasks(self, missed: Collection[str]) -> Set[str]:
        """Also those that another transaction is adding, which only trying to lock them shows."""
        if (free_by_now := self._try_lock("actors_tasks", "id", missed)) is not None:
            return firsts(free_by_now)
        visible = super().busy_tasks(missed)
        return visible | self._being_added([each for each in missed if each not in visible])

    def _being_added(self, ids: list[str]) -> Set[str]:
        if (added_by_now := self._try_lock("actors_tasks", "id", ids)) is not None:
            return firsts(added_by_now)
        if not (half := len(ids) // 2):
            return set(ids)
        return self._being_added(ids[:half]) | self._being_added(ids[half:])

    def _try_lock(
        self, table: str, columns: str, keys: Iterable[Any], still: Query | None = None
    ) -> list[Any] | None:
        try:
            return super().lock_keys(table, columns, keys, _NO_WAIT, still)
        except DriverError as error:
            if error_number(error) not in LOCKED:
                raise
            return None
