"""Hourly tasks, added one by one to a running scheduler."""

import gc
import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import APSCHEDULER_3, OURS
from tests.benchmarks.drivers import drive, on_each
from tests.benchmarks.memory import resident_bytes
from tests.benchmarks.workload import Figure, Target, Workload

HOUR = 3600


def measure(driver, size):
    async def register(scheduler):
        await scheduler.add_every(size, HOUR)  # what the first add imports is not a task's cost
        gc.collect()
        before, began = resident_bytes(), time.perf_counter()
        for number in range(size):
            await scheduler.add_every(number, HOUR)
        seconds = time.perf_counter() - began
        gc.collect()
        growth = resident_bytes() - before
        tally.expect("tasks", await scheduler.count(), size + 1)
        return {"time": seconds, "memory": growth / size}

    figures = drive(driver, register)
    tally.check(0)
    return figures


WORKLOADS = [
    Workload(
        "Adding {size} hourly tasks",
        50_000,
        on_each(measure, OURS, APSCHEDULER_3),
        [
            Figure("time", "Time", "s", Target(0.5, APSCHEDULER_3)),
            Figure("memory", "Resident memory a task", "bytes", Target(0.6, APSCHEDULER_3)),
        ],
    )
]
