"""The dashboard on a large SQLite store: what a page costs, and what a viewer does to lateness.

The viewer is a process that asks what the overview and the list of tasks ask, at every pulse. It
is no browser, which on a small machine would mostly measure the competition for its cores.
"""

import contextlib
import functools
import sqlite3
import statistics
import time
from datetime import UTC, datetime, timedelta

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import fill
from tests.benchmarks.processes import call, scratch_folder
from tests.benchmarks.workload import Figure, Target, Workload

RUNS_A_TASK = 10
PAGE_SIZE = 25
PAGES = 40
TICKERS = 100
SECONDS = 10
LEAD = 3

# One run in fifty has failed. They are spread over six days, so that none is pruned.
HISTORY = """
WITH RECURSIVE runs (n, at) AS (
    SELECT 0, :start UNION ALL SELECT n + 1, at + :gap FROM runs WHERE n + 1 < :runs
)
INSERT INTO actors_attempts (
    task_id, scheduled_for, attempt, started_at, finished_at, outcome, node
)
SELECT printf('task-%07d', n % :tasks), at, 1, at, at + 1000,
    iif(n % 50, 'succeeded', 'failed'), 'earlier' FROM runs
"""


@contextlib.contextmanager
def filled_files(size):
    with scratch_folder() as folder:
        yield {
            "large": filled(folder / "large.db", size),
            "small": filled(folder / "small.db", max(size // 10, 1)),
        }


def filled(path, tasks):
    """The tasks of the pages that are measured have really run, so the list reads their history."""
    import trio

    from tests.benchmarks.drivers.ours import open_ours

    async def run_those_due():
        async with open_ours(store=url, standby=True) as scheduler:
            await scheduler.run_due()

    url, listed = f"sqlite:///{path}", min(tasks, PAGES * PAGE_SIZE)
    fill(url, range(listed), due=True)
    fill(url, range(listed, tasks), due=False)
    runs, span = tasks * RUNS_A_TASK, 6 * 86_400 * 10**6
    shape = {"start": time.time_ns() // 1000 - span, "gap": span // runs, "runs": runs}
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA cache_size = -200000")
        connection.execute(HISTORY, shape | {"tasks": tasks})
    trio.run(run_those_due)
    return url


def client(address):
    import httpx

    return httpx.Client(base_url=address, trust_env=False, timeout=60)


def milliseconds(http, path, **parameters):
    began = time.perf_counter()
    answer = http.get(path, params=parameters).raise_for_status().json()
    return 1000 * (time.perf_counter() - began), answer


def page_costs(url):
    """Of a page that the dashboard has not read before, and of a search that finds nothing."""
    import actors
    from actors.web import Dashboard

    dashboard, costs, cursor = Dashboard(port=0, token=False), [], ""
    with actors.background(store=url, plugins=[dashboard]), client(dashboard.url) as http:
        while cursor is not None and len(costs) < PAGES:
            cost, page = milliseconds(http, "/api/tasks", limit=PAGE_SIZE, cursor=cursor)
            tally.expect("tasks with outcomes", bool(page["items"][0]["outcomes"]), True)
            costs.append(cost)
            cursor = page["next"]
        searches = [milliseconds(http, "/api/tasks", search="absent")[0] for _ in range(5)]
    return statistics.median(costs), statistics.median(searches)


def watch(address, since):
    """Until the server stops. Returns how often it has looked."""
    import httpx

    looks = 0
    with client(address) as http, contextlib.suppress(httpx.TransportError):
        time.sleep(max(since - time.time(), 0))
        with http.stream("GET", "/api/events?pulse=true") as pulses:
            for _ in pulses.iter_raw():
                for path in ("status", "overview", "groups", f"tasks?limit={PAGE_SIZE}"):
                    http.get(f"/api/{path}")
                looks += 1
    return looks


async def note_lateness(ctx):
    ctx.shared["late"].append(1000 * (time.time() - ctx.scheduled_for.timestamp()))


async def p99_lateness(url, *, watched):
    import trio

    from actors import Every, TaskSpec
    from actors.web import Dashboard
    from tests.benchmarks.drivers.ours import open_ours

    async def view():
        watching = functools.partial(call, watch, address=dashboard.url, since=origin.timestamp())
        tally.expect("the viewer kept up", await trio.to_thread.run_sync(watching) > 5, True)

    def ticker(number):
        start = origin + timedelta(seconds=number / TICKERS)
        schedule = Every(1, start=start, times=SECONDS)
        return TaskSpec(note_lateness, schedule, id=f"ticker-{number}")

    dashboard, late = Dashboard(port=0, token=False), []
    options = {"store": url, "shared": {"late": late}, "plugins": [dashboard] if watched else []}
    async with trio.open_nursery() as nursery, open_ours(**options) as scheduler:
        origin = datetime.now(UTC) + timedelta(seconds=LEAD)
        await scheduler.add_many(map(ticker, range(TICKERS)))
        if watched:
            nursery.start_soon(view)
        await trio.sleep(LEAD + SECONDS + 0.5)
    tally.expect("runs", len(late), TICKERS * SECONDS)
    return statistics.quantiles(late, n=100, method="inclusive")[98]


def measure(size, large, small):
    import trio

    (page, search), (small_page, _) = page_costs(large), page_costs(small)
    alone, watched = (
        trio.run(functools.partial(p99_lateness, large, watched=each)) for each in (False, True)
    )
    return {
        "page": page,
        "growth": page / small_page,
        "search": search,
        "alone": alone,
        "watched": watched,
        "burden": watched / alone,
    }


WORKLOADS = [
    Workload(
        "The dashboard on SQLite, with {size} tasks and ten runs of each",
        100_000,
        {OURS: measure},
        [
            Figure("page", f"A page of {PAGE_SIZE} tasks", "ms"),
            Figure("growth", "That, over a page at a tenth of the size", "times", Target(2)),
            Figure("search", "A search that finds nothing", "ms"),
            Figure("alone", f"99th percentile of lateness at {TICKERS} runs a second", "ms"),
            Figure("watched", "The same with the dashboard open", "ms"),
            Figure("burden", "That, over the lateness without it", "times", Target(2)),
        ],
        setup=filled_files,
        rounds=3,
    )
]
