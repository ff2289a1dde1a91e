"""Parsing a cron expression of either dialect into a `Pattern`."""

import functools
import re
from enum import StrEnum
from typing import NamedTuple

import attrs

from actors._values import suggestion

MONTHS = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
WEEKDAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")

RANGE = re.compile(r"(?:[*?]|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d{1,99}))?", re.ASCII)
MONTH_DAY = re.compile(r"(?:L(?:-(?P<back>\d{1,9}))?|(?P<day>\d+)(?=W))(?P<near>W)?", re.ASCII)
NTH_WEEKDAY = re.compile(r"(?P<day>\w+)(?:L|#(?P<nth>[1-5]))", re.ASCII)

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
DAY_NAMES = "|".join(name + "|" + name[:3] for name in WEEKDAYS)
# Matches a sixth or later word that is a field and not the start of a command. It accepts more than
# is valid, so that a mistake in a field is not reported as a command.
LAST_FIELDS = re.compile(rf"[\d*?].*|(?:[-\d*?,/#LW]|{DAY_NAMES})+", re.IGNORECASE)


class Dialect(StrEnum):
    UNIX = "unix"
    QUARTZ = "quartz"


@attrs.frozen
class Field:
    """A field of a cron expression, and the values that it takes."""

    name: str
    low: int
    high: int
    # The number of distinct values. Unix has eight numbers for seven weekdays.
    size: int
    allowed: str  # What the field takes, in the words of an error message.
    names: tuple[str, ...] = ()

    def values(self, term: str) -> list[int]:
        """Expand one term of a list: `*`, `5`, `1-5` or `22-2`, perhaps with a step."""
        if not (match := RANGE.fullmatch(term)):
            raise self.refusal(term)
        step = self._step(match["step"], term)
        first = self.number(match["first"], term) if match["first"] else self.low
        if match["last"]:
            last = self.number(match["last"], term)
        else:
            last = first if match["first"] and not match["step"] else self.high
        if last < first:
            if self is YEAR:
                raise ValueError(f"a range of years must rise, not {term!r}")
            last += self.size
        return [self.low + (value - self.low) % self.size for value in range(first, last + 1, step)]

    def number(self, word: str, term: str) -> int:
        for number, name in enumerate(self.names, self.low):
            if word in (name, name[:3]):
                return number
        if word.isdigit() and len(word) < 10 and self.low <= int(word) <= self.high:
            return int(word)
        raise self.refusal(term)

    def _step(self, digits: str | None, term: str) -> int:
        step = int(digits or 1)
        if not 1 <= step <= self.size:
            advice = "; for a longer interval use Every, as in Every('90m')" if step else ""
            raise ValueError(
                f"a step in the {self.name} field must be 1-{self.size}, not {term!r}{advice}"
            )
        return step

    def refusal(self, term: str) -> ValueError:
        return ValueError(f"the {self.name} field takes {self.allowed}, not {term!r}")


SECOND = Field("second", 0, 59, 60, "0-59")
MINUTE = Field("minute", 0, 59, 60, "0-59")
HOUR = Field("hour", 0, 23, 24, "0-23")
DAY = Field("day of month", 1, 31, 31, "1-31, L, L-0 to L-30, or one of these with W")
MONTH = Field("month", 1, 12, 12, "1-12 or JAN-DEC", MONTHS)
UNIX_WEEKDAY = Field("day of week", 0, 7, 7, "0-7 or SUN-SAT, or one with L or #1 to #5", WEEKDAYS)
QUARTZ_WEEKDAY = attrs.evolve(UNIX_WEEKDAY, low=1, allowed="1" + UNIX_WEEKDAY.allowed[1:])
YEAR = Field("year", 1970, 9999, 8030, "1970-9999")


class MonthDay(NamedTuple):
    """A day that depends on the month: `L`, `L-3`, `15W`, `LW` or `L-3W`."""

    # A positive number is a day of the month. 0 is the last day, and -3 is three days before that.
    day: int
    nearest_weekday: bool


@attrs.frozen(eq=False)
class Pattern:
    """The wall times that an expression matches."""

    # The text of the seven fields, from second to year, with `*` in place of `?`.
    words: tuple[str, ...]
    seconds: frozenset[int]
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    month_days: tuple[MonthDay, ...]
    months: frozenset[int]
    weekdays: tuple[str, ...]
    # The years in order, or none if every year matches.
    years: tuple[int, ...]
    # Whether both day fields are restricted. As in Unix cron, a day then has to match only one.
    either_day: bool
    # Whether the hour field is not a wildcard. Each time then fires once when the clocks change.
    fixed_hours: bool


@functools.lru_cache(maxsize=4096)
def parse(expression: str, dialect: Dialect) -> Pattern:
    words = expression.split()
    try:
        _refuse_command(words, dialect)
        if dialect is Dialect.QUARTZ:
            return _pattern(_quartz_words(words), QUARTZ_WEEKDAY)
        return _pattern(_unix_words(words), UNIX_WEEKDAY)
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
        weekday = QUARTZ_WEEKDAY if dialect is Dialect.QUARTZ else UNIX_WEEKDAY
        message += f". If that is a misspelt day: {weekday.refusal(words[5])}"
    raise ValueError(message)


def _unix_words(words: list[str]) -> list[str]:
    """Expand a Unix expression or macro to seven fields."""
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
    """Expand a Quartz expression to seven fields."""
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
    # In Quartz, a lone L is the last day of the week, and /5 starts at the field's lowest value.
    words = [*words[:5], "SAT" if weekday.upper() == "L" else weekday, *words[6:], "*"]
    lowest = (0, 0, 0, 1, 1, 1, YEAR.low)
    return [
        f"{low}{word}" if re.fullmatch(r"/\d+", word) else word
        for low, word in zip(lowest, words, strict=False)
    ]


def _pattern(words: list[str], weekday_field: Field) -> Pattern:
    words = [word.upper() for word in words]
    second, minute, hour, day, month, weekday, year = words
    day_terms = {term: _month_day(term) for term in day.split(",")}
    plain_days = [term for term, special in day_terms.items() if not special]
    weekdays = (each for term in weekday.split(",") for each in _weekdays(term, weekday_field))
    return Pattern(
        words=tuple(word.replace("?", "*") for word in words),
        seconds=_values(SECOND, second.split(",")),
        minutes=_values(MINUTE, minute.split(",")),
        hours=_values(HOUR, hour.split(",")),
        days=_values(DAY, plain_days),
        month_days=tuple(filter(None, day_terms.values())),
        months=_values(MONTH, month.split(",")),
        weekdays=tuple(dict.fromkeys(weekdays)),
        years=() if year in WILDCARDS else tuple(sorted(_values(YEAR, year.split(",")))),
        either_day=not day.startswith(WILDCARDS) and not weekday.startswith(WILDCARDS),
        fixed_hours=not hour.startswith(WILDCARDS),
    )


def _values(field: Field, terms: list[str]) -> frozenset[int]:
    return frozenset(value for term in terms for value in field.values(term))


def _month_day(term: str) -> MonthDay | None:
    if not (match := MONTH_DAY.fullmatch(term)):
        return None
    day = DAY.number(match["day"], term) if match["day"] else -int(match["back"] or 0)
    if day < -30:
        raise DAY.refusal(term)
    return MonthDay(day, bool(match["near"]))


def _weekdays(term: str, field: Field) -> list[str]:
    """Expand a day of week term to Unix numbers: `FRI-SAT` gives 5 and 6, and `FRIL` gives 5L."""
    if match := NTH_WEEKDAY.fullmatch(term):
        day = (field.number(match["day"], term) - field.low) % 7
        return [f"{day}#{match['nth']}" if match["nth"] else f"{day}L"]
    return [str(day - field.low) for day in field.values(term)]
