"""The choices among a task's options. Each equals its plain string."""

from enum import StrEnum, auto


class Overlap(StrEnum):
    """What becomes of a job that falls due while the last is still under way."""

    SKIP = auto()
    QUEUE = auto()
    ALLOW = auto()


class CatchUp(StrEnum):
    """What becomes of jobs that passed during downtime, standby or a clock jump."""

    ONCE = auto()
    ALL = auto()
    SKIP = auto()


class IfExists(StrEnum):
    """What `add` does with an id that is taken."""

    REPLACE = auto()
    KEEP = auto()
    KEEP_UNFINISHED = auto()
