"""One condition that calendars put on an instant."""

from datetime import datetime
from zoneinfo import ZoneInfo

from actors._schedules.calendar import Calendar
from actors._schedules.clock_changes import next_showing, turning_back, wall_clock
from actors._values import FOREVER


class Rule:
    """Inside one of these calendars, or outside all of them, each read in its zone."""

    __slots__ = ("calendars", "inside", "known_until", "sampled", "with_next_change")

    def __init__(self, calendars: list[tuple[Calendar, ZoneInfo]], inside: bool) -> None:
        self.calendars = calendars
        self.inside = inside
        self.known_until = min(calendar._known_until for calendar, _ in calendars)
        self.with_next_change = [
            each for each in calendars if type(each[0]).next_change is not Calendar.next_change
        ]
        # A calendar without `next_change` may change at any time, so the search has to sample.
        self.sampled = len(self.with_next_change) < len(calendars)

    def admits(self, moment: datetime) -> bool:
        for calendar, tz in self.calendars:
            if calendar.contains(moment.astimezone(tz)):
                return self.inside
        return not self.inside

    def next_change(self, moment: datetime) -> datetime:
        """The earliest change that any calendar's `next_change` reports, or `FOREVER`."""
        return min((_next_change(*each, moment) for each in self.with_next_change), default=FOREVER)


def _next_change(calendar: Calendar, tz: ZoneInfo, moment: datetime) -> datetime:
    wall = wall_clock(moment, tz)
    found = FOREVER
    if (change := calendar.next_change(moment.astimezone(tz))) is not None:
        if not isinstance(change, datetime):
            raise TypeError(f"next_change must give a datetime or None, not {change!r}")
        change = change if change.tzinfo is None else wall_clock(change, tz)
        if change <= wall:
            raise ValueError(f"next_change must move forward, but gave {change} for {wall}")
        found = next_showing(change, tz, moment)
    # `next_change` speaks only of later wall times, so ask again if the clock is set back first.
    turn = None if wall.fold else turning_back(wall, tz)
    return min(found, turn or FOREVER)
