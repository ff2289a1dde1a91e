"""A drain of PostgreSQL by nodes on trio."""

import asyncio

from tests.benchmarks import tally
from tests.benchmarks.contenders import OUR_ASYNC_TASKS, OURS, PGQUEUER
from tests.benchmarks.crew import Member
from tests.benchmarks.draining import drain, drain_ours
from tests.benchmarks.server import EMPTY, SETTLE, durable_server
from tests.benchmarks.workload import Figure, Target, Workload

PGQUEUER_BATCH = 50
ENTRYPOINT = "body"


def ours(size, url):
    return drain_ours(our_node, size, url)


def ours_in_threads(size, url):
    return drain_ours(our_node, size, url, tally.plain_body)


def our_node(size, url, seat):
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def main():
        async with open_ours(store=url, standby=True) as scheduler:
            member = Member(seat)
            member.wait_for_all()
            await scheduler.activate()
            await wait_for(size, count=member.runs_of_all)

    run(main)
    return tally.numbers, tally.times


def pgqueuer(size, url):
    import asyncpg
    from pgqueuer import Queries

    async def enqueue():
        connection = await asyncpg.connect(url)
        for statement in EMPTY:
            await connection.execute(statement)
        queries = Queries.from_asyncpg_connection(connection)
        await queries.install()  # its default tables are all logged, as ours are
        payloads = [b"%d" % number for number in range(size)]
        await queries.enqueue([ENTRYPOINT] * size, payloads, [0] * size)
        for statement in SETTLE:
            await connection.execute(statement)
        await connection.close()

    asyncio.run(enqueue())
    return drain(pgqueuer_worker, size, url)


def pgqueuer_worker(size, url, seat):
    import asyncpg
    import uvloop
    from pgqueuer import Queries, QueueManager

    async def main():
        connection = await asyncpg.connect(url)
        manager = QueueManager(Queries.from_asyncpg_connection(connection))

        @manager.entrypoint(ENTRYPOINT)
        async def body(job):
            tally.plain_body(int(job.payload))

        member = Member(seat)
        member.wait_for_all()
        async with asyncio.TaskGroup() as group:
            group.create_task(manager.run(batch_size=PGQUEUER_BATCH))
            await tally.wait_on_asyncio(size, count=member.runs_of_all)
            manager.shutdown.set()
        await connection.close()

    uvloop.run(main())
    return tally.numbers, tally.times


WORKLOADS = [
    Workload(
        "{size} tasks on PostgreSQL, two processes",
        20_000,
        {OURS: ours, PGQUEUER: pgqueuer},
        [
            Figure("rate", "Drain", "runs/s", Target(1.3, PGQUEUER), higher_is_better=True),
            Figure("share", "Share of the busier process", "%", charted=False),
        ],
        setup=durable_server,
    ),
    Workload(
        "{size} plain functions on PostgreSQL, two processes",
        20_000,
        {OURS: ours_in_threads, OUR_ASYNC_TASKS: ours},
        [
            Figure(
                "rate",
                "Drain",
                "runs/s",
                Target(0.5, OUR_ASYNC_TASKS),
                higher_is_better=True,
                charted=False,
            )
        ],
        setup=durable_server,
    ),
]
