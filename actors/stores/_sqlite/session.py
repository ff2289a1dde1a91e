"""Statements as SQLite writes them."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from actors.stores._sql.session import Query, Session, by_column, listed


class SqliteQuery(Query):
    def value(self, value: object) -> str:
        self.parameters.append(value)
        return f":p{len(self.parameters)}"

    def among(self, column: str, items: Iterable[object]) -> str:
        return f"{column} IN (SELECT value FROM json_each({self.value(listed(items))}))"

    among_numbers = among


class SqliteSession(Session):
    @abstractmethod
    def _fetch(self, sql: str, parameters: Mapping[str, object]) -> list[Any]: ...

    @abstractmethod
    def _execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    def query(self) -> Query:
        return SqliteQuery()

    def fetch(self, sql: str, query: Query | None = None) -> list[Any]:
        values = enumerate(query.parameters, 1) if query else ()
        return self._fetch(sql, {f"p{n}": value for n, value in values})

    def execute(self, sql: str, query: Query | None = None) -> None:
        self.fetch(sql, query)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        values = by_column(columns, rows)
        marks = ", ".join("?" * len(values))
        self._execute_many(
            f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})",
            list(zip(*values.values(), strict=True)),
        )

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        values = by_column(("id", *columns), rows)
        ids = values.pop("id")
        changes = ", ".join(f"{name} = {'?' if name in values else 'NULL'}" for name in columns)
        self._execute_many(
            f"UPDATE actors_tasks SET {changes} WHERE id = ?",
            list(zip(*values.values(), ids, strict=True)),
        )

    def has_table(self, name: str) -> bool:
        query = self.query().compare("name", "=", name)
        return bool(self.fetch(f"SELECT 1 FROM sqlite_master {query.where}", query))
