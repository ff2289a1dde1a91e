"""A connection to a SQL database, and the small pieces that statements are made of."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import msgspec

T = TypeVar("T")


class Session(ABC):
    """One connection. In SQL given to it, `?` is a parameter and `IN ?` takes a `listed` one."""

    TYPES: ClassVar[Mapping[str, str]]

    @abstractmethod
    def fetch(self, sql: str, *parameters: object) -> list[Any]: ...

    @abstractmethod
    def execute(self, sql: str, *parameters: object) -> None: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Add the rows, in order."""

    @abstractmethod
    def update_tasks(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Each row is an id, and then the columns' new values."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...


def listed(items: Iterable[str]) -> str:
    return msgspec.json.encode(list(items)).decode()


class Where:
    def __init__(self, first: str, *parameters: object) -> None:
        self.sql = f"WHERE {first}"
        self.parameters = list(parameters)

    def also(self, condition: str, *parameters: object) -> "Where":
        """Add a condition, unless a parameter is `None`."""
        if None not in parameters:
            self.sql += f" AND {condition}"
            self.parameters += parameters
        return self


def readable(load: Callable[..., T], records: Iterable[Sequence[Any]]) -> Iterator[T]:
    """A damaged record is left out, so that it does not take the others with it."""
    for record in records:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            yield load(*record)


def firsts(rows: Iterable[Sequence[Any]]) -> frozenset[str]:
    return frozenset(row[0] for row in rows)


def at_most(limit: int | None) -> str:
    return "" if limit is None else f"LIMIT {limit:d}"
