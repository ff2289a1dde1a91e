"""`run_now` for another time, `backfill`, `retry_now`, and the records of dropped occurrences."""

import anyio
import pytest

from actors import After, Cron, Every, Once, OnDemand, TaskFailed
from tests.scheduler.helpers import DAY, HOUR, at, noop, offset, status, steady, work

HOURLY = Cron("0 * * * *", "UTC")


async def report(ctx, region="all", copies=1):
    ctx.shared["notes"].append((offset(ctx.scheduled_for), region, copies))
    await anyio.sleep(1)
    return ctx.key


async def dropped(scheduler, task_id):
    records = reversed(await scheduler.history(task_id, dropped=True))
    return [(offset(r.scheduled_for), r.outcome, r.error) for r in records if not r.attempt]


async def test_run_now_stands_for_another_time_and_lays_data_over_the_tasks(lab):
    async with lab.open() as scheduler:
        await scheduler.add(report, Every(10), data={"copies": 2}, max_late=5)
        await scheduler.run_now("report", at(-DAY), {"region": "north"})
        with pytest.raises(TypeError, match="regoin"):
            await scheduler.run_now("report", data={"regoin": "north"})
        await lab.until(15)
    assert lab.notes == [(-DAY, "north", 2), (10, "all", 2)]


async def test_a_backfill_runs_each_time_oldest_first_and_skips_none(lab):
    async with lab.open() as scheduler:
        await scheduler.add(report, HOURLY, keep_result=True)
        keys = await scheduler.backfill("report", at(-130 * HOUR), at(-HOUR))
        assert await scheduler.result("report", keys[-1]) == keys[-1]
        assert (await scheduler.wait("report", keys[60])).key == keys[60]
    assert [note[0] for note in lab.notes] == [hours * HOUR for hours in range(-130, 0)]


async def test_a_backfill_can_be_paused_and_cancelled(lab):
    async with lab.open() as scheduler:
        await scheduler.add(report, HOURLY, keep_result=True)
        keys = await scheduler.backfill("report", at(-130 * HOUR), at(-HOUR))
        await lab.until(2.5)
        await scheduler.pause("report")
        await lab.until(10)
        await scheduler.cancel("report")
        with pytest.raises(TaskFailed, match="cancelled"):
            await scheduler.result("report", keys[-1])
    assert len(lab.notes) == 3


async def test_what_backfill_refuses(memory_lab):
    async with memory_lab.open() as scheduler:
        await scheduler.add(report, HOURLY)
        await scheduler.add(noop, After("report"))
        for task_id, start, words in [
            ("report", -10_001 * HOUR, "at most 10000"),
            ("report", 1, "before start"),
            ("noop", -DAY, "start of its pipeline"),
        ]:
            with pytest.raises(ValueError, match=words):
                await scheduler.backfill(task_id, at(start), at(0))
        await memory_lab.until(5)
    assert memory_lab.notes == []


async def test_retry_now_starts_the_next_attempt_and_then_one_more_under_the_same_key(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.using(retry=steady(1, HOUR)).submit(work, fails=3)
        for time in (5, 10, 15):
            await lab.until(time)
            assert await scheduler.retry_now(handle.id) is True
        assert await handle.result() is None
        assert await scheduler.retry_now(handle.id) is False
        assert await status(scheduler, handle.id) == "done"
        assert len({run.key for run in await scheduler.history(handle.id)}) == 1
    assert lab.starts() == [0, 5, 10, 15]


async def test_history_tells_why_occurrences_did_not_start(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"seconds": 15})
        await lab.until(26)
        await scheduler.pause("work")
        await lab.until(45)
        await scheduler.resume("work")
        await scheduler.standby()
        await lab.until(85)
        await scheduler.activate()
        await lab.until(86)
        records = await dropped(scheduler, "work")
        assert [record[:2] for record in records] == [
            (20, "skipped"),
            (30, "skipped"),
            (50, "missed"),
        ]
        for (_, _, why), words in zip(records, ["under way", "on hold", "no node"], strict=True):
            assert words in why
        assert [run.outcome for run in await scheduler.history("work")] == ["succeeded"]
        assert [offset(r.scheduled_for) for r in await scheduler.history(outcome="missed")] == [50]
        assert sum((await scheduler.stats()).runs.values()) == 1


async def test_dropped_occurrences_are_pruned_and_crowd_out_no_run(lab):
    async with lab.open(keep=HOUR) as scheduler:
        await scheduler.add(work, OnDemand(), data={"seconds": 5})
        await scheduler.add(noop, Once(after=DAY))
        for time in (1, 10):
            await lab.until(time)
            for _ in range(15):
                await scheduler.run_now("work")
        await lab.until(DAY + 1)
        assert len(await scheduler.history("work", dropped=True)) == 2
