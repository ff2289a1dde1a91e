import anyio
import pytest

from actors import Cron, DailyAt, Every, Once, TaskSpec
from tests.scheduler.helpers import DAY, HOUR, at, fail, noop, status, steady, work


async def by_standby(lab, scheduler, seconds):
    await scheduler.standby()
    await anyio.sleep(seconds)
    await scheduler.activate()


async def by_a_jump(lab, scheduler, seconds):
    lab.clock.jump(seconds)


absences = pytest.mark.parametrize("miss", [by_standby, by_a_jump])


@absences
@pytest.mark.parametrize(
    ("policy", "hours"), [("once", [4, 5]), ("all", [1, 2, 3, 4, 5]), ("skip", [5])]
)
async def test_the_policy_says_which_missed_occurrences_run(lab, miss, policy, hours):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every("1h"), data={"seconds": 1}, catch_up=policy)
        await lab.until(1)
        await miss(lab, scheduler, 4.5 * HOUR)
        await lab.until(5.5 * HOUR)
    assert lab.dues("succeeded") == [hour * HOUR for hour in hours]
    assert lab.gauge.peak == 1
    assert lab.of("skipped") == []
    assert bool(lab.of("missed")) == (policy == "skip")


@absences
@pytest.mark.parametrize("schedule", [Every("1h"), Once(after="1h")], ids=str)
@pytest.mark.parametrize(("late", "kind"), [(59, "started"), (61, "missed")])
async def test_skip_drops_only_what_is_over_a_minute_old(lab, miss, schedule, late, kind):
    async with lab.open() as scheduler:
        await scheduler.add(noop, schedule, id="a", catch_up="skip")
        await miss(lab, scheduler, HOUR + late)
        await anyio.sleep(1)
    assert lab.kinds("a")[0] == kind


@absences
async def test_a_one_shot_that_was_missed_runs(lab, miss):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(after=10), id="a")
        await miss(lab, scheduler, DAY)
        run = await scheduler.wait("a")
    assert (run.scheduled_for, run.started_at) == (at(10), at(DAY))


@pytest.mark.parametrize("schedule", [Every(10, times=1), Once(after=10)], ids=str)
async def test_skip_does_not_drop_what_only_waited_for_capacity(lab, schedule):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 600})
        await scheduler.add(noop, schedule, id="a", catch_up="skip")
        await lab.until(700)
    assert lab.starts("a") == [600]


async def test_all_runs_at_most_the_latest_thousand(memory_lab):
    lab = memory_lab
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10), catch_up="all")
        lab.clock.jump(50_001)
        await anyio.sleep(1)
    assert lab.dues("started") == list(range(40_010, 50_001, 10))


@pytest.mark.parametrize(
    "schedule",
    [Every(1), Cron("* * * * * *", "UTC"), Every(1) | DailyAt("09:00", "UTC")],
    ids=["every", "cron", "union"],
)
async def test_catching_up_after_years_does_not_step_through_each_occurrence(lab, schedule):
    years = 30 * 365 * DAY  # a billion steps would outlast the test's time limit
    async with lab.open() as scheduler:
        await scheduler.add(noop, schedule)
        lab.clock.jump(years + 0.5)
        await anyio.sleep(1)
    assert lab.dues("started") == [years, years + 1]


async def test_the_last_occurrence_of_a_schedule_that_has_ended_is_caught_up(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10, times=3))
        lab.clock.jump(DAY)
        await anyio.sleep(1)
        assert await status(scheduler, "noop") == "done"
    assert lab.dues("started") == [30]


async def test_a_start_in_the_past_sets_the_grid_and_causes_no_catch_up(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(60, start=at(-DAY + 15)), catch_up="all")
        await lab.until(100)
    assert lab.starts() == [15, 75]


async def test_max_late_drops_an_occurrence_and_the_next_one_runs(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 18})
        await scheduler.add(noop, Every(10), max_late=5)
        await lab.until(25)
    assert lab.dues("missed") == [10]
    assert lab.starts("noop") == [20]


async def test_max_late_applies_to_each_occurrence_of_a_catch_up(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(100), catch_up="all", max_late=150)
        lab.clock.jump(410)
        await anyio.sleep(1)
    assert lab.dues("missed") == [100, 200]
    assert lab.dues("started") == [300, 400]


async def test_max_late_does_not_drop_a_retry(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(fail, Once(), max_late=5, retry=steady(1, 60)))
    assert lab.starts() == [0, 60]


async def test_standby_starts_nothing_and_lets_a_run_go_on(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 5})
        await scheduler.add(noop, Once(after=1))
        await lab.until(2)
        await by_standby(lab, scheduler, 18)
        await lab.until(21)
    assert lab.times("succeeded") == [5, 20]


async def test_run_due_runs_what_is_due_and_waits_for_it(lab):
    specs = [TaskSpec(work, Once(), id=str(n), priority=n, data={"seconds": 2}) for n in range(3)]
    async with lab.open(standby=True, concurrency=1) as scheduler:
        await scheduler.add_many([*specs, TaskSpec(noop, Once(after=12), id="meanwhile")])
        await lab.until(10)
        assert lab.events == []
        await scheduler.run_due()
        assert (lab.now, lab.ids("succeeded")) == (16, ["2", "1", "0"])
        await lab.until(60)
        assert lab.starts("meanwhile") == []
        await scheduler.run_due()
        assert lab.times("succeeded", "meanwhile") == [60]


async def test_run_due_leaves_a_retry_to_a_later_tick(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(work, Once(), id="a", data={"fails": 1}, retry=steady(1, 5))
        await scheduler.run_due()
        assert (lab.now, await status(scheduler, "a")) == (0, "retrying")
        await lab.until(60)
        await scheduler.run_due()
        assert await status(scheduler, "a") == "done"
    assert lab.starts() == [0, 60]


async def test_run_due_waits_for_a_whole_catch_up(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(work, Every(100), data={"seconds": 1}, catch_up="all")
        await lab.until(350)
        await scheduler.run_due()
        assert lab.dues("succeeded") == [100, 200, 300]


async def test_run_due_with_nothing_due_returns_at_once(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Every(5))
        await scheduler.run_due()
    assert (lab.now, lab.events) == (0, [])


async def test_run_due_needs_standby(lab):
    async with lab.open() as scheduler:
        with pytest.raises(RuntimeError, match="standby"):
            await scheduler.run_due()


async def test_ticks_in_standby_pile_nothing_up_behind_a_retry(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(work, Every(60), data={"fails": 1}, retry=steady(1, 590))
        for minute in range(1, 11):
            await lab.until(60 * minute + 1)
            await scheduler.run_due()
    assert lab.dues("skipped") == list(range(120, 601, 60))


async def test_a_paused_one_shot_waits_whatever_its_catch_up(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(after=10), id="a", catch_up="skip")
        await scheduler.pause("a")
        await lab.until(HOUR)
        await scheduler.resume("a")
        await lab.until(HOUR + 1)
    assert lab.starts() == [HOUR]


async def test_a_queued_occurrence_that_a_later_one_displaces_is_reported(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 25})
        await scheduler.add(noop, Every(10), id="a", catch_up="skip")
        await lab.until(11)
        await by_standby(lab, scheduler, 10)
        await lab.until(26)
    assert (lab.dues("missed", "a"), lab.dues("started", "a")) == ([10], [20])


@pytest.mark.parametrize(
    ("overlap", "started", "skipped"),
    [
        ("allow", [10, 20, 30, 40], []),
        ("queue", [10, 40], [30, 20]),
        ("skip", [40], [20, 30, 10]),
    ],
)
async def test_what_was_queued_before_a_standby_runs_or_is_reported(lab, overlap, started, skipped):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 47})
        await scheduler.add(noop, Every(10), overlap=overlap)
        await lab.until(35)
        await by_standby(lab, scheduler, 10)
        await lab.until(49)
    assert lab.dues("started", "noop") == started
    assert lab.dues("skipped") == skipped


async def test_run_due_finds_the_one_task_left_among_many_that_were_paused(memory_lab):
    async with memory_lab.open(standby=True) as scheduler:
        await scheduler.add_many(TaskSpec(noop, Once(), group="many") for _ in range(5000))
        await scheduler.add(noop, Once(), id="left")
        await scheduler.pause_group("many")
        await scheduler.run_due()
        assert memory_lab.ids("succeeded") == ["left"]


async def test_skip_also_drops_a_one_shot_that_was_due_as_it_was_added(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Once(), id="a", catch_up="skip")
        await lab.until(300)
        await scheduler.activate()
        await lab.until(301)
        assert (await scheduler.get("a")).status == "done"
    assert (len(lab.of("missed")), lab.of("started")) == (1, [])
