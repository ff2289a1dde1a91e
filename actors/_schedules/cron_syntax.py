"""Reads an expression of either dialect into one form."""

import functools
import re
from enum import StrEnum

import attrs

from actors._schedules import cron_fields as fields
from actors._schedules.cron_fields import Field, MonthDay
from actors._values import suggestion

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
WILDCARDS = ("*", "?")
DAY_NAMES = "|".join(name + "|" + name[:3] for name in fields.WEEKDAYS)
# What a sixth or later word looks like if it is a field and not the start of a command. It accepts
# more than is valid, so that a mistake in a field is not reported as a command.
LAST_FIELDS = re.compile(rf"[\d*?].*|(?:[-\d*?,/#LW]|{DAY_NAMES})+", re.IGNORECASE)


class Dialect(StrEnum):
    UNIX = "unix"
    QUARTZ = "quartz"


@attrs.frozen(eq=False)
class Pattern:
    """The wall times that an expression matches."""

    # Seven fields, from second to year, with `*` for `?`.
    words: tuple[str, ...]
    seconds: frozenset[int]
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    month_days: tuple[MonthDay, ...]
    months: frozenset[int]
    weekdays: tuple[str, ...]
    # Sorted, and empty if every year matches.
    years: tuple[int, ...]
    # Both day fields are restricted, so as in Unix cron a day has to match only one of them.
    either_day: bool
    # The hour field is no wildcard, so the times fire once each when the clock changes.
    fixed_hours: bool


@functools.lru_cache(maxsize=4096)
def parse(expression: str, dialect: Dialect) -> Pattern:
    words = expression.split()
    try:
        _refuse_command(words, dialect)
        if dialect is Dialect.QUARTZ:
            return _pattern(_quartz_words(words), fields.QUARTZ_WEEKDAY)
        return _pattern(_unix_words(words), fields.UNIX_WEEKDAY)
    except ValueError as error:
        raise ValueError(f"bad cron expression {expression!r}: {error}") from None


def _refuse_command(words: list[str], dialect: Dialect) -> None:
    if words and words[0].startswith("@"):
        field_count = 1
    else:
        not_fields = (i for i in range(5, len(words)) if not LAST_FIELDS.fullmatch(words[i]))
        field_count = next(not_fields, len(words))
    if field_count >= len(words):
        return
    message = (
        "it looks like a crontab line with its command still attached; "
        f"leave out {' '.join(words[field_count:])!r}"
    )
    if field_count == 5 and re.fullmatch(r"[A-Za-z][-\w,#]*(/\d+)?", words[5]):
        weekday = fields.QUARTZ_WEEKDAY if dialect is Dialect.QUARTZ else fields.UNIX_WEEKDAY
        message += f". If that is a misspelt day: {weekday.refusal(words[5])}"
    raise ValueError(message)


def _unix_words(words: list[str]) -> list[str]:
    if words and words[0].startswith("@"):
        words = _macro(words[0].lower()).split()
    if len(words) == 5:
        return ["0", *words, "*"]
    if len(words) != 6:
        raise ValueError(
            "expected 5 fields (minute, hour, day of month, month, day of week), or 6 with "
            f"seconds first, not {len(words)}"
            + ("; for Quartz's 7, with a year, use Cron.quartz" if len(words) == 7 else "")
        )
    if "?" in "".join(words) and re.search(r"(?:^|[,-])\d", words[5]):
        raise ValueError(
            f"with six fields and '?' it looks like Quartz, which reads the day of week "
            f"{words[5]!r} a day earlier than Unix cron; use Cron.quartz, or a name such as MON"
        )
    return [*words, "*"]


def _macro(name: str) -> str:
    if name == "@reboot":
        raise ValueError("@reboot names no time; to run at start, have the program add a Once()")
    if name not in MACROS:
        raise ValueError(f"the macros are {', '.join(MACROS)}.{suggestion(name, MACROS)}")
    return MACROS[name]


def _quartz_words(words: list[str]) -> list[str]:
    if len(words) not in (6, 7):
        raise ValueError(
            "expected 6 fields (second, minute, hour, day of month, month, day of week), or 7 "
            f"with a year, not {len(words)}"
            + ("; for Unix cron and its macros use Cron" if len(words) in (1, 5) else "")
        )
    day, weekday = words[3], words[5]
    if "?" not in (day, weekday) and not day == weekday == "*":
        raise ValueError(
            "Quartz needs '?' in either the day of month or the day of week field, "
            f"not {day!r} and {weekday!r}"
        )
    # Quartz's own shorthands: a lone L is the week's last day, and /5 starts at the lowest value.
    words = [*words[:5], "SAT" if weekday.upper() == "L" else weekday, *words[6:], "*"]
    lowest = (0, 0, 0, 1, 1, 1, fields.YEAR.low)
    return [
        f"{low}{word}" if re.fullmatch(r"/\d+", word) else word
        for low, word in zip(lowest, words, strict=False)
    ]


def _pattern(words: list[str], weekday_field: Field) -> Pattern:
    words = [word.upper() for word in words]
    second, minute, hour, day, month, weekday, year = words
    day_terms = {term: fields.month_day(term) for term in day.split(",")}
    plain_days = [term for term, special in day_terms.items() if not special]
    weekdays = (
        each for term in weekday.split(",") for each in fields.weekdays(term, weekday_field)
    )
    return Pattern(
        words=tuple(word.replace("?", "*") for word in words),
        seconds=_values(fields.SECOND, second.split(",")),
        minutes=_values(fields.MINUTE, minute.split(",")),
        hours=_values(fields.HOUR, hour.split(",")),
        days=_values(fields.DAY, plain_days),
        month_days=tuple(filter(None, day_terms.values())),
        months=_values(fields.MONTH, month.split(",")),
        weekdays=tuple(dict.fromkeys(weekdays)),
        years=() if year in WILDCARDS else tuple(sorted(_values(fields.YEAR, year.split(",")))),
        either_day=not day.startswith(WILDCARDS) and not weekday.startswith(WILDCARDS),
        fixed_hours=not hour.startswith(WILDCARDS),
    )


def _values(field: Field, terms: list[str]) -> frozenset[int]:
    return frozenset(value for term in terms for value in field.values(term))
