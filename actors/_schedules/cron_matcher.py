"""Finding the next wall time that a cron pattern matches. Time zones are left to `cron.py`."""

import functools
from bisect import bisect_left, bisect_right
from calendar import SATURDAY, SUNDAY, monthrange
from datetime import date, datetime, time, timedelta

from cronsim import CronSim

from actors._schedules.cron_syntax import MonthDay, Pattern

DAY = timedelta(days=1)


class Matcher:
    """cronsim finds the day. The time of day is found by bisection, which is much faster."""

    def __init__(self, pattern: Pattern) -> None:
        self.days = _Days(pattern)
        self.years = pattern.years
        self.hours = sorted(pattern.hours)
        self.minutes = sorted(pattern.minutes)
        self.seconds = sorted(pattern.seconds)
        self.earliest = time(self.hours[0], self.minutes[0], self.seconds[0])

    def after(self, wall: datetime) -> datetime | None:
        today = wall.date()
        later = self._time_after(wall.hour, wall.minute, wall.second)
        day = self._day_from(today if later else today + DAY)
        if day is None:
            return None
        return datetime.combine(day, later if later and day == today else self.earliest)

    def _time_after(self, hour: int, minute: int, second: int) -> time | None:
        hours, minutes, seconds = self.hours, self.minutes, self.seconds
        if hour in hours:
            if second < seconds[-1] and minute in minutes:
                return time(hour, minute, seconds[bisect_right(seconds, second)])
            if minute < minutes[-1]:
                return time(hour, minutes[bisect_right(minutes, minute)], seconds[0])
        if hour < hours[-1]:
            return time(hours[bisect_right(hours, hour)], minutes[0], seconds[0])
        return None

    def _day_from(self, day: date) -> date | None:
        found = self.days.first_from(day)
        while found and self.years:
            index = bisect_left(self.years, found.year)
            if index == len(self.years):
                return None
            if self.years[index] == found.year:
                break
            found = self.days.first_from(date(self.years[index], 1, 1))
        return found


class _Days(CronSim):
    """Extends cronsim with the forms of the day of month that it lacks, such as `L-3` and `15W`."""

    def __init__(self, pattern: Pattern) -> None:
        months = ",".join(map(str, pattern.months))
        super().__init__(f"* * * {months} {','.join(pattern.weekdays)}", datetime.min)
        self.days = set(pattern.days)
        self.month_days = pattern.month_days
        self.day_and = not pattern.either_day

    def match_dom(self, d: date) -> bool:
        if d.day in self.days:
            return True
        return bool(self.month_days) and d.day in _days_in(self.month_days, d.year, d.month)

    def first_from(self, day: date) -> date | None:
        if day.month in self.months and self.match_day(day):
            return day
        # Walk on a copy, since cronsim keeps its position in the object, which threads share.
        walker = object.__new__(_Days)
        walker.__dict__ = {**self.__dict__, "dt": datetime.combine(day, time())}
        try:
            walker.advance()
        except StopIteration:  # cronsim gives up after 50 years, and any date recurs within 40.
            return None
        return walker.dt.date()


matcher = functools.lru_cache(maxsize=4096)(Matcher)


@functools.lru_cache(maxsize=256)
def _days_in(month_days: tuple[MonthDay, ...], year: int, month: int) -> set[int]:
    last = monthrange(year, month)[1]
    days = set()
    for each in month_days:
        day = each.day if each.day > 0 else last + each.day
        if 1 <= day <= last:
            days.add(
                _nearest_weekday(date(year, month, day), last) if each.nearest_weekday else day
            )
    return days


def _nearest_weekday(target: date, last: int) -> int:
    if target.weekday() == SATURDAY:
        return target.day - 1 if target.day > 1 else target.day + 2
    if target.weekday() == SUNDAY:
        return target.day + 1 if target.day < last else target.day - 2
    return target.day
