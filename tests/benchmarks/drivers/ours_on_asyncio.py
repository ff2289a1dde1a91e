"""actors on asyncio's own loop, which is also APScheduler 3's."""

import asyncio
import contextlib

from tests.benchmarks import tally
from tests.benchmarks.drivers import ours


def run(function):
    return asyncio.run(function())


@contextlib.asynccontextmanager
async def opened():
    async with ours.open_ours() as scheduler:
        yield Driver(scheduler)


class Driver(ours.Driver):
    wait_for = staticmethod(tally.wait_on_asyncio)
