"""A wall time, every day."""

import datetime as dt
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.schedule import bounds
from actors._schedules.spread import Spreadable, in_words, span
from actors._schedules.wording import between, call, time_of_day
from actors._values import Duration, Instant, Zone, wall_time, wall_to_instant, zone


@attrs.frozen(init=False)
class DailyAt(Spreadable):
    """Once a day at a wall time in `tz`, also on the days when its clocks change.

    `spread` delays each start by one share of that span, which follows from the task's id.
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
        return f"every day at {when}{in_words(self.spread)}{between(self.start, self.end)}"

    def __repr__(self) -> str:
        return call(
            "DailyAt", self.time, self.tz, start=self.start, end=self.end, spread=self.spread
        )

    def _following(self, moment: datetime) -> datetime:
        # From yesterday, because a gap that ends at midnight moves its time into today.
        day = moment.astimezone(self.tz).date() - timedelta(days=1)
        while (found := wall_to_instant(datetime.combine(day, self.time), self.tz)) <= moment:
            day += timedelta(days=1)
        return found
