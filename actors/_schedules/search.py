"""Finding the times of any schedule, including one that a user has written."""

from datetime import datetime
from typing import Protocol

from actors._values import instant


class Times(Protocol):
    """The part of a `Schedule` that a search needs."""

    def next_after(self, instant: datetime, /) -> datetime | None: ...


def following(schedule: Times, moment: datetime) -> datetime | None:
    """Call `next_after`, and check that its result is an instant later than `moment`."""
    found = schedule.next_after(moment)
    if found is None:
        return None
    found = instant(found, "the result of next_after")
    if found <= moment:
        raise ValueError(
            f"next_after must move forward, but gave {found.isoformat()} for {moment.isoformat()}"
        )
    return found


def latest(schedule: Times, after: datetime, until: datetime, count: int) -> list[datetime]:
    """Return the last `count` times after `after` and up to `until`, oldest first.

    The span is bisected, so years of downtime cost a few dozen calls and not one for each time.
    """
    first = following(schedule, after)
    if first is None or first > until:
        return []
    middle = first + (until - first) // 2
    found = latest(schedule, middle, until, count)
    if len(found) < count:
        found = latest(schedule, first, middle, count - len(found)) + found
    return [first, *found][-count:]
