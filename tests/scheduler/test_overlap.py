import anyio
import pytest

from actors import Every, Once, OnDemand, Task
from tests.scheduler.helpers import at, noop, outcomes, status, steady, work


async def test_an_occurrence_is_skipped_while_the_last_one_runs(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"seconds": 25})
        await lab.until(45)
    assert lab.starts() == [10, 40]
    assert lab.dues("skipped") == lab.times("skipped") == [20, 30]


async def test_an_occurrence_is_skipped_while_the_last_one_is_queued(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 35})
        await scheduler.add(noop, Every(10))
        await lab.until(45)
    assert lab.starts("noop") == [35, 40]
    assert lab.dues("started", "noop") == [10, 40]
    assert lab.dues("skipped") == [20, 30]


async def test_an_occurrence_is_skipped_while_the_last_one_is_retrying(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"fails": 1}, retry=steady(1, 15))
        await lab.until(31)
    assert lab.starts() == [10, 25, 30]
    assert lab.dues("skipped") == [20]


async def test_queue_keeps_one_more_run(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10, times=4), data={"seconds": 35}, overlap="queue")
        await lab.until(200)
    assert lab.starts() == [10, 45]
    assert lab.dues("started") == [10, 20]
    assert lab.dues("skipped") == [30, 40]
    assert lab.gauge.peak == 1


async def test_a_queued_occurrence_waits_for_the_retries_of_the_last(lab):
    async with lab.open() as scheduler:
        options = {"data": {"fails": 1}, "retry": steady(1, 15), "overlap": "queue"}
        await scheduler.add(work, Every(10, times=2), **options)
        await lab.until(100)
    assert lab.starts() == [10, 25, 25, 40]
    assert lab.dues("started") == [10, 10, 20, 20]


class Parallel(Task):
    schedule = Every(10, times=3)
    overlap = "allow"

    async def run(self, ctx):
        self.shared["notes"].append(self)
        with self.shared["gauge"]:
            await anyio.sleep(25)


async def test_allow_gives_each_run_its_own_instance(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Parallel)
        await lab.until(100)
        assert await status(scheduler, "Parallel") == "done"
    assert lab.starts("Parallel") == [10, 20, 30]
    assert lab.gauge.peak == len(set(lab.notes)) == 3


async def test_overlapping_runs_each_need_a_token(lab):
    async with lab.open(concurrency=2) as scheduler:
        await scheduler.add(Parallel)
        await lab.until(100)
    assert lab.starts() == [10, 20, 35]


async def test_overlapping_runs_are_retried_apart(lab):
    async with lab.open() as scheduler:
        options = {"data": {"fails": 1, "seconds": 12}, "retry": steady(1), "overlap": "allow"}
        await scheduler.add(work, Every(10, times=2), **options)
        await lab.until(100)
    assert lab.starts() == [10, 20, 23, 33]
    assert lab.dues("succeeded") == [10, 20]


async def test_cancel_ends_all_overlapping_runs(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Parallel)
        await lab.until(31)
        await scheduler.cancel("Parallel")
        await lab.until(32)
        assert await outcomes(scheduler) == ["cancelled"] * 3


@pytest.mark.parametrize(
    ("overlap", "starts"), [("skip", [0]), ("queue", [0, 10]), ("allow", [0, 1, 2])]
)
async def test_run_now_follows_the_overlap(lab, overlap, starts):
    async with lab.open() as scheduler:
        await scheduler.add(work, OnDemand(), data={"seconds": 10}, overlap=overlap)
        for second in (1, 2, 60):
            await scheduler.run_now("work")
            await lab.until(second)
    assert lab.starts() == starts
    assert len(lab.of("skipped")) == 3 - len(starts)


async def test_a_one_shot_is_never_skipped(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(at(5)), id="a", data={"seconds": 10})
        await scheduler.run_now("a")
        await lab.until(60)
    assert lab.starts() == [0, 10]
