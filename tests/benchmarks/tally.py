"""The body that every contender runs, and the proof that it ran."""

import time
from collections import Counter

from tests.benchmarks.processes import Failed

POLL = 0.05
STALLED_AFTER = 60

numbers = []
times = []


async def body(number):
    numbers.append(number)
    times.append(time.time())


def plain_body(number):
    numbers.append(number)
    times.append(time.time())


async def echo(number):
    plain_body(number)
    return number


def task_id(number):
    # Padded, so that ids sort as they are added: the best case for a sorted list or an index.
    return f"task-{number:07}"


def clear():
    numbers.clear()
    times.clear()


def pauses_until(runs, *, count=numbers.__len__, poll=POLL):
    """Seconds to sleep, on whichever loop, until there have been so many runs."""
    seen, seen_at = None, None
    while (so_far := count()) < runs:
        if so_far != seen:
            seen, seen_at = so_far, time.monotonic()
        elif time.monotonic() - seen_at > STALLED_AFTER:
            raise Failed(f"stalled after {so_far:,} of {runs:,} runs")
        yield poll


async def wait_on_asyncio(runs, **options):
    import asyncio  # not at the top: a process on trio is measured without it

    for pause in pauses_until(runs, **options):
        await asyncio.sleep(pause)


def check(tasks, *, each=1, ran=numbers):
    """Call it once the scheduler has stopped, so that a late second run counts too."""
    counts, expected = Counter(ran), Counter(dict.fromkeys(range(tasks), each))
    if counts != expected:
        missing, surplus = (expected - counts).total(), (counts - expected).total()
        raise Failed(f"of {tasks * each:,} runs, {missing:,} are missing; {surplus:,} are surplus")


def expect(what, found, expected):
    if found != expected:
        raise Failed(f"{what}: expected {expected!r}, found {found!r}")
