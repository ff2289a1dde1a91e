"""Converting wall times to instants when a clock is set back, and so shows some of them twice.

A schedule with fixed hours fires only the first time, and uses `_values.wall_to_instant` for that.
"""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from actors._values import first_instant, wall_to_instant


def wall_clock(moment: datetime, tz: ZoneInfo) -> datetime:
    """Return the naive time that a clock in `tz` shows. Its `fold` is 1 if that is a repeat."""
    local = moment.astimezone(tz)
    return datetime.combine(local, local.time())


def next_showing(wall: datetime, tz: ZoneInfo, after: datetime) -> datetime:
    """Return when the clock shows `wall`: the first time, or the second if `after` is later."""
    first = wall_to_instant(wall, tz)
    return first if first > after else wall.replace(tzinfo=tz, fold=1).astimezone(UTC)


def turning_back(wall: datetime, tz: ZoneInfo) -> datetime | None:
    """If the clock shows `wall` twice, return the instant at which it is set back."""
    other = wall.replace(fold=1 - wall.fold)
    if tz.utcoffset(wall) == tz.utcoffset(other):
        return None
    first, second = sorted(each.replace(tzinfo=tz).astimezone(UTC) for each in (wall, other))
    return first_instant(lambda moment: moment.astimezone(tz).fold == 1, first, second)
