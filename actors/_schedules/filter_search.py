"""The search for the next time that a schedule's calendars admit.

The search has three moves. A *leap* skips to where a calendar's `next_change` says that its answer
changes. If a calendar lacks that method, a *step* tries the schedule's next time. After many steps,
a *sample* asks the calendar about a later time, to find where the refused stretch ends.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

from actors._schedules.calendars import Calendar
from actors._schedules.clock_changes import next_showing, turning_back, wall_clock
from actors._schedules.search import Times, following
from actors._values import FOREVER, TICK, first_instant

Candidate: TypeAlias = tuple[datetime, bool]
"""A time that a search has looked at, and whether the schedule fires then."""

# Samples are taken at whole strides from this instant, so that they fall on round times.
SAMPLE_ORIGIN = datetime(2000, 1, 1, tzinfo=UTC)

# The budget ends a search in which no time is ever admitted. The cost of a move is in proportion to
# the time that it takes to compute. The budget lets a daily schedule search 40 years, which is the
# longest wait for a 29 February that is a Monday.
BUDGET = 60_000
SAMPLE_COST, STEP_COST, LEAP_COST = 1, 4, 30
# Cron finds a distant day by walking there, so the distance of a move has a cost too.
DAYS_PER_COST, MAX_DISTANCE_COST = 4, 100

# A calendar without `next_change` is asked about this many times, and then sampled.
STEPS_BEFORE_SAMPLING = 1000
# Pairs of the time between samples, and how far ahead that applies. The longest stride is 23 hours,
# so that every day is sampled, also one that a clock change has shortened.
STRIDES = (
    (timedelta(minutes=1), timedelta(days=1)),
    (timedelta(minutes=15), timedelta(days=35)),
    (timedelta(hours=1), timedelta(days=370)),
    (timedelta(hours=23), timedelta.max),
)


class Rule:
    """A condition on an instant: to be inside one of some calendars, or outside all of them."""

    __slots__ = ("calendars", "inside", "known_until", "sampled", "with_next_change")

    def __init__(self, calendars: list[tuple[Calendar, ZoneInfo]], inside: bool) -> None:
        self.calendars = calendars
        self.inside = inside
        self.known_until = min(calendar._known_until for calendar, _ in calendars)
        self.with_next_change = [
            each for each in calendars if type(each[0]).next_change is not Calendar.next_change
        ]
        # A calendar without `next_change` may change at any time, so the search has to sample.
        self.sampled = len(self.with_next_change) < len(calendars)

    def admits(self, moment: datetime) -> bool:
        for calendar, tz in self.calendars:
            if calendar.contains(moment.astimezone(tz)):
                return self.inside
        return not self.inside

    def next_change(self, moment: datetime) -> datetime:
        """Return the earliest change that any calendar's `next_change` reports, or `FOREVER`."""
        return min((_next_change(*each, moment) for each in self.with_next_change), default=FOREVER)


def _next_change(calendar: Calendar, tz: ZoneInfo, moment: datetime) -> datetime:
    wall = wall_clock(moment, tz)
    found = FOREVER
    if (change := calendar.next_change(moment.astimezone(tz))) is not None:
        if not isinstance(change, datetime):
            raise TypeError(f"next_change must give a datetime or None, not {change!r}")
        change = change if change.tzinfo is None else wall_clock(change, tz)
        if change <= wall:
            raise ValueError(f"next_change must move forward, but gave {change} for {wall}")
        found = next_showing(change, tz, moment)
    # `next_change` speaks only of later wall times, so ask again if the clock is set back first.
    turn = None if wall.fold else turning_back(wall, tz)
    return min(found, turn or FOREVER)


class FilterSearch:
    """One search through an anchored schedule, which begins at its time `first`."""

    def __init__(self, schedule: Times, rules: Sequence[Rule], first: datetime) -> None:
        self.schedule = schedule
        self.rules = rules
        self.first = first
        self.budget = BUDGET
        self.steps = 0

    def candidates(self) -> Iterator[Candidate]:
        """Yield each time that is tried, up to the first one that all the rules admit."""
        found: datetime | None = self.first
        last = min(rule.known_until for rule in self.rules)
        while found is not None and found <= last and self.budget > 0:
            refusing = next((rule for rule in self.rules if not rule.admits(found)), None)
            yield found, refusing is None
            if refusing is None:
                return
            refused, found = found, self._next_candidate(refusing, found)
            if found is not None:
                self.budget -= min((found - refused).days // DAYS_PER_COST, MAX_DISTANCE_COST)

    def _next_candidate(self, rule: Rule, refused: datetime) -> datetime | None:
        """Return the schedule's next time that `rule` may admit."""
        if rule.sampled:
            self.budget -= STEP_COST
            self.steps += 1
            found = following(self.schedule, refused)
            if found is None or self.steps <= STEPS_BEFORE_SAMPLING:
                return found
            if found >= self._next_sample(refused):
                return found
        self.budget -= LEAP_COST
        opening = (
            self._sampled_opening(rule, refused) if rule.sampled else rule.next_change(refused)
        )
        return None if opening == FOREVER else following(self.schedule, opening - TICK)

    def _sampled_opening(self, rule: Rule, closed: datetime) -> datetime:
        """Return the first instant after `closed` that `rule` is found to admit, or `FOREVER`."""

        def admits(moment: datetime) -> bool:
            self.budget -= SAMPLE_COST
            return rule.admits(moment)

        change = closed
        while self.budget > 0:
            if change <= closed:
                self.budget -= STEP_COST
                change = rule.next_change(closed)
            sample = min(change, self._next_sample(closed))
            if admits(sample):
                return first_instant(admits, closed, sample)
            closed = sample
        return FOREVER

    def _next_sample(self, moment: datetime) -> datetime:
        ahead = moment - self.first
        stride = next(stride for stride, reach in STRIDES if ahead < reach)
        return moment + (stride - (moment - SAMPLE_ORIGIN) % stride)
