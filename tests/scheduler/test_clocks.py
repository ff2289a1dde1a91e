import time
from datetime import UTC, datetime

import anyio
import pytest
import sniffio

from actors import Clock, Every, Once, OnDemand
from actors._clock import VirtualClock
from tests.scheduler.helpers import DAY, T0, at, fail, noop, steady


async def test_a_virtual_clock_follows_trios_and_jumps_alone():
    clock = VirtualClock("2026-01-01T01:00+01:00")
    assert isinstance(clock, Clock)
    assert clock.now() == T0
    await anyio.sleep(5)
    monotonic = anyio.current_time()
    clock.jump(-60)
    assert (clock.now(), anyio.current_time()) == (at(-55), monotonic)


def test_a_virtual_clock_refuses_a_naive_start():
    with pytest.raises(ValueError, match="naive"):
        VirtualClock(datetime(2026, 1, 1))


def dawdle():
    time.sleep(0.02)


async def test_the_schedulers_own_work_and_a_threads_take_no_virtual_time(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(1))
        await scheduler.wait(await scheduler.add(fail, Once(), retry=steady(2, 0)))
        run = await scheduler.wait(await scheduler.add(dawdle, Once(), timeout=0.001))
        await scheduler.tasks()
    assert (run.outcome, lab.now) == ("succeeded", 0)


class CountingClock(VirtualClock):
    readings = 0

    def now(self):
        self.readings += 1
        return super().now()


async def test_an_idle_scheduler_does_not_poll(lab):
    lab.clock = CountingClock(T0)
    async with lab.open() as scheduler:
        await scheduler.add(noop, OnDemand(), id="a")
        await scheduler.add(noop, Every(2 * DAY), id="b")
        await anyio.sleep(1)
        before = lab.clock.readings
        await anyio.sleep(DAY)
        assert lab.clock.readings == before


@pytest.mark.real_time
async def test_the_system_clock_starts_nothing_early(lab):
    async with lab.open() as scheduler:
        before = datetime.now(UTC)
        run = await scheduler.wait(await scheduler.add(noop, Once(after=0.03)))
    assert before < run.scheduled_for <= run.started_at <= run.finished_at <= datetime.now(UTC)


async def note_the_loop(ctx):
    ctx.shared["notes"].append(sniffio.current_async_library())
    await anyio.sleep(400 * DAY)


async def test_a_test_and_its_tasks_share_their_loop_and_its_time(memory_lab, loop):
    async with memory_lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(note_the_loop, Once()))
    assert (memory_lab.notes, memory_lab.now) == ([loop], 400 * DAY)
    assert sniffio.current_async_library() == loop
