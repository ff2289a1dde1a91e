"""From submitting a call to having its result, one at a time, with the worker in another process.

Both processes are on uvloop.
"""

import asyncio
import random
import statistics
import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import DBOS, OURS
from tests.benchmarks.crew import Member, run_together
from tests.benchmarks.server import EMPTY, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload

WARM_UP = 3
"""Calls that are not timed, in which each side connects and imports."""
QUIET = (0.01, 0.03)
"""Seconds before each call: the worker is idle again, and no poll is in step with the calls."""


def ours(size, url):
    execute(url, *EMPTY)
    return _measure(our_node, our_caller, size, url)


def our_node(calls, url, seat):
    from tests.benchmarks.drivers.ours import open_ours

    return _serve(open_ours(store=url), calls, seat)


def our_caller(calls, url, seat):
    import uvloop

    from actors import connect_async

    async def main():
        async def call(number):
            handle = await client.submit(tally.echo, number)
            return await handle.result()

        async with connect_async(url) as client:
            return await _time_each(call, calls, seat)

    return uvloop.run(main())


def dbos(size, url):
    from tests.benchmarks.dbos_app import install

    execute(url, *EMPTY)
    install(url)
    return _measure(dbos_worker, dbos_caller, size, url)


def dbos_worker(calls, url, seat):
    from tests.benchmarks.dbos_app import configure, working

    configure(url)
    return _serve(working(), calls, seat)


def dbos_caller(calls, url, seat):
    import uvloop

    from tests.benchmarks.dbos_app import CALL, POLL, connected

    async def call(number):
        handle = await client.enqueue_async(CALL, number)
        return await handle.get_result(polling_interval_sec=POLL)

    with connected(url) as client:
        return uvloop.run(_time_each(call, calls, seat))


def _serve(worker, calls, seat):
    import uvloop

    async def main():
        async with worker:
            Member(seat).wait_for_all()
            await tally.wait_on_asyncio(calls, poll=0.5)

    uvloop.run(main())
    return tally.numbers


async def _time_each(call, calls, seat):
    Member(seat).wait_for_all()
    milliseconds = []
    for number in range(calls):
        await asyncio.sleep(random.uniform(*QUIET))
        began = time.perf_counter()
        result = await asyncio.wait_for(call(number), tally.STALLED_AFTER)
        milliseconds.append(1000 * (time.perf_counter() - began))
        tally.expect("the result", result, number)
    return milliseconds


def _measure(worker, caller, size, url):
    numbers, milliseconds = run_together(worker, caller, calls=WARM_UP + size, url=url)
    tally.check(WARM_UP + size, ran=numbers)
    timed = milliseconds[WARM_UP:]
    return {"median": statistics.median(timed), "longest": max(timed)}


WORKLOADS = [
    Workload(
        "{size} calls in turn to a worker on PostgreSQL",
        40,
        {OURS: ours, DBOS: dbos},
        [
            Figure("median", "Median from submit to result", "ms", Target(0.5, DBOS)),
            Figure("longest", "Longest from submit to result", "ms", charted=False),
        ],
        setup=durable_server,
    )
]
