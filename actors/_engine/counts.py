"""The count of one limit, or of one value of its `per`. Times are seconds since 1970."""

import math
from collections.abc import Sequence

from msgspec import Struct

MARGIN = 1.03
"""A start counts against a rate for this multiple of its span, since a run begins a little after
its claim.
"""

STEPS = 40
"""Starts within 1/STEPS of a span are stored as one group, timed by the last of them."""

MAX_GROUPS = 128


class Allowance(Struct, frozen=True, array_like=True):
    """What one `Limit` allows."""

    concurrency: int | None
    starts: int | None
    span: float


class Starts(Struct, array_like=True):
    """A group of starts that were close together in time."""

    first: float
    last: float
    count: int


class Gate(Struct, array_like=True):
    """Stands for the waitlists that this limit holds back and that share a queue and allowances."""

    allowances: Sequence[Allowance]
    worst_ranking: int


class Counts(Struct, omit_defaults=True):
    """The stored usage of one limit: its runs, its recent starts and its gates."""

    running: int = 0
    starts: list[Starts] = []
    shortest: float = 0  # The shortest and longest spans of the rates that use this limit.
    longest: float = 0
    last_ranking: int = 0  # The ranking of the job that started last.
    gates: dict[int, Gate] = {}

    def room(self, allowances: Sequence[Allowance], now: float) -> int:
        """How many more runs may start."""
        room = math.inf
        for each in allowances:
            if each.concurrency is not None:
                room = min(room, each.concurrency - self.running)
            if each.starts is not None:
                since = now - each.span * MARGIN
                room = min(room, each.starts - sum(s.count for s in self.starts if s.last > since))
        return max(0, int(room))

    def opens_at(self, allowances: Sequence[Allowance], now: float) -> float | None:
        """When the rates next allow a start, or `None` if they allow one now."""
        times = []
        for each in allowances:
            left = each.starts or math.inf
            for starts in reversed(self.starts):
                if (left := left - starts.count) <= 0:
                    # The extra 10 microseconds outweigh any rounding error.
                    times.append(starts.last + each.span * MARGIN + 1e-5)
                    break
        return latest if times and (latest := max(times)) > now else None

    def start(self, allowances: Sequence[Allowance], now: float) -> None:
        self.running += 1
        for span in (each.span for each in allowances if each.starts):
            self.shortest, self.longest = min(self.shortest or span, span), max(self.longest, span)
        if not self.longest:
            return
        if self.starts and now - self.starts[-1].first <= self.shortest / STEPS:
            self.starts[-1].last = max(now, self.starts[-1].last)
            self.starts[-1].count += 1
        else:
            self.starts.append(Starts(now, now, 1))

    def forget_old(self, now: float) -> None:
        """Drop expired starts, and merge old ones: only long spans count those, and coarsely."""
        since = now - self.longest * MARGIN
        self.starts = [each for each in self.starts if each.last > since]
        if len(self.starts) > MAX_GROUPS:
            merged = self.starts[:1]
            for each in self.starts[1:]:
                if each.last - merged[-1].first <= (now - each.last) / STEPS:
                    merged[-1] = Starts(merged[-1].first, each.last, merged[-1].count + each.count)
                else:
                    merged.append(each)
            self.starts = merged
