"""Checks and converters for the values that users type.

Each takes the value and the name of its option, for the error message. It returns the one type that
the rest of the code uses, or raises `TypeError` or `ValueError`.
"""

import difflib
import functools
import os
import re
import zoneinfo
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from typing import TypeAlias, TypeVar
from zoneinfo import ZoneInfo

import durationpy

Duration: TypeAlias = float | timedelta | str
Instant: TypeAlias = datetime | str
Zone: TypeAlias = ZoneInfo | str

ZERO = timedelta()
TICK = timedelta(microseconds=1)
_LONGEST_DURATION = timedelta(days=1000 * 365)
EARLIEST = datetime.min.replace(tzinfo=UTC)
FOREVER = datetime.max.replace(tzinfo=UTC)
MAX_NAME_LENGTH = 500

_UNIT_WORDS = {
    **dict.fromkeys(["msec", "millisecond"], "ms"),
    **dict.fromkeys(["sec", "second"], "s"),
    **dict.fromkeys(["min", "minute"], "m"),
    **dict.fromkeys(["hr", "hour"], "h"),
    "day": "d",
    **dict.fromkeys(["wk", "week"], "w"),
}

# Matches an M that could mean months. Months come first or after years, and never just before
# seconds, so the M in "1H30M" and "5M30S" is clearly minutes.
_MONTHS_OR_MINUTES = re.compile(r"(^|[yY])[^a-zA-Z]+M(?![a-zA-Z]|[^a-zA-Z]+[sS])")

E = TypeVar("E", bound=StrEnum)

project_time: Callable[[], tuple[str | None, bool]] = lambda: (None, False)  # noqa: E731
"""Returns the project's zone, and whether naive times are in that zone. Django's app sets it."""


def duration(value: Duration, option: str, *, zero: bool = False) -> timedelta:
    """Convert seconds, a timedelta or text such as "1h30m". Zero is refused unless `zero`."""
    try:
        span = _as_timedelta(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"{option} must be seconds, a timedelta or text such as '90s' or '1h30m', not {value!r}"
        ) from None
    if span < ZERO or not (span or zero):
        raise ValueError(
            f"{option} must be {'zero or more' if zero else 'positive'}, "
            f"such as 5 or '10m', not {value!r}"
        )
    if span > _LONGEST_DURATION:
        raise ValueError(f"{option} must be at most 1000 years, not {value!r}")
    if isinstance(value, str) and _MONTHS_OR_MINUTES.search("".join(value.split())):
        raise ValueError(
            f"{option} is {value!r}, in which M could mean minutes or months. For minutes write "
            "'min'. For months write days, such as '30d', or schedule by cron, such as '0 0 1 * *'"
        )
    return span


def _as_timedelta(value: Duration) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, bool):
        raise TypeError
    if not isinstance(value, str):
        return timedelta(0, value)
    try:
        return timedelta(0, float(value))
    except ValueError:
        # A comma or an "and" may follow a unit, as in "1 hour, 5 minutes and 3 seconds".
        text = re.sub(r"(?<=[a-z])(,?\s+and\s|,)(?=\s*\d)", "", value.lower())
    # Without its space, "1 5m" would be 15 minutes. durationpy takes "mm" for 30 days.
    if re.search(r"[\d.]\s+[\d.]|m\s*m", text):
        raise ValueError
    text = re.sub("[a-z]+", _unit_symbol, "".join(text.split()))
    if (span := durationpy.from_str(text)).days < 10_000:
        return span
    # durationpy adds the terms as floats, which loses microseconds in a very long span.
    return sum(map(durationpy.from_str, re.findall(r"[\d.]+[^\d.]+", text)), ZERO)


def _unit_symbol(unit: re.Match[str]) -> str:
    return _UNIT_WORDS.get(unit[0].removesuffix("s"), unit[0])


def instant(value: Instant, option: str, tz: ZoneInfo | None = None) -> datetime:
    """Convert to UTC. A naive value is a wall time in `tz`, and is refused without a zone."""
    if type(value) is datetime and value.tzinfo is UTC:
        return value
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise ValueError(
                f"{option} must be ISO 8601 text such as '2030-01-31T09:00+01:00', not {value!r}"
            ) from None
    elif type(value) is datetime:
        moment = value
    elif isinstance(value, datetime):
        # The subclasses of pendulum and pandas have their own arithmetic, so make a plain copy.
        moment = datetime.combine(value.date(), value.timetz())
    else:
        raise TypeError(f"{option} must be an aware datetime or ISO 8601 text, not {value!r}")
    try:
        if moment.utcoffset() is not None:
            return moment.astimezone(UTC)
        _, is_naive_local = project_time()
        if tz is not None or is_naive_local:
            return wall_to_instant(moment, zone(tz))
    except OverflowError:
        raise ValueError(f"{option} is outside the years 1 to 9999: {value!r}") from None
    raise ValueError(
        f"{option} is naive: {value!r} has no time zone. Write '{moment.isoformat()}+00:00' with "
        "your offset, or make the datetime with tzinfo=ZoneInfo('Europe/Berlin') or tzinfo=UTC"
    )


def unfrozen(kind: type) -> type:
    """Return the real `datetime` or `date` class for the subclass that freezegun swaps in."""
    return kind.__bases__[0] if kind.__module__ == "freezegun.api" else kind


def wall_to_instant(wall: datetime, tz: ZoneInfo) -> datetime:
    """Convert a wall time in `tz` to UTC, also when the clocks change.

    A time that the clock shows twice means the first time. A time that the clock skips means the
    first instant after the gap.
    """
    first = wall.replace(tzinfo=tz, fold=0).astimezone(UTC)
    before = wall.replace(tzinfo=tz, fold=1).astimezone(UTC)
    if first <= before:
        return first
    # The two folds are in reverse order only for a skipped time. The clock changes between them.
    offset = first.astimezone(tz).utcoffset()
    return first_instant(lambda moment: moment.astimezone(tz).utcoffset() == offset, before, first)


def first_instant(holds: Callable[[datetime], bool], low: datetime, high: datetime) -> datetime:
    """Bisect for the instant at which `holds`, false at `low` and true at `high`, becomes true."""
    while high - low > TICK:
        middle = low + (high - low) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def wall_time(value: time | str, option: str) -> time:
    if isinstance(value, time):
        if value.tzinfo is not None:
            raise ValueError(f"{option} must be a plain wall time, not {value!r}: pass tz= instead")
        return value.replace(fold=0)
    advice = f"{option} must be a time of day such as '02:30' or '2:30 pm', not {value!r}"
    if not isinstance(value, str):
        raise TypeError(advice)
    text = "".join(value.lower().split()).replace(".m.", "m")
    # strptime's %p follows the locale, and most locales have no am and pm.
    digits = text.removesuffix("am") if text.endswith("am") else text.removesuffix("pm")
    formats = (
        ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f") if digits == text else ("%I", "%I:%M", "%I:%M:%S")
    )
    for pattern in formats:
        try:
            parsed = datetime.combine(date.min, datetime.strptime(digits, pattern).time())
        except ValueError:
            continue
        return (parsed + timedelta(hours=12 * text.endswith("pm"))).time()
    raise ValueError(advice)


def zone(value: Zone | None, option: str = "tz") -> ZoneInfo:
    """Convert to a zone with an IANA name, which means the same on every machine.

    `None` stands for the project's zone if there is one, and otherwise for the machine's.
    """
    if value is None:
        key, _ = project_time()
        return _named_zone(key, option) if key else _machine_zone(os.environ.get("TZ"))
    if isinstance(value, str):
        return _named_zone(value.strip(), option)
    if isinstance(value, ZoneInfo) and value.key:
        return value
    if value == UTC:
        return ZoneInfo("UTC")
    raise TypeError(f"{option} must be an IANA name such as 'Europe/Berlin', not {value!r}")


def optional_zone(value: Zone | None) -> ZoneInfo | None:
    """Like `zone`, but `None` stays `None` and does not become the machine's zone."""
    return None if value is None else zone(value)


def _named_zone(key: str, option: str) -> ZoneInfo:
    try:
        return ZoneInfo(key)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = {name.lower(): name for name in zoneinfo.available_timezones()}
    if spelt := known.get(key.lower().replace(" ", "_")):
        return ZoneInfo(spelt)
    raise ValueError(
        f"{option} {key!r} is an unknown time zone; write an IANA name such as 'Europe/Berlin'."
        + suggestion(key, known.values())
    )


@functools.cache
def _machine_zone(tz_variable: str | None) -> ZoneInfo:
    """`tz_variable` is the key of the cache, so that a change of $TZ is noticed."""
    import tzlocal

    try:
        return ZoneInfo(tzlocal.reload_localzone().key)
    except (LookupError, ValueError) as error:
        raise ValueError(
            f"this machine's time zone has no IANA name (TZ={tz_variable!r}): "
            "pass one, as in tz='Europe/Berlin'"
        ) from error


def integer(value: int, option: str, least: int, most: int = 2**31 - 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{option} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{option} must be from {least} to {most}, not {value!r}")
    return int(value)


def size(value: int | str, option: str) -> int:
    """Convert a count of bytes, or text such as "500MB" or "2 GiB"."""
    if not isinstance(value, str):
        return integer(value, option, 10**6, 2**60)
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([MGT])(I?)B?\s*", value.upper())):
        raise ValueError(f"{option} must be a size such as '500MB' or '2GB', not {value!r}")
    unit = (1024 if found[3] else 1000) ** (2 + "MGT".index(found[2]))
    return size(round(float(found[1]) * unit), f"{option}, in bytes,")


def flag(value: bool, option: str) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{option} must be True or False, not {value!r}")
    return value


def name(value: str, option: str) -> str:
    """Check an id or a name: one line that is safe in a log, a terminal and a database."""
    if not isinstance(value, str):
        raise TypeError(f"{option} must be text, not {value!r}")
    if not 0 < len(value) <= MAX_NAME_LENGTH:
        raise ValueError(f"{option} must have 1 to {MAX_NAME_LENGTH} characters, not {len(value)}")
    if not value.isprintable() and any(map(_is_control, value)):
        raise ValueError(f"{option} must have no control characters, but is {value!r}")
    return value


def _is_control(character: str) -> bool:
    return character < " " or "\x7f" <= character <= "\x9f" or "\ud800" <= character <= "\udfff"


def choice(kind: type[E], value: str, option: str) -> E:
    try:
        return kind(value.strip().lower() if isinstance(value, str) else value)
    except ValueError:
        allowed = ", ".join(repr(member.value) for member in kind)
        raise ValueError(f"{option} must be one of {allowed}, not {value!r}") from None


def refuse_unknown(given: Iterable[str], known: Collection[str], owner: str) -> None:
    for option in given:
        if option not in known:
            hint = suggestion(option, known) or f" The options are {', '.join(known)}."
            raise TypeError(f"{option!r} is not an option of {owner}.{hint}")


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest known word, or "" if none is near."""
    near = difflib.get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
