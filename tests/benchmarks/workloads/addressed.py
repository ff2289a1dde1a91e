"""Calls to addressed actors: to many, to one, and what idle ones leave in a node's memory."""

import functools
import gc

from actors import Once, Task, TaskSpec, connect, stored
from tests.benchmarks import tally
from tests.benchmarks.contenders import OUR_ASYNC_TASKS, OURS
from tests.benchmarks.draining import drain_filled
from tests.benchmarks.filling import BATCH
from tests.benchmarks.memory import MB, resident_bytes
from tests.benchmarks.server import EMPTY, SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload
from tests.benchmarks.workloads import postgres

FEW = 10


class Counter(Task):
    count: int = stored(default=0)

    async def add(self, number: int) -> None:
        self.count += 1
        tally.plain_body(number)


def calls(numbers, keys):
    return [
        TaskSpec(Counter.at(n % keys).add, Once(), id=tally.task_id(n), data={"number": n})
        for n in numbers
    ]


def drain_calls(size, url, keys):
    execute(url, *EMPTY)
    with connect(url) as client:
        for first in range(0, size, BATCH):
            client.add_many(calls(range(size)[first : first + BATCH], keys))
        execute(url, *SETTLE)
        figures = drain_filled(postgres.our_node, size, url)
        counts = [client.get(f"Counter/{key}").state["count"] for key in range(min(keys, size))]
    tally.expect("the sum of the counters", sum(counts), size)
    return figures


def backlog(size):
    """The first calls of a long queue, beside as many that are added a few at a time."""
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def seconds_a_call(waiting, timed):
        async with open_ours(store=f"sqlite:///{waiting}.db", standby=True) as scheduler:
            gaps = []
            while len(gaps) < timed:
                tally.clear()
                for first in range(0, waiting, BATCH):
                    await scheduler.add_many(calls(range(waiting)[first : first + BATCH], 1))
                await scheduler.activate()
                await wait_for(min(waiting, timed + 1), poll=0.005)
                await scheduler.standby()
                gaps += map(float.__sub__, tally.times[1:], tally.times)
            return sorted(gaps)[len(gaps) // 2]

    async def main():
        timed = max(1, min(size - 1, 500))
        few = await seconds_a_call(FEW, timed)
        return {"growth": await seconds_a_call(max(2, size), timed) / few}

    return run(main)


class Brief(Counter):
    idle = 1


def idle_keys(size):
    import trio

    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def call_each(scheduler, keys):
        for first in range(0, len(keys), 1000):
            batch = keys[first : first + 1000]
            await scheduler.add_many(
                TaskSpec(Brief.at(key).add, Once(), data={"number": key}) for key in batch
            )
            await wait_for(len(batch), poll=0.005)
            tally.clear()
        await trio.sleep(2 * Brief.idle)
        gc.collect()
        return resident_bytes()

    async def main():
        async with open_ours(store="sqlite:///tasks.db") as scheduler:
            before = await call_each(scheduler, range(size // 50))
            return {"memory": (await call_each(scheduler, range(size // 50, size)) - before) / MB}

    return run(main)


def rate(target):
    return [Figure("rate", "Drain", "calls/s", target, higher_is_better=True, charted=False)]


WORKLOADS = [
    Workload(
        "{size} calls to 1,000 actors on PostgreSQL, two processes",
        20_000,
        {OURS: functools.partial(drain_calls, keys=1000), OUR_ASYNC_TASKS: postgres.ours},
        rate(Target(0.5, OUR_ASYNC_TASKS)),
        setup=durable_server,
    ),
    Workload(
        "{size} calls to one actor on PostgreSQL, two processes",
        2_000,
        {OURS: functools.partial(drain_calls, keys=1)},
        rate(Target(500)),
        setup=durable_server,
    ),
    Workload(
        "{size} calls that wait for one actor on SQLite",
        100_000,
        {OURS: backlog},
        [Figure("growth", f"A call, beside one of {FEW} that wait", "times", Target(1.2))],
        rounds=1,
    ),
    Workload(
        "{size} actors on SQLite that have had a call and gone idle",
        1_000_000,
        {OURS: idle_keys},
        [Figure("memory", "Memory beyond a fiftieth of them", "MB")],
        rounds=1,
    ),
]
