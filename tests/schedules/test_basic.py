from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from actors import DailyAt, Every, Once, OnDemand
from tests.schedules.helpers import T0, times


@pytest.mark.parametrize(
    ("schedule", "after", "expected"),
    [
        (
            DailyAt("02:30", "America/Los_Angeles"),
            "2026-03-07T20:00Z",
            "2026-03-08T10:00Z 2026-03-09T09:30Z",
        ),
        (
            DailyAt("01:30", "America/New_York"),
            "2026-10-31T16:00Z",
            "2026-11-01T05:30Z 2026-11-02T06:30Z",
        ),
        (DailyAt("01:30", "America/New_York"), "2026-11-01T06:10Z", "2026-11-02T06:30Z"),
        (
            DailyAt("00:00", "America/Chicago"),
            "2026-03-07T18:00Z",
            "2026-03-08T06:00Z 2026-03-09T05:00Z 2026-03-10T05:00Z",
        ),
        # Half an hour's gap, and a whole day that never was.
        (DailyAt("02:15", "Australia/Lord_Howe"), "2026-10-03T00:00Z", "2026-10-03T15:30Z"),
        (
            DailyAt("12:00", "Pacific/Apia"),
            "2011-12-29T23:00Z",
            "2011-12-30T10:00Z 2011-12-30T22:00Z",
        ),
    ],
)
def test_the_clock_change_rule(schedule, after, expected):
    assert times(schedule, after, len(expected.split())) == expected


def test_start_and_end_are_inclusive():
    daily = DailyAt("09:00", "Europe/Berlin", start="2026-01-02T09:00", end="2026-01-03T09:00")
    assert times(daily, "2020-01-01T00:00Z", 9) == "2026-01-02T08:00Z 2026-01-03T08:00Z"
    every = Every("1h", start=T0, end=T0 + timedelta(hours=1))
    assert times(every, "2020-01-01T00:00Z", 9) == "2026-01-01T00:00Z 2026-01-01T01:00Z"


def test_every_keeps_its_grid_and_counts_times_from_start():
    every = Every(60, start=T0, times=3)
    assert times(every, "2026-01-01T00:00:01Z", 9) == "2026-01-01T00:01Z 2026-01-01T00:02Z"


def test_a_schedule_that_counts_from_add_counts_from_the_instant_until_then():
    assert Every(5).next_after(T0) == T0 + timedelta(seconds=5)
    assert Every(5, immediately=True).next_after(T0) == T0 + timedelta(seconds=5)
    assert Once(after="1m").next_after(T0) == T0 + timedelta(minutes=1)


def test_schedules_run_out():
    assert Once(T0).next_after(T0) is None
    assert OnDemand().next_after(T0) is None
    assert DailyAt("09:00", "UTC").next_after("9999-12-31T12:00Z") is None
    assert Every("400d").next_after("9999-01-01T00:00Z") is None


@pytest.mark.parametrize(
    "spelling", [5400, 5400.0, "5400", "90m", "1h30m", " 1H 30M ", "1.5h", timedelta(minutes=90)]
)
def test_spellings_of_a_duration(spelling):
    assert Every(spelling) == Every(5400)


@pytest.mark.parametrize(
    "words", ["90min", "1.5 Hours", "1 hour and 30 minutes", "1hr, 29 mins, and 60 secs"]
)
def test_units_can_be_words(words):
    assert Every(words) == Every(5400)


@pytest.mark.parametrize("days", [60_000, 257_188, 364_999])
def test_a_duration_of_centuries_is_exact(days):
    assert Every(f"{days}d23h59m1s1us").interval == timedelta(days, 86_341, 1)


@pytest.mark.parametrize(
    "spelling", ["14:30", " 14:30:00\n", "2:30 pm", "2:30PM", "02:30 p.m.", time(14, 30)]
)
def test_spellings_of_a_time(spelling):
    assert DailyAt(spelling, "UTC").time == time(14, 30)


def test_noon_and_midnight_on_the_twelve_hour_clock():
    assert DailyAt("12 am", "UTC").time == time(0)
    assert DailyAt("12:15 pm", "UTC").time == time(12, 15)


@pytest.mark.parametrize("spelling", [" america/new york ", ZoneInfo("America/New_York")])
def test_spellings_of_a_zone(spelling):
    assert DailyAt("09:00", spelling).tz.key == "America/New_York"


@pytest.mark.parametrize(
    "once",
    [
        Once("2026-01-01T01:00+01:00"),
        Once(" 2026-01-01t00:00z "),
        Once("2026-01-01 01:00", tz="Europe/Berlin"),
        Once(datetime(2026, 1, 1), UTC),
    ],
)
def test_spellings_of_an_instant(once):
    assert once == Once(T0)


def test_the_zone_defaults_to_the_machines_by_name(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert DailyAt("09:00").tz.key == "Asia/Tokyo"
    monkeypatch.setenv("TZ", "CET-1CEST")
    with pytest.raises(ValueError, match="tz='Europe/Berlin'"):
        DailyAt("09:00")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Every(0), ValueError, "interval must be positive.*not 0"),
        (lambda: Every("-5s"), ValueError, "interval must be positive.*'-5s'"),
        (lambda: Every("soon"), ValueError, "interval.*'90s'.*'soon'"),
        (lambda: Every(float("nan")), ValueError, "interval.*nan"),
        (lambda: Every(float("inf")), ValueError, "interval.*inf"),
        (lambda: Every(None), TypeError, "interval.*None"),
        (lambda: Every(True), TypeError, "interval.*True"),
        (lambda: Every(1, times=0), ValueError, "times.*0"),
        (lambda: Every(1, start=T0, end="2025-01-01T00:00Z"), ValueError, "before start"),
        (lambda: Every(1, start=datetime(2026, 1, 1)), ValueError, "start is naive.*tzinfo="),
        (lambda: Once("2026-01-01T09:00"), ValueError, r"naive.*09:00:00\+00:00"),
        (lambda: Once("tomorrow"), ValueError, "ISO 8601.*'tomorrow'"),
        (lambda: Once(5), TypeError, r"Once\(after=5\)"),
        (lambda: Once(T0, after=5), ValueError, "not both"),
        (lambda: DailyAt("25:00", "UTC"), ValueError, "time of day.*'25:00'"),
        (lambda: DailyAt("9", "UTC"), ValueError, "time of day.*'9'"),
        (lambda: DailyAt("09:00", "Europe/Berln"), ValueError, "Did you mean 'Europe/Berlin'"),
        (lambda: DailyAt("09:00", "../etc"), ValueError, "unknown time zone"),
    ],
)
def test_bad_values_are_refused_by_name(make, error, message):
    with pytest.raises(error, match=message):
        make()
