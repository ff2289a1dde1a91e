"""Tasks that come after others."""

import re

import anyio
import pytest

from actors import After, Every, Limit, Once, OnDemand, TaskFailed, TaskSpec
from tests.scheduler.helpers import DAY, Boom, alert, at, fail, hang, noop, offset, status, steady


async def step(ctx, seconds=1):
    """It fails while `shared` lists it as broken."""
    await anyio.sleep(seconds)
    if ctx.task_id in ctx.shared.get("broken", ()):
        raise Boom
    ctx.shared["notes"].append((ctx.task_id, offset(ctx.scheduled_for), dict(ctx.results)))
    return f"{ctx.task_id}@{offset(ctx.scheduled_for):g}"


def spec(task_id, schedule, seconds=1, **options):
    options = {"keep_result": True, "data": {"seconds": seconds}} | options
    return TaskSpec(step, schedule, id=task_id, **options)


def pipeline(first=None, **report):
    return [
        spec("report", After("orders", "users", **report), on_give_up=alert),
        spec("orders", After("extract")),
        spec("users", After("extract"), 3),
        spec("extract", first or Every(100)),
    ]


def runs(lab, task_id):
    return [note[1:] for note in lab.notes if note[0] == task_id]


async def check_skipped_once(lab, scheduler, task_id, why):
    assert lab.kinds(task_id).count("skipped") == 1
    [record] = await scheduler.history(task_id, outcome="skipped")
    assert re.fullmatch(why, record.error)


async def test_a_pipeline_runs_once_for_each_time_with_the_results_of_that_time(lab):
    async with lab.open(tasks=pipeline()) as scheduler:
        await lab.until(102.5)
        assert (await scheduler.get("report")).waiting_for == "'users'"
        await lab.until(250)
    assert lab.starts("report") == [104, 204]
    assert runs(lab, "report") == [
        (time, {"orders": f"orders@{time}", "users": f"users@{time}"}) for time in (100, 200)
    ]


@pytest.mark.parametrize("first", [None, Once(after=100)], ids=["repeating", "one-shot"])
async def test_a_failure_skips_all_the_way_down_and_its_repair_follows_through(lab, first):
    lab.shared["broken"] = {"extract"}
    async with lab.open(tasks=pipeline(first)) as scheduler:
        await lab.until(110)
        for task_id in ("orders", "users", "report"):
            await check_skipped_once(lab, scheduler, task_id, "'extract' was given up")
            assert await scheduler.history(task_id) == []
            assert await status(scheduler, task_id) == ("failed" if first else "waiting")
        assert lab.notes == []
        lab.shared["broken"].clear()
        assert await scheduler.retry_now("extract") is True
        await lab.until(150)
    assert lab.starts("report") == [114]


async def test_running_one_step_again_runs_what_follows_it(lab):
    async with lab.open(tasks=pipeline()) as scheduler:
        await lab.until(250)
        await scheduler.run_now("orders", scheduled_for=at(100))
        await lab.until(260)
    assert runs(lab, "orders")[-1] == (100, {"extract": "extract@100"})
    assert runs(lab, "report")[2:] == runs(lab, "report")[:1]


async def test_always_fires_however_they_ended(lab):
    lab.shared["broken"] = {"orders"}
    async with lab.open(tasks=pipeline(always=True)):
        await lab.until(150)
    assert runs(lab, "report") == [(100, {"orders": None, "users": "users@100"})]


async def test_within_matches_the_nearest_and_inherits_the_latest(lab):
    tasks = [
        spec("a", Every(100, start=at(100))),
        spec("b", Every(100, start=at(120))),
        spec("near", After("a", "b", within=90)),
        spec("far", After("a", "b", within=10)),
    ]
    async with lab.open(tasks=tasks):
        await lab.until(290)
    assert runs(lab, "near") == [(t + 20, {"a": f"a@{t}", "b": f"b@{t + 20}"}) for t in (100, 200)]
    assert runs(lab, "far") == []


async def test_no_firing_is_lost_to_overlap(lab):
    tasks = [spec("fast", Every(1, times=130), 0), spec("slow", After("fast"), 10)]
    async with lab.open(tasks=tasks):
        await lab.until(1400)
    assert runs(lab, "slow") == [(time, {"fast": f"fast@{time}"}) for time in range(1, 131)]


async def split(ctx, count):
    parts = [ctx.then(square, data={"n": n}, keep_result=True) for n in range(count)]
    return ctx.then(merge, After(*parts), keep_result=True)


async def square(n):
    return n * n


async def merge(ctx):
    return sum(ctx.results.values())


@pytest.mark.parametrize("count", [0, 1, 30])
async def test_fan_out_and_join(lab, count):
    async with lab.open() as scheduler:
        handles = [await scheduler.submit(split, count) for _ in range(2)]
        for merging in [await handle.result() for handle in handles]:
            assert await scheduler.result(merging) == sum(n * n for n in range(count))
            assert await status(scheduler, merging) == "done"


async def test_a_one_shot_matches_any_time_also_an_earlier_one(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many([spec("early", Once()), spec("late", Once(at(250)))])
        await lab.until(5)
        await scheduler.add_many(
            [spec("tick", Every(100, start=at(100))), spec("x", After("early", "tick", "late"))]
        )
        handle = await scheduler.using(After("early")).submit(step)
        await handle.result()
        await lab.until(310)
        with pytest.raises(ValueError, match="would repeat"):
            await scheduler.using(After("tick")).submit(step)
    assert runs(lab, handle.id) == [(5, {"early": "early@0"})]
    assert lab.starts("x") == [251, 252, 301]
    assert runs(lab, "x")[0] == (100, {"early": "early@0", "tick": "tick@100", "late": "late@250"})


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("cancel", "removed"),
        ("interrupt", "interrupted"),
        ("retire", "retired"),
        ("miss", "missed"),
    ],
)
@pytest.mark.parametrize("schedule", [Once(at(10)), Every(10)], ids=["one-shot", "repeating"])
async def test_no_ending_leaves_it_waiting_in_silence(lab, ending, cause, schedule):
    first = TaskSpec(hang, schedule, id="first", max_late=1)
    async with lab.open(tasks=[first], standby=ending == "miss", grace=0) as scheduler:
        await scheduler.add_many([spec("second", After("first")), spec("third", After("second"))])
        await lab.until(5 if ending in ("cancel", "retire") else 12)
        if ending == "retire":
            await scheduler.declare([])
        else:
            await (
                scheduler.activate() if ending == "miss" else getattr(scheduler, ending)("first")
            )
        await lab.until(15)
        for task_id in ("second", "third"):
            await check_skipped_once(lab, scheduler, task_id, f"'first' was .*{cause}")
        if isinstance(schedule, Once):
            with pytest.raises(TaskFailed, match=cause):
                await scheduler.result("third")


@pytest.mark.parametrize("schedule", [Once(after=10), Every(10)], ids=["one-shot", "repeating"])
@pytest.mark.parametrize("cancelled", [False, True])
async def test_an_id_that_is_added_again_is_followed(lab, schedule, cancelled):
    async with lab.open(keep=3600) as scheduler:
        await scheduler.add_many([spec("first", schedule), spec("second", After("first"))])
        await lab.until(5)
        if cancelled:
            await scheduler.cancel("first")
            await lab.until(DAY if isinstance(schedule, Every) else 6)
        await scheduler.add_many([spec("first", schedule)])
        await lab.until(lab.now + 14)
        assert len(runs(lab, "second")) == 1
        await scheduler.cancel("second")
        await scheduler.cancel("first")


async def test_a_paused_one_is_waited_for_and_pruning_loses_no_result(lab):
    tasks = [spec("a", Once()), spec("b", Once(after=5)), spec("both", After("a", "b"))]
    async with lab.open(keep=3600) as scheduler:
        await scheduler.add_many(tasks)
        await scheduler.pause("b")
        await lab.until(DAY)
        assert (await scheduler.get("both")).waiting_for == "'b'; 'b' is paused"
        assert "a" not in [each.id for each in await scheduler.tasks()]
        await scheduler.resume("b")
        await lab.until(DAY + 10)
    assert runs(lab, "both") == [(DAY + 1, {"a": "a@0", "b": "b@5"})]


async def test_a_round_outlasts_pruning_while_one_of_its_runs_retries(lab):
    lab.shared["broken"] = {"b"}
    once = Every(10, times=1)
    tasks = [spec("a", once), spec("b", once, retry=steady(1, DAY)), spec("both", After("a", "b"))]
    async with lab.open(tasks=tasks, keep=3600) as scheduler:
        await lab.until(DAY)
        await scheduler.tasks()
        lab.shared["broken"].clear()
        await lab.until(DAY + 20)
    assert runs(lab, "both") == [(10, {"a": "a@10", "b": "b@10"})]


async def test_while_it_is_paused_a_firing_is_skipped_and_a_one_shot_waits(lab):
    tasks = [spec("tick", Every(10)), spec("once", Once(at(10)))]
    tasks += [spec(f"after {each}", After(each), max_late=60) for each in ("tick", "once")]
    async with lab.open(tasks=tasks) as scheduler:
        for each in ("after tick", "after once"):
            await scheduler.pause(each)
        await lab.until(15)
        for each in ("after tick", "after once"):
            await scheduler.resume(each)
        await lab.until(25)
        await check_skipped_once(lab, scheduler, "after tick", "the task was paused")
    assert (lab.starts("after tick"), lab.starts("after once")) == ([21], [15])


async def test_a_long_chain_is_skipped_without_recursion(memory_lab):
    chain = [TaskSpec(noop, After(str(n - 1)), id=str(n)) for n in range(1, 3000)]
    async with memory_lab.open() as scheduler:
        await scheduler.add_many([*reversed(chain), TaskSpec(fail, Once(), id="0")])
        await memory_lab.until(1)
        assert (await scheduler.stats()).tasks["failed"] == 3000


async def names_nobody(ctx):
    ctx.state["saved"] = True
    ctx.then(noop, After("nobody"))


async def test_an_unknown_id_and_a_cycle_are_refused_and_change_nothing(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many(
            [spec("a", OnDemand()), spec("b", After("a")), spec("c", After("b"))]
        )
        for specs, words in [
            ([spec("x", Once()), spec("y", After("x", "nobody"))], "no task with that id"),
            ([spec("x", After("x"))], "cycle"),
            ([spec("x", After("y")), spec("y", After("x"))], "cycle"),
            ([spec("a", After("c"))], "cycle: '.' after '.' after '.' after '.'"),
        ]:
            with pytest.raises(ValueError, match=words):
                await scheduler.add_many(specs)
        with pytest.raises(ValueError, match="cycle"):
            await scheduler.reschedule("a", After("c"))
        assert [each.id for each in await scheduler.tasks()] == ["a", "b", "c"]
        run = await scheduler.wait(await scheduler.add(names_nobody, Once()))
        assert "comes after 'nobody'" in run.error
        assert (await scheduler.get(run.task_id)).state == {}
        await scheduler.run_now("a")
        await lab.until(10)
    assert len(runs(lab, "c")) == 1


@pytest.mark.durable
async def test_a_restart_keeps_a_round_that_is_half_done(lab):
    async with lab.open(tasks=pipeline(), grace=0):
        await lab.until(103)
    async with lab.open(tasks=pipeline()):
        await lab.until(150)
    assert runs(lab, "report") == [(100, {"orders": "orders@100", "users": "users@100"})]


def test_after_combines_with_nothing():
    for make in (
        lambda: After("a") | Every(5),
        lambda: Every(5) | After("a"),
        lambda: After(["a"]),
    ):
        with pytest.raises(TypeError):
            make()
    assert str(After("a", "b", within="1h")) == "after 'a' and 'b', due within 1 hour"
    assert repr(After("a", always=True)) == "After('a', always=True)"


async def test_run_due_runs_a_whole_pipeline_through_its_limit(lab):
    limit = Limit("one", concurrency=1)
    specs = [spec(each, After("first"), limit=limit) for each in "ab"]
    specs += [spec("first", Every(100)), spec("last", After("a", "b"), limit=limit)]
    async with lab.open(tasks=specs, standby=True) as scheduler, anyio.create_task_group() as group:
        await lab.until(101)
        group.start_soon(scheduler.run_due)
        await lab.until(110)
    assert lab.starts() == [101, 102, 103, 104]
    assert runs(lab, "last") == [(100, {"a": "a@100", "b": "b@100"})]
