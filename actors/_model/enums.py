"""The words for states, outcomes and events. Each equals its plain string."""

from enum import StrEnum, auto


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


class Dropped(StrEnum):
    """The outcome of a job that never started."""

    SKIPPED = auto()
    MISSED = auto()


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


class NodeState(StrEnum):
    ALIVE = auto()
    LATE = auto()  # It has missed a check-in.
    DEAD = auto()
