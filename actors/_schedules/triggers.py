"""Schedules that follow no clock: they fire on other tasks' runs, or on mail."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.calendars import Calendar
from actors._schedules.schedule import Schedule
from actors._schedules.wording import call, length, listed
from actors._values import Duration, Instant, duration, flag, name

MAX_IDS = 100_000
IDS_SHOWN = 5


class _Trigger(Schedule):
    __slots__ = ()

    def next_after(self, instant: Instant) -> None:
        return None

    def _filtered(
        self, calendars: tuple[Calendar, ...], inside: bool, tz: ZoneInfo | None
    ) -> Schedule:
        raise TypeError(f"{type(self).__name__} has no times for a calendar to choose among")


@attrs.frozen(init=False)
class After(_Trigger):
    """Fire when all the tasks with these ids have succeeded; with `always`, however they ended.

    If those tasks repeat, their runs belong together when they were due at most `within` apart.
    """

    ids: tuple[str, ...]
    within: timedelta
    always: bool

    def __init__(self, *ids: str, within: Duration = 0, always: bool = False) -> None:
        if len(ids) > MAX_IDS:
            raise ValueError(f"After takes at most {MAX_IDS} ids, not {len(ids)}")
        if ids and isinstance(ids[0], list | tuple):
            raise TypeError("After takes each id as an argument of its own: write After(*ids)")
        self.__attrs_init__(
            tuple(dict.fromkeys(name(each, "an id in After") for each in ids)),
            duration(within, "within", zero=True),
            flag(always, "always"),
        )

    def __str__(self) -> str:
        text = f"after {listing(self.ids)}" if self.ids else "once, right away"
        if self.within:
            text += f", due within {length(self.within)}"
        return f"{text}, however they end" if self.always else text

    def __repr__(self) -> str:
        return call("After", *self.ids, within=self.within or None, always=self.always)

    def _parts(self) -> tuple[Schedule, ...]:
        raise TypeError("After cannot be combined with another schedule: add a second task")


@attrs.frozen(init=False)
class OnMail(_Trigger):
    """Fire when stored mail is waiting for the task.

    To handle letters in batches, wait until none has come for `quiet`, but at most until the oldest
    has waited `max_wait`.
    """

    quiet: timedelta
    max_wait: timedelta | None

    def __init__(self, quiet: Duration = 0, max_wait: Duration | None = None) -> None:
        self.__attrs_init__(
            duration(quiet, "quiet", zero=True),
            None if max_wait is None else duration(max_wait, "max_wait", zero=True),
        )

    def __str__(self) -> str:
        if not self.quiet or self.max_wait == timedelta():
            return "on mail"
        text = f"on mail, once none has come for {length(self.quiet)}"
        return f"{text} or after {length(self.max_wait)}" if self.max_wait else text

    def __repr__(self) -> str:
        return call("OnMail", quiet=self.quiet or None, max_wait=self.max_wait)

    def _fires_at(self, oldest: datetime, newest: datetime) -> datetime:
        """Return when to fire, given when the oldest and the newest waiting letter were posted."""
        settled = newest + self.quiet
        return settled if self.max_wait is None else min(settled, oldest + self.max_wait)


def mail_triggers(schedule: Schedule) -> list[OnMail]:
    """Return the `OnMail` parts of a schedule."""
    parts = () if type(schedule) is After else schedule._parts()
    return [part for part in parts if type(part) is OnMail]


def listing(ids: tuple[str, ...] | list[str]) -> str:
    """Name the first few task ids, and count the rest."""
    words = [repr(each) for each in ids[:IDS_SHOWN]]
    if len(ids) > IDS_SHOWN:
        words.append(f"{len(ids) - IDS_SHOWN:,} more")
    return listed(words)
