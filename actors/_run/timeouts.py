"""Holding users' code to its task's `timeout`."""

from collections.abc import Awaitable
from datetime import timedelta
from typing import TypeVar

import trio

from actors._errors import TaskTimeout

T = TypeVar("T")


def timed_out(timeout: timedelta, what: str) -> TaskTimeout:
    return TaskTimeout(f"{what} ran past its timeout of {timeout.total_seconds():g} s")


async def within(
    timeout: timedelta, work: Awaitable[T], what: str, scope: trio.CancelScope | None = None
) -> T:
    """Await `work`, or raise `TaskTimeout`. A caller that passes `scope` owns the deadline."""
    where = None
    with scope or trio.move_on_after(timeout.total_seconds()):
        try:
            return await work
        except BaseException as error:
            where = error  # Its traceback shows where the task hung.
            raise
    raise timed_out(timeout, what) from where
