"""A task with many jobs in line, and which of them a pause holds."""

import pytest

from actors import DailyAt, Once, OnDemand
from tests.scheduler.counting import counting_work
from tests.scheduler.helpers import DAY, at, fail, noop, offset, steady, work

pytestmark = pytest.mark.trio_only  # These rules are the store's, and the same on both loops.

NOON = DailyAt("12:00", "UTC")


@pytest.fixture(params=["task", "group"])
def pausing(request):
    """The names of the methods that pause and resume. The task and its group are both `a`."""
    return ("pause", "resume") if request.param == "task" else ("pause_group", "resume_group")


def days(lab):
    return [due // DAY for due in lab.dues("succeeded")]


async def test_what_is_asked_for_in_a_pause_passes_a_long_backlog(lab, pausing):
    pause, resume = pausing
    async with lab.open() as scheduler:
        await scheduler.add(work, NOON, id="a", group="a", data={"seconds": 1})
        await scheduler.backfill("a", at(-60 * DAY), at(0))
        await lab.until(0.5)
        await getattr(scheduler, pause)("a")
        await lab.until(5)
        key = await scheduler.run_now("a")
        record = await scheduler.wait("a", key, timeout=10)
        assert (record.outcome, offset(record.started_at)) == ("succeeded", 5)
        await scheduler.backfill("a", at(-103 * DAY), at(-100 * DAY))
        await lab.until(20)
        assert days(lab) == [-60, 0, -103, -102, -101]
        await getattr(scheduler, resume)("a")
        await lab.until(100)
    assert days(lab)[5:] == list(range(-59, 0))


@pytest.mark.parametrize("overlap", ["skip", "allow"])
async def test_a_long_backfill_in_a_pause_runs_whole_behind_one_that_is_held(
    memory_lab, pausing, overlap
):
    lab, (pause, resume) = memory_lab, pausing
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, NOON, id="a", group="a", overlap=overlap)
        await scheduler.backfill("a", at(-70 * DAY), at(0))
        await getattr(scheduler, pause)("a")
        await scheduler.backfill("a", at(-140 * DAY), at(-70 * DAY))
        await scheduler.activate()
        await lab.until(1)
        assert sorted(days(lab)) == list(range(-140, -70))
        await getattr(scheduler, resume)("a")
        await lab.until(2)
    assert sorted(days(lab)) == list(range(-140, 0))


@pytest.mark.parametrize("one_shot", [True, False], ids=["one-shot", "overlap allowed"])
async def test_a_run_costs_the_same_however_many_are_queued(memory_lab, one_shot):
    lab, costs = memory_lab, []
    schedule, overlap = (Once(after="1d"), "skip") if one_shot else (NOON, "allow")
    async with lab.open(concurrency=1) as scheduler:
        for queued in (100, 980):
            await scheduler.add(work, schedule, id="a", overlap=overlap, data={"seconds": 1})
            if one_shot:
                for _ in range(queued):
                    await scheduler.run_now("a")
            else:
                await scheduler.backfill("a", at(-queued * DAY), at(0))
            lab.events.clear()
            with counting_work(scheduler) as done:
                for _ in range(20):
                    assert await scheduler.run_now("a")
                await lab.until(lab.now + 20.5)
            assert len(lab.of("succeeded")) == 20
            costs.append((done.transactions, done.steps))
            await scheduler.cancel("a")
            await lab.until(lab.now + 1)
    for few, many in zip(*costs, strict=True):
        assert many < 1.2 * few


async def test_a_pause_holds_the_retries_of_a_run_that_was_asked_for_before_it(lab, pausing):
    pause, resume = pausing
    async with lab.open() as scheduler:
        await scheduler.add(fail, OnDemand(), id="a", group="a", retry=steady(100))
        await scheduler.run_now("a")
        await lab.until(1.5)
        await getattr(scheduler, pause)("a")
        await lab.until(10)
        await getattr(scheduler, resume)("a")
        await lab.until(10.5)
    assert lab.starts() == [0, 1, 10]


async def test_a_second_pause_holds_what_was_asked_for_during_the_first(lab, pausing):
    pause, resume = pausing
    async with lab.open() as scheduler:
        await scheduler.add(fail, OnDemand(), id="a", group="a", retry=steady(100))
        await getattr(scheduler, pause)("a")
        await scheduler.run_now("a")
        await lab.until(1.5)
        await getattr(scheduler, resume)("a")
        await getattr(scheduler, pause)("a")
        await lab.until(10)
    assert lab.starts() == [0, 1]


@pytest.mark.parametrize("order", [("pause", "pause_group"), ("pause_group", "pause")])
async def test_a_pause_of_the_other_kind_holds_what_has_passed_the_first(lab, order):
    async with lab.open() as scheduler:
        await scheduler.add(fail, OnDemand(), id="a", group="a", retry=steady(100))
        await getattr(scheduler, order[0])("a")
        await scheduler.run_now("a")
        await lab.until(1.5)
        await getattr(scheduler, order[1])("a")
        await lab.until(10)
    assert lab.starts() == [0, 1]


@pytest.mark.durable
async def test_a_pause_holds_an_earlier_run_now_across_a_restart(lab, pausing):
    pause, resume = pausing
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, OnDemand(), id="a", group="a")
        await scheduler.run_now("a")
        await getattr(scheduler, pause)("a")
    async with lab.open() as scheduler:
        await lab.until(10)
        await getattr(scheduler, resume)("a")
        await lab.until(20)
    assert lab.starts() == [10]
