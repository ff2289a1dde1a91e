"""The words for states, outcomes and events. Each member equals its plain string."""

from enum import StrEnum, auto


class Status(StrEnum):
    """The status of a task or of a job."""

    WAITING = auto()
    """Not due yet, or in a durable wait."""
    QUEUED = auto()
    """Due, and waiting for capacity, for a limit or for a node that can run it."""
    RUNNING = auto()
    RETRYING = auto()
    """An attempt has failed, and another one follows."""
    PAUSED = auto()
    """Held by `pause`, `pause_group` or `enabled=False`."""
    SUSPENDED = auto()
    """Held after too many failures, until `resume`."""
    MISSING = auto()
    """This process cannot import the task's code, or cannot read its row."""
    RETIRED = auto()
    """No longer declared by its app."""
    DONE = auto()
    """Finished, with no more jobs to come."""
    FAILED = auto()
    """Finished, and the last job was given up."""


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = auto()
    FAILED = auto()
    SNOOZED = auto()
    CANCELLED = auto()
    LOST = auto()
    """The run's node died, or lost its lease."""


class Dropped(StrEnum):
    """The outcome of a job that never started."""

    SKIPPED = auto()
    """Dropped by `overlap`, by a pause, or because a task that it comes after has failed."""
    MISSED = auto()
    """Dropped for being late, as by `max_late` or `catch_up`."""


class EventKind(StrEnum):
    """What an `Event` reports."""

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
    """Whether a node still checks in with the store."""

    ALIVE = auto()
    LATE = auto()  # The node has missed a check-in.
    DEAD = auto()
