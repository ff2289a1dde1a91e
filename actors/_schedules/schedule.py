"""The base classes of schedules, and the checks of the arguments that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias
from zoneinfo import ZoneInfo

from actors._schedules.wording import default_str
from actors._values import TICK, Instant, Zone, instant, zone

if TYPE_CHECKING:
    from actors._schedules.calendar import Calendar

# A time that a search looked at, and whether the schedule fires then.
Trial: TypeAlias = tuple[datetime, bool]


class Schedule(ABC):
    """An immutable rule for when a task is due. Subclasses define `next_after`."""

    __slots__ = ()

    @abstractmethod
    def next_after(self, instant: datetime) -> datetime | None:
        """The first time strictly after `instant`, or `None` if there is none."""

    def __or__(self, other: "Schedule") -> "Schedule":
        """Whenever either does; once when both do."""
        from actors._schedules.union import AnyOf

        if not isinstance(other, Schedule):
            return NotImplemented
        return AnyOf(self._parts() + other._parts())

    def excluding(self, *calendars: "Calendar", tz: Zone | None = None) -> "Schedule":
        """Without the times in any of the calendars. `tz` is for those that have no zone."""
        return self._filtered(calendars, False, own_zone(tz)) if calendars else self

    def only(self, *calendars: "Calendar", tz: Zone | None = None) -> "Schedule":
        """Only the times in at least one of the calendars. To require two, call it twice."""
        if not calendars:
            raise ValueError("only needs at least one calendar")
        return self._filtered(calendars, True, own_zone(tz))

    def __str__(self) -> str:
        return default_str(self)

    def _anchored(self, added: datetime, task_id: str) -> "Schedule":
        """This schedule for one task: whatever counts from `add` is fixed at `added`.

        An empty `task_id` stands for no task.
        """
        return self

    def _undelayed(self) -> "Schedule":
        """An anchored schedule without the delays of its `spread`."""
        return self

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        """What `due` was before `spread` delayed it. This must not call users' code."""
        return due

    def _first(self, added: datetime) -> datetime | None:
        """The first time of an anchored schedule. It may be at or before `added`."""
        return self.next_after(added)

    def _trials(self, moment: datetime, first: bool) -> Iterator[Trial]:
        """The times that `next_after` looks at, in order; with `first`, those of `_first`.

        They are yielded one by one so that a union can stop as soon as any of its parts fires.
        """
        from actors._schedules.search import following

        found = self._first(moment) if first else following(self, moment)
        if found is not None:
            yield instant(found, "the result of next_after"), True

    def _parts(self) -> tuple["Schedule", ...]:
        return (self,)

    def _zone(self) -> ZoneInfo | None:
        tz = getattr(self, "tz", None)
        return zone(tz) if isinstance(tz, ZoneInfo | str) else None

    def _filtered(
        self, calendars: tuple["Calendar", ...], inside: bool, tz: ZoneInfo | None
    ) -> "Schedule":
        from actors._schedules.filtered import filtered

        return filtered(self, calendars, inside, tz)


class Composite(Schedule):
    """A schedule made of others. Subclasses define `_trials`."""

    __slots__ = ()

    def next_after(self, instant: Instant) -> datetime | None:
        return self._search(utc(instant), first=False)

    def _first(self, added: datetime) -> datetime | None:
        return self._search(added, first=True)

    def _search(self, moment: datetime, first: bool) -> datetime | None:
        return next((found for found, fires in self._trials(moment, first) if fires), None)


class Bounded(Schedule):
    """A repeating schedule between an inclusive `start` and `end`."""

    __slots__ = ()
    start: datetime | None
    end: datetime | None

    @abstractmethod
    def _following(self, moment: datetime) -> datetime | None:
        """The first time strictly after the UTC `moment`, whatever the bounds."""

    def next_after(self, instant: Instant) -> datetime | None:
        moment = utc(instant)
        try:
            if self.start is not None and moment < self.start:
                moment = self.start - TICK
            found = self._following(moment)
        except OverflowError:  # past the year 9999
            return None
        return None if found is None or (self.end is not None and found > self.end) else found

    def _first(self, added: datetime) -> datetime | None:
        return self.next_after(added - TICK if added == self.start else added)


def utc(moment: Instant) -> datetime:
    return instant(moment, "the instant")


def own_zone(tz: Zone | None) -> ZoneInfo | None:
    """Like `zone`, but `None` stays `None` and does not become the machine's zone."""
    return None if tz is None else zone(tz)


def bounds(
    start: Instant | None, end: Instant | None, tz: Zone | None = None
) -> tuple[datetime | None, datetime | None]:
    """`start` and `end` in UTC. Naive ones are wall times, if a zone was given."""
    first = None if start is None else instant(start, "start", own_zone(tz))
    last = None if end is None else instant(end, "end", own_zone(tz))
    if first is not None and last is not None and last < first:
        raise ValueError(f"end ({last.isoformat()}) is before start ({first.isoformat()})")
    return first, last
