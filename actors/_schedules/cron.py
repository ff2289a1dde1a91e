"""Cron expressions, in the Unix and the Quartz dialect."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal, Self
from zoneinfo import ZoneInfo

import attrs

from actors._schedules.clock_changes import next_showing, turning_back, wall_clock
from actors._schedules.cron_syntax import Dialect, Pattern, parse
from actors._schedules.repeating import Repeating, bounds
from actors._schedules.spread import span, spread_clause
from actors._schedules.wording import between, call
from actors._values import TICK, Duration, Instant, Zone, choice, wall_to_instant, zone

# A gap is the wall times that a clock skips when it is set forward. The calendar repeats every 400
# years, so an expression whose matches fell in a gap that many times in a row never fires.
MAX_GAPS = 400


@attrs.frozen(init=False)
class Cron(Repeating):
    """Fire by a Unix cron expression, such as `Cron("30 2 * * MON-FRI", "Europe/Berlin")`.

    The expression has five fields, or six with seconds first, or is a macro such as `@daily`.
    Sunday is 0 or 7. If both day fields are restricted, a day has to match only one of them. `tz`
    defaults to the machine's zone.

    When the clocks change, fixed hours fire once, as with `DailyAt`. If the hour field begins with
    `*` or `?`, the schedule fires whenever the wall clock matches: twice in a repeated hour, and
    never in a skipped one.

    `start` and `end` are inclusive. `spread` delays each start by a share of that duration, which
    follows from the task's id.
    """

    expression: str
    tz: ZoneInfo
    start: datetime | None
    end: datetime | None
    dialect: str
    spread: timedelta | None
    _pattern: Pattern = attrs.field(init=False, eq=False)
    _match_after: Callable[[datetime], datetime | None] = attrs.field(init=False, eq=False)

    def __init__(
        self,
        expression: str,
        tz: Zone | None = None,
        *,
        start: Instant | None = None,
        end: Instant | None = None,
        dialect: Literal["unix", "quartz"] = "unix",
        spread: Duration | None = None,
    ) -> None:
        # The cron libraries are imported on first use, to keep other programs' start-up short.
        from actors._schedules.cron_matcher import matcher

        if not isinstance(expression, str):
            raise TypeError(f"expression must be text such as '30 2 * * *', not {expression!r}")
        kind = choice(Dialect, dialect, "dialect")
        text = " ".join(expression.split())
        pattern = parse(text, kind)
        text = text.lower() if text.startswith("@") else text.upper()
        self.__attrs_init__(text, zone(tz), *bounds(start, end, tz), kind.value, span(spread))
        object.__setattr__(self, "_pattern", pattern)
        object.__setattr__(self, "_match_after", matcher(pattern).after)

    @classmethod
    def quartz(
        cls,
        expression: str,
        tz: Zone | None = None,
        *,
        start: Instant | None = None,
        end: Instant | None = None,
        spread: Duration | None = None,
    ) -> Self:
        """Read a Quartz expression: six fields, or seven with a year. Sunday is 1."""
        return cls(expression, tz, start=start, end=end, dialect="quartz", spread=spread)

    def __str__(self) -> str:
        from actors._schedules.cron_english import describe

        when = f"{describe(self._pattern)} ({self.tz.key})"
        return f"{when}{spread_clause(self.spread)}{between(self.start, self.end)}"

    def __repr__(self) -> str:
        name = "Cron.quartz" if self.dialect == Dialect.QUARTZ else "Cron"
        return call(
            name, self.expression, self.tz, start=self.start, end=self.end, spread=self.spread
        )

    def _following(self, moment: datetime) -> datetime | None:
        wall = wall_clock(moment, self.tz)
        if self._pattern.fixed_hours:
            if wall.fold and (turn := turning_back(wall, self.tz)):
                # The clock is repeating these times, and fixed hours have fired on them already.
                wall = wall_clock(turn - TICK, self.tz)
            match = self._match_after(wall)
            return match and wall_to_instant(match, self.tz)
        found = self._next_shown(wall, moment)
        turn = None if wall.fold else turning_back(wall, self.tz)
        if turn and (found is None or found >= turn):
            # The clock is set back before `found`, so the repeated wall times may match again.
            return self._next_shown(wall_clock(turn, self.tz) - TICK, turn - TICK)
        return found

    def _next_shown(self, wall: datetime, moment: datetime) -> datetime | None:
        """Return the first match after `wall` that no gap skips, as an instant after `moment`."""
        for _ in range(MAX_GAPS):
            if (match := self._match_after(wall)) is None:
                break
            found = next_showing(match, self.tz, moment)
            if (wall := wall_clock(found, self.tz)) == match:
                return found
            wall -= TICK
        return None
