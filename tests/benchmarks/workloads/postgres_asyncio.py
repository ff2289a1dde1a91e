"""A drain of PostgreSQL by nodes on asyncio, which for all is uvloop."""

import asyncio

from tests.benchmarks import tally
from tests.benchmarks.contenders import BEST_PEER, DBOS, OURS, PROCRASTINATE
from tests.benchmarks.crew import Member
from tests.benchmarks.draining import drain, drain_ours
from tests.benchmarks.server import EMPTY, SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload

PROCRASTINATE_CONCURRENCY = 30
"""For short jobs its docs advise a connection for each, and one more. The server allows 100."""


def ours(size, url):
    return drain_ours(our_node, size, url)


def our_node(size, url, seat):
    import uvloop

    from tests.benchmarks.drivers.ours import open_ours

    async def main():
        async with open_ours(store=url, standby=True) as scheduler:
            member = Member(seat)
            member.wait_for_all()
            await scheduler.activate()
            await tally.wait_on_asyncio(size, count=member.runs_of_all)

    uvloop.run(main())
    return tally.numbers, tally.times


def procrastinate(size, url):
    async def defer():
        async with app.open_async():
            await app.schema_manager.apply_schema_async()
            await task.batch_defer_async(*({"number": number} for number in range(size)))

    app, task = _procrastinate_app(url)
    execute(url, *EMPTY)
    asyncio.run(defer())
    execute(url, *SETTLE)
    return drain(procrastinate_worker, size, url)


def procrastinate_worker(size, url, seat):
    import uvloop

    async def main():
        async with app.open_async():
            Member(seat).wait_for_all()
            await app.run_worker_async(concurrency=PROCRASTINATE_CONCURRENCY, wait=False)

    app, _ = _procrastinate_app(url)
    uvloop.run(main())
    return tally.numbers, tally.times


def _procrastinate_app(url):
    from procrastinate import App, PsycopgConnector

    app = App(connector=PsycopgConnector(conninfo=url, max_size=PROCRASTINATE_CONCURRENCY + 1))
    return app, app.task(name="body")(tally.body)


def dbos(size, url):
    import sqlalchemy

    from tests.benchmarks.dbos_app import CALL, connected, install

    execute(url, *EMPTY)
    install(url)
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:", 1))
    with connected(url) as client, engine.begin() as connection:
        for number in range(size):
            client.enqueue_in_transaction(connection, CALL, number)
    engine.dispose()
    execute(url, *SETTLE)
    return drain(dbos_worker, size, url)


def dbos_worker(size, url, seat):
    import uvloop

    from tests.benchmarks.dbos_app import configure, working

    async def main():
        member = Member(seat)
        member.wait_for_all()
        async with working():
            await tally.wait_on_asyncio(size, count=member.runs_of_all)

    configure(url)
    uvloop.run(main())
    return tally.numbers, tally.times


WORKLOADS = [
    Workload(
        "{size} tasks on PostgreSQL, two processes on asyncio",
        5000,  # at 20,000 these peers would take over a minute a round
        {OURS: ours, PROCRASTINATE: procrastinate, DBOS: dbos},
        [
            Figure("rate", "Drain", "runs/s", Target(3, BEST_PEER), higher_is_better=True),
            Figure("share", "Share of the busier process", "%", charted=False),
        ],
        setup=durable_server,
    )
]
