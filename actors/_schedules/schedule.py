"""The base class of schedules, and the two ways to combine them: `a | b`, and calendars.

The scheduler *anchors* a schedule before it asks for times. That fixes what depends on the task:
the instant from which an interval or a delay counts, and the task's share of a `spread`.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import attrs
from attrs.validators import deep_iterable, instance_of, min_len

from actors._schedules.calendars import Calendar
from actors._schedules.filter_search import Candidate, FilterSearch, Rule
from actors._schedules.search import following
from actors._schedules.wording import call, default_str
from actors._values import Instant, Zone, instant, optional_zone, zone


class Schedule(ABC):
    """An immutable rule for when a task is due.

    Combine schedules with `a | b`, and restrict one to calendars with `excluding` and `only`. To
    write your own, define `next_after`. A durable store needs the class to be an attrs class or a
    dataclass. If it has a `tz` attribute, calendars are read in that zone.
    """

    __slots__ = ()

    @abstractmethod
    def next_after(self, instant: datetime) -> datetime | None:
        """Return the first time strictly after `instant`, or `None` if there is none."""

    def __or__(self, other: "Schedule") -> "Schedule":
        """Return a schedule that fires whenever either one does, and once when both do."""
        if not isinstance(other, Schedule):
            return NotImplemented
        return AnyOf(self._parts() + other._parts())

    def excluding(self, *calendars: Calendar, tz: Zone | None = None) -> "Schedule":
        """Return this schedule without the times that are in any of the calendars.

        Those times are dropped, not moved. `tz` is the zone for calendars that have none.
        """
        return self._filtered(calendars, False, optional_zone(tz)) if calendars else self

    def only(self, *calendars: Calendar, tz: Zone | None = None) -> "Schedule":
        """Return this schedule with only the times that are in at least one of the calendars.

        To require two calendars, call `only` twice. `tz` is the zone for calendars that have none.
        """
        if not calendars:
            raise ValueError("only needs at least one calendar")
        return self._filtered(calendars, True, optional_zone(tz))

    def __str__(self) -> str:
        return default_str(self)

    def _anchored(self, added: datetime, task_id: str) -> "Schedule":
        """Return this schedule as it applies to the task that was added at `added`.

        With an empty `task_id`, no `spread` is applied.
        """
        return self

    def _undelayed(self) -> "Schedule":
        """Return this anchored schedule without the delays of its `spread`."""
        return self

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        """Return what `due` was before `spread` delayed it. This must not call users' code."""
        return due

    def _first(self, added: datetime) -> datetime | None:
        """Return the first time of this anchored schedule, which may be at or before `added`."""
        return self.next_after(added)

    def _candidates(self, moment: datetime, first: bool) -> Iterator[Candidate]:
        """Yield the times that `next_after` looks at, in order; with `first`, those of `_first`.

        They are yielded one by one so that a union can stop as soon as any of its parts fires.
        """
        found = self._first(moment) if first else following(self, moment)
        if found is not None:
            yield instant(found, "the result of next_after"), True

    def _parts(self) -> tuple["Schedule", ...]:
        """Return the operands of `a | b`, or this schedule alone."""
        return (self,)

    def _zone(self) -> ZoneInfo | None:
        tz = getattr(self, "tz", None)
        return zone(tz) if isinstance(tz, ZoneInfo | str) else None

    def _filtered(
        self, calendars: tuple[Calendar, ...], inside: bool, tz: ZoneInfo | None
    ) -> "Schedule":
        """Keep the times that are `inside` the calendars, or else those outside them."""
        for calendar in calendars:
            if not isinstance(calendar, Calendar):
                raise TypeError(
                    f"{'only' if inside else 'excluding'} takes calendars, such as "
                    f"DaysOfWeek('sat', 'sun') or Dates('2030-12-24'), not {calendar!r}"
                )
        if all(calendar.tz for calendar in calendars):
            return Filtered(self, calendars, inside, None)
        return Filtered(self, calendars, inside, zone(tz or self._zone()))


class Composite(Schedule):
    """A schedule that is made of others. Subclasses define `_candidates`."""

    __slots__ = ()

    def next_after(self, instant: Instant) -> datetime | None:
        return self._search(utc(instant), first=False)

    def _first(self, added: datetime) -> datetime | None:
        return self._search(added, first=True)

    def _search(self, moment: datetime, first: bool) -> datetime | None:
        return next((found for found, fires in self._candidates(moment, first) if fires), None)


def _some(kind: type) -> Any:
    """Require a tuple of one or more `kind`, which damaged text from a store may not give."""
    return [deep_iterable(instance_of(kind), instance_of(tuple)), min_len(1)]


@attrs.frozen
class AnyOf(Composite):
    """The result of `a | b`."""

    schedules: tuple[Schedule, ...] = attrs.field(validator=_some(Schedule))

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

    def _candidates(self, moment: datetime, first: bool) -> Iterator[Candidate]:
        # The merge is lazy, so no part searches beyond the time that another has found.
        return heapq.merge(*(part._candidates(moment, first) for part in self.schedules))

    def _filtered(
        self, calendars: tuple[Calendar, ...], inside: bool, tz: ZoneInfo | None
    ) -> Schedule:
        """Filter each part. The calendars are read in the parts' zone, if they agree on one."""
        zones = {part._zone() for part in self.schedules} - {None}
        shared = zones.pop() if len(zones) == 1 else None
        return AnyOf(
            tuple(part._filtered(calendars, inside, tz or shared) for part in self.schedules)
        )


@attrs.frozen
class Filtered(Composite):
    """The result of `excluding` and `only`."""

    schedule: Schedule = attrs.field(validator=instance_of(Schedule))  # type: ignore[type-abstract]
    calendars: tuple[Calendar, ...] = attrs.field(validator=_some(Calendar))
    inside: bool = attrs.field(validator=instance_of(bool))
    # The zone for calendars that have none of their own, or `None` if all of them have one.
    tz: ZoneInfo | None
    # A chain of filters is searched as one, since nested searches would multiply their budgets.
    _source: Schedule = attrs.field(init=False, eq=False)
    _rules: tuple[Rule, ...] = attrs.field(init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        zoned = [(calendar, zone(calendar.tz or self.tz)) for calendar in self.calendars]
        # Excluded calendars get a rule each, so that the search can skip one's whole stretch
        # without stopping wherever another changes.
        rules = [Rule(zoned, True)] if self.inside else [Rule([each], False) for each in zoned]
        source = self.schedule
        if isinstance(source, Filtered):
            rules += source._rules
            source = source._source
        # Sampled rules go first, since a step costs the search less than a leap.
        rules.sort(key=lambda rule: not rule.sampled)
        object.__setattr__(self, "_source", source)
        object.__setattr__(self, "_rules", tuple(rules))

    def __str__(self) -> str:
        phrases = []
        for calendar in self.calendars:
            tz = zone(calendar.tz or self.tz)
            phrases.append(f"{calendar}" if tz == self._zone() else f"{calendar} ({tz.key})")
        if self.inside:
            return f"{self.schedule}, only {' or '.join(phrases)}"
        return f"{self.schedule}, except {' and '.join(phrases)}"

    def __repr__(self) -> str:
        tz = None if self.tz == self._zone() else self.tz
        method = call("only" if self.inside else "excluding", *self.calendars, tz=tz)
        return f"{self.schedule!r}.{method}"

    def _zone(self) -> ZoneInfo | None:
        return self._source._zone()

    def _anchored(self, added: datetime, task_id: str) -> Schedule:
        anchored = self.schedule._anchored(added, task_id)
        if anchored is self.schedule:
            return self
        return anchored._filtered(self.calendars, self.inside, self.tz)

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        return self._source._scheduled_for(due, added, task_id)

    def _candidates(self, moment: datetime, first: bool) -> Iterator[Candidate]:
        with suppress(OverflowError):  # The search has passed the year 9999.
            # Anchor the source once. Otherwise an interval would restart after each leap.
            source = self._source._anchored(moment, "")
            for found, _ in source._candidates(moment, first):
                yield from FilterSearch(source, self._rules, found).candidates()


def utc(moment: Instant) -> datetime:
    return instant(moment, "the instant")
