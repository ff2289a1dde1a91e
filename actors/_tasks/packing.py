"""How a task's data and state are held in its row."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol, TypeAlias

from actors._schedules import Schedule
from actors._tasks.code import Code
from actors._tasks.definition import Definition

Packed: TypeAlias = Any
"""Values in the form that a store keeps. `None` stands for no values."""


class Packing(Protocol):
    """Converts values for a store. The one in memory keeps any object; a durable one keeps text."""

    is_in_memory: bool = False

    def pack(self, values: Mapping[str, Any], what: str) -> Packed: ...

    def pack_data(self, data: Mapping[str, Any], code: Code) -> Packed:
        """Like `pack`, but it also takes what the annotations of `code` can rebuild."""

    def unpack(self, packed: Packed) -> dict[str, Any]:
        """The values as they were stored. Only `arguments` rebuilds them from annotations."""

    def arguments(
        self,
        data: Packed,
        function: Callable[..., object],
        unpacked: Mapping[str, Any] | None = None,
    ) -> Mapping[str, Any]:
        """The function's keyword arguments, without `ctx`. Pass `unpacked` if it is at hand."""

    def overlay(self, packed: Packed, over: Packed, without: Collection[str] = ()) -> Packed:
        """The data with other data laid over it, key by key, and `without` some keys."""

    def check(self, definition: Definition | None, schedule: Schedule) -> None:
        """Raise if these cannot be stored."""

    def same(self, one: Schedule, other: Schedule) -> bool:
        """Whether two schedules read the same."""

    def same_option(self, one: Definition, other: Definition, name: str) -> bool: ...

    def pack_definition(self, definition: Definition) -> Packed: ...

    def unpack_definition(self, packed: Packed) -> Definition:
        """It imports nothing, and never raises: one that cannot be read has a `problem`."""

    def pack_schedule(self, schedule: Schedule) -> Packed: ...

    def unpack_schedule(self, packed: Packed) -> Schedule:
        """It never raises: one that cannot be rebuilt comes back as `Unreadable`."""
