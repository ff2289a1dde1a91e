"""Faults that other schedulers have shipped."""

import gc
import time
import weakref
from datetime import datetime, timedelta

import anyio
import pytest

from actors import Cron, DailyAt, Every, Once, TaskSpec
from actors._clock import VirtualClock
from tests.scheduler.helpers import DAY, HOUR, Boom, at, hang, noop, work


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


@pytest.mark.parametrize(
    ("schedule", "after", "runs"),
    [
        pytest.param(
            Cron("0 0 * * *", "America/Chicago"),
            "03-07T18:00",
            ["03-08T06:00", "03-09T05:00", "03-10T05:00"],
            id="midnight after the spring change",
        ),
        pytest.param(
            DailyAt("02:30", "America/Los_Angeles"),
            "03-07T20:00",
            ["03-08T10:00", "03-09T09:30"],
            id="a fixed time in a gap",
        ),
        pytest.param(
            DailyAt("01:30", "America/New_York"),
            "10-31T16:00",
            ["11-01T05:30", "11-02T06:30"],
            id="a fixed time in a repeated hour",
        ),
        pytest.param(
            Cron("30 * * * *", "Europe/Helsinki"),
            "10-25T00:00",
            ["10-25T00:30", "10-25T01:30", "10-25T02:30"],
            id="hourly through a repeated hour",
        ),
        pytest.param(
            Cron("30 * * * *", "Europe/Helsinki"),
            "10-25T01:45",
            ["10-25T02:30"],
            id="hourly from the second pass",
        ),
    ],
)
async def test_clock_changes_lose_and_double_nothing(lab, schedule, after, runs):
    lab.clock = VirtualClock(utc(after))
    async with lab.open() as scheduler:
        await scheduler.add(noop, schedule)
        await lab.clock.sleep_until(utc(runs[-1]) + timedelta(minutes=1))
    assert [event.at for event in lab.of("started")] == list(map(utc, runs))


@pytest.fixture
def in_los_angeles(monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("in_los_angeles")
async def test_an_interval_does_not_stall_at_the_spring_change(lab):
    lab.clock = VirtualClock(utc("03-08T09:59:40"))
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10))
        await anyio.sleep(35)
    runs = ["03-08T09:59:50", "03-08T10:00:00", "03-08T10:00:10"]
    assert [event.at for event in lab.of("started")] == list(map(utc, runs))


async def test_a_suspend_neither_loses_nor_delays_a_run(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, DailyAt("13:00", "UTC"))
        await lab.until(12 * HOUR)
        lab.clock.jump(2 * HOUR)
        await lab.until(20 * HOUR)
        assert (await scheduler.get("noop")).next_run == at(DAY + 13 * HOUR)
    assert lab.starts() == [14 * HOUR]


async def test_a_clock_correction_causes_no_silence(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(at(60)))
        await lab.until(10)
        lab.clock.jump(-DAY)
        await anyio.sleep(120)
        lab.clock.jump(DAY)
        await lab.until(2 * DAY)
    assert lab.starts() == [130]


class HastyClock(VirtualClock):
    async def sleep_until(self, instant):
        early = instant - timedelta(milliseconds=10)
        await super().sleep_until(early if self.now() < early else instant)


async def test_an_early_wake_up_does_not_fire_twice(lab):
    lab.clock = HastyClock(at(0))
    async with lab.open() as scheduler:
        await scheduler.add(noop, DailyAt("09:00", "UTC"))
        await lab.until(10 * HOUR)
        assert (await scheduler.get("noop")).next_run == at(DAY + 9 * HOUR)
    assert lab.starts() == [9 * HOUR]


async def test_a_slow_body_causes_no_drift(memory_lab):
    lab = memory_lab
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(60, immediately=True), data={"seconds": 13})
        await lab.until(60_000 - 1)
    assert lab.starts() == list(range(0, 60_000, 60))
    assert lab.of("started")[-1].at == utc("01-01T16:39:00")


async def test_eight_hours_away_cause_no_storm(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(60, start=at(0)))
        await lab.until(30)
        await scheduler.standby()
        await lab.until(8 * HOUR + 30)
        await scheduler.activate()
        await lab.until(8 * HOUR + 31)
        assert (await scheduler.get("noop")).next_run == utc("01-01T08:01:00")
    assert lab.starts() == [0, 8 * HOUR + 30]


@pytest.mark.parametrize(("max_late", "starts"), [(None, [3]), (2, [3]), (1.9, [])])
async def test_a_slightly_late_run_is_dropped_only_past_max_late(lab, max_late, starts):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 3})
        await scheduler.add(noop, Once(at(1)), id="b", max_late=max_late)
        await lab.until(10)
    assert lab.starts("b") == starts
    assert lab.dues("missed") == ([] if starts else [1])


async def test_history_does_not_grow_without_bound(memory_lab):
    async with memory_lab.open(on_event=None, concurrency=100) as scheduler:
        await scheduler.add_many([TaskSpec(noop, Every(1), id=str(n)) for n in range(100)])
        levels = []
        for second in (110.5, 200.5):
            await memory_lab.until(second)
            gc.collect()
            levels.append(len(gc.get_objects()))
            assert (await scheduler.stats()).runs["succeeded"] == 10_000
    assert levels[1] - levels[0] < 1000, "9,000 more runs have left objects behind"


async def test_memory_keeps_at_most_ten_thousand_finished_tasks(memory_lab):
    async with memory_lab.open(on_event=None, concurrency=100) as scheduler:
        await scheduler.add_many([TaskSpec(noop, Once())] * 10_050)
        await memory_lab.until(1)
        assert (await scheduler.stats()).tasks["done"] == 10_000


class Hoard:
    def __init__(self):
        self.content = bytes(10_000_000)


def hoard_in_a_thread(ctx):
    hoard = Hoard()
    ctx.shared["notes"].append(weakref.ref(hoard))
    raise Boom


async def hoard_and_raise(ctx):
    hoard_in_a_thread(ctx)


async def hoard_and_hang(ctx):
    hoard = Hoard()
    ctx.shared["notes"].append(weakref.ref(hoard))
    await hang()


@pytest.mark.parametrize(
    ("task", "runs"), [(hoard_and_raise, 100), (hoard_in_a_thread, 5), (hoard_and_hang, 5)]
)
async def test_failed_runs_hold_no_memory(lab, task, runs):
    async with lab.open() as scheduler:
        await scheduler.add(task, Every(10, times=runs), timeout=1)
        await lab.until(10 * runs + 5)
        gc.collect()
        assert [hoard() for hoard in lab.notes] == [None] * runs
        assert {type(run.traceback) for run in await scheduler.history()} == {str}


@pytest.mark.parametrize("grace", [0, 5])
async def test_shutdown_does_not_hang(lab, grace):
    async with lab.open() as scheduler:
        await scheduler.add(hang, Once())
        await lab.until(1)
        await scheduler.stop(grace)
        assert lab.times("cancelled") == [lab.now] == [1 + grace]
