"""Questions that the scheduler asks of any schedule, a user's own included."""

from datetime import datetime

from actors._schedules.schedule import Schedule
from actors._values import instant


def following(schedule: Schedule, moment: datetime) -> datetime | None:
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


def latest(schedule: Schedule, after: datetime, until: datetime, count: int) -> list[datetime]:
    """The last `count` times in (`after`, `until`], oldest first.

    It halves the span, so years of downtime cost a few dozen calls, not one per time.
    """
    first = following(schedule, after)
    if first is None or first > until:
        return []
    middle = first + (until - first) // 2
    found = latest(schedule, middle, until, count)
    if len(found) < count:
        found = latest(schedule, first, middle, count - len(found)) + found
    return [first, *found][-count:]
