"""Writes the sample store of today's format: python -m tests.stores.formats.write

Commit one for each format, and never write a released one again.
"""

import logging
import tempfile
from pathlib import Path

import trio
import trio.testing

from actors import Every, Once, OnDemand, TaskSpec
from tests.scheduler.helpers import Lab
from tests.stores.formats import sample
from tests.stores.formats.sample import plain
from tests.stores.helpers import sql


async def fill(scheduler):
    for name, schedule in sample.SCHEDULES.items():
        await scheduler.add(plain, schedule, id=name)
    await scheduler.add(plain, OnDemand(), id="data", data=sample.VALUES)
    await scheduler.add(plain, OnDemand(), id="options", **sample.OPTIONS)
    await scheduler.add(sample.COMMAND, OnDemand(), id="command")
    await scheduler.add(sample.keep_values, Every(50, immediately=True, times=3), id="state")
    await scheduler.add(sample.refuse, Once(), id="retrying", retry=sample.PATIENT)
    await scheduler.add(sample.refuse, Once(), id="failed")
    await scheduler.add(sample.hang_at_first, Once(), id="running")
    await scheduler.add(plain, Once(after=5), id="paused")
    await scheduler.pause("paused")
    await scheduler.pause_group("held")
    await scheduler.add(plain, Once(), id="in a paused group", group="held")
    await scheduler.declare([sample.Declared])


async def write(live, snapshot):
    lab = Lab(f"sqlite:///{live}")
    tasks = [sample.Declared, TaskSpec(plain, Every(5), id="retired")]
    async with lab.open(node="writer", tasks=tasks, grace=0) as scheduler:
        await fill(scheduler)
        await lab.until(60)
        sql(live, "VACUUM INTO ?", str(snapshot))  # what a crash would leave just now


def main():
    logging.disable()  # the failures are meant
    with tempfile.TemporaryDirectory() as folder:
        live, snapshot = Path(folder, "live.db"), Path(folder, "snapshot.db")
        trio.run(write, live, snapshot, clock=trio.testing.MockClock(autojump_threshold=0))
        [(number,)] = sql(snapshot, "SELECT format FROM actors_meta")
        # A traceback has the paths of this machine.
        sql(snapshot, "UPDATE actors_attempts SET traceback = 'Traceback: ' || error")
        target = Path(__file__).with_name(f"{number}.db")
        target.unlink(missing_ok=True)
        sql(snapshot, "VACUUM INTO ?", str(target))


if __name__ == "__main__":
    main()
