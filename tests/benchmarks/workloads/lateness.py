"""Tasks with a period of a second and evenly spread phases: body start - due time."""

import statistics
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.benchmarks import tally
from tests.benchmarks.contenders import (
    APSCHEDULER_3,
    APSCHEDULER_4,
    BARE_TRIO,
    OURS,
    OURS_ON_ASYNCIO,
)
from tests.benchmarks.drivers import add_one_by_one, drive, on_each
from tests.benchmarks.head_start import too_close, with_head_start
from tests.benchmarks.workload import Figure, Target, Workload

SECONDS = 3
AS_PUNCTUAL = Target(1.1, APSCHEDULER_3)


def measure(driver, size):
    return with_head_start(attempt, driver=driver, size=size, add=add_one_by_one)


def attempt(driver, size, lead):
    async def tick(scheduler):
        origin = datetime.now(UTC) + timedelta(seconds=lead)
        starts = [origin + timedelta(seconds=number / size) for number in range(size)]
        for number, start in enumerate(starts):
            await scheduler.add_every(number, 1, start, start + timedelta(seconds=SECONDS - 0.5))
        if too_close(origin):
            return None
        await scheduler.wait_for(size * SECONDS)
        return starts

    if (starts := drive(driver, tick)) is None:
        return None
    tally.check(size, each=SECONDS)
    late, earlier_runs = [], Counter()
    for number, ran_at in zip(tally.numbers, tally.times, strict=True):
        late.append(1000 * (ran_at - starts[number].timestamp() - earlier_runs[number]))
        earlier_runs[number] += 1
    percentiles = statistics.quantiles(late, n=100, method="inclusive")
    return {"p50": percentiles[49], "p99": percentiles[98]}


def figures(loop, of):
    yield Figure("p50", f"Median lateness on {loop}", "ms", charted=False, of=of)
    yield Figure("p99", f"99th percentile of lateness on {loop}", "ms", AS_PUNCTUAL, of=of)


WORKLOADS = [
    Workload(
        "{size} tasks, each every second",
        1000,
        on_each(measure, OURS, OURS_ON_ASYNCIO, APSCHEDULER_3, APSCHEDULER_4, BARE_TRIO),
        [*figures("trio", OURS), *figures("asyncio", OURS_ON_ASYNCIO)],
    )
]
