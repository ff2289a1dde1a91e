"""Statements as PostgreSQL writes them, for any driver."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from actors._errors import StoreError
from actors.stores._contract import WriteRefused
from actors.stores._sql.session import Query, Session, by_column, listed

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

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        query, values = self.query(), by_column(columns, rows)
        selected, source = _as_table(query, values)
        self.execute(
            f"INSERT INTO {table} ({', '.join(values)}) "
            f"SELECT {', '.join(selected.values())} FROM {source}",
            query,
        )

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        query = self.query()
        selected, source = _as_table(query, by_column(("id", *columns), rows))
        changes = ", ".join(f"{name} = {selected.get(name, 'NULL')}" for name in columns)
        self.execute(
            f"UPDATE actors_tasks SET {changes} FROM {source} WHERE actors_tasks.id = new.id", query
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


def _as_table(query: Query, values: Mapping[str, Sequence[object]]) -> tuple[dict[str, str], str]:
    """An expression for each column, and the table `new` that they read from.

    A column travels as one JSON array, which is little work for Python and for the server.
    """
    selected, arrays = {}, []
    for name, column in values.items():
        is_number = type(next(each for each in column if each is not None)) is int
        selected[name] = f"new.{name}::bigint" if is_number else f"new.{name}"
        arrays.append(f"json_array_elements_text({_as_json(query, listed(column))})")
    return selected, f"ROWS FROM ({', '.join(arrays)}) AS new ({', '.join(values)})"
