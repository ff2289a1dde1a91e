"""The repeating schedules `Every` and `DailyAt`, and the base class that `Cron` shares."""

import datetime as dt
from abc import abstractmethod
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.schedule import Schedule, utc
from actors._schedules.spread import Delayed, share, span, spread_clause
from actors._schedules.wording import between, call, counted, length, time_of_day
from actors._values import (
    TICK,
    ZERO,
    Duration,
    Instant,
    Zone,
    duration,
    flag,
    instant,
    integer,
    optional_zone,
    wall_time,
    wall_to_instant,
    zone,
)


class Repeating(Schedule):
    """A schedule that repeats from `start` to `end`, both inclusive, and may have a `spread`."""

    __slots__ = ()
    start: datetime | None
    end: datetime | None
    spread: timedelta | bool | None

    @abstractmethod
    def _following(self, moment: datetime) -> datetime | None:
        """Return the first time strictly after the UTC `moment`, whatever the bounds."""

    def next_after(self, instant: Instant) -> datetime | None:
        moment = utc(instant)
        try:
            if self.start is not None and moment < self.start:
                moment = self.start - TICK
            found = self._following(moment)
        except OverflowError:  # The next time is past the year 9999.
            return None
        return None if found is None or (self.end is not None and found > self.end) else found

    def _first(self, added: datetime) -> datetime | None:
        return self.next_after(added - TICK if added == self.start else added)

    def _anchored(self, added: datetime, task_id: str) -> Schedule:
        times = self._fixed(added, task_id)
        if task_id and isinstance(self.spread, timedelta):
            return Delayed(times, share(task_id, self.spread), added)
        return times

    def _fixed(self, added: datetime, task_id: str) -> Schedule:
        """Like `_anchored`, but without the delay that a duration in `spread` adds."""
        return self

    def _scheduled_for(self, due: datetime, added: datetime, task_id: str) -> datetime:
        if not isinstance(self.spread, timedelta):
            return due
        # In a union, `due` may be the time of another part.
        is_ours = self._anchored(added, task_id).next_after(due - TICK) == due
        return due - share(task_id, self.spread) if is_ours else due


def bounds(
    start: Instant | None, end: Instant | None, tz: Zone | None = None
) -> tuple[datetime | None, datetime | None]:
    """Convert `start` and `end` to UTC. Naive values are wall times in `tz`, if that is given."""
    first = None if start is None else instant(start, "start", optional_zone(tz))
    last = None if end is None else instant(end, "end", optional_zone(tz))
    if first is not None and last is not None and last < first:
        raise ValueError(f"end ({last.isoformat()}) is before start ({first.isoformat()})")
    return first, last


@attrs.frozen(init=False)
class Every(Repeating):
    """Fire at a fixed interval of elapsed time, such as `Every("90s")`.

    The times lie on a grid, which neither a slow run nor a clock change moves. The grid begins at
    `start`. Without one it begins an interval after the task is added, or at once if `immediately`.
    It ends at `end`, inclusive, or after `times` times.

    `spread` keeps tasks with the same schedule from starting together. `True` shifts the grid by a
    share of the interval, and a duration delays each start by a share of that duration. A task's
    share follows from its id.
    """

    interval: timedelta
    immediately: bool
    spread: bool | timedelta
    start: datetime | None
    end: datetime | None
    times: int | None

    def __init__(
        self,
        interval: Duration,
        immediately: bool = False,
        spread: bool | Duration = False,
        *,
        start: Instant | None = None,
        end: Instant | None = None,
        times: int | None = None,
    ) -> None:
        self.__attrs_init__(
            duration(interval, "interval"),
            flag(immediately, "immediately"),
            spread is True or span(spread) or False,
            *bounds(start, end),
            None if times is None else integer(times, "times", 1),
        )

    def __str__(self) -> str:
        gap = length(self.interval)
        text = f"every {gap if ' and ' in gap else gap.removeprefix('1 ')}"
        if self.immediately and not self.start:
            text += ", starting at once"
        text += spread_clause(self.spread)
        if self.times:
            text += f", {counted(self.times, 'time')}"
        return text + between(self.start, self.end)

    def __repr__(self) -> str:
        options = attrs.asdict(self, recurse=False)
        return call("Every", options.pop("interval"), **options)

    def _following(self, moment: datetime) -> datetime | None:
        return _Grid(self, self._origin(moment))._following(moment)

    def _fixed(self, added: datetime, task_id: str) -> "_Grid":
        offset = share(task_id, self.interval) if self.spread is True and task_id else ZERO
        return _Grid(self, self._origin(added) + offset)

    def _origin(self, added: datetime) -> datetime:
        return self.start or (added if self.immediately else added + self.interval)


class _Grid(Repeating):
    """An `Every` whose first point is known."""

    __slots__ = ("end", "every", "start")
    start: datetime
    spread = None

    def __init__(self, every: Every, origin: datetime) -> None:
        self.every = every
        self.start = origin
        self.end = every.end

    def _following(self, moment: datetime) -> datetime | None:
        interval, times = self.every.interval, self.every.times
        step = max(0, (moment - self.start) // interval + 1)
        return None if times is not None and step >= times else self.start + step * interval


@attrs.frozen(init=False)
class DailyAt(Repeating):
    """Fire once a day at a wall time in `tz`, such as `DailyAt("02:30", "Europe/Berlin")`.

    `tz` defaults to the machine's zone. If a clock change skips the time, the schedule fires just
    after the gap. If it repeats the time, only the first one counts.

    `start` and `end` are inclusive. `spread` delays each start by a share of that duration, which
    follows from the task's id.
    """

    time: dt.time
    tz: ZoneInfo
    start: datetime | None
    end: datetime | None
    spread: timedelta | None

    def __init__(
        self,
        time: dt.time | str,
        tz: Zone | None = None,
        *,
        start: Instant | None = None,
        end: Instant | None = None,
        spread: Duration | None = None,
    ) -> None:
        self.__attrs_init__(
            wall_time(time, "time"), zone(tz), *bounds(start, end, tz), span(spread)
        )

    def __str__(self) -> str:
        when = f"{time_of_day(self.time)} ({self.tz.key})"
        return f"every day at {when}{spread_clause(self.spread)}{between(self.start, self.end)}"

    def __repr__(self) -> str:
        return call(
            "DailyAt", self.time, self.tz, start=self.start, end=self.end, spread=self.spread
        )

    def _following(self, moment: datetime) -> datetime:
        # Begin with yesterday, since a gap that ends at midnight moves yesterday's time into today.
        day = moment.astimezone(self.tz).date() - timedelta(days=1)
        while (found := wall_to_instant(datetime.combine(day, self.time), self.tz)) <= moment:
            day += timedelta(days=1)
        return found
