"""APScheduler 3 on asyncio, where it runs a coroutine without a thread. It has no overall limit."""

import asyncio
import contextlib
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

from tests.benchmarks import tally

# By default it drops a run that is a second late, merges late runs, and skips overlapping ones.
NO_RUN_DROPPED = {"misfire_grace_time": None, "coalesce": False, "max_instances": 1_000_000}


def run(function):
    return asyncio.run(function())


@contextlib.asynccontextmanager
async def opened(*, paused=False, **options):
    scheduler = AsyncIOScheduler(job_defaults=NO_RUN_DROPPED, timezone=UTC, **options)
    scheduler.start(paused=paused)
    try:
        yield Driver(scheduler)
    finally:
        scheduler.shutdown()
        await asyncio.sleep(0)  # the shutdown is a callback on the loop


class Driver:
    wait_for = staticmethod(tally.wait_on_asyncio)

    def __init__(self, scheduler):
        self.scheduler = scheduler

    def add_once(self, number, at):
        return self._add(number, DateTrigger(at, UTC))

    async def add_all_once(self, numbers, at):
        self.scheduler.pause()  # or each add would wake it
        for number in numbers:
            self._add_job(number, DateTrigger(at, UTC))
        self.scheduler.resume()

    def add_every(self, number, seconds, start=None, end=None):
        trigger = IntervalTrigger(seconds=seconds, start_date=start, end_date=end, timezone=UTC)
        return self._add(number, trigger)

    async def count(self):
        return len(self.scheduler.get_jobs())

    async def _add(self, number, trigger):
        self._add_job(number, trigger)
        # Each add queues a wake-up. Left to pile up, those would count as memory of the tasks.
        await asyncio.sleep(0)

    def _add_job(self, number, trigger):
        self.scheduler.add_job(tally.body, trigger, args=(number,), id=tally.task_id(number))
