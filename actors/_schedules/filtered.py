"""A schedule that keeps out of calendars, or within them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.calendar import Calendar
from actors._schedules.filter_search import FilterSearch
from actors._schedules.rule import Rule
from actors._schedules.schedule import Composite, Schedule, Trial
from actors._schedules.spread import Delayed
from actors._schedules.wording import call
from actors._values import zone


@attrs.frozen
class Filtered(Composite):
    """The result of `excluding` and `only`."""

    schedule: Schedule
    calendars: tuple[Calendar, ...]
    inside: bool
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
        if isinstance(anchored, Delayed):  # calendars judge the times without their delay
            return attrs.evolve(anchored, schedule=attrs.evolve(self, schedule=anchored.schedule))
        return Filtered(anchored, self.calendars, self.inside, self.tz)

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        return self._source._scheduled_for(due, added, task_id)

    def _trials(self, moment: datetime, first: bool) -> Iterator[Trial]:
        with suppress(OverflowError):  # past the year 9999
            # Anchor it once, or a schedule that counts from `add` would restart after each leap.
            source = self._source._anchored(moment, "")
            for found, _ in source._trials(moment, first):
                yield from FilterSearch(source, self._rules, found).trials()


def filtered(
    schedule: Schedule, calendars: tuple[Calendar, ...], inside: bool, tz: ZoneInfo | None
) -> Filtered:
    for calendar in calendars:
        if not isinstance(calendar, Calendar):
            raise TypeError(
                f"{'only' if inside else 'excluding'} takes calendars, such as "
                f"DaysOfWeek('sat', 'sun') or Dates('2030-12-24'), not {calendar!r}"
            )
    if all(calendar.tz for calendar in calendars):
        return Filtered(schedule, calendars, inside, None)
    return Filtered(schedule, calendars, inside, zone(tz or schedule._zone()))
