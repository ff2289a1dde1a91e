"""The pieces of a schedule's `str` and `repr`."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

UNITS = (
    (timedelta(days=1), "d", "day"),
    (timedelta(hours=1), "h", "hour"),
    (timedelta(minutes=1), "m", "minute"),
    (timedelta(seconds=1), "s", "second"),
    (timedelta(milliseconds=1), "ms", "millisecond"),
    (timedelta(microseconds=1), "us", "microsecond"),
)


def call(name: str, *arguments: object, **options: object) -> str:
    """Write a call as source text that needs no imports. Options that are not set are left out."""
    written = [repr(_literal(argument)) for argument in arguments]
    written += [
        f"{option}={_literal(value)!r}"
        for option, value in options.items()
        if value is not None and value is not False
    ]
    return f"{name}({', '.join(written)})"


def _literal(value: object) -> object:
    match value:
        case ZoneInfo():
            return value.key
        case date():
            return value.isoformat()
        case time():
            return time_of_day(value)
        case timedelta():
            return "".join(f"{count}{symbol}" for count, symbol, _ in _in_units(value)) or 0
    return value


def _in_units(span: timedelta) -> Iterable[tuple[int, str, str]]:
    for size, symbol, noun in UNITS:
        count, span = divmod(span, size)
        if count:
            yield count, symbol, noun


def length(span: timedelta) -> str:
    """Write a duration in words, such as "1 hour and 30 minutes"."""
    return listed(counted(count, noun) for count, _, noun in _in_units(span))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def time_of_day(value: time) -> str:
    return value.isoformat("auto" if value.second or value.microsecond else "minutes")


def date_and_time(moment: datetime) -> str:
    return f"{moment.date()} {time_of_day(moment.time())} UTC"


def between(start: datetime | None, end: datetime | None) -> str:
    """Write ", from ..." and ", until ..." for the bounds that are set."""
    bounds = (("from", start), ("until", end))
    return "".join(f", {word} {date_and_time(bound)}" for word, bound in bounds if bound)


def default_str(value: object) -> str:
    """Return the object's `repr`, or its class's name if that would show a memory address."""
    return type(value).__name__ if type(value).__repr__ is object.__repr__ else repr(value)
