"""Opening a SQLite store of a million tasks, whose file the system has cached."""

import contextlib
import sqlite3
import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import fill_by_copying, spec
from tests.benchmarks.memory import MB, resident_bytes
from tests.benchmarks.processes import scratch_folder
from tests.benchmarks.workload import Figure, Target, Workload


@contextlib.contextmanager
def filled_file(size):
    with scratch_folder() as folder:
        path = folder / "tasks.db"
        url = f"sqlite:///{path}"
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("PRAGMA cache_size = -500000")
            fill_by_copying(url, connection, range(1, size + 1))
        yield {"url": url}


def measure(size, url):
    from actors import Once, connect
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def main():
        began = time.time()
        async with open_ours(store=url) as scheduler:
            opened = time.time()
            await wait_for(1)
            memory = resident_bytes()
            tally.expect("tasks", sum((await scheduler.stats()).tasks.values()), size + 1)
        return {"open": opened - began, "start": tally.times[0] - began, "memory": memory / MB}

    # One task is due, so that work which the opening merely puts off is counted too.
    with connect(url) as client:
        client.add_many([spec(0, Once())])
    figures = run(main)
    tally.check(1)
    return figures


WORKLOADS = [
    Workload(
        "Opening {size} tasks on SQLite",
        1_000_000,
        {OURS: measure},
        [
            Figure("open", "Time to open", "s", Target(1)),
            Figure("start", "Time to the first run", "s"),
            Figure("memory", "Resident memory of the process", "MB", Target(100)),
        ],
        setup=filled_file,
    )
]
