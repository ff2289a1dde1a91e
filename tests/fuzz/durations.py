"""A duration, a rate, a size or a time is refused with an error that names its option, or works."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from actors import DailyAt, Every, Limit, Once, _values as values
from actors._codec.schedule import dump_schedule, load_schedule
from actors._tasks.limit import parse_rate

SEEDS = [
    "90",
    "1e3",
    "1h30m",
    "1.5 days",
    "1 hour, 5 minutes and 3 seconds",
    "999y 2w 5ms 7us",
    "5M30S",
    "100/m",
    "5/10s",
    "1.5 GiB",
    "2:30 p.m.",
    "23:59:59.5",
    "2030-03-31T02:30",
    "9999-12-31T23:59:59+01:00",
]
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def check(data):
    text = data.decode(errors="replace")
    if span := parsed(values.duration, text):
        assert timedelta() < span <= timedelta(days=1000 * 365)
        check_schedule(Every(text))
        assert Every(text).next_after(NOW) == NOW + span
    if parsed(values.wall_time, text):
        check_schedule(DailyAt(text, "Europe/Berlin"))
    if moment := parsed(values.instant, text, ZoneInfo("Europe/Berlin")):
        check_schedule(Once(moment))
    if size := parsed(values.size, text):
        assert 10**6 <= size <= 2**60
    if limit := parsed(lambda rate, _: Limit("api", rate=rate), text):
        assert parse_rate(limit.rate) == parse_rate(text)
        assert Limit("api", rate=limit.rate) == limit


def parsed(parse, text, *arguments):
    try:
        return parse(text, "rate", *arguments)
    except ValueError as error:
        message = str(error)
    assert message.startswith("rate"), message
    return None


def check_schedule(schedule):
    assert str(schedule)
    assert eval(repr(schedule)) == schedule
    assert load_schedule(dump_schedule(schedule)) == schedule
