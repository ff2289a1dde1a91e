import itertools

import anyio
import pytest

import actors
from actors import Group, TaskFailed
from tests.scheduler.flows import deploy, fragile, mark, square
from tests.scheduler.helpers import fail, status, steady, task_ids, work


async def tree(ctx, depth: int) -> int:
    return 1 if depth == 0 else sum(await ctx.map(tree, [depth - 1] * 2))


async def nap(ctx, seconds):
    await ctx.sleep(abs(seconds))
    if seconds < 0:
        await fail()
    ctx.shared["notes"].append(seconds)
    return seconds


async def test_children_that_wait_for_their_own_need_only_one_token(lab):
    async with lab.open(concurrency=1) as scheduler:
        assert await (await scheduler.submit(tree, 3)).result() == 8


async def test_a_map_keeps_the_order_counts_progress_and_wakes_its_parent_once(lab):
    async def body(ctx):
        lab.notes.append("body")
        return await ctx.map(nap, [30, 10, 20])

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(25)
        progress = (await scheduler.get(handle.id)).progress
        assert (progress.done, progress.total) == (2, 3)
        children = [info for info in await scheduler.tasks() if info.id != handle.id]
        assert {(info.parent, info.root) for info in children} == {(handle.id, handle.id)}
        assert await handle.result() == [30, 10, 20]
    assert lab.notes == ["body", 10, 20, 30, "body"]


async def test_the_first_child_that_is_given_up_cancels_the_rest(lab):
    async def body(ctx):
        try:
            await ctx.map(nap, [5, -10, 20])
        except TaskFailed as error:
            return str(error)

    async with lab.open() as scheduler:
        assert "it broke" in await (await scheduler.submit(deploy(lab, body))).result()
        await lab.until(100)
    assert lab.notes == [5]


async def test_a_retry_goes_on_from_the_child_that_failed(lab):
    async def body(ctx):
        return [await ctx.call(square, 3), await ctx.call(fragile, 1)]

    async with lab.open() as scheduler:
        handle = await scheduler.using(retry=steady(1)).submit(deploy(lab, body))
        assert await handle.result() == [9, "fine"]
    key, same_key = lab.notes
    assert key == same_key


async def test_cancelling_a_parent_ends_its_children_and_then_undoes_in_reverse(lab):
    async def body(ctx):
        ctx.undo(mark, "first")
        ctx.undo(fail)
        ctx.undo(mark, "last", 5)
        await ctx.map(nap, range(100, 160))

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(1)
        await scheduler.cancel(handle.id)
        await lab.until(2)
        assert lab.notes == ["last"]
        await lab.until(1000)
        assert await task_ids(scheduler, status="waiting") == []
    assert lab.notes == ["last", "first"]


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
async def test_a_job_that_is_ended_in_a_step_is_undone(lab, how):
    async def body(ctx):
        await ctx.step(mark, "done")
        ctx.undo(mark, "undone")
        await ctx.step(mark, "slow", 100)

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(1)
        await getattr(scheduler, how)(handle.id)
        await lab.until(1000)
    assert lab.notes == ["done", "slow", "undone"]


async def test_after_its_undos_a_job_starts_afresh_with_new_keys(lab):
    async def body(ctx):
        await ctx.step(fragile, 0)
        ctx.undo(mark, "undone")
        if len(lab.notes) == 1:
            await fail()

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(10)
        await scheduler.retry_now(handle.id)
        await lab.until(20)
        assert await status(scheduler, handle.id) == "done"
    key, undone, new_key = lab.notes
    assert undone == "undone"
    assert key != new_key


async def test_a_map_past_the_limit_is_refused_and_adds_no_child(memory_lab):
    async def body(ctx):
        await ctx.map(square, itertools.count())

    async with memory_lab.open() as scheduler:
        handle = await scheduler.submit(deploy(memory_lab, body))
        with pytest.raises(TaskFailed, match="at most 100,000 steps and children"):
            await handle.result()
        assert await task_ids(scheduler) == [handle.id]


@pytest.mark.trio_only
@pytest.mark.timeout(120)
async def test_cancelling_a_parent_ends_thousands_of_children_and_undoes_once(lab):
    async def body(ctx):
        ctx.undo(mark, "undone")
        await ctx.map(work, [100] * 5000)

    async with lab.open(concurrency=50) as scheduler:
        await scheduler.using(id="parent").submit(deploy(lab, body))
        await lab.until(1)
        assert lab.gauge.now == 50
        await scheduler.cancel("parent")
        await lab.until(2)
        assert [info.data for info in await scheduler.tasks()] == [{"text": "undone"}]
    assert (lab.gauge.now, lab.notes) == (0, ["undone"])


@actors.task(group="children")
async def long_child(ctx):
    await work(ctx, 100)


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
async def test_children_do_not_wait_for_the_replay_of_a_parent_that_has_ended(lab, how):
    async def body(ctx):
        async with anyio.create_task_group() as branches:
            branches.start_soon(ctx.call, nap, 1)
            branches.start_soon(ctx.call, long_child)

    async with lab.open(groups=[Group("parents")]) as scheduler:
        handle = await scheduler.using(group="parents").submit(deploy(lab, body))
        await lab.until(0.5)
        await scheduler.pause_group("parents")
        await lab.until(2)
        await getattr(scheduler, how)(handle.id)
        await lab.until(3)
        assert lab.gauge.now == 0
        await scheduler.resume_group("parents")
        with pytest.raises(TaskFailed):
            await handle.result()


async def versioned(ctx, item):
    await ctx.step(square, ctx.shared["version"] if item else 0)
    await ctx.sleep(10 + 10 * (not item))
    return item


@pytest.mark.parametrize("repaired_first", [False, True])
async def test_a_bad_deploy_of_a_child_undoes_nothing_of_its_parent(lab, repaired_first):
    async def body(ctx):
        await ctx.step(mark, "charged")
        ctx.undo(mark, "refunded")
        return await ctx.map(versioned, [0, 1])

    lab.shared["version"] = 1
    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(1)
        lab.shared["version"] = 2
        with pytest.raises(TaskFailed, match=r"StepMismatch: .*versioned"):
            await handle.result()
        lab.shared["version"] = 1
        if repaired_first:
            [child] = set(await task_ids(scheduler, status="failed")) - {handle.id}
            await scheduler.retry_now(child)
        await lab.until(50)
        await scheduler.retry_now(handle.id)
        assert await handle.result() == [0, 1]
    assert lab.notes == ["charged"]


async def test_a_job_says_that_it_waits_for_its_undos(lab):
    async def body(ctx):
        ctx.undo(mark, "undone", 10)
        await fail()

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(1)
        assert (await scheduler.get(handle.id)).waiting_for == "its children and undos to end"
