"""A drain of PostgreSQL by one to eight nodes, and what a run costs as they grow in number."""

import functools
import itertools
import os
import time
from pathlib import Path

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.crew import Member, run_together
from tests.benchmarks.filling import fill
from tests.benchmarks.server import EMPTY, SETTLE, durable_server, execute
from tests.benchmarks.workload import Figure, Workload

NODES = (1, 2, 4, 8)


def measure(size, url, nodes):
    execute(url, *EMPTY)
    fill(url, range(size), due=True)
    execute(url, *SETTLE)
    reports = run_together(*[node] * nodes, size=size, url=url)
    tally.check(size, ran=[number for report in reports for number in report["numbers"]])
    times = [ran_at for report in reports for ran_at in report["times"]]
    own = sum(report["own CPU"] for report in reports)
    return {
        "rate": size / (max(times) - min(times)),
        "nodes": 1e6 * own / size,
        "server": 1e6 * (max(report["all CPU"] for report in reports) - own) / size,
        "statements": 1000 * sum(report["statements"] for report in reports) / size,
    }


def node(size, url, seat):
    from tests.benchmarks.drivers.ours import open_ours, run, wait_for

    async def main():
        async with open_ours(store=url, standby=True) as scheduler:
            member = Member(seat)
            member.wait_for_all()
            statements, own, machine = _count_statements(), time.process_time(), _machine_time()
            await scheduler.activate()
            await wait_for(size, count=member.runs_of_all)
            return {
                "statements": next(statements),
                "own CPU": time.process_time() - own,
                "all CPU": _machine_time() - machine,
            }

    return run(main) | {"numbers": tally.numbers, "times": tally.times}


def _count_statements():
    """A counter of round trips to the server."""
    import psycopg

    counter, send = itertools.count(), psycopg.RawCursor.execute

    def counted(*args, **kwargs):
        next(counter)
        return send(*args, **kwargs)

    psycopg.RawCursor.execute = counted
    return counter


def _machine_time():
    """Seconds for which any core has been busy. It needs Linux."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


WORKLOADS = [
    Workload(
        f"{{size}} tasks on PostgreSQL, nodes: {nodes}",
        40_000,
        {OURS: functools.partial(measure, nodes=nodes)},
        [
            Figure("rate", "Drain", "runs/s", higher_is_better=True),
            Figure("nodes", "The nodes' CPU for a run", "µs"),
            Figure("server", "All other CPU for a run", "µs"),
            Figure("statements", "Round trips for 1,000 runs", "trips"),
        ],
        setup=durable_server,
        rounds=3,
    )
    for nodes in NODES
]
