"""Resident memory while a million runs, or a million adds and cancels, pass through in memory."""

import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tests.benchmarks import tally
from tests.benchmarks.contenders import OURS
from tests.benchmarks.filling import distant_time, spec
from tests.benchmarks.memory import MB, resident_bytes
from tests.benchmarks.processes import call
from tests.benchmarks.workload import Figure, Target, Workload

BATCH = 1000
WARM_UP = 0.1
"""The share of the work after which the bounded history has filled up."""

FLAT = Target(2)
"""Less than a leak of one pointer for each run or add would come to."""


def measure(size):
    """Nothing here is timed, so the scenarios run side by side."""
    with ThreadPoolExecutor(len(SCENARIOS)) as pool:
        calls = {each: pool.submit(call, memory, scenario=each, size=size) for each in SCENARIOS}
    return {
        f"{scenario} {key}": value
        for scenario, done in calls.items()
        for key, value in done.result().items()
    }


def memory(scenario, size):
    import trio.testing

    from actors.testing import VirtualClock
    from tests.benchmarks.drivers.ours import open_ours, run

    batch = min(BATCH, size)
    turns = math.ceil(size / batch)
    resident = []

    async def main():
        async with open_ours(clock=VirtualClock(datetime.now(UTC))) as scheduler:
            for turn in range(turns):
                await SCENARIOS[scenario](scheduler, turn * batch, batch)
                resident.append(resident_bytes() / MB)

    run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    tally.check(0)
    warm = resident[int(WARM_UP * turns) :]
    # Peak against peak, as memory rises and falls between garbage collections.
    early = max(warm[: math.ceil(WARM_UP * turns)])
    return {"early": early, "growth": max(warm) - early}


async def _one_shots(scheduler, first, batch):
    from actors import Once

    await scheduler.add_many([spec(first + number, Once()) for number in range(batch)])
    await _check_a_second_of_runs(first, batch)


async def _repeating(scheduler, first, batch):
    import trio

    from actors import Every

    if first == 0:
        await scheduler.add_many([spec(number, Every(1)) for number in range(batch)])
        await trio.sleep(0.5)  # so that each second below ends between two occurrences
    await _check_a_second_of_runs(0, batch)


async def _adds_and_cancels(scheduler, first, batch):
    from actors import Once

    numbers = range(first, first + batch)
    task_ids = await scheduler.add_many([spec(each, Once(distant_time(each))) for each in numbers])
    cancelled = [await scheduler.cancel(task_id) for task_id in task_ids]
    tally.expect("tasks cancelled", sum(cancelled), batch)


async def _check_a_second_of_runs(first, batch):
    import trio

    await trio.sleep(1)
    tally.check(batch, ran=[number - first for number in tally.numbers])
    tally.clear()  # or the tally would be the leak


SCENARIOS = {
    "runs of one-shots": _one_shots,
    "runs of repeating tasks": _repeating,
    "adds and cancels": _adds_and_cancels,
}


def _figures():
    for each in SCENARIOS:
        yield Figure(f"{each} early", f"Peak in the second tenth of the {each}", "MB")
        yield Figure(f"{each} growth", f"Growth from there to the end of the {each}", "MB", FLAT)


WORKLOADS = [
    Workload(
        "Resident memory over {size} of each", 1_000_000, {OURS: measure}, [*_figures()], rounds=1
    )
]
