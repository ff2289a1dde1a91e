"""`submit`, handles, `result`, and waiting for one occurrence."""

import dataclasses

import anyio
import pytest

import actors
from actors import Every, Once, OnDemand, Task, TaskFailed, UnknownTask
from tests.scheduler.helpers import DAY, Boom, at, fail, hang, steady, task_ids, work


@dataclasses.dataclass
class Receipt:
    total: int
    lines: set[str]


async def add(one, other=0):
    return one + other


def add_in_thread(one, other=0):
    return one + other


async def bill(lines: set[str], ctx) -> Receipt:
    return Receipt(len(lines), lines)


async def slow_echo(value, seconds=5):
    await anyio.sleep(seconds)
    return value


async def own_key(ctx):
    assert actors.current() is ctx
    return ctx.key


async def unstorable():
    return object()


@actors.task(id="fixed", schedule=Every(5), priority=3)
async def decorated():
    return "ran"


class Counter(Task):
    keep_result = True

    async def run(self, ctx):
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        return ctx.state["count"]


async def failure_of(result):
    with pytest.raises(TaskFailed) as raised:
        await result
    return raised.value


@pytest.mark.parametrize("function", [add, add_in_thread])
async def test_a_handle_gives_what_the_call_returns(lab, function):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(function, 1, other=2)
        assert await handle.result() == await handle.result() == 3
        assert (await scheduler.get(handle.id)).data == {"one": 1, "other": 2}
        assert await task_ids(scheduler) == [handle.id]
        assert sum((await scheduler.stats()).tasks.values()) == 1


async def test_a_handle_rebuilds_its_result_and_result_gives_plain_values(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(bill, {"tea"})
        assert await handle.result() == Receipt(1, {"tea"})
        assert await scheduler.result(handle.id) == {"total": 1, "lines": ["tea"]}


async def test_a_call_that_does_not_fit_is_refused_at_once(lab):
    async with lab.open() as scheduler:
        for args, kwargs in [((), {}), ((1, 2, 3), {}), ((1,), {"one": 1}), ((object(),), {})]:
            with pytest.raises(TypeError):
                await scheduler.submit(add, *args, **kwargs)
        with pytest.raises(ValueError, match="one-shot"):
            scheduler.using(Every(5))
        with pytest.raises(TypeError, match="priority"):
            scheduler.using(priorty=1)
        assert await task_ids(scheduler) == []


async def test_arguments_are_copied(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.using(Once(after=1)).submit(add, mine := [1], [2])
        mine.append("later")
        assert await handle.result() == [1, 2]


async def test_a_decorators_id_and_schedule_are_ignored(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(decorated)
        assert await handle.result() == "ran"
        info = await scheduler.get(handle.id)
    assert (info.id != "fixed", info.schedule, info.priority, lab.now) == (True, Once(), 3, 0)


async def test_a_call_that_is_given_up_raises_with_its_last_run(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.using(retry=steady(1)).submit(fail)
        failure = await failure_of(handle.result())
    assert (failure.record.attempt, failure.record.error) == (2, "Boom: it broke")
    assert "was given up: Boom: it broke" in str(failure)


@pytest.mark.parametrize("how", ["handle", "cancel", "interrupt"])
@pytest.mark.parametrize("after", [0, 10], ids=["running", "waiting"])
async def test_a_call_that_is_cancelled_raises(lab, how, after):
    async with lab.open(concurrency=1) as scheduler:
        if after:
            await scheduler.add(work, Once(), data={"seconds": after})
        handle = await scheduler.submit(hang)
        await lab.until(1)
        await (handle.cancel() if how == "handle" else getattr(scheduler, how)(handle.id))
        for result in (handle.result, lambda: scheduler.result(handle.id)):
            record = (await failure_of(result())).record
            assert record is None if after else record.outcome == "cancelled"
        assert await handle.cancel() is False
        assert (handle.id in await task_ids(scheduler)) is (how == "interrupt")


@pytest.mark.parametrize("options", [{"catch_up": "skip"}, {"max_late": 5}])
async def test_a_call_that_is_missed_raises(lab, options):
    async with lab.open(standby=True) as scheduler:
        handle = await scheduler.using(Once(after=1), **options).submit(add, 1)
        await lab.until(100)
        await scheduler.activate()
        assert "was missed" in str(await failure_of(handle.result()))


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_handle_follows_its_own_call_when_the_id_is_used_again(lab, cancelled):
    async with lab.open() as scheduler:
        now, later = scheduler.using(id="t"), scheduler.using(Once(at(50)), id="t")
        running = await now.submit(slow_echo, "first")
        await lab.until(1)
        if cancelled:
            await scheduler.cancel("t")
        replaced, last = await later.submit(slow_echo, "second"), await later.submit(slow_echo, 3)
        assert await replaced.cancel() is False
        assert await last.result() == await scheduler.result("t") == 3
        assert (await failure_of(replaced.result())).record is None
        if cancelled:
            assert (await failure_of(running.result())).record.outcome == "cancelled"
        else:
            assert await running.result() == "first"


async def test_an_old_handle_cancels_its_own_run_alone(lab):
    async with lab.open() as scheduler:
        old = await scheduler.using(id="t").submit(slow_echo, "old")
        await lab.until(1)
        new = await scheduler.using(id="t").submit(slow_echo, "new")
        assert await old.cancel() is True
        await failure_of(old.result())
        assert await new.result() == "new"


async def test_keeping_an_existing_call_gives_a_handle_to_that(lab):
    async with lab.open() as scheduler:
        once = scheduler.using(Once(after=1), id="t", if_exists="keep")
        handles = [await once.submit(add, number) for number in (1, 2)]
        assert [await handle.result() for handle in handles] == [1, 1]


async def test_a_handle_follows_a_call_that_is_put_off(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.using(Once(after=5)).submit(add, 1)
        await scheduler.reschedule(handle.id, Once(after=20))
        assert (await handle.result(), lab.now) == (1, 20)


async def test_a_timeout_leaves_the_task_alone(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(slow_echo, "late")
        with pytest.raises(TimeoutError, match="within 1 s"):
            await handle.result(timeout=1)
        with pytest.raises(TimeoutError):
            await scheduler.result(handle.id, timeout="1s")
        with pytest.raises(TimeoutError):
            await scheduler.wait(handle.id, timeout=0)
        assert await handle.result() == await handle.result(timeout=0) == "late"


async def test_each_occurrence_of_a_repeating_task_has_its_result_under_its_key(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Counter, Every(10))
        await lab.until(15)
        key = await scheduler.run_now("Counter")
        assert await scheduler.result("Counter", key) == 2
        keys = [run.key for run in await scheduler.history("Counter")]
        assert [await scheduler.result("Counter", each) for each in keys] == [2, 1]
        with pytest.raises(ValueError, match="needs the key"):
            await scheduler.result("Counter")
        with pytest.raises(ValueError, match="not the key"):
            await scheduler.result("other", key)


async def test_run_now_returns_the_key_that_the_run_has_or_none(lab):
    async with lab.open() as scheduler:
        await scheduler.add(own_key, OnDemand(), id="a@b.1", keep_result=True)
        key = await scheduler.run_now("a@b.1")
        assert await scheduler.result("a@b.1", key) == key
        await scheduler.add(work, OnDemand(), data={"seconds": 5})
        assert await scheduler.run_now("work") is not None
        assert await scheduler.run_now("work") is None
    assert actors.current() is None


async def test_wait_with_a_key_gives_that_occurrence_also_if_it_has_ended(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, OnDemand(), overlap="queue", data={"seconds": 5})
        first, second = await scheduler.run_now("work"), await scheduler.run_now("work")
        assert ((await scheduler.wait("work", second)).key, lab.now) == (second, 10)
        assert (await scheduler.wait("work", first)).key == first


async def test_without_keep_result_there_is_none(lab):
    async with lab.open() as scheduler:
        for task, schedule in ((fail, Once(after="1h")), (work, Once())):
            with pytest.raises(ValueError, match="keep_result"):
                await scheduler.result(await scheduler.add(task, schedule))
        await scheduler.add(work, OnDemand())
        with pytest.raises(ValueError, match="keep_result"):
            await scheduler.result("work", await scheduler.run_now("work"))
        with pytest.raises(UnknownTask):
            await scheduler.result("nobody")


async def test_a_result_that_cannot_be_stored_is_given_up_with_no_retry(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.using(retry=5).submit(unstorable)
        record = (await failure_of(handle.result())).record
    assert record.attempt == 1
    assert record.error.startswith("UnstorableResult: result is")


async def test_results_are_pruned_with_the_history(lab):
    async with lab.open(keep="1d") as scheduler:
        done, cancelled = await scheduler.submit(add, 1), await scheduler.submit(hang)
        await done.result()
        await cancelled.cancel()
        await lab.until(2 * DAY)
        for handle in (done, cancelled):
            with pytest.raises(UnknownTask):
                await handle.result()
            with pytest.raises(UnknownTask):
                await scheduler.result(handle.id)


async def waits_for_itself(ctx):
    await ctx.scheduler.result(ctx.task_id)


async def test_a_task_cannot_wait_for_its_own_result(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(waits_for_itself)
        assert "itself" in str(await failure_of(handle.result()))


def test_a_blocking_scheduler_has_blocking_handles():
    with actors.background() as scheduler:
        handle = scheduler.using(id="t").submit(add, 1, 2)
        assert isinstance(handle, actors.Handle)
        assert handle.result(timeout=20) == scheduler.result("t") == 3
        assert scheduler.using(Once(after="1h")).submit(hang).cancel() is True


async def reports(ctx, fails=False):
    for done in range(1, 1001):
        ctx.progress(done, 2000)
    await anyio.sleep(0.1)
    actors.current().progress(1500.5, text="nearly\0")
    await anyio.sleep(5)
    if fails:
        raise Boom


@pytest.mark.parametrize("fails", [False, True])
async def test_progress_shows_within_poll_and_while_its_run_lasts(lab, fails):
    async with lab.open() as scheduler:
        await scheduler.add(reports, Once(), id="t", data={"fails": fails}, retry=steady(1, 100))
        seen = []
        for time in (0.05, 1.1, 6):
            await lab.until(time)
            seen.append((await scheduler.get("t")).progress)
    assert seen == [actors.Progress(1000, 2000), actors.Progress(1500.5, None, "nearly\\x00"), None]


async def reports_this(ctx, arguments):
    ctx.progress(*arguments)


@pytest.mark.parametrize("arguments", [["1"], [1, "2"], [1, 2, 3], [float("nan")], [10**30]])
async def test_progress_that_is_no_number_is_refused(memory_lab, arguments):
    async with memory_lab.open() as scheduler:
        await scheduler.add(reports_this, Once(), id="t", data={"arguments": arguments})
        assert " must be " in (await scheduler.wait("t")).error
