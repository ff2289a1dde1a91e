"""Describing a cron pattern in English, with the cron-descriptor library."""

import functools
import re

from cron_descriptor import (  # type: ignore[import-untyped]
    CasingTypeEnum,
    DescriptionTypeEnum,
    ExpressionDescriptor,
)

from actors._schedules import cron_syntax as syntax
from actors._schedules.cron_syntax import Field, MonthDay, Pattern
from actors._schedules.wording import counted, listed


@functools.lru_cache(maxsize=4096)
def describe(pattern: Pattern) -> str:
    """Each field is described apart, since the library lacks `L-3W` and misjoins the day fields."""
    second, minute, hour, day, month, _, year = pattern.words
    times = (
        _normalized(syntax.SECOND, second),
        _normalized(syntax.MINUTE, minute),
        _normalized(syntax.HOUR, hour),
    )
    days = [_day_of_month(day, pattern), _day_of_week(pattern.weekdays)]
    if pattern.either_day:
        days = [f"{days[0]} or on {re.sub('^(only )?on ', '', days[1])}"] if all(days) else []
    clauses = [
        _time_of_day(*times),
        *days,
        _describe_part("MONTH", f"0 0 0 * {_normalized(syntax.MONTH, month)} *"),
        _describe_part("YEAR", f"0 0 0 * * * {_normalized(syntax.YEAR, year)}"),
    ]
    text = ", ".join(filter(None, clauses))
    return f"every day {text}" if re.fullmatch(r"at \d\d:[\d:, and]+", text) else text


def _describe_part(part: str, expression: str) -> str:
    descriptor = ExpressionDescriptor(
        expression,
        casing_type=CasingTypeEnum.Sentence,
        locale_code="en_US",
        use_24hour_time_format=True,
        six_field_expression_has_seconds=True,
    )
    text: str = descriptor.get_description(DescriptionTypeEnum[part]).strip(", ")
    return text if text.upper().startswith(syntax.WEEKDAYS) else text[:1].lower() + text[1:]


def _time_of_day(second: str, minute: str, hour: str) -> str:
    text = _describe_part("TIMEOFDAY", f"{second} {minute} {hour} * * *")
    # "every 5 seconds, every minute, every hour" says no more than its first clause.
    return text.removesuffix(", every hour").removesuffix(", every minute")


def _normalized(field: Field, word: str) -> str:
    """Rewrite a field in numbers, using only forms that cron-descriptor describes correctly."""
    terms = word.split(",")
    values = sorted({value for term in terms for value in field.values(term)})
    if len(values) == field.size:
        return "*"
    if len(terms) == 1 and "/" in word and len(values) > 1:
        step = int(word.partition("/")[2])
        even = values == list(range(values[0], values[-1] + 1, step))
        if even and step > 1:
            whole = values[0] == field.low and field.size % step == 0
            whole &= len(values) == field.size // step
            if whole or len(values) > 2:
                return f"*/{step}" if whole else f"{values[0]}-{values[-1]}/{step}"
    return _as_list(values)


def _as_list(values: list[int]) -> str:
    """Write ascending numbers as a cron list, with three or more in a row as a range."""
    runs: list[list[int]] = []
    for value in values:
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    return ",".join(
        f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs
    )


def _day_of_month(word: str, pattern: Pattern) -> str:
    if len(pattern.days) == syntax.DAY.size:
        return ""
    phrases = [_month_day(each) for each in pattern.month_days]
    if pattern.days:
        days = _as_list(sorted(pattern.days)) if phrases else _normalized(syntax.DAY, word)
        phrases.insert(0, _describe_part("DAYOFMONTH", f"0 0 0 {days} * *"))
    return listed(phrases)


def _month_day(each: MonthDay) -> str:
    if each.day == 0:
        return f"on the last {'weekday' if each.nearest_weekday else 'day'} of the month"
    day = f"day {each.day}" if each.day > 0 else f"{counted(-each.day, 'day')} before the last day"
    return f"{'on the weekday nearest ' if each.nearest_weekday else ''}{day} of the month"


def _day_of_week(weekdays: tuple[str, ...]) -> str:
    # Count from Monday, so that a weekend reads as Saturday and Sunday.
    plain = sorted(int(day) or 7 for day in weekdays if day.isdigit())
    if len(plain) == 7:
        return ""
    terms = [_as_list(plain), *(day for day in weekdays if not day.isdigit())]
    return listed(_describe_part("DAYOFWEEK", f"0 0 0 * * {term}") for term in terms if term)
