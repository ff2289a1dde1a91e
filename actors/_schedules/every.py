"""A fixed interval."""

from datetime import datetime, timedelta

import attrs

from actors._schedules.schedule import Bounded, bounds
from actors._schedules.spread import Spreadable, in_words, share, span
from actors._schedules.wording import between, call, counted, length
from actors._values import ZERO, Duration, Instant, duration, flag, integer


@attrs.frozen(init=False)
class Every(Spreadable):
    """On a fixed grid of elapsed time, so that neither a slow run nor a clock change moves it.

    The grid begins at `start`; without one, an interval after `add`, or at `add` if `immediately`.
    `spread=True` shifts it by a share of the interval that follows from the task's id. A duration
    leaves the grid where it is, and delays each start by such a share of that duration.
    """

    interval: timedelta
    immediately: bool
    spread: bool | timedelta
    start: datetime | None
    end: datetime | None
    times: int | None

    def __init__(
        self,
        interval: Duration,
        immediately: bool = False,
        spread: bool | Duration = False,
        *,
        start: Instant | None = None,
        end: Instant | None = None,
        times: int | None = None,
    ) -> None:
        self.__attrs_init__(
            duration(interval, "interval"),
            flag(immediately, "immediately"),
            spread is True or span(spread) or False,
            *bounds(start, end),
            None if times is None else integer(times, "times", 1),
        )

    def __str__(self) -> str:
        gap = length(self.interval)
        text = f"every {gap if ' and ' in gap else gap.removeprefix('1 ')}"
        if self.immediately and not self.start:
            text += ", starting at once"
        text += in_words(self.spread)
        if self.times:
            text += f", {counted(self.times, 'time')}"
        return text + between(self.start, self.end)

    def __repr__(self) -> str:
        options = attrs.asdict(self, recurse=False)
        return call("Every", options.pop("interval"), **options)

    def _following(self, moment: datetime) -> datetime | None:
        return _Grid(self, self._origin(moment))._following(moment)

    def _fixed(self, added: datetime, task_id: str) -> "_Grid":
        offset = share(task_id, self.interval) if self.spread is True and task_id else ZERO
        return _Grid(self, self._origin(added) + offset)

    def _origin(self, added: datetime) -> datetime:
        return self.start or (added if self.immediately else added + self.interval)


class _Grid(Bounded):
    """An `Every` whose first point is known."""

    __slots__ = ("end", "every", "start")
    start: datetime

    def __init__(self, every: Every, origin: datetime) -> None:
        self.every = every
        self.start = origin
        self.end = every.end

    def _following(self, moment: datetime) -> datetime | None:
        interval, times = self.every.interval, self.every.times
        step = max(0, (moment - self.start) // interval + 1)
        return None if times is not None and step >= times else self.start + step * interval
