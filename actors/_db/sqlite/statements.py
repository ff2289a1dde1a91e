"""The SQL of SQLite.

Python's driver gives up the GIL for every row, and beside busy threads takes long to get it back.
So a batch of rows goes in as one JSON value, and comes out as one.
"""

import functools
import re
import sqlite3
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from actors._db.callers.link import DriverError
from actors._db.heads import HEADS
from actors._db.session import (
    Claimed,
    Demand,
    Head,
    Key,
    Lock,
    Session,
    Success,
    clauses,
    column_definitions,
    given_columns,
    index_statements,
    to_json,
)
from actors._db.tables import FORMAT, JOBS, TASKS, JobRow, R, Row, Table, TaskRow, Word, columns_of
from actors._tasks.packing import Packed

_TYPES: dict[object, str] = {
    int: "BIGINT",
    bool: "INTEGER",
    str: "TEXT",
    Word: "TEXT",
    Packed: "TEXT",
}

_BEST_READY = """
SELECT jobs.rowid FROM json_each(:queues) AS wanted CROSS JOIN actors_jobs AS jobs
WHERE jobs.rowid IN (
    SELECT rowid FROM actors_jobs INDEXED BY actors_jobs_ready
    WHERE state = 'ready' AND queue = json_extract(wanted.value, '$[0]')
    AND (ranking, due_at) <= (json_extract(wanted.value, '$[2]'), :due_by) AND due_at <= :due_by
    ORDER BY ranking, due_at, added LIMIT :most
)
AND json_extract(wanted.value, '$[1]') NOT IN (
    SELECT name FROM actors_groups WHERE pause IS NOT NULL
)
ORDER BY ranking, due_at, added, number LIMIT :most
"""

_START = f"""
UPDATE actors_jobs SET state = 'running', attempt = attempt + 1,
    holder = :holder, claim = :claim, node = :node, started_at = :now
WHERE rowid IN ({_BEST_READY})
"""

_STARTED = """(
SELECT task_id, jobs.added, number, scheduled_for, due_at, ranking, jobs.queue, attempt, retries,
    keeps_result, plain, trace, failures, tasks.definition, tasks.data, tasks.state
FROM actors_jobs AS jobs INDEXED BY actors_jobs_running
CROSS JOIN actors_tasks AS tasks ON tasks.id = task_id
WHERE jobs.state = 'running' AND holder = ? AND claim = ?
)"""

_SUCCESSES = """
SELECT key AS place, {} FROM json_each(?)
""".format(
    ", ".join(
        f"json_extract(value, '$[{at}]') AS {name}"
        for at, name in enumerate(Success.__struct_fields__)
    )
)

_UNFENCED = f"""
SELECT json_group_array(place) FROM ({_SUCCESSES}) AS ended WHERE NOT EXISTS (
    SELECT 1 FROM actors_jobs WHERE task_id = ended.task_id AND stage = 0 AND added = ended.added
    AND number = ended.number AND claim = ended.claim AND plain
)
"""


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
        if not keys:
            return []
        return self._load(kind, table, _by_keys(table, len(next(iter(keys)))), list(keys))

    def first_of_each(
        self,
        table: Table[R],
        index: str,
        column: str,
        values: Collection[int],
        where: str,
        *parameters: object,
        order: str,
        limit: int,
        lock: Lock = Lock.NONE,
    ) -> list[R]:
        source = f"""
            (SELECT value AS wanted FROM json_each(?)) CROSS JOIN {table.name}
            WHERE {table.name}.rowid IN (
                SELECT rowid FROM {table.name} INDEXED BY {table.name}_{index}
                WHERE {column} = wanted AND {where} ORDER BY {order} LIMIT ?
            )"""
        return (
            self._load(table.row, table, source, list(values), *parameters, limit) if values else []
        )

    def _load(self, kind: type[R], table: Table[Any], source: str, *parameters: object) -> list[R]:
        return self.rows(kind, source, *parameters)

    def insert(self, table: Table[R], rows: Sequence[R]) -> None:
        if len(rows) == 1:
            self._insert_one("INSERT", table, rows[0])
        elif rows:
            given = given_columns(table, rows)
            values = to_json(list(zip(*given.values(), strict=True)))
            self._send(_insert(table, tuple(given)), [values])

    def _insert_one(self, verb: str, table: Table[R], row: R, ending: str = "") -> list[Any]:
        given = {
            name: value
            for name, default, value in zip(
                table.columns, _defaults(table), msgspec.structs.astuple(row), strict=True
            )
            if value != default
        }
        sql = _insert_values(verb, table, tuple(given), ending)
        return self._send(sql, tuple(given.values()))

    def update(self, table: Table[Any], columns: Sequence[str], rows: Sequence[Key]) -> None:
        if rows:
            self._send(_update(table, tuple(columns)), [to_json(rows)])

    def delete(self, table: Table[Any], keys: Collection[Key]) -> None:
        if keys:
            rows = f"SELECT {table.name}.rowid FROM {_by_keys(table, len(next(iter(keys))))}"
            self.execute(f"DELETE FROM {table.name} WHERE rowid IN ({rows})", list(keys))

    # Locks and news

    def busy_tasks(self, missed: list[str]) -> Collection[str]:
        return ()

    def announce(self, ids: Collection[str] | None) -> None:
        self.execute("UPDATE actors_meta SET revision = revision + 1")

    # The busiest path

    def add_new(self, task: TaskRow, job: JobRow | None) -> bool:
        self.begin()
        if not (self._is_current() and self._insert_one("INSERT OR IGNORE", TASKS, task, _ID)):
            return False
        if job is not None:
            self._insert_one("INSERT", JOBS, job)
        self.announce([task.id])
        return True

    def _is_current(self) -> bool:
        return self._send("SELECT format FROM actors_meta", ()) == [(FORMAT,)]

    def heads(self, now: int) -> list[Head]:
        return self.rows(Head, HEADS, now)

    def _unfenced(self, successes: Sequence[Success]) -> Collection[int]:
        return set(msgspec.json.decode(self._send(_UNFENCED, [to_json(successes)])[0][0]))

    def _claim(self, demand: Demand) -> list[Claimed]:
        self._send(_START, demand._asdict() | {"queues": to_json(demand.queues)})
        return self.rows(Claimed, _STARTED, demand.holder, demand.claim)


_ID = "RETURNING id"


@functools.lru_cache(maxsize=1024)
def _with_lists(sql: str) -> str:
    return re.sub(r"\bIN \?", "IN (SELECT value FROM json_each(?))", sql)


@functools.lru_cache(maxsize=1024)
def _as_one_value(kind: type[Row], source: str) -> str:
    """The casts keep one damaged value from failing every query that comes across its row."""
    columns = columns_of(kind)
    values = ", ".join(f"CAST({each.name} AS {_TYPES[each.kind]})" for each in columns)
    selected = ", ".join(each.name for each in columns)
    return f"SELECT json_group_array(json_array({values})) FROM (SELECT {selected} FROM {source})"


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind], strict=False)


@functools.cache
def _defaults(table: Table[Any]) -> tuple[object, ...]:
    return tuple(None if each.nullable else each.default for each in table.columns.values())


def _extracted(columns: Iterable[str]) -> str:
    values = (f"json_extract(value, '$[{at}]') AS new_{name}" for at, name in enumerate(columns))
    return f"(SELECT {', '.join(values)} FROM json_each(?))"


def _matching(key: Iterable[str]) -> str:
    return " AND ".join(f"{name} = new_{name}" for name in key)


@functools.cache
def _by_keys(table: Table[Any], length: int) -> str:
    key = table.key[:length]
    return f"{_extracted(key)} CROSS JOIN {table.name} ON {_matching(key)}"


@functools.lru_cache(maxsize=256)
def _insert(table: Table[Any], columns: tuple[str, ...]) -> str:
    return f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT * FROM {_extracted(columns)}"


@functools.lru_cache(maxsize=256)
def _insert_values(verb: str, table: Table[Any], columns: tuple[str, ...], ending: str) -> str:
    marks = ", ".join("?" * len(columns))
    return f"{verb} INTO {table.name} ({', '.join(columns)}) VALUES ({marks}) {ending}"


@functools.lru_cache(maxsize=256)
def _update(table: Table[Any], columns: tuple[str, ...]) -> str:
    changes = ", ".join(f"{name} = new_{name}" for name in columns)
    rows = _extracted((*table.key, *columns))
    return f"UPDATE {table.name} SET {changes} FROM {rows} WHERE {_matching(table.key)}"
