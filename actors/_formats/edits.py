"""The keys of a task in actors.toml, as the arguments of `edit`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import attrs

from actors import After, Schedule, _values as values
from actors._formats import schedules
from actors._formats.keys import Convert, advice, as_is, in_toml_words
from actors._formats.options import OPTION_KEYS
from actors._schedules.schedule import Filtered

# An edit cannot make a task run at the start, since a service finds such tasks in its files.
_KINDS = [kind for kind in schedules.KINDS if kind not in ("at_start", "at_boot")]

SCHEDULE_KEYS = (*_KINDS, *schedules.MODIFIERS)
EDIT_KEYS = (*SCHEDULE_KEYS, *OPTION_KEYS)


def read_edits(
    keys: Mapping[str, Any], current: Schedule, read_option: Callable[[str, Any], Any]
) -> tuple[Schedule | None, dict[str, Any]]:
    """Return the new schedule, if any, and the new options. A value of `None` clears an option.

    A new schedule that names no zone keeps the zone of `current`. A repeating one keeps its
    calendars too, since an edit cannot name those.
    """
    converters: dict[str, Convert] = {
        **dict.fromkeys(_KINDS, as_is),
        **schedules.MODIFIERS,
        **{key: functools.partial(read_option, key) for key in OPTION_KEYS},
    }
    given = {}
    for key, value in keys.items():
        with _naming_key(key):
            if key not in converters:
                raise ValueError(f"unknown key. {advice(key, converters)}")
            given[key] = None if value is None and key in OPTION_KEYS else converters[key](value)
    return _schedule(given, current), {key: given[key] for key in OPTION_KEYS if key in given}


def _schedule(given: dict[str, Any], current: Schedule) -> Schedule | None:
    kinds = [key for key in given if key in schedules.exclusive_kinds(given)]
    if len(kinds) > 1:
        raise ValueError(f"it has {' and '.join(kinds)}, but takes only one of them")
    kind = kinds[0] if kinds else None
    if unused := schedules.unused_modifiers(kind, given):
        why = f"this has no effect with {kind}" if kind else "give the whole schedule too"
        raise ValueError(f"{unused[0]}: {why}")
    if kind is None:
        return None
    with _naming_key(kind):
        schedule = schedules.make_schedule(kind, {"tz": zone_of(current)} | given)
        if kind != "on_mail" and "on_mail" in given:
            schedule |= schedules.make_schedule("on_mail", given)
    return _with_calendars_of(current, schedule) if kind in schedules.REPEATING else schedule


def _with_calendars_of(old: Schedule, new: Schedule) -> Schedule:
    if not isinstance(old, Filtered):
        return new
    return attrs.evolve(old, schedule=_with_calendars_of(old.schedule, new))


@contextlib.contextmanager
def _naming_key(key: str) -> Iterator[None]:
    """Raise a mistake as a `ValueError` whose message begins with the key."""
    try:
        yield
    except (TypeError, ValueError) as error:
        words = in_toml_words(str(error))
        raise ValueError(words if words.startswith(f"{key} ") else f"{key}: {words}") from None


def end_of_day(text: str) -> str:
    """Turn a date without a time into the last moment of that day, and leave other text alone."""
    try:
        return datetime.combine(date.fromisoformat(text.strip()), time.max).isoformat()
    except ValueError:
        return text


def whole_days(start: str, end: str, zone: ZoneInfo | str | None) -> tuple[datetime, datetime]:
    """Parse a range of instants, in which a date without a time includes that whole day."""
    tz = None if zone is None else values.zone(zone)
    return values.instant(start, "start", tz), values.instant(end_of_day(end), "end", tz)


def zone_of(schedule: Schedule) -> ZoneInfo | None:
    """Return the schedule's time zone, or `None` unless it has exactly one."""
    parts = () if isinstance(schedule, After) else schedule._parts()
    zones = {part._zone() for part in parts} - {None}
    return zones.pop() if len(zones) == 1 else None
