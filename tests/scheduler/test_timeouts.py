from datetime import timedelta

import anyio
import pytest

from actors import ActorsError, Once, TaskTimeout
from tests.scheduler.helpers import hang, outcomes, steady, work


@pytest.mark.parametrize("timeout", [90, "90s", "1m30s", timedelta(seconds=90)])
async def test_a_timeout_cancels_a_slow_run(lab, timeout):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(hang, Once(), timeout=timeout))
    assert (run.outcome, lab.now) == ("failed", 90)
    assert run.error.startswith("TaskTimeout")
    assert "in hang" in run.traceback
    (event,) = lab.of("failed")
    assert all(isinstance(event.error, kind) for kind in (TaskTimeout, TimeoutError, ActorsError))


async def test_each_attempt_has_the_whole_timeout(lab):
    async with lab.open() as scheduler:
        retry = steady(2, on=TimeoutError)
        await scheduler.wait(await scheduler.add(hang, Once(), timeout=5, retry=retry))
    assert lab.times("failed") == [5, 11, 17]


async def test_the_wait_for_capacity_does_not_count(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 60})
        await scheduler.add(work, Once(after=1), id="a", data={"seconds": 4}, timeout=5)
        assert (await scheduler.wait("a")).outcome == "succeeded"
    assert lab.now == 64


@pytest.mark.parametrize("jump", [-3600, 3600])
async def test_a_jump_of_the_wall_clock_does_not_move_a_timeout(lab, jump):
    async with lab.open() as scheduler:
        began = anyio.current_time()
        await scheduler.add(hang, Once(), id="a", timeout=10)
        await lab.until(1)
        lab.clock.jump(jump)
        await scheduler.wait("a")
        assert anyio.current_time() - began == 10


async def hang_in_a_task_group():
    async with anyio.create_task_group() as task_group:
        task_group.start_soon(hang)
        task_group.start_soon(hang)


async def test_a_timeout_reaches_into_a_task_group(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(hang_in_a_task_group, Once(), timeout=1))
    assert [type(event.error) for event in lab.of("failed")] == [TaskTimeout]


async def time_out_by_itself():
    with anyio.fail_after(1):
        await hang()


async def test_a_deadline_of_the_tasks_own_is_an_ordinary_failure(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(time_out_by_itself, Once(), timeout=60))
    assert [type(event.error) for event in lab.of("failed")] == [TimeoutError]


async def clean_up_slowly():
    try:
        await hang()
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(3)


async def test_a_run_keeps_its_token_until_it_has_cleaned_up(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(clean_up_slowly, Once(), timeout=2)
        await scheduler.wait(await scheduler.add(work, Once(after=1)))
        assert await outcomes(scheduler) == ["failed", "succeeded"]
    assert lab.starts() == [0, 5]
