"""Public holidays, from the holidays library, which is imported on first use."""

import functools
from datetime import UTC, date, datetime
from typing import ClassVar
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.calendar import Calendar
from actors._schedules.calendars import next_change_of
from actors._schedules.schedule import own_zone
from actors._schedules.wording import call
from actors._values import Zone


@attrs.frozen(init=False)
class Holidays(Calendar):
    """A country's public holidays, by its ISO 3166 code, with those of one state or province."""

    country: str
    subdiv: str | None
    tz: ZoneInfo | None
    # The library has no holidays after 2100, so from then on `excluding` would exclude nothing.
    _known_until: ClassVar[datetime] = datetime(2100, 12, 31, tzinfo=UTC)

    def __init__(self, country: str, subdiv: str | None = None, tz: Zone | None = None) -> None:
        code = _country(country)
        self.__attrs_init__(code, None if subdiv is None else _subdiv(code, subdiv), own_zone(tz))

    def contains(self, local_datetime: datetime) -> bool:
        return local_datetime.date() in _days_off(self.country, self.subdiv, local_datetime.year)

    def next_change(self, local_datetime: datetime) -> datetime | None:
        year = local_datetime.year
        change = next_change_of(_days_off(self.country, self.subdiv, year), local_datetime.date())
        return change or datetime(year + 1, 1, 1)

    def __str__(self) -> str:
        return f"on public holidays in {self.country}" + (f"-{self.subdiv}" if self.subdiv else "")

    def __repr__(self) -> str:
        return call("Holidays", self.country, subdiv=self.subdiv, tz=self.tz)


@functools.lru_cache(maxsize=1024)
def _days_off(country: str, subdiv: str | None, year: int) -> tuple[date, ...]:
    import holidays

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
    """The code for each lower-case code and name."""
    import holidays

    known = holidays.country_holidays(country)
    spellings = {code: code for code in known.subdivisions} | known.subdivisions_aliases
    return {spelling.lower(): code for spelling, code in spellings.items()}
