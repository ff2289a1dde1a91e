"""What claiming due tasks costs among a million that are not due.

The server's own counters show whether the queries use an index, whatever their text is.
"""

import contextlib
import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import fill, fill_by_copying
from tests.benchmarks.server import SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Target, Workload

DUE = 2000

OTHER_CLIENTS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
"""
READS_OF_THE_LARGEST_TABLE = """
    SELECT seq_scan, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
    ORDER BY pg_relation_size(relid) DESC LIMIT 1
"""


@contextlib.contextmanager
def filled_server(size):
    import psycopg

    with durable_server(size) as keywords:
        with psycopg.connect(keywords["url"]) as connection:
            fill_by_copying(keywords["url"], connection, range(DUE, DUE + size))
        yield keywords


def measure(size, url):
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def main():
        async with open_ours(store=url, standby=True) as scheduler:
            began = time.time()
            await scheduler.activate()
            await wait_for(due)
        return began

    due = min(DUE, size)
    fill(url, range(due), due=True)  # each round's replace the last one's
    execute(url, *SETTLE)
    scans_before, rows_before = _reads(url)
    began = run(main)
    scans, rows = _reads(url)
    tally.check(due)
    return {
        "rate": due / (tally.times[-1] - began),
        "scans": scans - scans_before,
        "rows": (rows - rows_before) / due,
    }


def _reads(url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        # A backend may hold its counts back until it ends.
        for pause in tally.pauses_until(
            1, count=lambda: connection.execute(OTHER_CLIENTS).fetchone() == (0,)
        ):
            time.sleep(pause)
        time.sleep(0.6)  # before version 15, they then pass through a collector
        return connection.execute(READS_OF_THE_LARGEST_TABLE).fetchone()


WORKLOADS = [
    Workload(
        "Due tasks among {size} on PostgreSQL",
        1_000_000,
        {OURS: measure},
        [
            Figure("rate", "Drain by one process", "runs/s", higher_is_better=True),
            Figure("scans", "Sequential scans of the tasks", "", Target(0)),
            Figure("rows", "Rows of tasks read for each run", ""),
        ],
        setup=filled_server,
    )
]
