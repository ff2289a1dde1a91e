import anyio
import pytest

from actors import Every, Once, Snooze, Task
from tests.scheduler.helpers import Boom, at, noop, note, outcomes, status, steady, task_ids


class Export(Task):
    async def run(self, ctx):
        ctx.then(note, id="upload", data={"text": f"file {ctx.attempt}"})
        ending = self.data["ending"] if ctx.attempt == 1 else "return"
        await anyio.sleep(100 if ending == "hang" else 1)
        if ending == "raise":
            raise Boom
        if ending == "snooze":
            raise Snooze(1)

    async def commit(self, ctx):
        if self.data["ending"] == "bad commit":
            raise Boom


async def test_a_follow_up_is_added_together_with_the_success(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Export, Once(), id="export", data={"ending": "return"})
        await lab.until(0.5)
        assert await task_ids(scheduler) == ["export"]
        await scheduler.wait("export")
        assert (await scheduler.wait("upload")).started_at == at(1)
    assert lab.notes == ["file 1"]


@pytest.mark.parametrize("ending", ["raise", "bad commit", "hang"])
async def test_a_failed_run_has_no_follow_up(lab, ending):
    async with lab.open() as scheduler:
        await scheduler.add(Export, Once(), id="export", data={"ending": ending}, timeout=5)
        assert (await scheduler.wait("export")).outcome == "failed"
        assert await task_ids(scheduler) == ["export"]


@pytest.mark.parametrize("method", ["cancel", "interrupt", "stop"])
async def test_a_cancelled_run_has_no_follow_up(lab, method):
    async with lab.open() as scheduler:
        await scheduler.add(Export, Once(), id="export", data={"ending": "hang"})
        await lab.until(1)
        await getattr(scheduler, method)(0 if method == "stop" else "export")
        await lab.until(200)
        assert await outcomes(scheduler) == ["cancelled"]
        assert "upload" not in await task_ids(scheduler)


@pytest.mark.parametrize("ending", ["raise", "snooze"])
async def test_only_the_attempt_that_succeeds_leaves_its_follow_up(lab, ending):
    async with lab.open() as scheduler:
        await scheduler.add(Export, Once(), data={"ending": ending}, retry=steady(1))
        await lab.until(10)
    assert lab.notes == ["file 2"]


async def test_a_success_in_the_grace_period_leaves_its_follow_up_unstarted(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Export, Once(), data={"ending": "return"})
        await lab.until(0.5)
        await scheduler.stop()
        assert await status(scheduler, "upload") == "queued"
    assert lab.notes == []


def fan_out(ctx):
    for part in "abc":
        ctx.then(note, Once(after=2), data={"text": part})


async def test_each_run_can_leave_several_follow_ups_with_a_schedule(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(fan_out, Every(10))
        await lab.until(25)
    assert lab.notes == list("abcabc")
    assert lab.starts() == [10, 12, 12, 12, 20, 22, 22, 22]


async def count_down(ctx, left):
    if left:
        ctx.then(count_down, Once(after=left), id=ctx.task_id, data={"left": left - 1})


async def test_a_task_can_follow_itself_under_its_own_id(lab):
    async with lab.open() as scheduler:
        await scheduler.add(count_down, Once(), id="a", data={"left": 3})
        await lab.until(60)
        assert await status(scheduler, "a") == "done"
    assert lab.starts("a") == [0, 3, 5, 6]


async def misspell(ctx):
    ctx.then(noop, priorty=1)


async def test_a_bad_follow_up_is_refused_inside_the_run(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(misspell, Once()))
    assert "Did you mean 'priority'" in run.error


async def leak_context(ctx):
    ctx.shared["notes"].append(ctx)


async def test_then_is_refused_once_the_run_has_ended(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(leak_context, Once()))
        with pytest.raises(RuntimeError, match="has ended"):
            lab.notes[0].then(noop)
