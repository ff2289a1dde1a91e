"""Instants and spans as a store keeps them: whole microseconds, since 1970 in UTC."""

from datetime import UTC, datetime, timedelta

from actors._values import EARLIEST, FOREVER, TICK

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = 1_000_000


def micros(instant: datetime) -> int:
    """Convert an instant to a stored time."""
    return (instant - EPOCH) // TICK


def moment(time: int) -> datetime:
    """Convert a stored time to an instant."""
    return EPOCH + timedelta(0, 0, time)


def optional_micros(instant: datetime | None) -> int | None:
    return None if instant is None else micros(instant)


def optional_moment(time: int | None) -> datetime | None:
    return None if time is None else moment(time)


def span(length: timedelta) -> int:
    """Convert a duration to microseconds."""
    return length // TICK


ALWAYS, NEVER = micros(EARLIEST), micros(FOREVER)
"""The stored times that are earlier, and later, than any other."""
