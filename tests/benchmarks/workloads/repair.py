"""The morning after a bad deploy: finding, retrying and cancelling a tenth of a large store.

Another tenth of that is one family. All the other jobs are due, and wait for a node.
"""

import contextlib
import functools
import logging
import sqlite3
import statistics
import time

import actors
from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import copy_rows, fill
from tests.benchmarks.server import EMPTY, SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload

ORIGINALS = 10_000


async def broken(number):
    raise ConnectionError(f"the supplier has not answered for order {number}")


async def fan_out(ctx, count):
    for number in range(count):
        ctx.then(tally.body, actors.Once(after="1d"), data={"number": number})


def fill_store(url, connect, size):
    """A tenth of the originals fail, and the copies of all are mixed as they would be added."""
    logging.disable()
    originals = min(ORIGINALS, size)
    failed = range(0, originals, 10)
    fill(url, failed, due=True, body=broken)
    with actors.background(store=url, standby=True, concurrency=100) as scheduler:
        scheduler.add(fan_out, actors.Once(), id="root", data={"count": size // 100})
        scheduler.run_due()
    fill(url, [number for number in range(originals) if number % 10], due=True)
    with contextlib.closing(connect()) as connection:
        copy_rows(connection, originals, size)
        connection.commit()


def milliseconds(query):
    """The median of three. The first has to read from the disk, or at least from its cache."""
    costs = []
    for _ in range(3):
        began = time.perf_counter()
        query()
        costs.append(1000 * (time.perf_counter() - began))
    return statistics.median(costs)


def scrape(url):
    """By an application of its own each time, since one that has answered shares its answers."""
    import anyio
    import httpx

    from actors.web import create_app

    async def get(client):
        transport = httpx.ASGITransport(create_app(client, token := "t" * 32))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            began = time.perf_counter()
            answer = await http.get("/metrics", headers={"Authorization": f"Bearer {token}"})
            tally.expect("the store's metrics", "actors_tasks{" in answer.text, True)
            return 1000 * (time.perf_counter() - began)

    async def main():
        async with actors.connect_async(url) as client:
            return statistics.median([await get(client) for _ in range(3)])

    return anyio.run(main)


def rate_of(change, count, **filters):
    began = time.perf_counter()
    tally.expect("the jobs changed", change(**filters), count)
    return count / (time.perf_counter() - began)


def measure(url):
    with actors.connect(url) as client:
        [group] = client.errors()
        return {
            "errors": milliseconds(client.errors),
            "page": milliseconds(lambda: client.tasks(error="supplier", limit=100)),
            "rare": milliseconds(lambda: client.tasks(error="no such error", limit=100)),
            "family": milliseconds(lambda: client.stats(root="root")),
            "scrape": scrape(url),
            "retry": rate_of(client.retry_all, group.count, error="supplier"),
            "cancel": rate_of(client.cancel_all, group.count, error="supplier"),
        }


def on_sqlite(size):
    fill_store(url := "sqlite:///tasks.db", functools.partial(sqlite3.connect, "tasks.db"), size)
    return measure(url)


def on_postgres(size, url):
    import psycopg

    execute(url, *EMPTY)
    fill_store(url, functools.partial(psycopg.connect, url), size)
    execute(url, *SETTLE)
    return measure(url)


FIGURES = [
    Figure("errors", "errors()", "ms", Target(100)),
    Figure("page", "A page of 100 by error", "ms", Target(100)),
    Figure("rare", "The same for an error that none has", "ms", Target(100)),
    Figure("family", "The counts of a family of a hundredth", "ms", Target(100)),
    Figure("scrape", "A scrape of the metrics", "ms", Target(100)),
    Figure("retry", "retry_all", "jobs/s", Target(10_000), higher_is_better=True),
    Figure("cancel", "cancel_all", "jobs/s", Target(10_000), higher_is_better=True),
]
TITLE = "{size} jobs, of which a tenth have failed, on "

WORKLOADS = [
    Workload(f"{TITLE}SQLite", 1_000_000, {OURS: on_sqlite}, FIGURES, rounds=1),
    Workload(f"{TITLE}PostgreSQL", 1_000_000, {OURS: on_postgres}, FIGURES, durable_server, 1),
]
