"""Converting wall times to instants when a clock is set back, and so shows some of them twice.

A schedule with fixed hours fires only the first time, and uses `_values.wall_to_instant` for that.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from actors._values import TICK, wall_to_instant


def wall_clock(moment: datetime, tz: ZoneInfo) -> datetime:
    local = moment.astimezone(tz)
    return datetime.combine(local, local.time())


def next_showing(wall: datetime, tz: ZoneInfo, after: datetime) -> datetime:
    """When the clock shows `wall`: the first time, or the second if `after` is past the first."""
    first = wall_to_instant(wall, tz)
    return first if first > after else wall.replace(tzinfo=tz, fold=1).astimezone(UTC)


def turning_back(wall: datetime, tz: ZoneInfo) -> datetime | None:
    """If the clock shows `wall` twice, the instant in between at which it is set back."""
    other = wall.replace(fold=1 - wall.fold)
    if tz.utcoffset(wall) == tz.utcoffset(other):
        return None
    first, second = sorted(each.replace(tzinfo=tz).astimezone(UTC) for each in (wall, other))
    return first_instant(lambda moment: moment.astimezone(tz).fold == 1, first, second)


def first_instant(holds: Callable[[datetime], bool], low: datetime, high: datetime) -> datetime:
    """Bisect for the instant at which `holds`, false at `low` and true at `high`, becomes true."""
    while high - low > TICK:
        middle = low + (high - low) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
