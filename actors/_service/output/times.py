"""Times as people read them."""

from datetime import UTC, datetime, timedelta, tzinfo

# Each unit is used from twice its size, so that rounding never hides much.
_UNITS = ((365 * 86400, "years"), (86400, "days"), (3600, "h"), (60, "min"))


def relative(moment: datetime | None) -> str | None:
    """Such as "in 4 min" and "3 h ago"."""
    if moment is None:
        return None
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) < 1:
        return "now"
    return f"in {_rounded(seconds)}" if seconds > 0 else f"{_rounded(-seconds)} ago"


def length(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.2g} s" if seconds < 10 else _rounded(seconds)


def exact(moment: datetime, tz: tzinfo | None = None) -> str:
    """In `tz`, or else in the machine's zone."""
    try:
        moment = moment.astimezone(tz)
    except (OverflowError, ValueError):  # at the very ends of the calendar
        moment = moment.astimezone(UTC)
    return f"{moment:%a %Y-%m-%d %H:%M:%S %Z}"


def _rounded(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds / size:.0f} {unit}"
