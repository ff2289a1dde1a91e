"""A connection to a SQL database, and the small pieces that statements are made of."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Self, TypeVar

import msgspec

T = TypeVar("T")


class Query(ABC):
    """The parameters and the conditions of one statement, written in its database's own way."""

    def __init__(self) -> None:
        self.parameters: list[object] = []
        self._conditions: list[str] = []

    @abstractmethod
    def value(self, value: object) -> str:
        """Add a parameter, and return its placeholder."""

    @abstractmethod
    def among(self, column: str, items: Iterable[str]) -> str:
        """The condition that a text column is one of any number of items."""

    @abstractmethod
    def among_numbers(self, column: str, items: Iterable[int]) -> str: ...

    def unindexed(self, column: str) -> str:
        """A text column, in a form for which no index is used."""
        return f"{column} || ''"

    def as_text(self, column: str) -> str:
        """A text column that may have been damaged into another type."""
        return f"CAST({column} AS TEXT)"

    def quotient(self, dividend: str, divisor: int) -> str:
        """Rounded to a whole number, towards zero."""
        return f"({dividend}) / {divisor:d}"

    def or_update(self, key: str, changes: Mapping[str, object]) -> str:
        """Ends an INSERT, to change the row that has this key already."""
        return f"ON CONFLICT ({key}) DO UPDATE SET {self.assignments(changes)}"

    def assignments(self, changes: Mapping[str, object]) -> str:
        return ", ".join(f"{column} = {self.value(value)}" for column, value in changes.items())

    def also(self, condition: str) -> Self:
        self._conditions.append(condition)
        return self

    def compare(self, column: str, operator: str, value: object) -> Self:
        """Add a condition, unless `value` is `None`."""
        return self if value is None else self.also(f"{column} {operator} {self.value(value)}")

    @property
    def where(self) -> str:
        return f"WHERE {' AND '.join(self._conditions) or 'TRUE'}"


class Session(ABC):
    """One connection. A `lock` is the clause that ends a query, or is empty."""

    @abstractmethod
    def query(self) -> Query: ...

    @abstractmethod
    def fetch(self, sql: str, query: Query | None = None) -> list[Any]: ...

    @abstractmethod
    def execute(self, sql: str, query: Query | None = None) -> None: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Add one or more rows, in order."""

    @abstractmethod
    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Each of one or more rows is an id, and then the columns' new values."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def select(
        self, table: str, columns: str, query: Query, order: str, limit: int | None, lock: str
    ) -> list[Any]:
        """The first rows that match. `columns` begin with the key, and `order` may be empty."""
        ending = f"{order and f'ORDER BY {order}'} {at_most(limit)} {lock}"
        return self.fetch(f"SELECT {columns} FROM {table} {query.where} {ending}", query)

    def lock_tasks(self, columns: str, ids: Collection[str], lock: str) -> list[Any]:
        query = self.query()
        among = query.among("id", ids)
        return self.fetch(f"SELECT {columns} FROM actors_tasks WHERE {among} {lock}", query)

    def busy_tasks(self, missed: Collection[str]) -> Set[str]:
        """Of the ids for which a lock that skips has found no row, those that others have."""
        query = self.query()
        return firsts(
            self.fetch(f"SELECT id FROM actors_tasks WHERE {query.among('id', missed)}", query)
        )

    def delete_tasks(self, ids: Collection[str]) -> None:
        query = self.query()
        self.execute(f"DELETE FROM actors_tasks WHERE {query.among('id', ids)}", query)

    def expire_runs(self, numbers: Collection[int]) -> None:
        query = self.query()
        among = query.among_numbers("number", numbers)
        self.execute(f"UPDATE actors_runs SET expired = 1 WHERE {among}", query)

    def delete_runs(self, query: Query, lock: str) -> None:
        runs = f"SELECT number FROM actors_runs {query.where} {lock}"
        self.execute(f"DELETE FROM actors_runs WHERE number IN ({runs})", query)

    def first_parked(self, limits: Mapping[str, int]) -> list[Any]:
        """The place and the id of the first rows in each queue. It need not lock them."""
        return self._first_parked(limits, "")

    def _first_parked(self, limits: Mapping[str, int], lock: str) -> list[Any]:
        found = []
        for queue, limit in limits.items():
            query = self.query().compare("parked", ">", queue).compare("parked", "<", f"{queue}!")
            ending = f"ORDER BY parked LIMIT {query.value(limit)} {lock}"
            found += self.fetch(
                f"SELECT parked, id FROM actors_tasks {query.where} {ending}", query
            )
        return found


def listed(items: Iterable[object]) -> str:
    return msgspec.json.encode(list(items)).decode()


def by_column(
    columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> dict[str, Sequence[object]]:
    """The values of each column. Those that are null throughout, as most are, are left out."""
    return {
        column: values
        for column, values in zip(columns, zip(*rows, strict=True), strict=True)
        if values[0] is not None or values.count(None) < len(values)
    }


def readable(load: Callable[..., T], records: Iterable[Sequence[Any]]) -> Iterator[T]:
    """A damaged record is left out, so that it does not take the others with it."""
    for record in records:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            yield load(*record)


def firsts(rows: Iterable[Sequence[Any]]) -> frozenset[str]:
    return frozenset(row[0] for row in rows)


def at_most(limit: int | None) -> str:
    return "" if limit is None else f"LIMIT {limit:d}"
