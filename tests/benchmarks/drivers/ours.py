"""actors, with its defaults but for the concurrency."""

import contextlib

import trio

from actors import Every, Once, open_scheduler
from tests.benchmarks import tally
from tests.benchmarks.filling import spec

CONCURRENCY = 100
BATCH = 500

run = trio.run


def open_ours(**options):
    return open_scheduler(concurrency=CONCURRENCY, **options)


async def wait_for(runs, **options):
    for pause in tally.pauses_until(runs, **options):
        await trio.sleep(pause)


@contextlib.asynccontextmanager
async def opened():
    async with open_ours() as scheduler:
        yield Driver(scheduler)


class Driver:
    wait_for = staticmethod(wait_for)

    def __init__(self, scheduler):
        self._scheduler = scheduler

    def add_once(self, number, at):
        return self._add(number, Once(at))

    async def add_all_once(self, numbers, at):
        once = Once(at)
        for first in range(0, len(numbers), BATCH):
            await self._scheduler.add_many(
                [spec(each, once) for each in numbers[first : first + BATCH]]
            )

    def add_every(self, number, seconds, start=None, end=None):
        return self._add(number, Every(seconds, start=start, end=end))

    async def count(self):
        return sum((await self._scheduler.stats()).tasks.values())

    def _add(self, number, schedule):
        return self._scheduler.add(
            tally.body, schedule, id=tally.task_id(number), data={"number": number}
        )
