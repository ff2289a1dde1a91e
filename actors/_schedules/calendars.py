"""Calendars of weekdays, dates and hours."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.calendar import Calendar
from actors._schedules.schedule import own_zone
from actors._schedules.wording import call, listed, time_of_day
from actors._values import Zone, wall_time

DAY = timedelta(days=1)
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHORT_NAMES = tuple(name[:3].lower() for name in DAY_NAMES)
MAX_DATES_SHOWN = 5


@attrs.frozen(init=False)
class DaysOfWeek(Calendar):
    """Whole days by name: `DaysOfWeek("sat", "sun")` or `DaysOfWeek("mon-fri")`."""

    days: tuple[str, ...]
    tz: ZoneInfo | None

    def __init__(
        self, *names: str | Iterable[str], days: Iterable[str] = (), tz: Zone | None = None
    ) -> None:
        numbers = {day for name in _flattened(*names, days) for day in _weekdays(name)}
        if not numbers:
            raise ValueError("DaysOfWeek needs at least one day, such as 'sat'")
        self.__attrs_init__(tuple(SHORT_NAMES[day] for day in sorted(numbers)), own_zone(tz))

    def contains(self, local_datetime: datetime) -> bool:
        return SHORT_NAMES[local_datetime.weekday()] in self.days

    def next_change(self, local_datetime: datetime) -> datetime | None:
        inside, today = self.contains(local_datetime), local_datetime.weekday()
        for ahead in range(1, 7):
            if (SHORT_NAMES[(today + ahead) % 7] in self.days) != inside:
                return midnight(local_datetime.date() + ahead * DAY)
        return None

    def __str__(self) -> str:
        return "on " + listed(DAY_NAMES[SHORT_NAMES.index(day)] for day in self.days)

    def __repr__(self) -> str:
        return call("DaysOfWeek", *self.days, tz=self.tz)


@attrs.frozen(init=False)
class Dates(Calendar):
    """Whole days by date: `Dates("2030-12-24", date(2030, 12, 31))`, or a list of such."""

    dates: tuple[date, ...]
    tz: ZoneInfo | None

    def __init__(
        self,
        *days: date | str | Iterable[date | str],
        dates: Iterable[date | str] = (),
        tz: Zone | None = None,
    ) -> None:
        self.__attrs_init__(tuple(sorted(set(map(_date, _flattened(*days, dates))))), own_zone(tz))

    def contains(self, local_datetime: datetime) -> bool:
        day = local_datetime.date()
        index = bisect_right(self.dates, day)
        return index > 0 and self.dates[index - 1] == day

    def next_change(self, local_datetime: datetime) -> datetime | None:
        return next_change_of(self.dates, local_datetime.date())

    def __str__(self) -> str:
        if len(self.dates) > MAX_DATES_SHOWN:
            return f"on {len(self.dates)} dates from {self.dates[0]} to {self.dates[-1]}"
        return "on " + (listed(map(str, self.dates)) if self.dates else "no date")

    def __repr__(self) -> str:
        return call("Dates", *self.dates, tz=self.tz)


@attrs.frozen(init=False)
class Hours(Calendar):
    """Every day from `start` up to but not including `end`, which may be on the next day."""

    start: time
    end: time
    tz: ZoneInfo | None

    def __init__(self, start: time | str, end: time | str, tz: Zone | None = None) -> None:
        until = time() if end == "24:00" else wall_time(end, "end")
        self.__attrs_init__(wall_time(start, "start"), until, own_zone(tz))

    def contains(self, local_datetime: datetime) -> bool:
        now = local_datetime.time()
        if self.start < self.end:
            return self.start <= now < self.end
        return now >= self.start or now < self.end

    def next_change(self, local_datetime: datetime) -> datetime | None:
        if self.start == self.end:
            return None
        edge = self.end if self.contains(local_datetime) else self.start
        today = datetime.combine(local_datetime, edge)
        return today if edge > local_datetime.time() else today + DAY

    def __str__(self) -> str:
        return f"from {time_of_day(self.start)} to {time_of_day(self.end)}"

    def __repr__(self) -> str:
        return call("Hours", self.start, self.end, tz=self.tz)


def next_change_of(dates: tuple[date, ...], day: date) -> datetime | None:
    """The first midnight after `day` at which a streak of the sorted `dates` begins or ends."""
    index = bisect_right(dates, day)
    if index == 0 or dates[index - 1] != day:
        return midnight(dates[index]) if index < len(dates) else None
    day += DAY
    while index < len(dates) and dates[index] == day:
        index, day = index + 1, day + DAY
    return midnight(day)


def midnight(day: date) -> datetime:
    return datetime.combine(day, time())


def _flattened(*arguments: object) -> Iterable[object]:
    for argument in arguments:
        if isinstance(argument, Iterable) and not isinstance(argument, str | bytes):
            yield from argument
        else:
            yield argument


def _weekdays(value: object) -> list[int]:
    advice = f"a day of the week must be a name from 'mon' to 'sun' or a range, not {value!r}"
    # A number would be ambiguous: Monday is 0 in Python, 1 in cron and 2 in Quartz.
    if not isinstance(value, str):
        raise TypeError(advice)
    ends = []
    for word in value.lower().split("-", 1):
        word = word.strip()
        if word not in SHORT_NAMES and word.title() not in DAY_NAMES:
            raise ValueError(advice)
        ends.append(SHORT_NAMES.index(word[:3]))
    return [(ends[0] + ahead) % 7 for ahead in range((ends[-1] - ends[0]) % 7 + 1)]


def _date(value: object) -> date:
    advice = f"a date must be a datetime.date or text such as '2030-12-24', not {value!r}"
    if isinstance(value, str):
        try:
            return date.fromisoformat(value.strip())
        except ValueError:
            raise ValueError(advice) from None
    if not isinstance(value, date) or isinstance(value, datetime):
        raise TypeError(advice)
    return value
