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
from actors._schedules.filtered import Filtered

_MODIFIERS = schedules.modifiers()

# A service finds what runs at its start in its files, so an edit cannot ask for that.
_KINDS = [kind for kind in schedules.KINDS if kind not in ("at_start", "at_boot")]

SCHEDULE_KEYS = (*_KINDS, *_MODIFIERS)
EDIT_KEYS = (*SCHEDULE_KEYS, *OPTION_KEYS)


def read_edits(
    keys: Mapping[str, Any], current: Schedule, read_option: Callable[[str, Any], Any]
) -> tuple[Schedule | None, dict[str, Any]]:
    """`None` clears an option. A new schedule that names no zone keeps that of the `current`.

    A repeating one keeps its calendars too, since those have names only in a file.
    """
    converters: dict[str, Convert] = {
        **dict.fromkeys(_KINDS, as_is),
        **_MODIFIERS,
        **{key: functools.partial(read_option, key) for key in OPTION_KEYS},
    }
    given = {}
    for key, value in keys.items():
        with _blaming(key):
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
    with _blaming(kind):
        schedule = schedules.make_schedule(kind, {"tz": zone_of(current)} | given)
        if kind != "on_mail" and "on_mail" in given:
            schedule |= schedules.make_schedule("on_mail", given)
    return _with_calendars_of(current, schedule) if kind in schedules.REPEATING else schedule


def _with_calendars_of(old: Schedule, new: Schedule) -> Schedule:
    if not isinstance(old, Filtered):
        return new
    return attrs.evolve(old, schedule=_with_calendars_of(old.schedule, new))


@contextlib.contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        words = in_toml_words(str(error))
        raise ValueError(words if words.startswith(f"{key} ") else f"{key}: {words}") from None


def whole_days(start: str, end: str, zone: ZoneInfo | str | None) -> tuple[datetime, datetime]:
    """The two instants. A date alone is the start of that day, or as `end` its last moment."""
    with contextlib.suppress(ValueError):
        end = datetime.combine(date.fromisoformat(end.strip()), time.max).isoformat()
    tz = None if zone is None else values.zone(zone)
    return values.instant(start, "start", tz), values.instant(end, "end", tz)


def zone_of(schedule: Schedule) -> ZoneInfo | None:
    """If it has just one."""
    parts = () if isinstance(schedule, After) else schedule._parts()
    zones = {part._zone() for part in parts} - {None}
    return zones.pop() if len(zones) == 1 else None
