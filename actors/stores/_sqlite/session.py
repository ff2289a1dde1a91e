"""Statements as SQLite writes them."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from actors.stores._sql.session import Query, Session, listed


class SqliteQuery(Query):
    def value(self, value: object) -> str:
        self.parameters.append(value)
        return f":p{len(self.parameters)}"

    def among(self, column: str, items: Iterable[object]) -> str:
        return f"{column} IN (SELECT value FROM json_each({self.value(listed(items))}))"

    among_numbers = among


class SqliteSession(Session):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._cursor = connection.cursor()
        self._cursor.row_factory = None

    def query(self) -> Query:
        return SqliteQuery()

    def fetch(self, sql: str, query: Query | None = None) -> list[Any]:
        values = enumerate(query.parameters, 1) if query else ()
        return self._cursor.execute(sql, {f"p{n}": value for n, value in values}).fetchall()

    def execute(self, sql: str, query: Query | None = None) -> None:
        self.fetch(sql, query)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        marks = ", ".join("?" * len(columns))
        self._cursor.executemany(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", rows
        )

    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        self._cursor.executemany(
            f"UPDATE actors_tasks SET {changes} WHERE id = ?", [(*row[1:], row[0]) for row in rows]
        )

    def has_table(self, name: str) -> bool:
        query = self.query().compare("name", "=", name)
        return bool(self.fetch(f"SELECT 1 FROM sqlite_master {query.where}", query))

    def close(self) -> None:
        self.connection.close()
