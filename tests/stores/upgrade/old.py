"""What the tests have a released version do: python -m ... FORMAT ACTION URL. It prints JSON."""

import json
import logging
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import trio
import trio.testing

import actors
from tests.scheduler.helpers import Lab
from tests.stores.formats import sample
from tests.stores.upgrade import jobs


def finish(answer):
    """The process ends as if it were killed, so its runs stay under way."""
    print(json.dumps(answer), flush=True)
    os._exit(0)


def lab_on(url, number, *, second_is_down):
    lab = Lab(url)
    lab.shared["now"] = lab.clock.now
    if number > 1:
        from actors._run.alert_targets import Target

        Target.send = jobs.alert_sender(lab.notes, second_is_down=second_is_down)
    return lab


async def write(number, url):
    time.time_ns = lambda: 10**18  # Tasks are numbered from this, so keys are the same everywhere.
    lab = lab_on(url, number, second_is_down=True)
    tasks = [*jobs.declared(), actors.TaskSpec(sample.plain, actors.Every(5), id="retired")]
    async with lab.open(node="writer", tasks=tasks, **jobs.lab_options(number)) as scheduler:
        await scheduler.declare(jobs.declared())
        await jobs.fill_format_1(scheduler)
        if number > 1:
            await jobs.fill_format_2(scheduler)
        await lab.until(jobs.STANDBY_AT)
        await scheduler.standby()
        await jobs.leave_format_1(scheduler)
        if number > 1:
            await jobs.leave_format_2(scheduler)
        await lab.until(jobs.WRITTEN_AT)
        with actors.connect(url) as client:  # The loop is blocked, so the node hears of nothing.
            jobs.leave_last(client)
        read(url)


async def go_on(number, url):
    finish(await jobs.go_on(lab_on(url, number, second_is_down=False), number))


def read(url):
    """A client refuses to wait for a result in the thread of a loop."""
    try:
        with actors.connect(url) as client, ThreadPoolExecutor() as pool:
            finish(pool.submit(jobs.describe, client).result())
    except actors.StoreError as error:
        finish(str(error))


if __name__ == "__main__":
    logging.disable()  # The failures are meant.
    number, action, url = sys.argv[1:]
    clock = trio.testing.MockClock(autojump_threshold=0)
    if action == "read":
        read(url)
    trio.run(globals()[action], int(number), url, clock=clock)
