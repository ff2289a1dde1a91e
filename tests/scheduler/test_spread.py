"""`spread` as a duration delays each start, and leaves `scheduled_for` as it is."""

import pytest

from actors import After, Cron, DailyAt, Every, Hours, TaskSpec
from tests.scheduler.helpers import DAY, HOUR, at, noop, work

HOURLY = Cron("0 * * * *", "UTC", spread="10m")


async def delay_of(scheduler, task_id, due=HOUR):
    return ((await scheduler.get(task_id)).next_run - at(due)).total_seconds()


@pytest.mark.parametrize(
    "schedule",
    [
        HOURLY,
        Every("1h", spread="10m"),
        Cron("0 */2 * * *", "UTC", spread="10m") | HOURLY,
    ],
    ids=repr,
)
async def test_each_start_has_the_same_delay(lab, schedule):
    async with lab.open() as scheduler:
        await scheduler.add(noop, schedule, max_late="1s")
        assert (await scheduler.get("noop")).schedule == schedule
        delay = await delay_of(scheduler, "noop")
        await lab.until(2.5 * HOUR)
        runs = await scheduler.history("noop")
    assert 1 < delay < 600
    assert lab.dues("succeeded") == [HOUR, 2 * HOUR]
    for run in runs:
        assert (run.started_at - run.scheduled_for).total_seconds() == pytest.approx(delay, abs=0.1)


async def test_followers_match_runs_whose_delays_differ(memory_lab):
    async with memory_lab.open() as scheduler:
        await scheduler.add(noop, HOURLY, id="a")
        await scheduler.add(noop, HOURLY, id="b")
        await scheduler.add(noop, After("a", "b", within="1s"), id="both")
        assert abs(await delay_of(scheduler, "a") - await delay_of(scheduler, "b")) > 1
        await memory_lab.until(1.5 * HOUR)
        assert [run.scheduled_for for run in await scheduler.history("both")] == [at(HOUR)]


async def test_calendars_and_backfills_go_by_the_time_without_the_delay(memory_lab):
    soon_after = Hours(at(HOUR + 1).time(), at(2.5 * HOUR).time(), "UTC")
    async with memory_lab.open() as scheduler:
        await scheduler.add(noop, HOURLY.excluding(soon_after))
        await scheduler.backfill("noop", at(-HOUR), at(0))
        await memory_lab.until(3.5 * HOUR)
    assert memory_lab.dues("succeeded") == [-HOUR, 0, HOUR, 3 * HOUR]


async def test_a_time_before_the_add_does_not_run_and_parts_keep_their_own_delays(memory_lab):
    nightly = DailyAt(at(-1).time(), "UTC", spread="10m")
    async with memory_lab.open() as scheduler:
        await scheduler.add(noop, nightly | Every("1s", times=1))
        await memory_lab.until(DAY + HOUR)
    assert memory_lab.dues("succeeded") == [1, DAY - 1]


async def test_dropped_times_are_recorded_without_the_delay(memory_lab):
    async with memory_lab.open() as scheduler:
        await scheduler.add(work, HOURLY, data={"seconds": 1.2 * HOUR}, catch_up="skip")
        await memory_lab.until(2.5 * HOUR)
        memory_lab.clock.jump(HOUR)
        await memory_lab.until(3.6 * HOUR)
        dropped = await scheduler.history("work", dropped=True)
    assert (memory_lab.dues("skipped"), memory_lab.dues("missed")) == ([2 * HOUR], [3 * HOUR])
    assert {run.scheduled_for for run in dropped} == {at(HOUR), at(2 * HOUR), at(3 * HOUR)}


async def test_a_deploy_during_the_delay_does_not_lose_the_run(memory_lab):
    async with memory_lab.open() as scheduler:
        await scheduler.declare([TaskSpec(noop, HOURLY)])
        await memory_lab.until(HOUR + 0.5)
        await scheduler.declare([TaskSpec(noop, Cron("0 * * * *", "UTC", spread="5m"))])
        await memory_lab.until(2.5 * HOUR)
    assert memory_lab.dues("succeeded") == [HOUR, 2 * HOUR]


def test_only_an_interval_takes_true():
    with pytest.raises(TypeError, match="spread must be a duration"):
        Cron("@daily", spread=True)
