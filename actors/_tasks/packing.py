"""How a task's data and state are held in its row."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from actors._schedules import Schedule
from actors._tasks.definition import Definition

Packed: TypeAlias = Any
"""Values in the form that a store keeps. `None` stands for no values."""


class Packing:
    """For a store in memory, which can keep any object. A durable one needs more of them."""

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        # Keys, then values: a third of the memory of a small dict.
        return (*values, *values.values()) or None

    def unpack(self, packed: Packed) -> dict[str, Any]:
        if packed is None:
            return {}
        return dict(zip(packed, packed[len(packed) // 2 :]))  # noqa: B905  # a keyword is slow

    def check(self, definition: Definition | None, schedule: Schedule) -> None:
        """Raise if these cannot be stored."""

    def same(self, one: Schedule, other: Schedule) -> bool:
        """Whether two schedules read the same."""
        return one == other
