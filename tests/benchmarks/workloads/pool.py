"""The pool: beside Celery's on empty tasks, and beside the standard library's on real ones."""

import contextlib
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import time

from tests.benchmarks import tally
from tests.benchmarks.computing import compute, stamp
from tests.benchmarks.contenders import CELERY, MULTIPROCESSING, OURS
from tests.benchmarks.processes import Failed, scratch_folder
from tests.benchmarks.workload import Figure, Target, Workload

PROCESSES = 2
BUSY = 0.05


@contextlib.contextmanager
def redis_server(size):
    if shutil.which("redis-server") is None:
        raise Failed("Redis is not installed")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        scratch_folder() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield {"broker": f"redis://127.0.0.1:{port}"}
        finally:
            server.terminate()


def our_results(function, arguments, beside=None):
    """The jobs are added beforehand, and the processes are warm."""
    import trio

    from actors import Once, Pool, TaskSpec, open_scheduler

    async def main():
        async with open_scheduler(store="sqlite:///tasks.db", pool=Pool(PROCESSES)) as scheduler:
            pooled = scheduler.using(process="pool")
            for warming in [await pooled.submit(compute, 0.5) for _ in range(PROCESSES)]:
                await warming.result()
            await scheduler.standby()
            options = {"process": "pool", "keep_result": True}
            ids = await scheduler.add_many(
                TaskSpec(function, Once(), data=data, **options) for data in arguments
            )
            if beside:
                await scheduler.add_many([beside])
            await scheduler.activate()
            await scheduler.wait(ids[-1])
            return [await scheduler.result(each) for each in ids]

    return trio.run(main)


def rate_of(times):
    return {"rate": len(times) / (max(times) - min(times))}


def ours_empty(size, broker):
    return rate_of(our_results(stamp, [{"number": number} for number in range(size)]))


def celery_empty(size, broker):
    os.environ["BROKER"] = broker
    from tests.benchmarks import celery_app

    calls = [celery_app.stamp.delay(number) for number in range(size)]
    command = [sys.executable, "-m", "celery", "-q", "-A", celery_app.__name__, "worker"]
    options = [
        "--pool=prefork",
        f"--concurrency={PROCESSES}",
        "--without-mingle",
        "--without-gossip",
    ]
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen([*command, *options], **quiet) as worker:
        try:
            for pause in tally.pauses_until(1, count=calls[-1].ready):
                time.sleep(pause)
            return rate_of([call.get(60) for call in calls])
        finally:
            worker.terminate()


def busy_rate(spans):
    return {"rate": len(spans) / (max(end for _, end in spans) - min(began for began, _ in spans))}


async def tick(ctx):
    tally.times.append(1000 * (time.time() - ctx.scheduled_for.timestamp()))


def ours_busy(size):
    from actors import Every, TaskSpec

    spans = our_results(compute, [{"seconds": BUSY}] * size, TaskSpec(tick, Every(1)))
    return busy_rate(spans) | {"lateness": max(tally.times, default=0)}


def multiprocessing_busy(size):
    with multiprocessing.Pool(PROCESSES) as pool:
        return busy_rate(pool.map(compute, [BUSY] * size, chunksize=1))


def rate(target):
    return Figure("rate", "Drain", "runs/s", target, higher_is_better=True)


WORKLOADS = [
    Workload(
        "{size} empty tasks in a pool of two processes, results kept",
        3000,
        {OURS: ours_empty, CELERY: celery_empty},
        [rate(Target(2, CELERY))],
        setup=redis_server,
    ),
    Workload(
        "{size} tasks of 50 ms in a pool of two processes",
        200,
        {OURS: ours_busy, MULTIPROCESSING: multiprocessing_busy},
        [rate(Target(0.9, MULTIPROCESSING))],
    ),
    Workload(
        "An async task every second, beside {size} of those",
        400,
        {OURS: ours_busy},
        [Figure("lateness", "Its worst lateness", "ms", Target(50))],
        rounds=1,
    ),
]
