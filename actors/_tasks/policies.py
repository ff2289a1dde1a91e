"""The options that are a choice of words. Each member equals its plain string."""

from enum import StrEnum, auto


class Overlap(StrEnum):
    """What to do with a job that falls due while the task's last one is unfinished."""

    SKIP = auto()
    """Drop the new job."""
    QUEUE = auto()
    """Let one job wait for its turn, and drop any further ones."""
    ALLOW = auto()
    """Run the new job beside the others."""


class CatchUp(StrEnum):
    """What to do about the times that passed during downtime, standby or a clock jump."""

    ONCE = auto()
    """Run once, for the latest of them."""
    ALL = auto()
    """Run for each of the latest 1,000, oldest first."""
    SKIP = auto()
    """Drop them, but run the latest if it is at most a minute old."""


class IfExists(StrEnum):
    """What `add` does if a task with that id exists."""

    REPLACE = auto()
    """Replace the task's code, schedule, data and options."""
    KEEP = auto()
    """Leave the task as it is."""
    KEEP_UNFINISHED = auto()
    """Leave the task while it waits or runs, and replace it otherwise."""
