"""A `map` at two sizes: from submitting its parent to the result."""

import time

from tests.benchmarks import tally
from tests.benchmarks.workload import Figure, Target
from tests.benchmarks.workloads.limits import on_each_store
from tests.benchmarks.workloads.steps import result_of, same

bodies = []


async def add_up(ctx, count):
    bodies.append(count)
    return sum(await ctx.map(same, range(count)))


def wide_map(size, url):
    def seconds_for(count):
        bodies.clear()
        began = time.perf_counter()
        tally.expect("the sum", result_of(url, add_up, count), sum(range(count)))
        return time.perf_counter() - began

    small, large = seconds_for(max(1, size // 10)), seconds_for(size)
    return {"seconds": large, "growth": large / small, "wakes": len(bodies) - 1}


WORKLOADS = on_each_store(
    "A map over {size} items",
    100_000,
    wide_map,
    [
        Figure("seconds", "Time", "s"),
        Figure("growth", "Beside one of a tenth the size", "times", Target(10)),
        Figure("wakes", "Its parent wakes", "times", Target(1)),
    ],
    rounds=1,
)
