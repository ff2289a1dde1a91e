"""Schedules that do not repeat."""

from datetime import datetime, timedelta

import attrs

from actors._schedules.schedule import Schedule, utc
from actors._schedules.wording import call, date_and_time, length
from actors._values import ZERO, Duration, Instant, Zone, duration, instant, optional_zone


@attrs.frozen(init=False)
class Once(Schedule):
    """Fire one time: now with `Once()`, at an instant, or after a delay with `Once(after="10m")`.

    An instant in the past means now. `tz` is the zone of an `at` that has none.
    """

    at: datetime | None
    after: timedelta | None

    def __init__(
        self, at: Instant | None = None, tz: Zone | None = None, *, after: Duration | None = None
    ) -> None:
        if at is not None and after is not None:
            raise ValueError(f"Once takes at or after, not both: at={at!r}, after={after!r}")
        if isinstance(at, int | float | timedelta):
            raise TypeError(f"at must be an instant; for a delay write Once(after={at!r})")
        local = optional_zone(tz)
        self.__attrs_init__(
            None if at is None else instant(at, "at", local),
            None if after is None else duration(after, "after", zero=True),
        )

    def __str__(self) -> str:
        if self.at:
            return f"once, at {date_and_time(self.at)}"
        return f"once, after {length(self.after)}" if self.after else "once, right away"

    def __repr__(self) -> str:
        return call("Once", self.at) if self.at else call("Once", after=self.after)

    def next_after(self, instant: Instant) -> datetime | None:
        moment = utc(instant)
        at = self._first(moment)
        return at if at > moment else None

    def _anchored(self, added: datetime, task_id: str) -> "Once":
        return self if self.at else Once(self._first(added))

    def _first(self, added: datetime) -> datetime:
        return self.at or added + (self.after or ZERO)


@attrs.frozen
class OnDemand(Schedule):
    """Never fire. The task runs only when `run_now` asks for it."""

    def __str__(self) -> str:
        return "on demand"

    def next_after(self, instant: Instant) -> None:
        return None


@attrs.frozen
class AtStart(OnDemand):
    """The schedule of a task with `at_start`. The service asks for a run when it starts."""

    def __str__(self) -> str:
        return "at each start"


@attrs.frozen
class AtBoot(AtStart):
    """The schedule of a crontab's `@reboot` job, and of a task with `at_boot`."""

    def __str__(self) -> str:
        return "at each boot"
