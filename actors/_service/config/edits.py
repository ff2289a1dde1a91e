"""The keys of a task in actors.toml, as the arguments of `edit`."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from actors import After, Schedule
from actors._service.config import schedules
from actors._service.config.converters import Convert, as_is, imported
from actors._service.config.table import Table
from actors._service.config.tasks import OPTION_KEYS, read_option

_MODIFIERS = {
    key: convert
    for key, convert in schedules.modifiers({}).items()
    if key not in ("only", "excluding")  # calendars have their names in the file alone
}

# A service finds what runs at its start in its files, so an edit cannot ask for that.
_KINDS = [kind for kind in schedules.KINDS if kind != "at_start"]

EDIT_KEYS = (*_KINDS, *_MODIFIERS, *OPTION_KEYS)


def read_edits(
    keys: Mapping[str, Any], current: Schedule
) -> tuple[Schedule | None, dict[str, Any]]:
    """`None` clears an option. A new schedule that names no zone keeps that of the `current`."""
    cleared = {key: None for key, value in keys.items() if value is None and key in OPTION_KEYS}
    table = Table(Path(), {key: value for key, value in keys.items() if key not in cleared})
    converters: dict[str, Convert] = {
        **dict.fromkeys(_KINDS, as_is),
        **_MODIFIERS,
        **{key: functools.partial(read_option, Path.cwd(), imported, key) for key in OPTION_KEYS},
    }
    given = table.read(converters)
    kind = table.one_of(schedules.exclusive_kinds(given), required=False)
    unused = schedules.unused_modifiers(kind, given)
    for key in unused if not table.problems else ():
        table.complain(
            f"this has no effect with {kind}" if kind else "give the whole schedule too", key
        )
    schedule = None
    if kind is not None and not table.problems:
        with table.checking(kind):
            schedule = schedules.make_schedule(kind, {"tz": zone_of(current)} | given)
            if kind != "on_mail" and "on_mail" in given:
                schedule |= schedules.make_schedule("on_mail", given)
    if table.problems:
        raise ValueError("\n".join(problem.message for problem in table.problems))
    return schedule, cleared | {key: given[key] for key in OPTION_KEYS if key in given}


def zone_of(schedule: Schedule) -> ZoneInfo | None:
    """If it has just one."""
    parts = () if isinstance(schedule, After) else schedule._parts()
    zones = {part._zone() for part in parts} - {None}
    return zones.pop() if len(zones) == 1 else None
