import anyio
import pytest

from actors import ActorsError, Every, Once, OnDemand, SchedulerClosed, Task, TaskSpec
from tests.scheduler.helpers import (
    Boom,
    at,
    fail,
    hang,
    noop,
    offset,
    status,
    steady,
    work,
)


async def leave_at_its_end(scheduler, scope):
    pass


async def leave_by_stop(scheduler, scope):
    await scheduler.stop()


async def leave_by_cancellation(scheduler, scope):
    scope.cancel()
    await anyio.sleep_forever()


MIXED = [
    TaskSpec(work, Once(), id="short", data={"seconds": 4}),
    TaskSpec(hang, Once(), id="endless"),
    TaskSpec(noop, Once(after=0.5), id="queued"),
    TaskSpec(noop, Once(after=5), id="later"),
]


def assert_graceful(lab):
    assert lab.kinds("short") == ["started", "succeeded"]
    assert lab.kinds("endless") == ["started", "cancelled"]
    assert lab.kinds("queued") == lab.kinds("later") == []
    assert lab.times("cancelled") == [11]
    assert lab.now == 11


@pytest.mark.parametrize("leave", [leave_at_its_end, leave_by_stop, leave_by_cancellation])
async def test_runs_get_the_grace_and_nothing_new_starts(lab, leave):
    with anyio.CancelScope() as scope:
        async with lab.open(concurrency=2, grace=10) as scheduler:
            await scheduler.add_many(MIXED)
            await lab.until(1)
            await leave(scheduler, scope)
    assert scope.cancelled_caught == (leave is leave_by_cancellation)
    assert_graceful(lab)


@pytest.mark.parametrize(
    "error", [Boom(), KeyboardInterrupt(), SystemExit(2), ExceptionGroup("own", [Boom()])], ids=repr
)
async def test_an_exception_from_the_block_comes_out_as_itself_after_the_grace(lab, error):
    async def program():
        async with lab.open(concurrency=2, grace=10) as scheduler:
            await scheduler.add_many(MIXED)
            await lab.until(1)
            raise error

    with pytest.raises(type(error)) as caught:
        await program()
    assert caught.value is error
    assert_graceful(lab)


async def test_stop_returns_when_the_last_run_has_ended(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 4})
        await lab.until(1)
        await scheduler.stop()
        assert lab.times("succeeded") == [lab.now] == [4]


async def test_the_default_grace_is_25_seconds_for_all_groups_together(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many([TaskSpec(hang, Once(), group=name) for name in "abc"])
        await lab.until(1)
    assert lab.times("cancelled") == [26] * 3


async def test_a_second_stop_can_shorten_the_grace_but_not_extend_it(lab):
    async with lab.open() as scheduler, anyio.create_task_group() as task_group:
        await scheduler.add(hang, Once())
        for second, grace in [(1, 60), (2, 5), (3, 60)]:
            await lab.until(second)
            task_group.start_soon(scheduler.stop, grace)
    assert lab.times("cancelled") == [7]


async def test_cancelling_the_call_does_not_call_the_shutdown_off(lab):
    async with lab.open() as scheduler:
        await scheduler.add(hang, Once())
        await scheduler.add(noop, Every(2))
        await lab.until(1)
        with anyio.move_on_after(1):
            await scheduler.stop(5)
        await lab.until(20)
        assert lab.times("cancelled") == [6]
    assert lab.starts("noop") == []


async def test_a_pending_retry_neither_starts_nor_holds_up_the_shutdown(lab):
    async with lab.open() as scheduler:
        await scheduler.add(fail, Once(), id="before", retry=steady(1, 2))
        data = {"seconds": 3, "fails": 1}
        await scheduler.add(work, Once(), id="during", data=data, retry=steady(1, 0))
        await lab.until(1)
    assert lab.starts() == [0, 0]
    assert lab.times("retried") == [0, 3]
    assert lab.now == 3


async def until_stopping(ctx):
    while not ctx.stopping:
        await anyio.sleep(1)
    ctx.shared["notes"].append(ctx.cancelled)


async def test_a_task_sees_that_shutdown_has_begun(lab):
    async with lab.open() as scheduler:
        await scheduler.add(until_stopping, Once())
        await lab.until(2.5)
    assert lab.times("succeeded") == [3]
    assert lab.notes == [False]


@pytest.mark.parametrize(("rerun", "after"), [(True, "queued"), (False, "failed")])
async def test_rerun_says_what_becomes_of_a_run_that_is_cut_off(lab, rerun, after):
    async with lab.open() as scheduler:
        await scheduler.add(hang, Once(), id="a", rerun=rerun)
        await lab.until(1)
        await scheduler.stop(0)
        assert await status(scheduler, "a") == after
    assert lab.kinds("a") == ["started", "cancelled"] + ["gave_up"] * (not rerun)


async def stop_all(ctx):
    await ctx.scheduler.stop()


def stop_all_from_a_thread(ctx):
    ctx.scheduler.stop()


@pytest.mark.parametrize("task", [stop_all, stop_all_from_a_thread])
async def test_a_task_can_ask_for_the_shutdown_and_still_succeed(lab, task):
    async with lab.open() as scheduler:
        await scheduler.add(task, Every(5), id="a")
        await lab.until(60)
        with pytest.raises(SchedulerClosed):
            await scheduler.run_now("a")
    assert lab.kinds("a") == ["started", "succeeded"]


async def be_interrupted():
    await anyio.sleep(1)
    raise KeyboardInterrupt


async def test_ctrl_c_that_lands_in_a_task_shuts_down_gracefully(lab):
    async def program():
        async with lab.open() as scheduler:
            await scheduler.add(work, Once(), id="a", data={"seconds": 4})
            await scheduler.add(be_interrupted, Once(), id="b")
            await anyio.sleep_forever()

    with pytest.raises(KeyboardInterrupt):
        await program()
    assert lab.kinds("a") == ["started", "succeeded"]
    assert lab.kinds("b") == ["started", "cancelled"]


class Stubborn(Task):
    async def run(self, ctx):
        await hang()

    async def rollback(self, ctx, error):
        await hang()


async def test_a_rollback_that_hangs_cannot_hold_up_the_shutdown(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Stubborn, Once(), id="a")
        await lab.until(1)
    assert lab.now < 31, "Kubernetes would have killed the process"
    assert lab.kinds("a") == ["started", "cancelled"]


async def test_every_change_after_shutdown_is_refused(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, OnDemand())
    for method, *arguments in [
        (scheduler.add, noop, Once()),
        (scheduler.add_many, [TaskSpec(noop, Once())]),
        (scheduler.reschedule, "noop", Every(1)),
        (scheduler.cancel, "noop"),
        (scheduler.interrupt, "noop"),
        (scheduler.pause, "noop"),
        (scheduler.resume, "noop"),
        (scheduler.pause_group, "default"),
        (scheduler.resume_group, "default"),
        (scheduler.run_now, "noop"),
        (scheduler.tell, "noop", 1),
        (scheduler.ask, "noop", 1),
        (scheduler.standby,),
        (scheduler.activate,),
        (scheduler.run_due,),
    ]:
        with pytest.raises(SchedulerClosed):
            await method(*arguments)
    assert issubclass(SchedulerClosed, ActorsError)


async def test_a_scheduler_that_has_shut_down_can_be_read_and_stopped_again(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="a", data={"seconds": 2})
        await lab.until(1)
    await scheduler.stop()
    (run,) = await scheduler.history()
    assert run.finished_at == at(2)
    assert await scheduler.wait("a") == run
    assert await status(scheduler, "a") == "done"


async def test_shutdown_answers_everybody_who_waits(lab):
    async def wait(task_id):
        try:
            lab.notes.append(offset((await scheduler.wait(task_id)).finished_at))
        except SchedulerClosed:
            lab.notes.append("closed")

    async with anyio.create_task_group() as task_group, lab.open() as scheduler:
        task_group.start_soon(wait, await scheduler.add(work, Once(), data={"seconds": 2}))
        task_group.start_soon(wait, await scheduler.add(noop, OnDemand()))
        await lab.until(1)
    assert sorted(lab.notes, key=str) == [2, "closed"]
