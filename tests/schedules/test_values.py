"""Schedules and calendars as values: they compare, print, paste back and can be rebuilt."""

import copy
import pickle
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import attrs
import pytest

import actors

NAMES = {name: getattr(actors, name) for name in actors.__all__}
WORDS = {
    "Once()": "once, right away",
    "Once(after=0)": "once, right away",
    "Once(after='1m30s')": "once, after 1 minute and 30 seconds",
    "Once('2030-01-31T09:00:00+00:00')": "once, at 2030-01-31 09:00 UTC",
    "OnDemand()": "on demand",
    "Every('1h')": "every hour",
    "Every('1d500ms')": "every 1 day and 500 milliseconds",
    "Every('5s', immediately=True, spread=True, times=3)": (
        "every 5 seconds, starting at once, offset by the task's id, 3 times"
    ),
    "Every('7us', start='2030-01-01T00:00:00+00:00')": (
        "every 7 microseconds, from 2030-01-01 00:00 UTC"
    ),
    "DailyAt('02:30:15', 'UTC', end='2030-01-01T00:00:00+00:00')": (
        "every day at 02:30:15 (UTC), until 2030-01-01 00:00 UTC"
    ),
    "Cron('@daily', 'Asia/Tokyo')": "every day at 00:00 (Asia/Tokyo)",
    "Cron('* * * * * *', 'UTC')": "every second (UTC)",
    "Cron('*/30 * * * *', 'UTC')": "every 30 minutes (UTC)",
    "Cron('0 9 * * 1-5', 'UTC')": "at 09:00, Monday through Friday (UTC)",
    "Cron('0 22-4/2 * * *', 'UTC')": "every day at 00:00, 02:00, 04:00 and 22:00 (UTC)",
    "Cron('0 0 13 * FRI', 'UTC')": "at 00:00, on day 13 of the month or on Friday (UTC)",
    "Cron('0 0 L-3W * *', 'UTC')": (
        "at 00:00, on the weekday nearest 3 days before the last day of the month (UTC)"
    ),
    "Cron.quartz('0 15 10 ? * 6L 2030', 'UTC')": (
        "at 10:15, on the last Friday of the month, only in 2030 (UTC)"
    ),
    "Holidays('DE', subdiv='BY', tz='UTC')": "on public holidays in DE-BY",
    "DaysOfWeek('sat', 'sun')": "on Saturday and Sunday",
    "Dates('2030-12-24', '2030-12-31')": "on 2030-12-24 and 2030-12-31",
    "Dates()": "on no date",
    "Hours('22:00', '06:00')": "from 22:00 to 06:00",
    "Cron('0 10 * * MON', 'UTC').excluding(Holidays('US'))": (
        "at 10:00, only on Monday (UTC), except on public holidays in US"
    ),
    "Every('1m').only(DaysOfWeek('sat'), tz='Asia/Tokyo') | Once()": (
        "every minute, only on Saturday (Asia/Tokyo); and once, right away"
    ),
    "Every('1m').only(Dates(tz='UTC')).excluding(Dates(tz='UTC'))": (
        "every minute, only on no date (UTC), except on no date (UTC)"
    ),
}


def rebuilt(value):
    """As a store does it: from the class and the fields that `__init__` takes."""
    if isinstance(value, tuple):
        return tuple(map(rebuilt, value))
    if not isinstance(value, actors.Schedule | actors.Calendar):
        assert isinstance(value, str | int | datetime | date | time | timedelta | ZoneInfo | None)
        return value
    fields = [field for field in attrs.fields(type(value)) if field.init]
    return type(value)(**{field.alias: rebuilt(getattr(value, field.name)) for field in fields})


@pytest.mark.parametrize(("source", "words"), WORDS.items(), ids=list(WORDS))
def test_str_is_english_and_repr_is_source(source, words):
    value = eval(source, NAMES)
    assert str(value) == words
    assert repr(value) == source


@pytest.mark.parametrize("source", WORDS)
def test_copies_are_equal(source):
    value = eval(source, NAMES)
    for twin in (rebuilt(value), copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert twin == value
        assert hash(twin) == hash(value)
        assert str(twin) == str(value)


def test_the_machines_zone_travels_with_the_value(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    value = actors.Cron("@daily") | actors.Every(1).excluding(actors.DaysOfWeek("sat"))
    monkeypatch.setenv("TZ", "Europe/Berlin")
    assert eval(repr(value), NAMES) == rebuilt(value) == value


def test_importing_actors_loads_no_heavy_library():
    heavy = {"click", "cron_descriptor", "cronsim", "holidays", "opentelemetry", "rich"}
    program = f"import actors, sys; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize("text", ["1 5m", "1h 3 0m", "1. 5s", "5mm", "1h 5 MM"])
def test_a_mistyped_duration_is_not_read_as_a_far_longer_one(text):
    with pytest.raises(ValueError, match="such as '90s'"):
        actors.Every(text)


@pytest.mark.parametrize("text", ["1M", " 6 M ", "1.5M", "1Y6M", "1M15D", "2M 12h"])
def test_a_capital_m_that_could_mean_months_is_refused(text):
    with pytest.raises(ValueError, match=r"minutes or months.* 'min'.* '30d'.* cron"):
        actors.Every(text)


@pytest.mark.parametrize("text", ["1H30M", "1 hour, 30 M", "90 Min", "89M60S", "5400000MS"])
def test_a_capital_m_that_cannot_mean_months_is_taken(text):
    assert actors.Every(text) == actors.Every("90m")
