"""A fan-out and its join, at two sizes: from adding the parts to the end of the task after them."""

import time

from tests.benchmarks import tally
from tests.benchmarks.workload import Figure, Target
from tests.benchmarks.workloads.limits import on_each_store


async def merge(ctx):
    return sum(ctx.results.values())


def measure(size, url):
    from actors import After, Once, TaskSpec
    from tests.benchmarks.drivers.ours import open_ours, run

    async def seconds_for(count):
        async with open_ours(store=url) as scheduler:
            ids = [f"{count}-{tally.task_id(number)}" for number in range(count)]
            parts = [
                TaskSpec(tally.echo, Once(), id=each, data={"number": number}, keep_result=True)
                for number, each in enumerate(ids)
            ]
            join, began = TaskSpec(merge, After(*ids), id=f"{count}", keep_result=True), time.time()
            await scheduler.add_many([*parts, join])
            tally.expect("the sum", await scheduler.result(f"{count}"), sum(range(count)))
            return time.time() - began

    small, large = run(seconds_for, max(1, size // 10)), run(seconds_for, size)
    return {"seconds": large, "growth": large / small}


WORKLOADS = on_each_store(
    "A join over {size} tasks",
    100_000,
    measure,
    [
        Figure("seconds", "Time", "s"),
        Figure("growth", "Beside one of a tenth the size", "times", Target(10)),
    ],
    rounds=1,
)
