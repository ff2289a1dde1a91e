"""How a task's data and state are held in its row."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol, TypeAlias

from actors._schedules import Schedule
from actors._tasks.code import Code
from actors._tasks.definition import Definition

Packed: TypeAlias = Any
"""Values in the form that a store keeps. `None` stands for no values."""


class Packing(Protocol):
    """Converts values for a store. The store in memory keeps objects, and a durable one text."""

    is_in_memory: bool = False

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        """Pack a task's state or data. `what` names it in error messages."""

    def pack_data(self, data: Mapping[str, Any], code: Code) -> Packed:
        """Like `pack`, but also take the types that the annotations of `code` can rebuild."""

    def unpack(self, packed: Packed) -> dict[str, Any]:
        """Return the values as they were stored. Only `arguments` rebuilds their types."""

    def arguments(
        self,
        data: Packed,
        function: Callable[..., object],
        unpacked: Mapping[str, Any] | None = None,
    ) -> Mapping[str, Any]:
        """Return the function's keyword arguments, without `ctx`. Pass `unpacked` if at hand."""

    def overlay(self, packed: Packed, over: Packed, without: Collection[str] = ()) -> Packed:
        """Remove the keys `without` from packed data, and lay `over` over the rest."""

    def check(self, definition: Definition | None, schedule: Schedule) -> None:
        """Raise if the definition or the schedule cannot be stored."""

    def same(self, one: Schedule, other: Schedule) -> bool:
        """Return whether two schedules are the same once they are stored."""

    def same_option(self, one: Definition, other: Definition, name: str) -> bool:
        """Return whether two definitions agree on an option once they are stored."""

    def pack_definition(self, definition: Definition) -> Packed: ...

    def unpack_definition(self, packed: Packed) -> Definition:
        """Import nothing, and never raise. A definition that cannot be read has a `problem`."""

    def pack_schedule(self, schedule: Schedule) -> Packed: ...

    def unpack_schedule(self, packed: Packed) -> Schedule:
        """Never raise. A schedule that cannot be rebuilt comes back as `Unreadable`."""
