"""Statements as MySQL and MariaDB write them, for any driver. They fail with `DriverError`.

InnoDB locks what a statement passes on its way, not only what it finds. So whatever locks or
changes rows here names them by their keys, in a way that has the server look each one up.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from actors.stores._borrowed.link import DriverError
from actors.stores._borrowed.mysql_drivers import error_number
from actors.stores._contract import WriteRefused
from actors.stores._mysql.errors import NO_SUCH_TABLE
from actors.stores._mysql.schema import MAX_ID_BYTES
from actors.stores._sql.session import Query, Session

WAIT = "FOR UPDATE"
SKIP_LOCKED = "FOR UPDATE SKIP LOCKED"

ROWS_AT_ONCE = 500
BYTES_AT_ONCE = 500_000
"""A statement with several rows stays under this, and so under any usual `max_allowed_packet`."""

_KEYS = {
    "actors_tasks": "id",
    "actors_runs": "number",
    "actors_paused_groups": "name",
    "actors_writers": "writer",
}


def literal(value: object) -> str:
    """Text is written in hexadecimal, which means the same in any character set and `sql_mode`."""
    if isinstance(value, str):
        # Without the introducer, MariaDB silently cuts one of 64 KiB or more short in a UNION.
        return f"_binary X'{value.encode().hex()}'"
    return "NULL" if value is None else f"{value:d}"


class MysqlQuery(Query):
    """It has no parameters, since the drivers would only put them into the text themselves."""

    def value(self, value: object) -> str:
        return literal(value)

    def among(self, column: str, items: Iterable[object]) -> str:
        values = ",".join(map(literal, items))
        return f"({column} IN ({values}))" if values else "FALSE"

    among_numbers = among

    def unindexed(self, column: str) -> str:
        return f"CONCAT({column})"

    def as_text(self, column: str) -> str:
        return column

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"({dividend}) DIV {divisor:d}"

    def or_update(self, key: str, changes: Mapping[str, object]) -> str:
        return f"ON DUPLICATE KEY UPDATE {self.assignments(changes)}"


class Statements(Session):
    @abstractmethod
    def _send(self, sql: str) -> list[Any]: ...

    def query(self) -> MysqlQuery:
        return MysqlQuery()

    def fetch(self, sql: str, query: Query | None = None) -> list[Any]:
        if len(sql) > 2 * BYTES_AT_ONCE:
            self._check_size(len(sql))
        return self._send(sql)

    def execute(self, sql: str, query: Query | None = None) -> None:
        self.fetch(sql)

    def _check_size(self, size: int) -> None:
        """The server would hang up."""
        [(most,)] = self._send("SELECT @@max_allowed_packet")
        if size + 1 >= most:
            raise WriteRefused(
                f"a statement of {size} bytes is too long for the server, whose "
                f"max_allowed_packet is {most}. It must be over twice the size of a task"
            )

    def has_table(self, name: str) -> bool:
        try:
            self.fetch(f"SELECT 1 FROM {name} LIMIT 0")
        except DriverError as error:
            if error_number(error) != NO_SUCH_TABLE:
                raise
            return False
        return True

    # Locking

    def select(
        self, table: str, columns: str, query: Query, order: str, limit: int | None, lock: str
    ) -> list[Any]:
        if not lock:
            return super().select(table, columns, query, order, limit, lock)

        def first_keys(count: int | None) -> list[Any]:
            return [key for (key,) in self.select(table, _KEYS[table], query, order, count, "")]

        return lock_first(
            first_keys, lambda keys: self.lock_keys(table, columns, keys, lock, query), limit
        )

    def lock_tasks(self, columns: str, ids: Collection[str], lock: str) -> list[Any]:
        return self.lock_keys("actors_tasks", columns, ids, lock)

    def lock_keys(
        self, table: str, columns: str, keys: Iterable[Any], lock: str, still: Query | None = None
    ) -> list[Any]:
        """In the order of the keys. With `still`, only the rows that match it once they are had."""
        where = (still or self.query()).where
        return [
            record
            for rows in _rows_by_key(table, keys)
            for record in self.fetch(f"SELECT {columns} FROM {rows} {where} {lock}")
        ]

    # Writing

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        if table == "actors_tasks":
            _check_ids(str(row[columns.index("id")]) for row in rows)
        self.insert_rows(table, columns, rows)

    def insert_rows(
        self, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]], ending: str = ""
    ) -> None:
        for batch in _batches(rows):
            values = "),(".join(batch)
            self.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values}) {ending}")

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        names = ", ".join(f"NULL AS {column}" for column in ("id", *columns))
        changes = ", ".join(f"actors_tasks.{column} = edited.{column}" for column in columns)
        for batch in _batches(rows):
            edited = " UNION ALL SELECT ".join([f"SELECT {names}", *batch])
            # An outer join, so that the server starts from the edited rows and looks the others up.
            self.execute(
                f"UPDATE {_by_key('actors_tasks')} RIGHT JOIN ({edited}) AS edited "
                f"ON actors_tasks.id = edited.id SET {changes}"
            )

    def delete_tasks(self, ids: Collection[str]) -> None:
        self.delete_keys("actors_tasks", ids)

    def expire_runs(self, numbers: Collection[int]) -> None:
        for rows in _rows_by_key("actors_runs", numbers):
            self.execute(f"UPDATE {rows} SET expired = 1")

    def delete_runs(self, query: Query, lock: str) -> None:
        runs = self.select("actors_runs", "number", query, "", None, lock)
        self.delete_keys("actors_runs", [number for (number,) in runs])

    def delete_keys(self, table: str, keys: Iterable[Any]) -> None:
        for rows in _rows_by_key(table, keys):
            self.execute(f"DELETE {table} FROM {rows}")


def lock_first(
    first_keys: Callable[[int | None], Sequence[Any]],
    lock: Callable[[Sequence[Any]], list[Any]],
    limit: int | None,
) -> list[Any]:
    """Find keys without locking, and then lock them. In place of any that is lost, try the next."""
    if limit is None:
        return lock(first_keys(None))
    found, tried, misses = list[Any](), set[Any](), 0
    while len(found) < limit:
        # The steps grow, since a user's transaction may have thousands of the first rows.
        step = (limit - len(found)) << (misses // 2)
        keys = [key for key in first_keys(len(tried) + step) if key not in tried][:step]
        records = {record[0]: record for record in lock(keys)}
        found += [records[key] for key in keys if key in records]
        if len(keys) < step:
            break
        tried.update(keys)
        misses += 1
    return found[:limit]


def fits(row_id: str) -> bool:
    return len(row_id.encode()) <= MAX_ID_BYTES


def _check_ids(ids: Iterable[str]) -> None:
    """Without a strict `sql_mode`, the server would cut them short."""
    for each in ids:
        if not fits(each):
            raise WriteRefused(f"the key {each[:60]!r}... has more than {MAX_ID_BYTES} bytes")


def _by_key(table: str) -> str:
    return f"{table} FORCE INDEX (PRIMARY)"


def _rows_by_key(table: str, keys: Iterable[Any]) -> Iterator[str]:
    """Joins that give these rows, some at a time. For IN, a small table would be scanned whole."""
    for first, *others in _batches([key] for key in sorted(set(keys))):
        wanted = " UNION ALL SELECT ".join([f"SELECT {first} AS wanted_key", *others])
        yield f"({wanted}) AS wanted STRAIGHT_JOIN {_by_key(table)} ON {_KEYS[table]} = wanted_key"


def _batches(rows: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    """The rows as lists of literals, as many at a time as suit one statement."""
    batch, size = list[str](), 0
    for row in rows:
        values = ",".join(map(literal, row))
        if batch and (len(batch) == ROWS_AT_ONCE or size + len(values) > BYTES_AT_ONCE):
            yield batch
            batch, size = [], 0
        batch.append(values)
        size += len(values)
    if batch:
        yield batch
