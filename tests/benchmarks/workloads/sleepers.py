"""What jobs that are in `ctx.sleep` cost their node."""

import gc
import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.memory import MB, resident_bytes
from tests.benchmarks.workload import Figure, Workload

bodies = []


async def sleep_long(ctx, number):
    bodies.append(None)
    await ctx.sleep("30d")


def sleepers(size):
    import trio

    from actors import Once, TaskSpec
    from tests.benchmarks.drivers.ours import BATCH, open_ours, run

    async def put_to_sleep(scheduler, numbers):
        for first in range(0, len(numbers), BATCH):
            batch = numbers[first : first + BATCH]
            bodies.clear()
            await scheduler.add_many(
                TaskSpec(sleep_long, Once(), id=tally.task_id(n), data={"number": n}) for n in batch
            )
            while len(bodies) < len(batch) or scheduler.load().in_use:
                await trio.sleep(0.01)
        gc.collect()
        return resident_bytes()

    async def main():
        async with open_ours(store="sqlite:///tasks.db") as scheduler:
            before = await put_to_sleep(scheduler, range(size // 10))
            after = await put_to_sleep(scheduler, range(size // 10, size))
            began = time.process_time()
            await trio.sleep(seconds := 5)
            cpu = 100 * (time.process_time() - began) / seconds
        return {"memory": (after - before) / MB, "cpu": cpu}

    return run(main)


WORKLOADS = [
    Workload(
        "{size} sleeping jobs on SQLite",
        100_000,
        {OURS: sleepers},
        [
            Figure("memory", "Memory beyond a tenth of them", "MB"),
            Figure("cpu", "CPU", "% of a core"),
        ],
        rounds=1,
    )
]
