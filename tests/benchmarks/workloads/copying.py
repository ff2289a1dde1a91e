"""`copy_store` from a SQLite store of a million tasks into another."""

import time

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.memory import MB, resident_bytes
from tests.benchmarks.workload import Figure, Target, Workload
from tests.benchmarks.workloads.sqlite_million import filled_file


def measure(size, url):
    from actors import copy_store

    memory, began = [], time.time()
    stats = copy_store(
        url, "sqlite:///copy.db", progress=lambda *_: memory.append(resident_bytes())
    )
    tally.expect("tasks", sum(stats.tasks.values()), size)
    return {"time": time.time() - began, "memory": max(memory) / MB}


WORKLOADS = [
    Workload(
        "Copying {size} tasks to another store",
        1_000_000,
        {OURS: measure},
        [
            Figure("time", "Time to copy and check", "s"),
            Figure("memory", "Most resident memory of the process", "MB", Target(100)),
        ],
        setup=filled_file,
        rounds=1,
    )
]
