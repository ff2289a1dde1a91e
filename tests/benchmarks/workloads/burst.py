"""One-shots, added beforehand for one instant: their count over (last body - that instant)."""

from datetime import UTC, datetime, timedelta

from tests.benchmarks import tally
from tests.benchmarks.contenders import (
    APSCHEDULER_3,
    APSCHEDULER_4,
    BARE_TRIO,
    OURS,
    OURS_ON_ASYNCIO,
)
from tests.benchmarks.drivers import add_quickly, drive, on_each
from tests.benchmarks.head_start import too_close, with_head_start
from tests.benchmarks.workload import Figure, Target, Workload


def measure(driver, size):
    return with_head_start(attempt, driver=driver, size=size, add=add_quickly)


def attempt(driver, size, lead):
    async def burst(scheduler):
        instant = datetime.now(UTC) + timedelta(seconds=lead)
        await add_quickly(scheduler, range(size), instant)
        if too_close(instant):
            return None
        await scheduler.wait_for(size)
        return instant

    if (instant := drive(driver, burst)) is None:
        return None
    tally.check(size)
    return {"rate": size / (tally.times[-1] - instant.timestamp())}


def throughput(label, target, of=OURS):
    return Figure("rate", label, "runs/s", target, higher_is_better=True, of=of)


WORKLOADS = [
    Workload(
        "{size} tasks due at once",
        10_000,
        on_each(measure, OURS, APSCHEDULER_3, APSCHEDULER_4, BARE_TRIO),
        [throughput("Throughput on trio", Target(5, APSCHEDULER_4))],
    ),
    Workload(
        "{size} tasks due at once",
        100_000,
        on_each(measure, OURS, OURS_ON_ASYNCIO, APSCHEDULER_3, BARE_TRIO),
        [
            throughput("Throughput on trio", Target(1.25, APSCHEDULER_3)),
            throughput("Throughput on asyncio", Target(1, APSCHEDULER_3), OURS_ON_ASYNCIO),
        ],
    ),
]
