"""Several schedules as one."""

import heapq
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.calendar import Calendar
from actors._schedules.schedule import Composite, Schedule, Trial


@attrs.frozen
class AnyOf(Composite):
    """The result of `a | b`."""

    schedules: tuple[Schedule, ...]

    def __str__(self) -> str:
        return "; and ".join(map(str, self.schedules))

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.schedules))

    def _parts(self) -> tuple[Schedule, ...]:
        return self.schedules

    def _anchored(self, added: datetime, task_id: str) -> Schedule:
        return AnyOf(tuple(part._anchored(added, task_id) for part in self.schedules))

    def _undelayed(self) -> Schedule:
        return AnyOf(tuple(part._undelayed() for part in self.schedules))

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        return min(part._scheduled_for(due, added, task_id) for part in self.schedules)

    def _first(self, added: datetime) -> datetime | None:
        # A `Once` in the past is moved to now, or the other parts would catch up from its time.
        found = super()._first(added)
        return found and max(found, added)

    def _trials(self, moment: datetime, first: bool) -> Iterator[Trial]:
        # The merge is lazy, so no part searches beyond the time that another has found.
        return heapq.merge(*(part._trials(moment, first) for part in self.schedules))

    def _filtered(
        self, calendars: tuple[Calendar, ...], inside: bool, tz: ZoneInfo | None
    ) -> Schedule:
        """Each part reads the calendars in its own zone; without one, in the one the rest share."""
        zones = {part._zone() for part in self.schedules} - {None}
        shared = zones.pop() if len(zones) == 1 else None
        return AnyOf(
            tuple(part._filtered(calendars, inside, tz or shared) for part in self.schedules)
        )
