"""The morning after a bad deploy: finding, retrying and cancelling a tenth of a large store.

A hundredth is one family. All the other jobs are due, and wait for a node.
"""

import contextlib
import functools
import logging
import sqlite3
import statistics
import time

import anyio

import actors
from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import copy_rows, fill
from tests.benchmarks.server import EMPTY, SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload

ORIGINALS = 10_000
PAGE_REQUESTS = (
    *("status", "overview", "errors", "groups", "actors", "runs?dropped=true&limit=25"),
    *(
        "tasks?addressed=false&limit=25",
        "tasks?kind={kind}&limit=25",
        "tasks?failing=true&limit=25",
    ),
    *("tasks/{id}", "tasks/{id}/jobs", "tasks/{id}/steps", "stats?root=root"),
)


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


async def served(url):
    """The cost of a scrape, and of the slowest request of the page.

    An application shares its slow answers for a while. So each first scrape has one of its own.
    """
    import httpx

    from actors.web import create_app

    def visitor():
        transport = httpx.ASGITransport(create_app(client, token := "t" * 32))
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)

    async def cost(http, path):
        began = time.perf_counter()
        (await http.get(path)).raise_for_status()
        return 1000 * (time.perf_counter() - began)

    async def usual(path):
        return statistics.median([await cost(http, path) for _ in range(7)])

    async with actors.connect_async(url) as client, visitor() as http:
        [group] = await client.errors()
        paths = [each.format(id=group.example, kind=group.kind) for each in PAGE_REQUESTS]
        return {
            "first": statistics.median([await cost(visitor(), "/metrics") for _ in range(3)]),
            "scrape": await usual("/metrics"),
            "request": max([await usual(f"/api/{path}") for path in paths]),
        }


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
            **anyio.run(served, url),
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
    Figure("first", "A scrape of the metrics that has to count", "ms", Target(100)),
    Figure("scrape", "A scrape that shares those counts", "ms", Target(100)),
    Figure("request", "The slowest request of the dashboard's page", "ms", Target(50)),
    Figure("retry", "retry_all", "jobs/s", Target(10_000), higher_is_better=True),
    Figure("cancel", "cancel_all", "jobs/s", Target(10_000), higher_is_better=True),
]
TITLE = "{size} jobs, of which a tenth have failed, on "

WORKLOADS = [
    Workload(f"{TITLE}SQLite", 1_000_000, {OURS: on_sqlite}, FIGURES, rounds=1),
    Workload(f"{TITLE}PostgreSQL", 1_000_000, {OURS: on_postgres}, FIGURES, durable_server, 1),
]
