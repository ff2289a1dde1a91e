"""Converting between a schedule and the keys of a task that say when it runs."""

import functools
import operator
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from actors import (
    After,
    Cron,
    DailyAt,
    Every,
    Once,
    OnDemand,
    OnMail,
    Schedule,
    _values as values,
)
from actors._formats.as_json import fields
from actors._formats.keys import Convert, as_list, inline, text
from actors._schedules.once import AtBoot, AtStart
from actors._schedules.schedule import AnyOf, Filtered
from actors._schedules.spread import span

FLAG_KINDS = {"on_demand": OnDemand, "at_start": AtStart, "at_boot": AtBoot}
KINDS = ("cron", "every", "daily_at", "once", "quartz", *FLAG_KINDS, "after", "on_mail")
REPEATING = ("cron", "every", "daily_at", "quartz")
WITHOUT_TIMES = (*FLAG_KINDS, "after", "on_mail", None)
ONLY_FOR_AFTER = ("within", "always")
ONLY_FOR_EVERY = ("immediately", "times")


def _moment(value: object) -> datetime:
    """Parse a TOML date or time, or text. The result is naive if `tz` is to give its zone."""
    try:
        written = value.isoformat() if isinstance(value, date) else text(value)
        return datetime.fromisoformat(written.strip().upper())
    except (TypeError, ValueError):
        raise ValueError(
            f"this must be a date and time such as 2030-01-31T09:00:00+01:00, not {value!r}"
        ) from None


# `only` and `excluding` are not among these, because only a config file has names for calendars.
MODIFIERS: dict[str, Convert] = {
    "tz": values.zone,
    "start": _moment,
    "end": _moment,
    "immediately": functools.partial(values.flag, option="immediately"),
    "spread": lambda value: value is True or span(value) or False,
    "times": functools.partial(values.integer, option="times", least=1),
    "within": functools.partial(values.duration, option="within", zero=True),
    "always": functools.partial(values.flag, option="always"),
}


def exclusive_kinds(keys: Mapping[str, Any]) -> list[str]:
    """Return the kinds of which a task takes only one. `on_mail` can join a repeating kind."""
    repeats = any(kind in keys for kind in REPEATING)
    return [kind for kind in KINDS if not (repeats and kind == "on_mail")]


def unused_modifiers(kind: str | None, keys: Mapping[str, Any]) -> list[str]:
    """Return the keys that would have no effect with this kind of schedule."""
    unused: list[str] = []
    if kind != "every":
        unused += ONLY_FOR_EVERY
    if kind not in REPEATING or (kind != "every" and keys.get("spread") is True):
        unused += ["spread"]
    if kind != "after":
        unused += ONLY_FOR_AFTER
    if kind in ("once", *WITHOUT_TIMES):
        unused += ["start", "end", "excluding", "only"]
    if kind in WITHOUT_TIMES:
        unused += ["tz"]
    return [key for key in keys if key in unused]


def make_schedule(kind: str, keys: Mapping[str, Any]) -> Schedule:
    tz, value = keys.get("tz"), keys[kind]
    if kind in FLAG_KINDS:
        if value is not True:
            raise ValueError(f"this can only be true, not {value!r}")
        return FLAG_KINDS[kind]()
    if kind == "once":
        return Once() if value is True else Once(_instant(_moment(value), "once", tz))
    if kind == "on_mail":
        return _on_mail(value)
    if value == []:
        raise ValueError("the list is empty")
    if kind == "after":
        options = {key: keys[key] for key in ONLY_FOR_AFTER if key in keys}
        return After(*map(text, as_list(value)), **options)
    parts = (_repeating(kind, each, keys) for each in as_list(value))
    schedule: Schedule = functools.reduce(operator.or_, parts)
    if keys.get("only"):
        schedule = schedule.only(*keys["only"], tz=tz)
    if keys.get("excluding"):
        schedule = schedule.excluding(*keys["excluding"], tz=tz)
    return schedule


def _on_mail(value: object) -> OnMail:
    if isinstance(value, dict):
        return OnMail(**inline(value, ("quiet", "max_wait")))
    if value is not True:
        raise ValueError(f'write true, or a table such as {{ quiet = "30s" }}, not {value!r}')
    return OnMail()


def _repeating(kind: str, value: Any, keys: Mapping[str, Any]) -> Schedule:
    tz = keys.get("tz")
    start, end = (_instant(keys[key], key, tz) if key in keys else None for key in ("start", "end"))
    spread = keys.get("spread", False)
    if kind == "every":
        options = {key: keys[key] for key in ONLY_FOR_EVERY if key in keys}
        return Every(value, spread=spread, start=start, end=end, **options)
    # `spread = true` can only have come from `[defaults]` here, and is meant for `every`.
    spread = None if spread is True else spread
    match kind:
        case "daily_at":
            return DailyAt(value, tz, start=start, end=end, spread=spread)
        case "quartz":
            return Cron.quartz(value, tz, start=start, end=end, spread=spread)
    return Cron(value, tz, start=start, end=end, spread=spread)


def _instant(moment: datetime, key: str, tz: ZoneInfo | None) -> datetime:
    if moment.tzinfo is None and tz is None:
        raise ValueError(
            f'{key} has no time zone: add tz = "Europe/Berlin" with your zone, '
            f"or an offset as in {moment.isoformat()}+01:00"
        )
    return values.instant(moment, key, tz)


def keys_of(schedule: Schedule) -> dict[str, Any] | None:
    """Return the keys that would make this schedule, apart from its calendars.

    The result is `None` if keys cannot express it, as for a user's own class or a mix of kinds.
    """
    if isinstance(schedule, Filtered):
        return keys_of(schedule.schedule)
    if not isinstance(schedule, AnyOf):
        return _keys_of_part(schedule)
    parts = schedule.schedules
    mail = [_keys_of_part(part) or {} for part in parts if type(part) is OnMail]
    timed = [_keys_of_part(part) or {} for part in parts if type(part) is not OnMail]
    kind = next((kind for kind in REPEATING if timed and all(kind in keys for keys in timed)), None)
    if kind is None or len(mail) > 1:
        return None
    values = [keys.pop(kind) for keys in timed]
    if any(modifiers != timed[0] for modifiers in timed):
        return None
    return {kind: values, **timed[0], **(mail[0] if mail else {})}


def _keys_of_part(schedule: Schedule) -> dict[str, Any] | None:
    kind = type(schedule)
    if kind not in (After, Cron, DailyAt, Every, Once, OnDemand, OnMail):
        return None
    given = {name: value for name, value in fields(schedule).items() if value and name[0] != "_"}
    if kind is Cron:
        key = "quartz" if given.pop("dialect") == "quartz" else "cron"
        return {key: given.pop("expression"), **given}
    if kind is DailyAt:
        return {"daily_at": given.pop("time").isoformat().removesuffix(":00"), **given}
    if kind is Every:
        return {"every": given.pop("interval"), **given}
    if kind is After:
        return {"after": given.pop("ids", ()), **given}
    if kind is Once:
        return None if "after" in given else {"once": given.get("at", True)}
    return {"on_mail": given or True} if kind is OnMail else {"on_demand": True}
