"""Delaying a schedule's starts by a share of a span that follows from the task's id."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

import attrs

from actors._schedules.schedule import Bounded, Composite, Schedule, Trial
from actors._schedules.wording import length
from actors._values import TICK, Duration, duration


class Spreadable(Bounded):
    """A schedule whose `spread` may be a span."""

    __slots__ = ()
    spread: timedelta | bool | None

    def _anchored(self, added: datetime, task_id: str) -> Schedule:
        times = self._fixed(added, task_id)
        if task_id and isinstance(self.spread, timedelta):
            return Delayed(times, share(task_id, self.spread), added)
        return times

    def _fixed(self, added: datetime, task_id: str) -> Schedule:
        """Like `_anchored`, but without the delay that a span in `spread` adds."""
        return self

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        if not isinstance(self.spread, timedelta):
            return due
        is_own = self._anchored(added, task_id).next_after(due - TICK) == due
        return due - share(task_id, self.spread) if is_own else due


@attrs.frozen
class Delayed(Composite):
    """An anchored schedule's times from `added` on, each of them `delay` later."""

    schedule: Schedule
    delay: timedelta
    added: datetime

    def _undelayed(self) -> Schedule:
        return self.schedule

    def _trials(self, moment: datetime, first: bool) -> Iterator[Trial]:
        with suppress(OverflowError):  # past the year 9999
            if first or moment - self.added < self.delay:
                trials = self.schedule._trials(self.added, True)
            else:
                trials = self.schedule._trials(moment - self.delay, False)
            for found, fires in trials:
                yield found + self.delay, fires


def span(spread: Duration | None) -> timedelta | None:
    if spread is True:
        raise TypeError("spread must be a duration such as '10m': only an interval takes true")
    if spread is None or spread is False:
        return None
    return duration(spread, "spread", zero=True) or None


def share(task_id: str, whole: timedelta) -> timedelta:
    """A part of `whole` that is always the same for one task."""
    # Not hash(), which differs from one process to the next.
    digest = hashlib.blake2b(task_id.encode(), digest_size=8).digest()
    return int.from_bytes(digest) % (whole // TICK) * TICK


def in_words(spread: timedelta | bool | None) -> str:
    if isinstance(spread, timedelta):
        return f", spread over {length(spread)}"
    return ", offset by the task's id" if spread else ""
