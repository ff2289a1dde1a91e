"""Finding the attempt, or the delivery of a message, that the calling code is a part of."""

from collections.abc import Collection
from contextvars import ContextVar
from typing import Protocol

from actors._tasks.context import Context


class Activity(Protocol):
    """An attempt, or the delivery of a message."""

    @property
    def host(self) -> object: ...

    @property
    def task_id(self) -> str: ...

    @property
    def actors(self) -> Collection[str]:
        """The addressed actors whose calls have to wait until this activity ends."""

    def context(self) -> Context | None: ...


activity: ContextVar[Activity | None] = ContextVar("activity", default=None)


def current() -> Context | None:
    """Return the `Context` of the attempt that calls this function, or `None` outside of one."""
    return None if (running := activity.get()) is None else running.context()
