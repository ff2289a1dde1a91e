"""What limits cost: beside a key that holds many tasks back, and in a drain over many keys."""

import statistics
import time
from functools import partial

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import BATCH
from tests.benchmarks.server import EMPTY, SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload, no_setup

PROBES = 100
IDLE = 3
TASKS_A_KEY = 20


async def serve(number, tenant):
    if tenant == "stuck":
        import trio

        await trio.sleep_forever()
    tally.plain_body(number)


def specs(numbers, tenant_of, *, limited=True):
    from actors import Limit, Once, TaskSpec

    options = {"limit": Limit("tenant", concurrency=2, per="tenant")} if limited else {}
    for first in range(0, len(numbers), BATCH):
        yield [
            TaskSpec(serve, Once(), data={"number": n, "tenant": tenant_of(n)}, **options)
            for n in numbers[first : first + BATCH]
        ]


def held_back(size, url):
    import trio

    from tests.benchmarks.drivers.ours import open_ours, run

    async def median_delay(scheduler):
        delays = []
        for number in range(PROBES):
            [batch], began = specs([number], lambda _: "other"), time.time()
            [task_id] = await scheduler.add_many(batch)
            await scheduler.wait(task_id)
            delays.append(tally.times[-1] - began)
        return statistics.median(delays)

    async def main():
        async with open_ours(store=url, grace=0) as scheduler:
            on_empty = await median_delay(scheduler)
            await scheduler.standby()
            for batch in specs(range(size), lambda _: "stuck"):
                await scheduler.add_many(batch)
            began = time.time()
            await scheduler.activate()
            [last] = specs([PROBES], lambda _: "other")
            await scheduler.wait((await scheduler.add_many(last))[0])
            parking = time.time() - began
            beside = await median_delay(scheduler)
            cpu = time.process_time()
            await trio.sleep(IDLE)
            idle = 100 * (time.process_time() - cpu) / IDLE
        return {"delay": beside / on_empty, "idle": idle, "parking": parking}

    _empty(url)
    return run(main)


def drain(size, url):
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def rate(tenant_of, *, limited):
        tally.clear()
        async with open_ours(store=url, standby=True) as scheduler:
            for batch in specs(range(size), tenant_of, limited=limited):
                await scheduler.add_many(batch)
            if url and url.startswith("postgres"):
                execute(url, *SETTLE)
            began = time.time()
            await scheduler.activate()
            await wait_for(size)
        tally.check(size)
        return size / (tally.times[-1] - began)

    _empty(url)
    keys = max(1, size // TASKS_A_KEY)
    unlimited = run(partial(rate, lambda number: number % keys, limited=False))
    mixed = run(partial(rate, lambda number: number % keys, limited=True))
    grouped = run(partial(rate, lambda number: number // TASKS_A_KEY, limited=True))
    return {"mixed": mixed / unlimited, "grouped": grouped / unlimited}


def _empty(url):
    if url and url.startswith("postgres"):
        execute(url, *EMPTY)


def on_each_store(title, size, function, figures, rounds):
    return [
        Workload(f"{title} {where}", size, {OURS: measure}, figures, setup=setup, rounds=rounds)
        for where, measure, setup in [
            ("in memory", partial(function, url=None), no_setup),
            ("on SQLite", partial(function, url="sqlite:///tasks.db"), no_setup),
            ("on PostgreSQL", function, durable_server),
        ]
    ]


def share(key, label):
    return Figure(key, label, "times the unlimited rate", Target(0.5), higher_is_better=True)


WORKLOADS = [
    *on_each_store(
        "{size} tasks held back by one key",
        100_000,
        held_back,
        [
            Figure(
                "delay", "From add to start for another key", "times on an empty store", Target(1.5)
            ),
            Figure("idle", "CPU while nothing can start", "% of a core", Target(0.5)),
            Figure("parking", "Parking them, if they all fall due at once", "s"),
        ],
        rounds=1,
    ),
    *on_each_store(
        f"{{size}} tasks, {TASKS_A_KEY} for each key and 2 at a time,",
        20_000,
        drain,
        [share("mixed", "Drain, keys in turn"), share("grouped", "Drain, key after key")],
        rounds=3,
    ),
]
