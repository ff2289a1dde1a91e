"""Choosing an instant so far ahead that every task is added before it."""

import time
from datetime import UTC, datetime, timedelta

from tests.benchmarks.drivers import drive
from tests.benchmarks.processes import Failed, call

REHEARSED = 2000
MARGIN = 1.5
TRIES = 3


def with_head_start(attempt, *, driver, size, add):
    """Call `attempt(driver, size, lead)` in a fresh process, and again if the lead was too short.

    A fixed lead would fail on a slow machine, or waste minutes on a fast one. So it is taken
    from a rehearsal of `add`, which should cost about what the attempt's adds do.
    """
    lead = 0.2 + MARGIN * size * seconds_an_add(driver, add, min(size, REHEARSED))
    for _ in range(TRIES):
        if figures := call(attempt, driver=driver, size=size, lead=lead):
            return figures
        lead *= 2
    raise Failed(f"{driver} was still adding tasks when the first fell due, {TRIES} times")


def seconds_an_add(driver, add, count):
    async def rehearse(scheduler):
        tomorrow, began = datetime.now(UTC) + timedelta(days=1), time.perf_counter()
        await add(scheduler, range(count), tomorrow)
        return (time.perf_counter() - began) / count

    return drive(driver, rehearse)


def too_close(instant):
    """Whether the scheduler has no time left to settle before the instant."""
    return instant - datetime.now(UTC) < timedelta(seconds=0.1)
