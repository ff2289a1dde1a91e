"""The steps of durable functions: beside DBOS, and in one long loop."""

import asyncio
import itertools
import statistics
import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import DBOS, OURS
from tests.benchmarks.server import EMPTY, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload
from tests.benchmarks.workloads.limits import on_each_store

FLOWS, STEPS = 20, 10
"""How many functions go side by side, and the steps of each."""


async def same(number: int) -> int:
    return number


async def count_up(ctx, steps):
    return sum([await ctx.step(same, number) for number in range(steps)])


async def _steps_a_second(size, run_flow):
    async def one_after_another():
        return [await run_flow(STEPS) for _ in range(rounds)]

    rounds = max(1, size // (FLOWS * STEPS))
    await run_flow(1)
    began = time.perf_counter()
    sums = await asyncio.gather(*(one_after_another() for _ in range(FLOWS)))
    seconds = time.perf_counter() - began
    tally.expect("the sums", sums, [[sum(range(STEPS))] * rounds] * FLOWS)
    return {"rate": FLOWS * rounds * STEPS / seconds}


def our_steps(size, url):
    import uvloop

    from tests.benchmarks.drivers.ours import open_ours

    async def main():
        async def run_flow(steps):
            return await (await scheduler.submit(count_up, steps)).result()

        async with open_ours(store=url) as scheduler:
            return await _steps_a_second(size, run_flow)

    execute(url, *EMPTY)
    return uvloop.run(main())


def dbos_steps(size, url):
    import dbos
    import uvloop

    from tests.benchmarks.dbos_app import configure, working

    step = dbos.DBOS.step()(same)

    @dbos.DBOS.workflow()
    async def run_flow(steps):
        return sum([await step(number) for number in range(steps)])

    async def main():
        async with working():
            return await _steps_a_second(size, run_flow)

    execute(url, *EMPTY)
    configure(url)
    return uvloop.run(main())


async def timed_loop(ctx, steps):
    ends = [time.perf_counter()]
    for number in range(steps):
        await ctx.step(same, number)
        ends.append(time.perf_counter())
    each, tenth = [b - a for a, b in itertools.pairwise(ends)], max(1, steps // 10)
    first, last = statistics.median(each[:tenth]), statistics.median(each[-tenth:])
    return {"step": 1e6 * statistics.median(each), "growth": last / first}


def result_of(url, function, size):
    from tests.benchmarks.drivers.ours import open_ours, run

    async def main():
        async with open_ours(store=url) as scheduler:
            return await (await scheduler.submit(function, size)).result()

    return run(main)


def long_loop(size, url):
    return result_of(url, timed_loop, size)


WORKLOADS = [
    Workload(
        f"{{size}} steps, in functions of {STEPS}, {FLOWS} at a time, on PostgreSQL",
        5_000,
        {OURS: our_steps, DBOS: dbos_steps},
        [Figure("rate", "Steps", "steps/s", Target(5, DBOS), higher_is_better=True)],
        setup=durable_server,
    ),
    *on_each_store(
        "A loop of {size} steps",
        10_000,
        long_loop,
        [
            Figure("step", "A step", "µs"),
            Figure("growth", "The last tenth beside the first", "times", Target(1.2)),
        ],
        rounds=1,
    ),
]
