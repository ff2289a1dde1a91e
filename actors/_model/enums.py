"""The words for policies, states and events. Each equals its plain string."""

from enum import StrEnum, auto


class Overlap(StrEnum):
    """What becomes of an occurrence that falls due while the last is still under way."""

    SKIP = auto()
    QUEUE = auto()
    ALLOW = auto()


class CatchUp(StrEnum):
    """What becomes of occurrences that passed during downtime, standby or a clock jump."""

    ONCE = auto()
    ALL = auto()
    SKIP = auto()


class IfExists(StrEnum):
    """What `add` does with an id that is taken."""

    REPLACE = auto()
    KEEP = auto()


class Status(StrEnum):
    WAITING = auto()
    QUEUED = auto()
    RUNNING = auto()
    RETRYING = auto()
    PAUSED = auto()
    SUSPENDED = auto()
    MISSING = auto()
    RETIRED = auto()
    DONE = auto()
    FAILED = auto()


class Outcome(StrEnum):
    SUCCEEDED = auto()
    FAILED = auto()
    SNOOZED = auto()
    CANCELLED = auto()
    LOST = auto()


class EventKind(StrEnum):
    STARTED = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    RETRIED = auto()
    GAVE_UP = auto()
    SNOOZED = auto()
    SKIPPED = auto()
    MISSED = auto()
    CANCELLED = auto()
    LOST = auto()
    RESTARTED = auto()
    SUSPENDED = auto()
