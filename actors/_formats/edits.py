"""The keys of a task in actors.toml, as the arguments of `edit`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from zoneinfo import ZoneInfo

from actors import After, Schedule
from actors._formats import schedules
from actors._formats.keys import Convert, advice, as_is, in_toml_words
from actors._formats.options import OPTION_KEYS

_MODIFIERS = schedules.modifiers()

# A service finds what runs at its start in its files, so an edit cannot ask for that.
_KINDS = [kind for kind in schedules.KINDS if kind not in ("at_start", "at_boot")]

SCHEDULE_KEYS = (*_KINDS, *_MODIFIERS)
EDIT_KEYS = (*SCHEDULE_KEYS, *OPTION_KEYS)


def read_edits(
    keys: Mapping[str, Any], current: Schedule, read_option: Callable[[str, Any], Any]
) -> tuple[Schedule | None, dict[str, Any]]:
    """`None` clears an option. A new schedule that names no zone keeps that of the `current`."""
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
    return schedule


@contextlib.contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{key}: {in_toml_words(str(error))}") from None


def zone_of(schedule: Schedule) -> ZoneInfo | None:
    """If it has just one."""
    parts = () if isinstance(schedule, After) else schedule._parts()
    zones = {part._zone() for part in parts} - {None}
    return zones.pop() if len(zones) == 1 else None
