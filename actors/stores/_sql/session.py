"""A connection to a SQL database, and the small pieces that statements are made of."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
    """One connection."""

    @abstractmethod
    def query(self) -> Query: ...

    @abstractmethod
    def fetch(self, sql: str, query: Query | None = None) -> list[Any]: ...

    @abstractmethod
    def execute(self, sql: str, query: Query | None = None) -> None: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Add the rows, in order."""

    @abstractmethod
    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Each row is an id, and then the columns' new values."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def first_parked(self, limits: Mapping[str, int]) -> list[Any]:
        """The place and the id of the first rows in each queue, without locking them."""
        found = []
        for queue, limit in limits.items():
            query = self.query().compare("parked", ">", queue).compare("parked", "<", f"{queue}!")
            ending = f"ORDER BY parked LIMIT {query.value(limit)}"
            found += self.fetch(
                f"SELECT parked, id FROM actors_tasks {query.where} {ending}", query
            )
        return found


def listed(items: Iterable[object]) -> str:
    return msgspec.json.encode(list(items)).decode()


def readable(load: Callable[..., T], records: Iterable[Sequence[Any]]) -> Iterator[T]:
    """A damaged record is left out, so that it does not take the others with it."""
    for record in records:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            yield load(*record)


def firsts(rows: Iterable[Sequence[Any]]) -> frozenset[str]:
    return frozenset(row[0] for row in rows)


def at_most(limit: int | None) -> str:
    return "" if limit is None else f"LIMIT {limit:d}"
