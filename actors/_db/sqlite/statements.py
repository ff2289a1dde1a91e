"""The SQL of SQLite.

Python's driver gives up the GIL for every row, and beside busy threads takes long to get it back.
So a batch of rows goes in as one VALUES clause, and comes out as one JSON value.

SQLite compiles a statement anew for each value of a bare parameter that might change its plan, as
in a LIMIT or beside a partial index. A unary plus prevents that.
"""

import functools
import itertools
import operator
import re
import sqlite3
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from actors._db.callers.link import DriverError
from actors._db.heads import heads_query
from actors._db.session import (
    AFTER_SUCCESS,
    Claimed,
    Demand,
    Exchanged,
    Head,
    Key,
    Lock,
    Seek,
    Session,
    Success,
    clauses,
    column_definitions,
    given_columns,
    index_statements,
    to_json,
)
from actors._db.tables import (
    FORMAT,
    JOBS,
    TASKS,
    Column,
    JobRow,
    R,
    Row,
    Table,
    TaskRow,
    Word,
    columns_of,
)
from actors._model.times import ALWAYS, NEVER
from actors._tasks.packing import Packed

_TYPES: dict[object, str] = {
    int: "BIGINT",
    bool: "INTEGER",
    str: "TEXT",
    Word: "TEXT",
    Packed: "TEXT",
}

_HEADS = heads_query("rowid")

_BEST_READY = """
SELECT jobs.rowid FROM json_each(:queues) AS wanted CROSS JOIN actors_jobs AS jobs
WHERE jobs.rowid IN (
    SELECT rowid FROM actors_jobs INDEXED BY actors_jobs_ready
    WHERE state = 'ready' AND queue = json_extract(wanted.value, '$[0]')
    AND (ranking, due_at) <= (json_extract(wanted.value, '$[2]'), :due_by) AND due_at <= :due_by
    ORDER BY ranking, due_at, added LIMIT +:most
)
AND json_extract(wanted.value, '$[1]') NOT IN (
    SELECT name FROM actors_groups WHERE pause IS NOT NULL
)
ORDER BY ranking, due_at, added, number LIMIT +:most
"""

_START = f"""
UPDATE actors_jobs SET state = 'running', attempt = attempt + 1,
    holder = :holder, claim = :claim, node = :node, started_at = :now
WHERE rowid IN ({_BEST_READY})
"""

_STARTED = """(
SELECT task_id, jobs.added, number, scheduled_for, due_at, ranking, jobs.queue, attempt, retries,
    keeps_result, plain, headers, jobs.parent, jobs.actor, coalesce(failures, 0) AS failures,
    tasks.definition, tasks.data, tasks.state
FROM actors_jobs AS jobs INDEXED BY actors_jobs_running
LEFT JOIN actors_tasks AS tasks ON tasks.id = task_id
WHERE jobs.state = 'running' AND claim = ?
)"""

GIVEN = "<given>"
"""Stands in a statement for a table of the rows that `_in_batches` binds."""

BATCH = 128

_RECORD = f"""
INSERT INTO actors_attempts (
    task_id, added, number, scheduled_for, attempt, started_at, finished_at, node, result,
    outcome, ending
)
SELECT task_id, added, number, scheduled_for, attempt, started_at, new_finished_at, node,
    new_result, 'succeeded', ''
FROM {GIVEN} CROSS JOIN actors_jobs ON task_id = new_task_id AND stage = 0 AND added = new_added
    AND number = new_number AND claim = new_claim AND plain
"""

_UPDATE_TASKS = f"""
UPDATE actors_tasks SET {AFTER_SUCCESS.format(run="run.")}
FROM actors_attempts AS run WHERE run.id > ? AND actors_tasks.id = +task_id
"""

_DELETE_JOBS = """
DELETE FROM actors_jobs WHERE rowid IN (
    SELECT job.rowid FROM actors_attempts AS run CROSS JOIN actors_jobs AS job
    ON job.task_id = run.task_id AND stage = 0 AND job.added = run.added AND job.number = run.number
    WHERE run.id > ?
)
"""

_MAY_ADD = "SELECT format, EXISTS (SELECT 1 FROM actors_tasks WHERE id = ?) FROM actors_meta"
_LAST_ATTEMPT = "SELECT coalesce(max(id), 0) FROM actors_attempts"


class SqliteSession(Session):
    """SQLite has one writer at a time, so no statement here needs a lock of its own."""

    errors = (sqlite3.Error, OSError, DriverError)

    @abstractmethod
    def _send(self, sql: str, parameters: Any) -> list[Any]: ...

    def fetch(self, sql: str, *parameters: object) -> list[Any]:
        values = [to_json(each) if type(each) is list else each for each in parameters]
        return self._send(_with_lists(sql), values)

    def rows(self, kind: type[R], source: str, *parameters: object) -> list[R]:
        [(text,)] = self.fetch(_as_one_value(kind, source), *parameters)
        found: list[R] = _decoder(kind).decode(text)
        return found

    # Tables

    def has_table(self, name: str) -> bool:
        return bool(self.fetch("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def create_tables(self, tables: Iterable[Table[Any]]) -> None:
        for table in tables:
            columns = column_definitions(table, _TYPES, "INTEGER PRIMARY KEY")
            self.execute(f"CREATE TABLE {table.name} ({', '.join(columns)})")
            for statement in index_statements(table):
                self.execute(statement)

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
        source = f"{table.name} WHERE {where} {clauses(order, None)} LIMIT ?"
        return self._load(table.row, table, source, *parameters, -1 if limit is None else limit)

    def get_as(
        self, kind: type[R], table: Table[Any], keys: Collection[Key], lock: Lock = Lock.NONE
    ) -> list[R]:
        key = table.key[: len(first := next(iter(keys), ()))]
        if len(keys) == 1:
            return self._load(kind, table, f"{table.name} WHERE {_key_condition(key)}", *first)
        batches = _in_batches(_by_keys(table, key), key, list(keys))
        return [row for sql, values in batches for row in self._load(kind, table, sql, *values)]

    def first_of_each(
        self, seek: Seek[R], values: Collection[int], *parameters: object, limit: int, lock: Lock
    ) -> list[R]:
        table, index, column, where, order = seek
        source = f"""
            (SELECT value AS wanted FROM json_each(?)) CROSS JOIN {table.name}
            WHERE {table.name}.rowid IN (
                SELECT rowid FROM {table.name} INDEXED BY {table.name}_{index}
                WHERE {column} = wanted AND {where} AND {_has_whole_key(table)}
                ORDER BY {order} LIMIT ?
            )"""
        return (
            self._load(table.row, table, source, list(values), *parameters, limit) if values else []
        )

    def _load(self, kind: type[R], table: Table[Any], source: str, *parameters: object) -> list[R]:
        return self.rows(kind, source, *parameters)

    def insert(self, table: Table[R], rows: Sequence[R]) -> None:
        if len(rows) == 1:
            self._insert_one(table, rows[0])
        elif rows:
            given = given_columns(table, rows)
            sql = f"INSERT INTO {table.name} ({', '.join(given)}) SELECT * FROM {GIVEN}"
            self._send_rows(sql, tuple(given), list(zip(*given.values(), strict=True)))

    def _insert_one(self, table: Table[R], row: R) -> None:
        values = msgspec.structs.astuple(row)
        given = tuple(map(operator.ne, values, _defaults(table)))
        self._send(_insert_values(table, given), tuple(itertools.compress(values, given)))

    def update(self, table: Table[Any], columns: Sequence[str], rows: Sequence[Key]) -> None:
        one, many = _updates(table, tuple(columns))
        if len(rows) == 1:
            self._send(one, (*rows[0][len(table.key) :], *rows[0][: len(table.key)]))
        else:
            self._send_rows(many, (*table.key, *columns), rows)

    def delete(self, table: Table[Any], keys: Collection[Key]) -> None:
        key = table.key[: len(first := next(iter(keys), ()))]
        if len(keys) == 1:
            self._send(f"DELETE FROM {table.name} WHERE {_key_condition(key)}", first)
        elif keys:
            rows = f"SELECT {table.name}.rowid FROM {_by_keys(table, key)}"
            self._send_rows(f"DELETE FROM {table.name} WHERE rowid IN ({rows})", key, list(keys))

    def _send_rows(self, sql: str, columns: tuple[str, ...], rows: Sequence[Key]) -> None:
        for statement, values in _in_batches(sql, columns, rows):
            self._send(statement, values)

    # Locks and notifications

    def busy_tasks(self, missed: list[str]) -> Collection[str]:
        return ()

    def announce(self, ids: Collection[str] | None) -> None:
        self.execute("UPDATE actors_meta SET revision = revision + 1")

    # The busiest path

    def add_new(self, task: TaskRow, job: JobRow | None) -> bool:
        self.begin()
        if self._send(_MAY_ADD, (task.id,)) != [(FORMAT, 0)]:
            return False
        self._insert_one(TASKS, task)
        if job is not None:
            self._insert_one(JOBS, job)
        self.announce([task.id])
        return True

    def heads(self, now: int) -> list[Head]:
        return self.rows(Head, _HEADS, now)

    def exchange(self, successes: Sequence[Success], demand: Demand) -> Exchanged:
        self.begin()
        missed = self._record(successes) if successes else ()
        return Exchanged(missed, self._claim(demand) if demand.most else [])

    def _record(self, successes: Sequence[Success]) -> Collection[int]:
        [before] = self._send(_LAST_ATTEMPT, ())
        self._send_rows(_RECORD, Success._fields[:6], [each[:6] for each in successes])
        self._send(_UPDATE_TASKS, before)
        self._send(_DELETE_JOBS, before)
        missed: Collection[int] = ()
        if self._send("SELECT changes()", ())[0][0] < len(successes):
            sql = "SELECT task_id, added, number, finished_at FROM actors_attempts WHERE id > ?"
            found = set(self._send(sql, before))
            runs = ((each.task_id, each.added, each.number, each.finished_at) for each in successes)
            missed = {at for at, run in enumerate(runs) if run not in found}
        self.announce(None)
        return missed

    def _claim(self, demand: Demand) -> list[Claimed]:
        self._send(_START, demand._asdict() | {"queues": to_json(demand.queues)})
        return self.rows(Claimed, _STARTED, demand.claim)


@functools.lru_cache(maxsize=1024)
def _with_lists(sql: str) -> str:
    sql = sql.replace("LIMIT ?", "LIMIT +?")
    return re.sub(r"\bIN \?", "IN (SELECT value FROM json_each(?))", sql)


@functools.lru_cache(maxsize=1024)
def _as_one_value(kind: type[Row], source: str) -> str:
    """Return a query that gives all the rows as one JSON value.

    Its casts keep one damaged value from failing every query that reads its row.
    """
    columns = columns_of(kind)
    values = ", ".join(map(_cast_column, columns))
    selected = ", ".join(each.name for each in columns)
    return f"SELECT json_group_array(json_array({values})) FROM (SELECT {selected} FROM {source})"


def _cast_column(column: Column) -> str:
    value = f"CAST({column.name} AS {_TYPES[column.kind]})"
    if column.name == "scheduled_for":  # Runs and events make a datetime of it.
        return f"max({ALWAYS}, min({value}, {NEVER}))"
    return f"{value} <> 0" if column.kind is bool else value


@functools.cache
def _has_whole_key(table: Table[Any]) -> str:
    """Return a condition that skips rows with a damaged number in their key.

    A cast would hide the damage on reading, but a write would then miss the row.
    """
    numbers = [name for name in table.key if table.columns[name].kind is int]
    return " AND ".join(f"typeof({name}) = 'integer'" for name in numbers) or "TRUE"


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind], strict=False)


@functools.cache
def _defaults(table: Table[Any]) -> tuple[object, ...]:
    return tuple(None if each.nullable else each.default for each in table.columns.values())


def _in_batches(
    sql: str, columns: tuple[str, ...], rows: Sequence[Key]
) -> Iterator[tuple[str, list[object]]]:
    """Yield statements with their values.

    Batches are padded to a power of two, so that few statements have to be compiled.
    """
    for first in range(0, len(rows), BATCH):
        count = len(batch := rows[first : first + BATCH])
        size = 1 << (count - 1).bit_length()
        padding = [0] * ((size - count) * len(columns))
        yield _with_values(sql, columns, size), [*itertools.chain(*batch), *padding, count]


@functools.lru_cache(maxsize=512)
def _with_values(sql: str, columns: tuple[str, ...], size: int) -> str:
    named = ", ".join(f"column{at} AS new_{name}" for at, name in enumerate(columns, 1))
    rows = ", ".join([f"({', '.join('?' * len(columns))})"] * size)
    return sql.replace(GIVEN, f"(SELECT {named} FROM (VALUES {rows}) LIMIT +?)")


def _matching(key: Iterable[str]) -> str:
    return " AND ".join(f"{name} = new_{name}" for name in key)


@functools.cache
def _key_condition(key: tuple[str, ...]) -> str:
    """Return a condition for one key. A table of values would cost more than the single row."""
    return " AND ".join(f"{name} = +?" for name in key)


@functools.lru_cache(maxsize=256)
def _updates(table: Table[Any], columns: tuple[str, ...]) -> tuple[str, str]:
    """The statement for one row, and the statement for many."""
    bound = ", ".join(f"{name} = ?" for name in columns)
    given = ", ".join(f"{name} = new_{name}" for name in columns)
    return (
        f"UPDATE {table.name} SET {bound} WHERE {_key_condition(table.key)}",
        f"UPDATE {table.name} SET {given} FROM {GIVEN} WHERE {_matching(table.key)}",
    )


def _by_keys(table: Table[Any], key: tuple[str, ...]) -> str:
    return f"{GIVEN} CROSS JOIN {table.name} ON {_matching(key)}"


@functools.lru_cache(maxsize=256)
def _insert_values(table: Table[Any], given: tuple[bool, ...]) -> str:
    columns = ", ".join(itertools.compress(table.columns, given))
    return f"INSERT INTO {table.name} ({columns}) VALUES ({', '.join('?' * sum(given))})"
