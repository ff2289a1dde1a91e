"""The schedulers that run in memory, behind one interface, each with its fair settings.

A driver is a module with `run(function)`, which starts its loop, and `opened()`, which
yields a running scheduler with `add_once`, `add_every`, `count` and `wait_for`. It may have
`add_all_once`, a quicker way to add many where the adding is not what is measured.
"""

import functools
import importlib

from tests.benchmarks.contenders import (
    APSCHEDULER_3,
    APSCHEDULER_4,
    BARE_TRIO,
    OURS,
    OURS_ON_ASYNCIO,
)

MODULES = {
    OURS: "ours",
    OURS_ON_ASYNCIO: "ours_on_asyncio",
    APSCHEDULER_3: "apscheduler3",
    APSCHEDULER_4: "apscheduler4",
    BARE_TRIO: "bare_trio",
}


def on_each(function, *contenders):
    """The `measures` of a workload whose function takes the name of a `driver`."""
    return {each: functools.partial(function, driver=MODULES[each]) for each in contenders}


async def add_one_by_one(scheduler, numbers, at):
    for number in numbers:
        await scheduler.add_once(number, at)


async def add_quickly(scheduler, numbers, at):
    if hasattr(scheduler, "add_all_once"):
        await scheduler.add_all_once(numbers, at)
    else:
        await add_one_by_one(scheduler, numbers, at)


def drive(driver, scenario):
    """Return what `await scenario(scheduler)` does, once the scheduler has stopped."""
    module = importlib.import_module(f"{__name__}.{driver}")

    async def main():
        async with module.opened() as scheduler:
            return await scenario(scheduler)

    return module.run(main)
