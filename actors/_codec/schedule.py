"""Schedules and calendars as text: a class's name, and the arguments that make the value."""

import dataclasses
import functools
import re
from collections.abc import Callable
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import attrs

from actors import _schedules
from actors._codec.values import Json, ValuePath, compact, path_text, tagged
from actors._model.failure import describe
from actors._schedules import After, Calendar, Cron, DailyAt, Every, Once, Schedule
from actors._schedules.once import AtBoot, AtStart
from actors._schedules.schedule import AnyOf, Filtered
from actors._tasks.names import find, name_of, stored_name

# These are stored by short name, so that stored schedules do not depend on where they live.
_BUILT_IN: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        AnyOf,
        AtBoot,
        AtStart,
        Filtered,
        *(getattr(_schedules, name) for name in _schedules.__all__),
    )
}

SIMPLE = (Once, Every)
"""The commonest schedules. They hold no user's object, so their text is safe to cache."""


@attrs.frozen(repr=False)
class Unreadable(Schedule):
    """Stands in for a schedule that this process cannot rebuild, and keeps it as it was stored."""

    text: str
    reason: str = attrs.field(eq=False)

    def next_after(self, instant: datetime) -> datetime | None:
        raise ValueError(self.reason)

    def __str__(self) -> str:
        return f"unreadable ({self.reason})"

    def __repr__(self) -> str:
        return f"<{self}>"


class _ScheduleJson(Json):
    SCALARS = {  # noqa: RUF012
        **Json.SCALARS,
        time: (time.isoformat, time.fromisoformat),
        ZoneInfo: (str, ZoneInfo),
    }
    COLLECTIONS = (tuple, set, frozenset)

    def __init__(self, name_class: Callable[[type], str]) -> None:
        super().__init__()
        self._name_class = name_class
        self._readers["object"] = _rebuild

    def _plain_other(self, value: object, path: ValuePath, bytes_left: list[int]) -> object:
        if not isinstance(value, Schedule | Calendar):
            return super()._plain_other(value, path, bytes_left)
        cls = type(value)
        name = cls.__name__ if _BUILT_IN.get(cls.__name__) is cls else self._name_class(cls)
        return tagged(
            "object", [name, self.plain(_arguments(value, path_text(path)), path, bytes_left)]
        )


def _arguments(value: Any, where: str) -> dict[str, object]:
    if attrs.has(cls := type(value)):
        arguments = {f.alias: getattr(value, f.name) for f in attrs.fields(cls) if f.init}
        if isinstance(value, Cron | DailyAt) and value.spread is None:
            del arguments["spread"]  # This keeps the text that versions without `spread` stored.
        return arguments
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    if cls.__init__ is not object.__init__ or getattr(value, "__dict__", None):
        raise TypeError(
            f"{where} is a {cls.__name__}, whose fields a durable store cannot see: "
            "put @attrs.frozen above the class, and declare them"
        )
    return {}


def _rebuild(stored: Any) -> object:
    name, arguments = stored
    cls = _BUILT_IN.get(name) or find(name)
    if not (isinstance(cls, type) and issubclass(cls, Schedule | Calendar)):
        raise TypeError(f"{name} is neither a schedule nor a calendar")
    return cls(*arguments.pop("ids"), **arguments) if cls is After else cls(**arguments)


# Writing a schedule back imports nothing: its module may have gone since it was read.
_json = _ScheduleJson(name_of)
dump_new_schedule = functools.partial(_ScheduleJson(stored_name).dump, path="schedule")
"""Like `dump_schedule`, but raises unless another process can find each class by name."""

_CLASS_NAME = re.compile(r'"object","value":\["([^"]+)"')


def dump_schedule(schedule: Schedule) -> str:
    if type(schedule) is Unreadable:
        return schedule.text
    if type(schedule) is After:  # Its list of ids may exceed the size limit of other values.
        within = schedule.within.total_seconds()
        arguments = {"ids": schedule.ids, "within": within, "always": schedule.always}
        return compact(tagged("object", ["After", arguments]))
    return (_dump if type(schedule) in SIMPLE else _dump.__wrapped__)(schedule)


@functools.lru_cache(maxsize=256)
def _dump(schedule: Schedule) -> str:
    return _json.dump(schedule, "schedule")


@functools.lru_cache(maxsize=4096)
def load_schedule(text: str) -> Schedule:
    schedule: Schedule = _json.load(text)
    if not isinstance(schedule, Schedule):
        raise TypeError(f"{schedule!r} is not a schedule")
    return schedule


def read_schedule(text: str) -> Schedule:
    """Like `load_schedule`, but return an `Unreadable` in place of raising."""
    try:
        return load_schedule(text)
    except Exception as error:
        return Unreadable(str(text), describe(error))


def class_names(schedule: Schedule) -> list[str]:
    """Return the import names of the user's own classes that the schedule is made of."""
    if type(schedule) in SIMPLE or type(schedule) is After:
        return []
    return sorted({name for name in _CLASS_NAME.findall(dump_schedule(schedule)) if ":" in name})
