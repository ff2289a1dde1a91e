"""The `spread` option, which delays each task by its own fixed share of a duration."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.calendars import Calendar
from actors._schedules.filter_search import Candidate
from actors._schedules.schedule import Composite, Schedule
from actors._schedules.wording import length
from actors._values import TICK, Duration, duration


@attrs.frozen
class Delayed(Composite):
    """The times of an anchored schedule from `added` on, each of them `delay` later."""

    schedule: Schedule
    delay: timedelta
    added: datetime

    def _undelayed(self) -> Schedule:
        return self.schedule

    def _filtered(
        self, calendars: tuple[Calendar, ...], inside: bool, tz: ZoneInfo | None
    ) -> Schedule:
        """Calendars apply to the times without their delay."""
        return attrs.evolve(self, schedule=self.schedule._filtered(calendars, inside, tz))

    def _candidates(self, moment: datetime, first: bool) -> Iterator[Candidate]:
        with suppress(OverflowError):  # The delayed time is past the year 9999.
            if first or moment - self.added < self.delay:
                candidates = self.schedule._candidates(self.added, True)
            else:
                candidates = self.schedule._candidates(moment - self.delay, False)
            for found, fires in candidates:
                yield found + self.delay, fires


def span(spread: Duration | None) -> timedelta | None:
    """Check a `spread` that is a duration. Zero and `False` become `None`."""
    if spread is True:
        raise TypeError("spread must be a duration such as '10m': only an interval takes true")
    if spread is None or spread is False:
        return None
    return duration(spread, "spread", zero=True) or None


def share(task_id: str, whole: timedelta) -> timedelta:
    """Return a part of `whole` that is always the same for one task."""
    # The built-in hash() would differ from one process to the next.
    digest = hashlib.blake2b(task_id.encode(), digest_size=8).digest()
    return int.from_bytes(digest) % (whole // TICK) * TICK


def spread_clause(spread: timedelta | bool | None) -> str:
    """Describe the spread, for the end of a schedule's `str`."""
    if isinstance(spread, timedelta):
        return f", spread over {length(spread)}"
    return ", offset by the task's id" if spread else ""
