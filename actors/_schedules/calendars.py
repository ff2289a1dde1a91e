"""Calendars: the sets of wall times that `Schedule.excluding` and `Schedule.only` take."""

import functools
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import ClassVar
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.wording import call, default_str, listed, time_of_day
from actors._values import FOREVER, TICK, Zone, optional_zone, wall_time, zone

DAY = timedelta(days=1)
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHORT_NAMES = tuple(name[:3].lower() for name in DAY_NAMES)
MAX_DATES_SHOWN = 5


class Calendar(ABC):
    """A set of wall times, for `Schedule.excluding` and `Schedule.only`.

    To write your own, define `contains`, and optionally `next_change`. A calendar is read in the
    first zone that is set of these: its own `tz`, the `tz` that was passed to `excluding` or
    `only`, the schedule's, and the machine's.
    """

    __slots__ = ()
    tz: Zone | None = None
    # The calendar has no data after this instant, so a schedule that uses it ends there.
    _known_until: ClassVar[datetime] = FOREVER

    def __init__(self, tz: Zone | None = None) -> None:
        if tz is not None:
            object.__setattr__(self, "tz", zone(tz))

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # An inherited `next_change` would be wrong for a subclass with its own `contains`.
        if "contains" in vars(cls) and "next_change" not in vars(cls):
            cls.next_change = Calendar.next_change  # type: ignore[method-assign]

    @abstractmethod
    def contains(self, local_datetime: datetime) -> bool:
        """Return whether the calendar contains this time, which is given in the calendar's zone."""

    def next_change(self, local_datetime: datetime) -> datetime | None:
        """Return a later wall time before which `contains` keeps its answer, or `None` for never.

        Define this to let a schedule skip a long stretch in one step. Without it, a long stretch is
        sampled, and a short opening in it can be missed.
        """
        return local_datetime + TICK

    def __str__(self) -> str:
        return f"in {default_str(self)}"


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
        self.__attrs_init__(tuple(SHORT_NAMES[day] for day in sorted(numbers)), optional_zone(tz))

    def contains(self, local_datetime: datetime) -> bool:
        return SHORT_NAMES[local_datetime.weekday()] in self.days

    def next_change(self, local_datetime: datetime) -> datetime | None:
        inside, today = self.contains(local_datetime), local_datetime.weekday()
        for ahead in range(1, 7):
            if (SHORT_NAMES[(today + ahead) % 7] in self.days) != inside:
                return _midnight(local_datetime.date() + ahead * DAY)
        return None

    def __str__(self) -> str:
        return "on " + listed(DAY_NAMES[SHORT_NAMES.index(day)] for day in self.days)

    def __repr__(self) -> str:
        return call("DaysOfWeek", *self.days, tz=self.tz)


@attrs.frozen(init=False)
class Dates(Calendar):
    """Whole days by date: `Dates("2030-12-24", date(2030, 12, 31))`. A list works too."""

    dates: tuple[date, ...]
    tz: ZoneInfo | None

    def __init__(
        self,
        *days: date | str | Iterable[date | str],
        dates: Iterable[date | str] = (),
        tz: Zone | None = None,
    ) -> None:
        self.__attrs_init__(
            tuple(sorted(set(map(_date, _flattened(*days, dates))))), optional_zone(tz)
        )

    def contains(self, local_datetime: datetime) -> bool:
        day = local_datetime.date()
        index = bisect_right(self.dates, day)
        return index > 0 and self.dates[index - 1] == day

    def next_change(self, local_datetime: datetime) -> datetime | None:
        return _next_change_of(self.dates, local_datetime.date())

    def __str__(self) -> str:
        if len(self.dates) > MAX_DATES_SHOWN:
            return f"on {len(self.dates)} dates from {self.dates[0]} to {self.dates[-1]}"
        return "on " + (listed(map(str, self.dates)) if self.dates else "no date")

    def __repr__(self) -> str:
        return call("Dates", *self.dates, tz=self.tz)


@attrs.frozen(init=False)
class Hours(Calendar):
    """The hours of every day from `start` up to, but not including, `end`.

    `Hours("22:00", "06:00")` crosses midnight. Equal times mean the whole day.
    """

    start: time
    end: time
    tz: ZoneInfo | None

    def __init__(self, start: time | str, end: time | str, tz: Zone | None = None) -> None:
        until = time() if end == "24:00" else wall_time(end, "end")
        self.__attrs_init__(wall_time(start, "start"), until, optional_zone(tz))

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


@attrs.frozen(init=False)
class Holidays(Calendar):
    """A country's public holidays, such as `Holidays("DE", subdiv="BY")`.

    `country` is an ISO 3166 code, and `subdiv` adds the holidays of one state or province. They
    come from the holidays library, which knows none after 2100, so a schedule that uses them ends
    there.
    """

    country: str
    subdiv: str | None
    tz: ZoneInfo | None
    # The library has no holidays after 2100, so from then on `excluding` would exclude nothing.
    _known_until: ClassVar[datetime] = datetime(2100, 12, 31, tzinfo=UTC)

    def __init__(self, country: str, subdiv: str | None = None, tz: Zone | None = None) -> None:
        code = _country(country)
        self.__attrs_init__(
            code, None if subdiv is None else _subdiv(code, subdiv), optional_zone(tz)
        )

    def contains(self, local_datetime: datetime) -> bool:
        return local_datetime.date() in _days_off(self.country, self.subdiv, local_datetime.year)

    def next_change(self, local_datetime: datetime) -> datetime | None:
        year = local_datetime.year
        change = _next_change_of(_days_off(self.country, self.subdiv, year), local_datetime.date())
        return change or datetime(year + 1, 1, 1)

    def __str__(self) -> str:
        return f"on public holidays in {self.country}" + (f"-{self.subdiv}" if self.subdiv else "")

    def __repr__(self) -> str:
        return call("Holidays", self.country, subdiv=self.subdiv, tz=self.tz)


def _next_change_of(dates: tuple[date, ...], day: date) -> datetime | None:
    """Return the first midnight after `day` that begins or ends a streak of the sorted `dates`."""
    index = bisect_right(dates, day)
    if index == 0 or dates[index - 1] != day:
        return _midnight(dates[index]) if index < len(dates) else None
    day += DAY
    while index < len(dates) and dates[index] == day:
        index, day = index + 1, day + DAY
    return _midnight(day)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())


def _flattened(*arguments: object) -> Iterable[object]:
    for argument in arguments:
        if isinstance(argument, Iterable) and not isinstance(argument, str | bytes):
            yield from argument
        else:
            yield argument


def _weekdays(value: object) -> list[int]:
    """Return the days of a name or of a range such as "fri-mon", where Monday is 0."""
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


@functools.lru_cache(maxsize=1024)
def _days_off(country: str, subdiv: str | None, year: int) -> tuple[date, ...]:
    import holidays  # The library is slow to import, and few programs need it.

    # The library's objects change as they are read, so threads share only a copy of one year.
    days = holidays.country_holidays(country, subdiv, years=year)
    return tuple(sorted(day for day in days if day.year == year))


def _country(value: str) -> str:
    from holidays.registry import EntityLoader

    advice = f"country must be an ISO 3166 code such as 'DE' or 'US', not {value!r}"
    if not isinstance(value, str):
        raise TypeError(advice)
    if (code := value.strip().upper()) not in EntityLoader.get_country_codes():
        raise ValueError(advice)
    return code


def _subdiv(country: str, value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"subdiv must be text such as 'BY', not {value!r}")
    codes = _subdivisions(country)
    if code := codes.get(value.strip().lower()):
        return code
    allowed = f"one of {', '.join(dict.fromkeys(codes.values()))}" if codes else "left out"
    raise ValueError(f"subdiv for {country} must be {allowed}, not {value!r}")


@functools.cache
def _subdivisions(country: str) -> dict[str, str]:
    """Map each subdivision's code and name, in lower case, to its code."""
    import holidays

    known = holidays.country_holidays(country)
    spellings = {code: code for code in known.subdivisions} | known.subdivisions_aliases
    return {spelling.lower(): code for spelling, code in spellings.items()}
