"""The tables `[calendars.NAME]`."""

from typing import Any

from actors import Calendar, Dates, DaysOfWeek, Holidays, Hours
from actors._formats.keys import Convert, as_is, as_list, text
from actors._service.config.table import Table
from actors._service.reading import StillImporting
from actors._values import suggestion, zone

KINDS = ("holidays", "days_of_week", "dates", "hours", "use")

Calendars = dict[str, Calendar | StillImporting | None]
"""The calendars by name. `None` stands for one whose mistake has been reported."""


def read_calendars(top: Table, imported: Convert) -> Calendars:
    return {table.name: _calendar(table, imported) for table in top.tables("calendars")}


def _calendar(table: Table, imported: Convert) -> Calendar | StillImporting | None:
    known = len(table.problems)
    keys = table.read(dict.fromkeys(KINDS, as_is) | {"subdiv": text, "tz": zone})
    if len(table.problems) > known or (kind := table.one_of(KINDS)) is None:
        return None
    with table.checking(kind):
        if "subdiv" in keys and kind != "holidays":
            raise ValueError("subdiv goes with holidays only")
        try:
            return _make(kind, keys, imported)
        # A slow import holds up only the tasks that use this calendar.
        except StillImporting as error:
            return error
    return None


def _make(kind: str, keys: dict[str, Any], imported: Convert) -> Calendar:
    value, tz = keys[kind], keys.get("tz")
    match kind:
        case "holidays":
            return Holidays(value, keys.get("subdiv"), tz)
        case "days_of_week":
            return DaysOfWeek(as_list(value), tz=tz)
        case "dates":
            return Dates(as_list(value), tz=tz)
        case "hours":
            if len(as_list(value)) != 2:
                raise ValueError(
                    f'write a start and an end, as in ["22:00", "06:00"], not {value!r}'
                )
            return Hours(value[0], value[1], tz)
    if not isinstance(calendar := imported(value), Calendar) or tz is not None:
        raise TypeError(f"{value} must be an instance of a Calendar, with its own tz")
    return calendar


def named_calendars(calendars: Calendars, value: object) -> list[Calendar]:
    for name in (names := [text(name) for name in as_list(value)]):
        if name not in calendars:
            raise ValueError(f"there is no [calendars.{name}].{suggestion(name, calendars)}")
        if calendars[name] is None:
            raise ValueError(f"[calendars.{name}] has a mistake")
        if isinstance(waiting := calendars[name], StillImporting):
            raise waiting
    return [each for name in names if isinstance(each := calendars[name], Calendar)]
