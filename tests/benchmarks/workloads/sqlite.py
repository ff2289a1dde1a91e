"""SQLite with WAL and `synchronous=FULL`: adds one by one in standby, then the drain."""

import time
from datetime import UTC, datetime

from tests.benchmarks import tally
from tests.benchmarks.contenders import APSCHEDULER_3, HUEY, OUR_CLIENT, OURS
from tests.benchmarks.workload import Figure, Target, Workload

FILE = "tasks.db"
DURABLE = ("wal", 2)


def ours(size):
    from actors import Once
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def main():
        async with open_ours(store=f"sqlite:///{FILE}", standby=True) as scheduler:
            began = time.time()
            for number in range(size):
                task_id = tally.task_id(number)
                await scheduler.add(tally.body, Once(), id=task_id, data={"number": number})
            added = time.time()
            await scheduler.activate()
            await wait_for(size)
        return began, added

    began, added = run(main)
    tally.expect("successes in the history", _successes(), size)
    return _rates(size, began, added)


def our_client(size):
    from actors import Once, connect

    with connect(f"sqlite:///{FILE}") as client:
        client.stats()  # it makes the file on first use, which the others have done by now
        began = time.time()
        for number in range(size):
            client.add(tally.body, Once(), id=tally.task_id(number), data={"number": number})
        added = time.time()
        tally.expect("tasks that are due", client.stats().tasks["queued"], size)
    return {"adds": size / (added - began)}


def huey(size):
    from huey import SqliteHuey

    queue = SqliteHuey(filename=FILE, results=False, fsync=True)
    enqueue = queue.task()(tally.plain_body)
    consumer = queue.create_consumer(workers=1, worker_type="thread", periodic=False)
    _check_durable(queue.storage.conn)
    began = time.time()
    for number in range(size):
        enqueue(number)
    added = time.time()
    consumer.start()
    try:
        for pause in tally.pauses_until(size):
            time.sleep(pause)
    finally:
        consumer.stop(graceful=True)
    return _rates(size, began, added)


def apscheduler_3(size):
    import sqlalchemy
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore

    from tests.benchmarks.drivers.apscheduler3 import opened, run

    engine = sqlalchemy.create_engine(f"sqlite:///{FILE}")

    @sqlalchemy.event.listens_for(engine, "connect")
    def configure(connection, _):
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        _check_durable(connection)

    async def main():
        stores = {"default": SQLAlchemyJobStore(engine=engine)}
        async with opened(paused=True, jobstores=stores) as driver:
            began = time.time()
            for number in range(size):
                await driver.add_once(number, datetime.now(UTC))
            added = time.time()
            driver.scheduler.resume()
            await driver.wait_for(size)
        return began, added

    return _rates(size, *run(main))


def _successes():
    from actors import connect

    with connect(f"sqlite:///{FILE}") as client:
        return client.stats().runs["succeeded"]


def _check_durable(connection):
    pragmas = ("journal_mode", "synchronous")
    found = tuple(connection.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas)
    tally.expect(" and ".join(pragmas), found, DURABLE)


def _rates(size, began, added):
    tally.check(size)
    return {"adds": size / (added - began), "drain": size / (tally.times[-1] - added)}


def adds(label, target, of):
    return Figure("adds", label, "adds/s", target, higher_is_better=True, of=of)


WORKLOADS = [
    Workload(
        "{size} tasks on SQLite",
        5000,
        {OURS: ours, OUR_CLIENT: our_client, HUEY: huey, APSCHEDULER_3: apscheduler_3},
        [
            adds("Single adds from `actors.connect`", Target(0.9, HUEY), OUR_CLIENT),
            adds("Single adds awaited on a scheduler", Target(0.5, HUEY), OURS),
            Figure("drain", "Drain", "runs/s", Target(3.5, HUEY), higher_is_better=True),
        ],
    )
]
