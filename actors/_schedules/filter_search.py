"""The search for the next time that a schedule's calendars admit.

It has three moves. A *leap* skips to where a calendar's `next_change` says that its answer changes.
For a calendar without that method, a *step* tries the schedule's next time, and after many
steps a *sample* asks the calendar about a later time, to find where the refused stretch ends.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from actors._schedules.clock_changes import first_instant
from actors._schedules.rule import Rule
from actors._schedules.schedule import Schedule, Trial
from actors._schedules.search import following
from actors._values import FOREVER, TICK

EPOCH = datetime(2000, 1, 1, tzinfo=UTC)

# The budget ends a search in which no time is ever admitted. Each move costs about as much as it
# takes to compute. A daily schedule can search 40 years, which 29 February on a Monday may need.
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


class FilterSearch:
    """One search, from the time `first` of an anchored schedule."""

    def __init__(self, schedule: Schedule, rules: Sequence[Rule], first: datetime) -> None:
        self.schedule = schedule
        self.rules = rules
        self.first = first
        self.budget = BUDGET
        self.steps = 0

    def trials(self) -> Iterator[Trial]:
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
        """The next time that `rule` may admit."""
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
        """The first instant after `closed` that `rule` is found to admit, or `FOREVER`."""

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
        return moment + (stride - (moment - EPOCH) % stride)
