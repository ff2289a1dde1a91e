"""The SQL of MySQL and MariaDB. It needs no driver.

All text is UTF-8 in binary columns. So it sorts by code point, and case, accents and trailing
spaces count, whatever the server's character set.

InnoDB locks what a statement passes on its way, not only what it finds. So whatever locks or
changes rows here names them by their keys, in a way that has the server look each one up.
"""

import itertools
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from actors._db.callers.link import DriverError
from actors._db.callers.mysql_drivers import error_number
from actors._db.heads import OTHER_HEADS
from actors._db.mysql.errors import NO_SUCH_TABLE
from actors._db.session import (
    AFTER_SUCCESS,
    Demand,
    Exchanged,
    Head,
    Key,
    Lock,
    Seek,
    Session,
    Success,
    TaskId,
    WriteRefused,
    clauses,
    given_columns,
    names,
)
from actors._db.tables import ATTEMPTS, JOBS, TASKS, AttemptRow, Column, R, Row, Stage, Table, Word

_MAX_BATCH_ROWS = 500
_MAX_BATCH_BYTES = 500_000
MAX_NAME_BYTES = 2000

LOCKS = {Lock.NONE: "", Lock.WAIT: "FOR UPDATE", Lock.SKIP: "FOR UPDATE SKIP LOCKED"}

_QUEUES = {
    "tasks": ("actors_tasks FORCE INDEX (by_wake)", "TRUE", "wake_at", "wake_at"),
    "scheduled": ("actors_jobs FORCE INDEX (by_wake)", "state = 'scheduled'", "wake_at", "wake_at"),
    "ready": ("actors_jobs FORCE INDEX (by_ready)", "state = 'ready'", "ranking, due_at", "due_at"),
    "waitlists": ("actors_waitlists FORCE INDEX (by_turns)", "gate = 0", "ranking", "turn_at"),
}
"""For each kind of head: its index, its condition, the order within a queue, and its time column.
"""


class _Running(Row):
    task_id: str
    added: int
    number: int
    claim: int | None
    plain: bool
    scheduled_for: int
    attempt: int
    started_at: int
    node: str


class MysqlStatements(Session):
    claims_in_sql = False

    known_queues: dict[str, set[int]]

    @abstractmethod
    def _send(self, sql: str) -> list[Any]: ...

    def fetch(self, sql: str, *parameters: object) -> list[Any]:
        if len(sql := _with_literals(sql, parameters)) > 2 * _MAX_BATCH_BYTES:
            self._check_size(len(sql))
        return self._send(sql)

    def _check_size(self, size: int) -> None:
        """Refuse an oversized statement, since the server would hang up without saying why."""
        [(most,)] = self._send("SELECT @@max_allowed_packet")
        if size + 1 >= most:
            raise WriteRefused(
                f"a statement of {size} bytes is too long for the server, whose "
                f"max_allowed_packet is {most}. It must be over twice the size of a task"
            )

    # Tables

    def has_table(self, name: str) -> bool:
        try:
            self.fetch(f"SELECT 1 FROM {name} LIMIT 0")
        except DriverError as error:
            if error_number(error) != NO_SUCH_TABLE:
                raise
            return False
        return True

    def create_tables(self, tables: Iterable[Table[Any]]) -> None:
        """Create the tables that are absent.

        MySQL commits each, so an interrupted call can be repeated.
        """
        for table in tables:
            indexes = {
                each.name: each.columns if each.on_mysql is None else each.on_mysql
                for each in table.indexes
            }
            indexed = {*table.key, *", ".join(indexes.values()).split(", ")}
            parts = [
                f"{each.name} {_type_of(table, each, indexed=each.name in indexed)}"
                for each in table.columns.values()
            ]
            parts.append(f"PRIMARY KEY ({', '.join(table.key)})")
            parts += [
                f"INDEX by_{name} ({columns})" for name, columns in indexes.items() if columns
            ]
            self.execute(
                f"CREATE TABLE IF NOT EXISTS {table.name} ({', '.join(parts)}) "
                "ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
            )

    def rename_tables(self, new_names: dict[str, str]) -> None:
        self.execute(f"RENAME TABLE {', '.join(map(' TO '.join, new_names.items()))}")

    # Rows

    def select(
        self,
        table: Table[R],
        where: str,
        *parameters: object,
        order: str = "",
        limit: int | None = None,
        lock: Lock = Lock.NONE,
    ) -> list[R]:
        where = _with_literals(where, parameters)
        if lock is Lock.NONE or self.latest:
            ending = f"{clauses(order, limit)} {LOCKS[lock] or self.latest}"
            return self.rows(table.row, f"{table.name} WHERE {where} {ending}")
        keys = self.fetch(
            f"SELECT {', '.join(table.key)} FROM {table.name} WHERE {where} {clauses(order, limit)}"
        )
        locked = self._get(table.row, table, keys, f"WHERE {where} {LOCKS[lock]}")
        rows = {table.key_of(row): row for row in locked}
        return [rows[key] for key in keys if key in rows]

    def get_as(
        self, kind: type[R], table: Table[Any], keys: Collection[Key], lock: Lock = Lock.NONE
    ) -> list[R]:
        return self._get(kind, table, keys, LOCKS[lock] or self.latest)

    def _get(self, kind: type[R], table: Table[Any], keys: Iterable[Key], ending: str) -> list[R]:
        sources = _by_keys(table, keys)
        return [row for source in sources for row in self.rows(kind, f"{source} {ending}")]

    def first_of_each(
        self, seek: Seek[R], values: Collection[int], *parameters: object, limit: int, lock: Lock
    ) -> list[R]:
        """Read straight from the index, so that few rows besides the results get locked."""
        # Waiting on the index would also wait for uncommitted inserts.
        if lock is Lock.WAIT and not self.latest:
            found = self.first_of_each(seek, values, *parameters, limit=limit, lock=Lock.NONE)
            return self.get(seek.table, list(map(seek.table.key_of, found)), lock)
        table, index, column, where, order = seek
        rows = f"SELECT {names(table.row)} FROM {table.name} FORCE INDEX (by_{index})"
        rest = f"{_with_literals(where, parameters)} {clauses(order, limit)} {LOCKS[lock]}"
        selects = (f"{rows} WHERE {column} = {value:d} AND {rest}" for value in values)
        return [table.row(*row) for row in self._fetch_all(selects)]

    def _fetch_all(self, selects: Iterable[str]) -> list[Any]:
        found, remaining = [], iter(selects)
        while batch := [f"({each})" for each in itertools.islice(remaining, _MAX_BATCH_ROWS)]:
            found += self.fetch(" UNION ALL ".join(batch))
        return found

    def insert(self, table: Table[R], rows: Sequence[R], ending: str = "") -> None:
        if not rows:
            return
        given = given_columns(table, rows)
        # A BLOB can have no default, so each that may not be null is always written.
        for name, column in table.columns.items():
            if column.kind is str and not column.nullable and name not in given:
                given[name] = [column.default] * len(rows)
        for batch in _batches(zip(*given.values(), strict=True)):
            values = "),(".join(batch)
            self.execute(
                f"INSERT INTO {table.name} ({', '.join(given)}) VALUES ({values}) {ending}"
            )

    def update(self, table: Table[Any], columns: Sequence[str], rows: Sequence[Key]) -> None:
        changes = ", ".join(f"{name} = new_{name}" for name in columns)
        for source in _derived_tables((*table.key, *columns), rows):
            # With an outer join the server starts from the new rows, and looks the others up.
            self.execute(
                f"UPDATE {table.name} FORCE INDEX (PRIMARY) RIGHT JOIN {source} "
                f"ON {_matching(table.key)} SET {changes}"
            )

    def delete(self, table: Table[Any], keys: Collection[Key]) -> None:
        for source in _by_keys(table, keys):
            self.execute(f"DELETE {table.name} FROM {source}")

    def delete_where(self, table: Table[Any], where: str, *parameters: object) -> None:
        keys = f"SELECT {', '.join(table.key)} FROM {table.name} WHERE {where}"
        self.delete(table, self.fetch(keys, *parameters))

    # The busiest path

    def heads(self, now: int) -> list[Head]:
        """Seek to the queue after each known one. Unless one is new, that takes one query."""
        heads: dict[object, Head] = {}
        found: dict[str, set[int]] = {kind: set() for kind in _QUEUES}
        starts = {
            (kind, queue) for kind in _QUEUES for queue in (-1, *self.known_queues.get(kind, ()))
        }
        passed, others = (
            set(starts),
            [f"SELECT 0, singles.* FROM ({_NAMED}{OTHER_HEADS}) AS singles"],
        )
        while starts:
            seeks = [seek for start in starts for seek in _seeks(*start, now)]
            starts = set()
            for queue, kind, route, at, later in self._fetch_all([*others, *seeks]):
                if kind == "later":
                    heads[kind, queue] = Head("ready", route, None, later)
                elif kind in _QUEUES:
                    found[kind].add(queue)
                    starts.add((kind, queue))
                    heads[kind, queue] = Head(kind, route, at, None)
                elif kind:
                    heads[kind, route] = Head(kind, route, at, None)
            starts -= passed
            passed |= starts
            others = []
        self.known_queues.update(found)
        return list(heads.values())

    def exchange(self, successes: Sequence[Success], demand: Demand) -> Exchanged:
        self.begin()
        ids = [(each.task_id,) for each in successes]
        locked = {task.id for task in self.get_as(TaskId, TASKS, ids, Lock.SKIP)}
        keys = [(each.task_id, Stage.OPEN, each.added, each.number) for each in successes]
        held = {
            (job.task_id, job.added, job.number, job.claim): job
            for job in self.get_as(_Running, JOBS, keys, Lock.SKIP)
            if job.plain and job.task_id in locked
        }
        runs = {
            at: _attempt_of(job, success)
            for at, success in enumerate(successes)
            if (job := held.get(success[:4]))
        }
        self.delete(JOBS, [keys[at] for at in runs])
        self.insert(ATTEMPTS, list(runs.values()))
        times = [(run.task_id, run.started_at, run.finished_at) for run in runs.values()]
        for source in _derived_tables(("id", "started_at", "finished_at"), times):
            self.execute(
                "UPDATE actors_tasks FORCE INDEX (PRIMARY) "
                f"RIGHT JOIN {source} ON id = new_id SET {AFTER_SUCCESS.format(run='new_')}"
            )
        self.announce([run.task_id for run in runs.values()])
        return Exchanged([at for at in range(len(successes)) if at not in runs], [])

    # SQL that differs between databases

    def unindexed(self, column: str) -> str:
        return f"CONCAT({column})"

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"({dividend}) DIV {divisor:d}"


_NAMED = "SELECT '' AS kind, NULL AS route, 0 AS at, 0 AS later UNION ALL"


def _attempt_of(job: _Running, success: Success) -> AttemptRow:
    times = job.scheduled_for, job.attempt, job.started_at, success.finished_at
    return AttemptRow(None, *success[:3], *times, "succeeded", job.node, "", success.result)


def _seeks(kind: str, queue: int, now: int) -> Iterator[str]:
    """The head of the first queue after `queue`, and the next job to fall due in `queue`."""
    source, condition, order, time = _QUEUES[kind]
    yield (
        f"SELECT queue, '{kind}', route, {time}, NULL FROM {source} "
        f"WHERE {condition} AND queue > {queue} ORDER BY queue, {order} LIMIT 1"
    )
    if kind == "ready" and queue >= 0:
        yield (
            f"SELECT queue, 'later', route, NULL, due_at FROM {source} WHERE {condition} "
            f"AND queue = {queue} AND ranking = 0 AND due_at > {now} ORDER BY due_at LIMIT 1"
        )


def _type_of(table: Table[Any], column: Column, *, indexed: bool) -> str:
    if table is ATTEMPTS and column.name == "id":
        return "BIGINT NOT NULL AUTO_INCREMENT"
    text = f"VARBINARY({MAX_NAME_BYTES})" if indexed else "LONGBLOB"
    kind = {int: "BIGINT", bool: "TINYINT", Word: "VARBINARY(32)"}.get(column.kind, text)
    if column.nullable:
        return kind
    has_default = column.default is not msgspec.NODEFAULT and column.kind is not str
    return f"{kind} NOT NULL" + (f" DEFAULT {column.default!r}" if has_default else "")


def _literal(value: object) -> str:
    if isinstance(value, str):
        # Without `_binary`, MariaDB silently truncates a literal of 64 KiB or more in a UNION.
        return f"_binary X'{value.encode().hex()}'"
    if isinstance(value, list):
        return f"({','.join(map(_literal, value)) or 'SELECT NULL FROM DUAL WHERE FALSE'})"
    return "NULL" if value is None else f"{value:d}"


def _with_literals(sql: str, parameters: Sequence[object]) -> str:
    values = map(_literal, parameters)
    return re.sub(r"\?", lambda _: next(values), sql) if parameters else sql


def _matching(key: Iterable[str]) -> str:
    return " AND ".join(f"{name} = new_{name}" for name in key)


def _by_keys(table: Table[Any], keys: Iterable[Key]) -> Iterator[str]:
    """Yield FROM clauses for the rows with these keys, sorted to prevent deadlocks."""
    if ordered := sorted(set(map(tuple, keys))):
        key = table.key[: len(ordered[0])]
        for source in _derived_tables(key, ordered):
            yield f"{source} STRAIGHT_JOIN {table.name} FORCE INDEX (PRIMARY) ON {_matching(key)}"


def _derived_tables(columns: Sequence[str], rows: Iterable[Key]) -> Iterator[str]:
    """Yield derived tables that hold these rows, each small enough for one statement."""
    named = ", ".join(f"NULL AS new_{name}" for name in columns)
    for batch in _batches(rows):
        selects = [f"SELECT {named} FROM DUAL WHERE FALSE", *batch]
        yield f"({' UNION ALL SELECT '.join(selects)}) AS given"


def _batches(rows: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for row in rows:
        values = ",".join(map(_literal, row))
        if batch and (len(batch) == _MAX_BATCH_ROWS or size + len(values) > _MAX_BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(values)
        size += len(values)
    if batch:
        yield batch
