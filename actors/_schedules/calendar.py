"""The base class of calendars."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import ClassVar

from actors._schedules.wording import default_str
from actors._values import FOREVER, TICK, Zone, zone


class Calendar(ABC):
    """A set of wall times, for `excluding` and `only`. Subclasses define `contains`.

    It is read in its `tz`; without one, in its schedule's zone, else in the machine's.
    """

    __slots__ = ()
    tz: Zone | None = None
    # The calendar has no data after this instant, so a schedule that uses it ends there.
    _known_until: ClassVar[datetime] = FOREVER

    def __init__(self, tz: Zone | None = None) -> None:
        if tz is not None:
            object.__setattr__(self, "tz", zone(tz))

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # An inherited `next_change` would be wrong for a subclass with its own `contains`.
        if "contains" in vars(cls) and "next_change" not in vars(cls):
            cls.next_change = Calendar.next_change  # type: ignore[method-assign]

    @abstractmethod
    def contains(self, local_datetime: datetime) -> bool:
        """Whether this time, given in the calendar's zone, is in the calendar."""

    def next_change(self, local_datetime: datetime) -> datetime | None:
        """A later wall time before which `contains` keeps its answer, or `None` if it always will.

        Define it to let a schedule leap over a long stretch. Without it, the stretch is sampled.
        """
        return local_datetime + TICK

    def __str__(self) -> str:
        return f"in {default_str(self)}"
