import anyio
import pytest

from actors import ActorsError, Every, Once, OnDemand, Task, TaskSpec, UnknownTask
from tests.scheduler.helpers import (
    HOUR,
    at,
    fail,
    hang,
    noop,
    note,
    outcomes,
    status,
    steady,
    task_ids,
    work,
)


async def test_cancel_removes_a_task_and_says_whether_there_was_one(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(5))
        await lab.until(6)
        assert await scheduler.cancel("noop") is True
        assert await scheduler.cancel("noop") is False
        assert await scheduler.tasks() == []
        await lab.until(60)
    assert lab.starts() == [5]


async def test_cancel_ends_a_run_without_a_retry_and_frees_its_token(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(hang, Once(), id="a", retry=3)
        await scheduler.add(noop, Once(after=1), id="b")
        await lab.until(2)
        await scheduler.cancel("a")
        assert await task_ids(scheduler) == ["b"]
        await lab.until(60)
    assert lab.kinds("a") == ["started", "cancelled"]
    assert lab.starts("b") == [2]


@pytest.mark.parametrize("method", ["cancel", "interrupt"])
@pytest.mark.parametrize("schedule", [Once(after=1), Every(1, times=1)], ids=str)
async def test_an_occurrence_that_is_queued_or_retrying_can_be_ended(lab, method, schedule):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(fail, Once(), id="retrying", retry=steady(1, 10))
        await scheduler.add(work, Once(after=0.5), id="hog", data={"seconds": 5})
        await scheduler.add(noop, schedule, id="queued")
        await lab.until(2)
        await getattr(scheduler, method)("retrying")
        await getattr(scheduler, method)("queued")
        await lab.until(60)
    assert lab.ids("started") == ["retrying", "hog"]


async def cancel_self(ctx):
    await ctx.scheduler.cancel(ctx.task_id)


async def test_a_task_can_cancel_itself(lab):
    async with lab.open() as scheduler:
        await scheduler.add(cancel_self, Every(5))
        await lab.until(60)
        assert await scheduler.tasks() == []
    assert lab.starts() == [5]


async def test_interrupt_ends_the_occurrence_and_keeps_the_task(lab):
    async with lab.open(grace=0) as scheduler:
        await scheduler.add(hang, Every(10), retry=3)
        await lab.until(12)
        await scheduler.interrupt("hang")
        await lab.until(19)
        assert await outcomes(scheduler) == ["cancelled"]
        assert await status(scheduler, "hang") == "waiting"
        await lab.until(21)
    assert lab.starts() == [10, 20]


@pytest.mark.parametrize("schedule", [Once(after=5), Every(5)], ids=str)
async def test_interrupt_leaves_an_idle_task_alone(lab, schedule):
    async with lab.open() as scheduler:
        await scheduler.interrupt(await scheduler.add(noop, schedule, id="a"))
        await lab.until(6)
    assert lab.kinds("a") == ["started", "succeeded"]


@pytest.mark.parametrize("catch_up", ["once", "all"])
async def test_occurrences_during_a_pause_are_dropped(lab, catch_up):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10), catch_up=catch_up)
        await lab.until(15)
        await scheduler.pause("noop")
        await lab.until(45)
        info = await scheduler.get("noop")
        assert (info.status, info.next_run) == ("paused", None)
        await scheduler.resume("noop")
        await lab.until(55)
    assert lab.starts() == [10, 50]


async def test_a_paused_one_shot_waits(lab):
    async with lab.open() as scheduler:
        await scheduler.pause(await scheduler.add(noop, Once(after=5), id="a"))
        await lab.until(600)
        await scheduler.resume("a")
        await scheduler.wait("a")
    assert lab.starts() == [600]


@pytest.mark.parametrize("fails", [0, 1])
async def test_a_pause_during_a_run_holds_when_that_run_ends(lab, fails):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"seconds": 5, "fails": fails}, retry=1)
        await lab.until(12)
        await scheduler.pause("work")
        await lab.until(100)
        assert await status(scheduler, "work") == "paused"
        assert await outcomes(scheduler) == ["failed" if fails else "succeeded"]


async def test_a_pause_holds_a_task_that_is_already_queued(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 5})
        await scheduler.add(noop, Once(after=1), id="a")
        await lab.until(2)
        await scheduler.pause("a")
        await lab.until(20)
        await scheduler.resume("a")
        await scheduler.wait("a")
    assert lab.starts("a") == [20]


async def test_a_task_that_is_not_enabled_is_added_paused(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10), enabled=False)
        await lab.until(25)
        assert await status(scheduler, "noop") == "paused"
        await scheduler.resume("noop")
        await lab.until(35)
    assert lab.starts() == [30]


async def test_a_paused_group_also_holds_tasks_added_later(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10), id="early", group="g")
        await scheduler.add(noop, Every(10), id="outside")
        await scheduler.pause_group("g")
        await scheduler.add(noop, Once(), id="late", group="g")
        await lab.until(25)
        assert await task_ids(scheduler, status="paused") == ["early", "late"]
        await scheduler.resume_group("g")
        await lab.until(35)
    assert [lab.starts(name) for name in ("early", "late", "outside")] == [[30], [25], [10, 20, 30]]


async def test_the_pause_of_a_task_and_that_of_its_group_are_lifted_apart(lab):
    async with lab.open() as scheduler:
        for name in "ab":
            await scheduler.pause(await scheduler.add(noop, Every(10), id=name))
        await scheduler.pause_group("default")
        await scheduler.resume("a")
        assert await task_ids(scheduler, status="paused") == ["a", "b"]
        await scheduler.resume_group("default")
        assert await task_ids(scheduler, status="paused") == ["b"]


async def test_run_now_adds_an_occurrence_and_does_not_move_the_schedule(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10))
        await lab.until(3)
        await scheduler.run_now("noop")
        await lab.until(21)
    assert lab.starts() == [3, 10, 20]


async def test_run_now_runs_a_paused_task_with_its_retries_and_leaves_it_paused(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"fails": 1}, retry=steady(1))
        await scheduler.pause("work")
        await scheduler.run_now("work")
        await lab.until(60)
        assert await status(scheduler, "work") == "paused"
    assert lab.starts() == [0, 1]


async def test_run_now_runs_a_finished_task_again(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="a", data={"seconds": 1})
        await lab.until(5)
        await scheduler.run_now("a")
        assert (await scheduler.wait("a")).started_at == at(5)
        assert await status(scheduler, "a") == "done"


async def test_reschedule_changes_the_schedule_alone(lab):
    async with lab.open() as scheduler:
        await scheduler.add(note, Every(100), data={"text": "kept"}, priority=3)
        await lab.until(5)
        await scheduler.reschedule("note", Every(10))
        info = await scheduler.get("note")
        await lab.until(30)
    assert (info.schedule, info.next_run, info.priority) == (Every(10), at(15), 3)
    assert lab.starts() == [15, 25]
    assert lab.notes == ["kept"] * 2


async def test_reschedule_revives_a_finished_task_and_keeps_a_pause(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(fail, Once(), id="finished"))
        await scheduler.pause(await scheduler.add(noop, Every(1), id="paused"))
        for name in ("finished", "paused"):
            await scheduler.reschedule(name, Once(after=5))
        await lab.until(60)
    assert (lab.starts("finished"), lab.starts("paused")) == ([0, 5], [])


@pytest.mark.parametrize("how", ["reschedule", "add"])
@pytest.mark.parametrize(("delay", "second_start"), [(0, 5), (2, 5), (20, 21)])
@pytest.mark.parametrize("fails", [0, 1])
async def test_a_one_shot_that_is_moved_while_it_runs_is_not_lost(
    lab, how, delay, second_start, fails
):
    options = {"id": "a", "data": {"seconds": 5, "fails": fails}}
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), **options)
        await lab.until(1)
        if how == "add":
            await scheduler.add(work, Once(after=delay), **options)
        else:
            await scheduler.reschedule("a", Once(after=delay))
        await lab.until(60)
    assert lab.starts() == [0, second_start]
    assert lab.of("cancelled") == []


async def test_a_one_shot_that_is_moved_while_it_is_queued_runs_only_at_its_new_time(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 5})
        await scheduler.add(noop, Once(after=1), id="a")
        await lab.until(2)
        await scheduler.reschedule("a", Once(at(30)))
        await lab.until(60)
    assert lab.starts("a") == [30]


async def test_a_task_that_is_cancelled_and_added_again_during_its_run_runs(lab):
    async with lab.open() as scheduler:
        await scheduler.add(hang, Once(), id="a")
        await lab.until(1)
        await scheduler.cancel("a")
        await scheduler.add(noop, Once(), id="a")
        await lab.until(2)
        assert await status(scheduler, "a") == "done"
    assert lab.kinds("a") == ["started", "cancelled", "started", "succeeded"]


async def test_wait_returns_the_current_occurrence_and_then_the_next(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"seconds": 3})
        await lab.until(11)
        runs = [await scheduler.wait("work") for _ in range(2)]
    assert [run.finished_at for run in runs] == [at(13), at(23)]


async def test_wait_returns_at_once_for_a_finished_task(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(fail, Once(), id="a"))
        await lab.until(60)
        assert await scheduler.wait("a") == run
    assert lab.now == 60


async def test_everybody_who_waits_hears_of_an_interrupted_run(lab):
    async def wait():
        lab.notes.append((await scheduler.wait("a")).outcome)

    async with lab.open() as scheduler, anyio.create_task_group() as task_group:
        await scheduler.add(hang, Once(), id="a")
        for _ in range(3):
            task_group.start_soon(wait)
        await lab.until(1)
        await scheduler.interrupt("a")
    assert lab.notes == ["cancelled"] * 3


async def cancel_other(ctx, other):
    await ctx.scheduler.cancel(other)


async def test_wait_ends_when_the_task_is_removed(lab):
    async with lab.open() as scheduler:
        await scheduler.add(hang, Once(), id="running")
        await scheduler.add(noop, OnDemand(), id="idle")
        await scheduler.add(cancel_other, Once(after=1), data={"other": "running"})
        await scheduler.add(cancel_other, Once(after=2), data={"other": "idle"})
        assert (await scheduler.wait("running")).outcome == "cancelled"
        with pytest.raises(UnknownTask):
            await scheduler.wait("idle")
    assert lab.now == 2


async def test_wait_raises_for_a_one_shot_that_was_missed(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 10})
        await scheduler.add_many([TaskSpec(noop, Once(after=1), id="a", max_late=1)])
        with pytest.raises(ActorsError, match="without a run"):
            await scheduler.wait("a")


async def wait_for_self(ctx):
    await ctx.scheduler.wait(ctx.task_id)


async def test_a_task_cannot_wait_for_itself(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(wait_for_self, Once()))
    assert "itself" in run.error


async def test_an_unknown_id_raises(lab):
    async with lab.open() as scheduler:
        for name in ["get", "history", "wait", "interrupt", "pause", "resume", "run_now"]:
            with pytest.raises(UnknownTask, match="'nobody'"):
                await getattr(scheduler, name)("nobody")
        for name in ["reschedule", "tell", "ask"]:
            with pytest.raises(UnknownTask, match="'nobody'"):
                await getattr(scheduler, name)("nobody", Every(1))
    assert issubclass(UnknownTask, LookupError)
    assert issubclass(UnknownTask, ActorsError)


class SlowToRollBack(Task):
    async def run(self, ctx):
        await anyio.sleep(10)

    async def rollback(self, ctx, error):
        await anyio.sleep(2)


async def test_wait_is_not_answered_by_the_run_of_a_removed_namesake(lab):
    async with lab.open() as scheduler:
        await scheduler.add(SlowToRollBack, Once(), id="a")
        await lab.until(1)
        await scheduler.cancel("a")
        await scheduler.add(noop, Once(), id="a")
        assert (await scheduler.wait("a")).outcome == "succeeded"


async def test_a_new_task_is_not_skipped_for_the_run_of_a_removed_namesake(lab):
    async with lab.open() as scheduler:
        await scheduler.add(SlowToRollBack, Once(), id="a")
        await lab.until(1)
        await scheduler.cancel("a")
        await scheduler.add(noop, Every(HOUR, immediately=True), id="a")
        await lab.until(10)
    assert lab.starts() == [0, 3]


async def test_run_now_after_interrupt_starts_over(lab):
    async with lab.open() as scheduler:
        await scheduler.add(SlowToRollBack, Every(HOUR, immediately=True), id="a")
        await lab.until(1)
        await scheduler.interrupt("a")
        await scheduler.run_now("a")
        await lab.until(20)
    assert lab.starts() == [0, 3]


async def test_interrupt_in_standby_drops_a_one_shot_that_is_queued(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Once(), id="queued")
        await scheduler.add(noop, Once(after=5), id="waiting")
        await scheduler.interrupt("queued")
        await scheduler.interrupt("waiting")
        await scheduler.activate()
        await lab.until(6)
    assert lab.kinds("queued") == ["cancelled"]
    assert lab.kinds("waiting") == ["started", "succeeded"]
