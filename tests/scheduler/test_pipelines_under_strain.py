"""Pipelines that are wide, deep or far behind, and sets of runs that cannot complete."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from actors import After, DailyAt, Every, Once, OnDemand
from tests.scheduler.helpers import DAY, HOUR, at, offset, status, steady
from tests.scheduler.test_after import runs, spec

pytestmark = pytest.mark.trio_only  # These rules are the store's, and the same on both loops.

NIGHTS = 25


def counted(lab):
    return Counter(task_id for task_id, *_ in lab.notes)


@pytest.mark.parametrize("keep", [1, DAY])
async def test_a_backfill_through_a_join_gives_one_report_for_each_time(memory_lab, keep):
    lab, steps = memory_lab, {"slow": 5} | {f"quick{n}": 0 for n in range(10)}
    tasks = [spec(task_id, After("extract"), seconds) for task_id, seconds in steps.items()]
    tasks += [spec("extract", DailyAt("12:00", "UTC"), 0), spec("report", After(*steps), 0)]
    async with lab.open(tasks=tasks, keep=keep, keep_failed=keep) as scheduler:
        await scheduler.backfill("extract", at(-NIGHTS * DAY), at(0))
        while lab.now < 5 * NIGHTS + 10:
            await lab.until(lab.now + 7)
            await scheduler.stats()  # Reading makes an idle scheduler prune.
    times = range(-NIGHTS * DAY + 12 * HOUR, 0, DAY)
    assert runs(lab, "report") == [
        (time, {each: f"{each}@{time:g}" for each in steps}) for time in times
    ]
    assert lab.of("skipped") == lab.of("missed") == []


def layers(first):
    tasks, above = [spec("extract", first)], ["extract"]
    for layer in "abc":
        tasks += [spec(f"{layer}{n}", After(*above), n) for n in (1, 2, 3)]
        above = [f"{layer}{n}" for n in (1, 2, 3)]
    return [*tasks, spec("report", After(*above))]


@pytest.mark.parametrize("first", [Every(100), Once(after=100)], ids=["repeating", "one-shot"])
@pytest.mark.parametrize("concurrency", [1, 10])
async def test_running_a_night_again_runs_each_step_once(lab, first, concurrency):
    async with lab.open(tasks=layers(first), concurrency=concurrency) as scheduler:
        await lab.until(150)
        once = counted(lab)
        lab.notes.clear()
        await scheduler.run_now("extract", at(100))
        await lab.until(190)
    assert counted(lab) == once == dict.fromkeys(once, 1)
    assert len(once) == 11
    assert [task_id[0] for task_id, *_ in lab.notes] == list("eaaabbbcccr")


async def test_a_follower_says_which_task_further_up_it_waits_for(lab):
    async with lab.open(tasks=layers(Every(100))) as scheduler:
        await lab.until(150)
        await scheduler.run_now("extract", at(100))
        await lab.until(153.5)
        assert (await scheduler.get("b1")).waiting_for.startswith("'a3'")


@pytest.mark.parametrize("keep_failed", [100, None])
@pytest.mark.parametrize("seconds", [1, 300], ids=["quick repair", "repair outlasts keep"])
async def test_skipped_one_shots_follow_a_repair_near_the_end_of_keep(lab, keep_failed, seconds):
    lab.shared["broken"] = {"first"}
    async with lab.open(keep=100, keep_failed=keep_failed) as scheduler:
        await scheduler.add_many(
            [
                spec("first", Once(), seconds),
                spec("second", After("first"), seconds),
                spec("third", After("second")),
            ]
        )
        await lab.until(seconds + 98)
        assert await status(scheduler, "third") == "failed"
        lab.shared["broken"].clear()
        assert await scheduler.retry_now("first")
        for _ in range(seconds // 10 + 1):
            await lab.until(lab.now + 20)
            await scheduler.stats()
    assert [task_id for task_id, *_ in lab.notes] == ["first", "second", "third"]


async def test_runs_that_are_never_due_together_are_missed_and_alert(lab, hook):
    tasks = [
        spec("a", DailyAt("02:00", "UTC")),
        spec("b", DailyAt("02:30", "UTC")),
        spec("report", After("a", "b")),
    ]
    async with lab.open(tasks=tasks, alerts=hook.url) as scheduler:
        await lab.until(3 * HOUR)
        [record] = await scheduler.history("report", outcome="missed")
        assert "within" in record.error
        await lab.until(2 * DAY + 3 * HOUR)
        missed = await scheduler.history("report", outcome="missed")
    assert {offset(each.scheduled_for) // DAY for each in missed} == {0, 1, 2}
    assert lab.starts("report") == []
    assert list(dict.fromkeys(hook.titles)) == [
        "report missed a run",
        "report still needs attention",
    ]
    assert hook.titles.count("report missed a run") == 1


async def test_the_night_on_which_the_clocks_go_back_is_missed_and_alerts(lab, hook):
    night = offset(datetime(2026, 10, 25, tzinfo=UTC))
    tasks = [
        spec("a", DailyAt("02:30", "Europe/Berlin")),
        spec("b", DailyAt("03:15", "Europe/Berlin")),
        spec("report", After("a", "b", within="1h")),
    ]
    await lab.until(night - DAY)
    async with lab.open(tasks=tasks, alerts=hook.url) as scheduler:
        await lab.until(night + 4 * HOUR)
        assert hook.titles == ["report missed a run"]
        await lab.until(night + 2 * DAY + 4 * HOUR)
        missed = await scheduler.history("report", outcome="missed")
    assert [(time - night) // DAY for time, _ in runs(lab, "report")] == [-1, 1, 2]
    assert {(offset(each.scheduled_for) - night) // DAY for each in missed} == {0}
    assert hook.titles == ["report missed a run", "report has recovered"]


@pytest.mark.parametrize(
    ("daily_at", "within", "seconds", "hourly_seconds"),
    [
        ("02:00", 0, 1, 1800),
        ("02:00", 0, 3 * HOUR, 1),
        ("02:10", "15m", 1, 1800),
        ("01:50", "15m", 1, 1),
    ],
)
async def test_an_hourly_task_joined_with_a_daily_one_raises_no_alert(
    memory_lab, hook, daily_at, within, seconds, hourly_seconds
):
    lab = memory_lab
    tasks = [
        spec("hourly", Every("1h"), hourly_seconds),
        spec("daily", DailyAt(daily_at, "UTC"), seconds),
        spec("report", After("hourly", "daily", within=within)),
    ]
    async with lab.open(tasks=tasks, alerts=hook.url) as scheduler:
        await lab.until(2 * DAY + 6 * HOUR)
        assert await scheduler.history("report", outcome="missed") == []
    assert [time // DAY for time, _ in runs(lab, "report")] == [0, 1, 2]
    assert hook.titles == []


@pytest.mark.parametrize("first", [Every(100), Once(after=100)], ids=["repeating", "one-shot"])
async def test_a_retry_has_its_results_though_the_step_above_has_since_failed(lab, first):
    lab.shared["broken"] = {"report"}
    tasks = [spec("extract", first), spec("report", After("extract"), retry=steady(1, 10))]
    async with lab.open(tasks=tasks) as scheduler:
        await lab.until(105)
        lab.shared["broken"] = {"extract"}
        await scheduler.run_now("extract", at(100))
        await lab.until(150)
    assert [results for _, results in runs(lab, "report")] == [{"extract": "extract@100"}]


async def test_a_step_with_within_that_is_run_again_has_the_results_of_its_set(lab):
    tasks = [spec("a", OnDemand()), spec("b", OnDemand()), spec("last", After("a", "b", within=5))]
    async with lab.open(tasks=tasks) as scheduler:
        for task_id, time in [("a", -13), ("b", -10), ("last", -10)]:
            await scheduler.run_now(task_id, at(time))
            await lab.until(lab.now + 5)
    assert runs(lab, "last") == [(-10, {"a": "a@-13", "b": "b@-10"})] * 2


@pytest.mark.parametrize("order", [1, -1])
async def test_runs_that_end_in_one_moment_are_not_taken_for_missed(lab, order):
    first, second = [Every(30), Every(10)][::order]
    async with lab.open(
        tasks=[spec("a", first), spec("b", second), spec("report", After("a", "b"))]
    ):
        await lab.until(100)
    assert (lab.dues("started", "report"), lab.of("missed")) == ([30, 60, 90], [])


def staggered():
    """The early task is due three seconds before the late one."""
    return [
        spec("early", OnDemand()),
        spec("late", OnDemand()),
        spec("slow", After("early"), 5),
        spec("quick join", After("early", "late", within=5)),
        spec("slow join", After("slow", "late", within=5)),
        spec("report", After("quick join", "slow join")),
        spec("audit", After("early", "quick join", within=5)),
        spec("tidy", After("quick join", "late", always=True)),
    ]


@pytest.mark.parametrize("broken", [set(), {"early"}], ids=["run again", "repaired"])
async def test_the_steps_below_a_within_follow_once(lab, broken):
    lab.shared["broken"] = broken
    async with lab.open(tasks=staggered()) as scheduler:
        await scheduler.run_now("early", at(-13))
        await lab.until(3)
        await scheduler.run_now("late", at(-10))
        await lab.until(20)
        assert (lab.dues("started", "tidy"), set(lab.dues("skipped", "report"))) == (
            [-10],
            {-10} if broken else set(),
        )
        lab.shared["broken"] = set()
        lab.notes.clear()
        await scheduler.run_now("early", at(-13))
        await lab.until(40)
    below = ["early", "slow", "quick join", "slow join", "report", "audit", "tidy"]
    assert counted(lab) == dict.fromkeys(below, 1)


async def test_a_failure_whose_set_cannot_complete_is_skipped_and_not_missed(lab):
    lab.shared["broken"] = {"a"}
    tasks = [
        spec("a", DailyAt("02:00", "UTC")),
        spec("b", DailyAt("04:00", "UTC")),
        spec("report", After("a", "b", within="1h")),
    ]
    async with lab.open(tasks=tasks):
        await lab.until(5 * HOUR)
    assert (lab.kinds("report"), lab.dues("skipped")) == (["skipped"], [2 * HOUR])
