"""A schedule as the keys that would make it, for a form to start from."""

from typing import Any

from actors._formats.as_json import fields
from actors._formats.schedules import REPEATING
from actors._schedules import After, Cron, DailyAt, Every, Once, OnDemand, OnMail, Schedule
from actors._schedules.filtered import Filtered
from actors._schedules.union import AnyOf


def keys_of(schedule: Schedule) -> dict[str, Any] | None:
    """Without its calendars. `None` for one of unlike parts, or of a user's own class."""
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
