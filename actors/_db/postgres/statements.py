"""The SQL of PostgreSQL. It needs no driver.

Every parameter travels as text and is cast by the statement, so all drivers treat it alike.
"""

import functools
import json
import re
import time
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec.structs import astuple

from actors._db.clock import ServerClock
from actors._db.heads import heads_query
from actors._db.session import (
    AFTER_SUCCESS,
    Busy,
    Claimed,
    Demand,
    Head,
    Key,
    Lock,
    Seek,
    Session,
    Success,
    TimedOut,
    WriteRefused,
    clauses,
    column_definitions,
    given_columns,
    index_statements,
    to_json,
)
from actors._db.tables import FORMAT, JOBS, STEPS, TASKS, JobRow, R, StepRow, Table, TaskRow, Word
from actors._errors import StoreError
from actors._tasks.packing import Packed

CHANNEL = "actors"
MAX_NOTICE_BYTES = 7000  # The server's limit is 8000 bytes.
SECONDS_NOW = "extract(epoch FROM clock_timestamp())::float8"
SCHEMA_LOCK = f"pg_advisory_xact_lock({int.from_bytes(b'actors')})"
LIMITS_LOCK = "pg_advisory_xact_lock('actors_limits'::regclass::oid::int, 0)"

LOCK_NOT_AVAILABLE = "55P03"
_REFUSALS = ("09", "22", "23", "27", "2F", "38", "39", "44", "54", "P0")
"""The classes of SQLSTATE for bad data, constraints, triggers and limits of size."""

_TYPES: dict[object, str] = {
    int: "BIGINT",
    bool: "BOOLEAN",
    str: 'TEXT COLLATE "C"',
    Word: "TEXT",
    Packed: "TEXT",
}
_CASTS = {int: "::bigint", bool: "::boolean"}
_LOCKS = {Lock.NONE: "", Lock.WAIT: "FOR UPDATE", Lock.SKIP: "FOR UPDATE SKIP LOCKED"}

# The statement passes over a task that is locked. It locks no job that has ended, because whoever
# changes a running job has locked its task. `_matching` explains the arrays of one element.
_EXCHANGE = f"""
WITH ended AS MATERIALIZED (
    SELECT place - 1 AS place, value ->> 0 AS ended_id, (value -> 1)::bigint AS ended_added,
        (value -> 2)::bigint AS ended_number, (value -> 3)::bigint AS ended_claim,
        (value -> 4)::bigint AS finished_at, value ->> 5 AS result, 0::bigint AS ended_stage
    FROM jsonb_array_elements(?::jsonb) WITH ORDINALITY AS successes (value, place),
    LATERAL (SELECT FROM actors_tasks WHERE id = value ->> 0 FOR UPDATE SKIP LOCKED) AS task
),
done AS (
    DELETE FROM actors_jobs USING ended
    WHERE task_id = ANY (ARRAY[ended_id]) AND stage = ended_stage
    AND added = ended_added AND number = ended_number AND claim = ended_claim AND plain
    RETURNING place, task_id, added, number, scheduled_for, attempt, started_at, finished_at, node,
        result
),
recorded AS (
    INSERT INTO actors_attempts (
        task_id, added, number, scheduled_for, attempt, started_at, finished_at, node, result,
        outcome, ending
    )
    SELECT task_id, added, number, scheduled_for, attempt, started_at, finished_at, node, result,
        'succeeded', ''
    FROM done
),
updated AS (
    UPDATE actors_tasks SET {AFTER_SUCCESS.format(run="done.")}
    FROM done WHERE id = ANY (ARRAY[done.task_id])
),
best AS MATERIALIZED (
    SELECT job.ctid FROM jsonb_array_elements(?::jsonb) AS wanted, LATERAL (
        SELECT ctid, ranking, due_at, added FROM actors_jobs
        WHERE state = 'ready' AND queue = (wanted.value ->> 0)::bigint
        AND (ranking, due_at, added) >= (?, ?, ?)
        AND (ranking, due_at) <= ((wanted.value ->> 2)::bigint, ?) AND due_at <= ?
        ORDER BY ranking, due_at, added LIMIT ? FOR UPDATE SKIP LOCKED
    ) AS job
    WHERE NOT EXISTS (
        SELECT FROM actors_groups WHERE name = wanted.value ->> 1 AND pause IS NOT NULL
    )
    AND (SELECT format FROM actors_meta) = {FORMAT}
    ORDER BY ranking, due_at, added LIMIT ?
),
started AS (
    UPDATE actors_jobs SET state = 'running', attempt = attempt + 1,
        holder = ?, claim = ?, node = ?, started_at = ?
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM best))
    RETURNING task_id, added, number, scheduled_for, due_at, ranking, queue, attempt, retries,
        keeps_result, plain, trace, parent, actor
),
summary AS MATERIALIZED (
    SELECT (SELECT json_agg(place)::text FROM done),
        (SELECT pg_notify('{CHANNEL}', notice)::text FROM (SELECT ? AS notice) AS news
         WHERE notice IS NOT NULL)
)
SELECT summary.json_agg, claimed.* FROM summary LEFT JOIN (
    SELECT started.*, failures, definition, data, state
    FROM started JOIN actors_tasks ON id = ANY (ARRAY[task_id])
) AS claimed ON TRUE
"""

_HEADS = heads_query("ctid")
_NO_DEMAND = Demand((), 0, (0, 0, 0), 0, "", 0, "", 0)


def error_class(sqlstate: str | None) -> type[StoreError]:
    if sqlstate == LOCK_NOT_AVAILABLE:
        return Busy
    if sqlstate == "57014":  # The statement was cancelled, as by statement_timeout.
        return TimedOut
    return WriteRefused if (sqlstate or "").startswith(_REFUSALS) else StoreError


class PostgresStatements(Session):
    clock: ServerClock
    sender: str | None  # Marks this process's notices. With `None`, it sends none.
    add_settings = "NULL"
    added_in: str | None = None  # The id of the transaction that `add_new` has last run in.

    @abstractmethod
    def _send(self, sql: str, parameters: Sequence[str]) -> list[Any]: ...

    def fetch(self, sql: str, *parameters: object) -> list[Any]:
        return self._send(*numbered(sql, parameters))

    # Tables

    def has_table(self, name: str) -> bool:
        # The cache behind to_regclass may miss a table that was made while this waited for a lock.
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = ANY (current_schemas(false))"
        return bool(self.fetch(f"{sql} AND tablename = ?", name))

    def create_tables(self, tables: Iterable[Table[Any]]) -> None:
        statements = []
        for table in tables:
            identity = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"
            columns = ", ".join(column_definitions(table, _TYPES, identity))
            statements += [f"CREATE TABLE {table.name} ({columns})", *index_statements(table)]
        self.execute("; ".join(statements))

    def continue_numbering(self) -> None:
        self.fetch(
            "SELECT setval(pg_get_serial_sequence('actors_attempts', 'id'), max(id)) "
            "FROM actors_attempts"
        )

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
        source = f"{table.name} WHERE {where} {clauses(order, limit)} {_LOCKS[lock]}"
        return self.rows(table.row, source, *parameters)

    def get_as(
        self, kind: type[R], table: Table[Any], keys: Collection[Key], lock: Lock = Lock.NONE
    ) -> list[R]:
        if not keys:
            return []
        # In the order of the keys, so that two transactions that wait do not deadlock.
        key, ordered = table.key[: len(next(iter(keys)))], sorted(map(tuple, keys))
        found = f"SELECT * FROM {table.name} WHERE {_matching(key)} OFFSET 0 {_LOCKS[lock]}"
        source = f"{_unpacked(table, key)}, LATERAL ({found}) AS found"
        return self.rows(kind, source, to_json(ordered))

    def first_of_each(
        self, seek: Seek[R], values: Collection[int], *parameters: object, limit: int, lock: Lock
    ) -> list[R]:
        table, _, column, where, order = seek
        source = f"""
            json_array_elements_text(?::json) AS each_value (wanted), LATERAL (
                SELECT * FROM {table.name} WHERE {column} = wanted::bigint AND {where}
                ORDER BY {order} LIMIT ? {_LOCKS[lock]}
            ) AS found"""
        if not values:
            return []
        return self.rows(table.row, source, to_json(list(values)), *parameters, limit)

    def insert(self, table: Table[R], rows: Sequence[R]) -> None:
        if rows:
            self.execute(*_insert(table, rows))

    def update(self, table: Table[Any], columns: Sequence[str], rows: Sequence[Key]) -> None:
        if rows:
            changes = ", ".join(f"{name} = new_{name}" for name in columns)
            source = _unpacked(table, (*table.key, *columns))
            self.execute(
                f"UPDATE {table.name} SET {changes} FROM {source} WHERE {_matching(table.key)}",
                to_json(rows),
            )

    def delete(self, table: Table[Any], keys: Collection[Key]) -> None:
        if keys:
            key = table.key[: len(next(iter(keys)))]
            self.execute(
                f"DELETE FROM {table.name} USING {_unpacked(table, key)} WHERE {_matching(key)}",
                to_json(list(keys)),
            )

    # News

    def announce(self, ids: Collection[str] | None) -> None:
        if notice := self._notice(ids):
            self.execute(f"SELECT pg_notify('{CHANNEL}', ?)", notice)

    def _notice(self, ids: Collection[str] | None) -> str | None:
        if self.sender is None or (ids is not None and not ids):
            return None
        notice = json.dumps([self.sender, None if ids is None else list(ids)])
        return notice if len(notice) <= MAX_NOTICE_BYTES else json.dumps([self.sender, None])

    # The busiest path

    def add_new(self, task: TaskRow, job: JobRow | None) -> bool:
        """One statement, which also reads the server's clock for the next call."""
        insert_task, task_row = _insert(TASKS, [task])
        insert_job, job_row = ("SELECT FROM (SELECT ?) AS no_job", "")
        if job is not None:
            insert_job, job_row = _insert(JOBS, [job])
        sent = time.monotonic()
        [(added, seconds, self.added_in, _)] = self.fetch(
            f"""
            WITH task AS (
                {insert_task}, (SELECT {self.add_settings} OFFSET 0) AS settings
                WHERE (SELECT format FROM actors_meta) = {FORMAT}
                ON CONFLICT (id) DO NOTHING RETURNING id
            ), job AS ({insert_job}, task)
            SELECT EXISTS (SELECT FROM task), {SECONDS_NOW}, pg_current_xact_id()::text,
                (SELECT pg_notify('{CHANNEL}', notice)::text FROM task, (SELECT ? AS notice) AS news
                 WHERE notice IS NOT NULL)
            """,
            task_row,
            job_row,
            self._notice([task.id]),
        )
        self.clock.note(seconds, sent)
        return bool(added)

    def heads(self, now: int) -> list[Head]:
        return self.rows(Head, _HEADS, now)

    def exchange(
        self, successes: Sequence[Success], demand: Demand | None
    ) -> tuple[Collection[int], list[Claimed]]:
        """One statement that needs no transaction, so a node that freezes holds no lock."""
        d = demand or _NO_DEMAND
        rows = self.fetch(
            _EXCHANGE,
            *(to_json(successes), to_json(d.queues), *d.after, d.due_by, d.due_by),
            *(d.most, d.most, d.holder, d.claim, d.node, d.now),
            self._notice([each.task_id for each in successes if each.result is not None]),
        )
        missed = set(range(len(successes))).difference(json.loads(rows[0][0] or "[]"))
        return missed, [Claimed(*row[1:]) for row in rows if row[1] is not None]

    def replace(self, table: Table[R], rows: Sequence[R]) -> None:
        if rows:
            self.execute(_replace(table, _unpacked(table, tuple(table.columns))), to_json(rows))

    def save_steps(self, steps: Sequence[tuple[int, StepRow]]) -> Collection[int]:
        """One statement that needs no transaction. The lock keeps a takeover from passing it."""
        held = """(
            SELECT element FROM jsonb_array_elements(?::jsonb) AS element, LATERAL (
                SELECT FROM actors_jobs WHERE task_id = ANY (ARRAY[element ->> 0]) AND stage = 0
                AND added = (element -> 1)::bigint AND number = (element -> 2)::bigint
                AND claim = (element -> -1)::bigint FOR SHARE SKIP LOCKED
            ) AS job
        ) AS held"""
        source = _unpacked(STEPS, tuple(STEPS.columns), held)
        saved = self.fetch(
            f"{_replace(STEPS, source)} RETURNING {', '.join(STEPS.key)}",
            to_json([(*astuple(step), claim) for claim, step in steps]),
        )
        keys = set(map(tuple, saved))
        return {at for at, (_, step) in enumerate(steps) if STEPS.key_of(step) not in keys}


def numbered(sql: str, parameters: Sequence[object]) -> tuple[str, list[str]]:
    """The statement with the server's own placeholders, and its parameters as text."""
    kinds: Any = tuple(
        (list, type(each[0]) if each else str) if type(each) is list else type(each)
        for each in parameters
    )
    texts = [to_json(p) if type(p) is list else str(p) for p in parameters if p is not None]
    return _numbered(sql, kinds), texts


@functools.lru_cache(maxsize=1024)
def _numbered(sql: str, kinds: tuple[Any, ...]) -> str:
    remaining, numbers = iter(kinds), iter(range(1, len(kinds) + 1))

    def placeholder(_: object) -> str:
        if (kind := next(remaining)) is type(None):
            return "NULL"
        text = f"${next(numbers)}::text"
        if type(kind) is not tuple:
            return text + _CASTS.get(kind, "")
        items = f"json_array_elements_text({text}::json){_CASTS.get(kind[1], '')}"
        return f"= ANY (ARRAY(SELECT {items}))"

    return re.sub(r"(\bIN )?\?", placeholder, sql) if kinds else sql


def _insert(table: Table[R], rows: Sequence[R]) -> tuple[str, str]:
    given = given_columns(table, rows)
    values = to_json(list(zip(*given.values(), strict=True)))
    source = _unpacked(table, tuple(given))
    return f"INSERT INTO {table.name} ({', '.join(given)}) SELECT given.* FROM {source}", values


@functools.lru_cache(maxsize=512)
def _unpacked(
    table: Table[Any],
    columns: tuple[str, ...],
    rows: str = "jsonb_array_elements(?::jsonb) AS element",
) -> str:
    """A table made of one parameter, which is a JSON array with an array for each row."""
    values = ", ".join(
        f"(element ->> {at}){_CASTS.get(table.columns[name].kind, '')} AS new_{name}"
        for at, name in enumerate(columns)
    )
    return f"(SELECT {values} FROM {rows}) AS given"


def _replace(table: Table[Any], source: str) -> str:
    changes = ", ".join(
        f"{name} = excluded.{name}" for name in table.columns if name not in table.key
    )
    return (
        f"INSERT INTO {table.name} ({', '.join(table.columns)}) SELECT * FROM {source} "
        f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {changes}"
    )


def _matching(key: Sequence[str]) -> str:
    """With a plain equality, a plan that was made for an empty table would read its whole index."""
    first = f"{key[0]} = ANY (ARRAY[new_{key[0]}])"
    return " AND ".join([first, *(f"{name} = new_{name}" for name in key[1:])])
