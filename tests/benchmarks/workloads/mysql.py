"""A drain of MySQL. APScheduler 3 gets one process, since two cannot share its store."""

import contextlib
import time
from datetime import UTC, datetime

from tests import mysql
from tests.benchmarks import tally
from tests.benchmarks.contenders import APSCHEDULER_3_ON_MYSQL, OURS, OURS_ON_POSTGRES
from tests.benchmarks.draining import drain_filled, drain_ours
from tests.benchmarks.filling import fill
from tests.benchmarks.server import durable_server, mysql_server
from tests.benchmarks.workload import Figure, Target, Workload
from tests.benchmarks.workloads.postgres import our_node


def ours(size, url, postgres_url):
    fill(url := _empty_database(url), range(size), due=True)
    _execute(url, "ANALYZE TABLE actors_tasks, actors_jobs")
    return {"rate": drain_filled(our_node, size, url)["rate"]}


def ours_on_postgres(size, url, postgres_url):
    return drain_ours(our_node, size, postgres_url)


def apscheduler_3(size, url, postgres_url):
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore

    from tests.benchmarks.drivers.apscheduler3 import opened, run

    url = _empty_database(url)

    async def main():
        stores = {"default": SQLAlchemyJobStore(url.replace("mysql:", "mysql+pymysql:", 1))}
        async with opened(paused=True, jobstores=stores) as driver:
            for number in range(size):
                await driver.add_once(number, datetime.now(UTC))
            _execute(url, "ANALYZE TABLE apscheduler_jobs")
            # From here, since it takes every due job out of its store before the first body runs.
            began = time.time()
            driver.scheduler.resume()
            await driver.wait_for(size)
        return began

    began = run(main)
    tally.check(size)
    return {"rate": size / (tally.times[-1] - began)}


@contextlib.contextmanager
def both_servers(size):
    with mysql_server(size) as keywords, durable_server(size) as postgres:
        yield keywords | {"postgres_url": postgres["url"]}


def _empty_database(url):
    _execute(url, "DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench")
    return f"{url}bench"


def _execute(url, *statements):
    with mysql.connect(url, autocommit=True) as connection:
        for statement in statements:
            mysql.execute(connection, statement)


WORKLOADS = [
    Workload(
        "{size} tasks on MySQL, two processes",
        20_000,
        {OURS: ours, OURS_ON_POSTGRES: ours_on_postgres, APSCHEDULER_3_ON_MYSQL: apscheduler_3},
        [Figure("rate", "Drain", "runs/s", Target(0.5, OURS_ON_POSTGRES), higher_is_better=True)],
        setup=both_servers,
    )
]
