"""Statements as PostgreSQL writes them, for any driver."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from actors._errors import StoreError
from actors.stores._contract import WriteRefused
from actors.stores._sql.session import Query, Session, listed

_REFUSALS = ("09", "22", "23", "27", "2F", "38", "39", "44", "54", "57014", "P0")
"""SQLSTATEs for bad data, a constraint, a trigger, a limit of size, and `statement_timeout`."""


def error_class(sqlstate: str | None) -> type[StoreError]:
    return WriteRefused if (sqlstate or "").startswith(_REFUSALS) else StoreError


class PostgresQuery(Query):
    def value(self, value: object) -> str:
        self.parameters.append(value)
        return f"${len(self.parameters)}"

    def among(self, column: str, items: Iterable[str]) -> str:
        array = _as_json(self, listed(items))
        return f"{column} = ANY (ARRAY(SELECT json_array_elements_text({array})))"

    def among_numbers(self, column: str, items: Iterable[int]) -> str:
        return f"{column} = ANY ('{{{','.join(f'{item:d}' for item in items)}}}'::bigint[])"


class Statements(Session):
    def query(self) -> Query:
        return PostgresQuery()

    # A batch travels as one JSON parameter: one round trip, and little work in Python.

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        query, names = self.query(), ", ".join(columns)
        records = (
            f"json_populate_recordset(NULL::{table}, {_as_json(query, _objects(columns, rows))})"
        )
        self.execute(f"INSERT INTO {table} ({names}) SELECT {names} FROM {records}", query)

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        query, changes = self.query(), ", ".join(f"{column} = new.{column}" for column in columns)
        objects = _as_json(query, _objects(("id", *columns), rows))
        among = query.among("actors_tasks.id", (str(row[0]) for row in rows))  # keeps to the index
        self.execute(
            f"UPDATE actors_tasks SET {changes} "
            f"FROM json_populate_recordset(NULL::actors_tasks, {objects}) AS new "
            f"WHERE actors_tasks.id = new.id AND {among}",
            query,
        )

    def first_parked(self, limits: Mapping[str, int]) -> list[Any]:
        query = self.query()
        queues = f"json_each_text({_as_json(query, msgspec.json.encode(limits).decode())})"
        return self.fetch(
            f"SELECT parked, id FROM {queues} AS queue, LATERAL ("
            "SELECT parked, id FROM actors_tasks WHERE parked > queue.key "
            "AND parked < queue.key || '!' ORDER BY parked LIMIT queue.value::int) AS first",
            query,
        )

    def has_table(self, name: str) -> bool:
        # Not to_regclass, whose cache may miss a table that was made while this waited for a lock.
        query = self.query().also("schemaname = ANY (current_schemas(false))")
        query.compare("tablename", "=", name)
        return bool(self.fetch(f"SELECT 1 FROM pg_tables {query.where}", query))


def _as_json(query: Query, text: str) -> str:
    """A parameter of the type json would be encoded again by a caller's own codec for that."""
    return f"{query.value(text)}::text::json"


def _objects(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()
