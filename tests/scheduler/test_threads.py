import asyncio
import threading
import time

import anyio
import pytest

from actors import BlockingScheduler, Every, Once, OnDemand, Task, TaskSpec, TaskTimeout
from tests.scheduler.helpers import PATIENCE, Boom, noop, outcomes, released, status, steady, work


class Plain(Task):
    def run(self, ctx):
        self._note("run")
        self.shared["handle"] = ctx.scheduler

    def commit(self, ctx):
        self._note("commit")
        raise Boom

    def rollback(self, ctx, error):
        self._note("rollback")

    def receive(self, message):
        return threading.get_ident()

    def _note(self, step):
        self.shared["notes"].append((step, threading.get_ident()))


async def test_plain_run_commit_and_rollback_share_one_thread(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(Plain, Once()))
    steps, threads = zip(*lab.notes, strict=True)
    assert steps == ("run", "commit", "rollback")
    assert len(set(threads)) == 1
    assert threading.get_ident() not in threads
    assert isinstance(lab.shared["handle"], BlockingScheduler)


async def test_a_plain_receive_runs_in_a_thread(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Plain, OnDemand())
        assert await scheduler.ask("Plain", None) != threading.get_ident()


def delegate(ctx):
    run = ctx.scheduler.wait(ctx.scheduler.add(work, Once(after=5), data={"seconds": 2}))
    ctx.state["helper ended"] = run.finished_at


async def test_a_thread_uses_the_scheduler_without_await(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(delegate, Once(), id="a"))
        assert (await scheduler.get("a")).state == {"helper ended": run.finished_at}
    assert lab.now == 7


def meet(ctx):
    ctx.shared["barrier"].wait(PATIENCE)
    ctx.shared["release"].wait(PATIENCE)


@pytest.mark.real_time
async def test_sixty_threads_run_at_once_and_the_loop_stays_responsive(lab):
    barrier = lab.shared["barrier"] = threading.Barrier(61)
    release = lab.shared["release"] = threading.Event()
    async with lab.open(concurrency=60) as scheduler:
        with released(release):
            await scheduler.add_many([TaskSpec(meet, Once())] * 60)
            await anyio.to_thread.run_sync(barrier.wait, PATIENCE)
            assert (await scheduler.stats()).tasks["running"] == 60
        await lab.event("succeeded", count=60)


class Polling(Task):
    def run(self, ctx):
        self.shared["running"].set()
        give_up = time.monotonic() + PATIENCE
        while not ctx.cancelled and time.monotonic() < give_up:
            time.sleep(0.001)

    def commit(self, ctx):
        self.shared["notes"].append("commit")

    def rollback(self, ctx, error):
        self.shared["notes"].append(type(error))


@pytest.mark.real_time
async def test_a_thread_is_told_of_its_timeout_and_rolls_back(lab):
    lab.shared["running"] = threading.Event()
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(Polling, Once(), timeout=0.02))
    assert (run.outcome, lab.notes) == ("failed", [TaskTimeout])


@pytest.mark.real_time
@pytest.mark.parametrize("method", ["cancel", "interrupt", "stop"])
async def test_a_thread_that_returns_because_it_was_cancelled_has_not_succeeded(lab, method):
    running = lab.shared["running"] = threading.Event()
    async with lab.open() as scheduler:
        await scheduler.add(Polling, Once(), id="a")
        await anyio.to_thread.run_sync(running.wait, PATIENCE)
        await getattr(scheduler, method)(0 if method == "stop" else "a")
    assert lab.kinds("a") == ["started", "cancelled"]
    assert lab.notes == [anyio.get_cancelled_exc_class()]


def outstay(ctx):
    while not ctx.cancelled and not ctx.shared["release"].wait(0.001):
        pass
    ctx.shared["told"].set()
    ctx.shared["release"].wait(PATIENCE)
    ctx.shared["notes"].append("the thread ended")


async def follow(ctx):
    ctx.shared["notes"].append("the next run")


@pytest.mark.real_time
async def test_a_thread_that_timed_out_keeps_its_token_until_it_ends(lab):
    told, release = lab.shared["told"], lab.shared["release"] = threading.Event(), threading.Event()
    async with lab.open(concurrency=1) as scheduler:
        with released(release):
            await scheduler.add(outstay, Once(), id="a", timeout=0.02)
            await anyio.to_thread.run_sync(told.wait, PATIENCE)
            await scheduler.add(follow, Once(), id="b")
            assert await status(scheduler, "a") == "running"
            assert await status(scheduler, "b") == "queued"
        await scheduler.wait("b")
        assert await outcomes(scheduler, "a") == ["failed"]
    assert lab.notes == ["the thread ended", "the next run"]


@pytest.mark.real_time
async def test_a_thread_cannot_hold_up_shutdown_past_the_grace(lab):
    lab.shared["told"], lab.shared["release"] = threading.Event(), threading.Event()
    with released(lab.shared["release"]):
        async with lab.open(grace=0.02) as scheduler:
            await scheduler.add(outstay, Once(), id="a")
            await lab.event("started")
        assert lab.notes == []
    assert lab.kinds("a") == ["started", "cancelled"]


def until_stopping(ctx):
    while not ctx.stopping:
        time.sleep(0.001)


@pytest.mark.real_time
async def test_a_thread_that_ends_in_the_grace_period_has_succeeded(lab):
    async with lab.open() as scheduler:
        await scheduler.add(until_stopping, Once(), id="a")
        await lab.event("started")
    assert lab.kinds("a") == ["started", "succeeded"]


async def sleep_on_asyncio():
    await asyncio.sleep(1)


async def yield_to_asyncio():
    await asyncio.sleep(0)


@pytest.mark.parametrize("task", [sleep_on_asyncio, yield_to_asyncio])
@pytest.mark.trio_only
async def test_a_task_written_for_asyncio_is_told_the_way_out(lab, task):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(1))
        run = await scheduler.wait(await scheduler.add(task, Once()))
        assert (await scheduler.wait("noop")).outcome == "succeeded"
    assert "uses asyncio" in run.error
    assert "asyncio.run" in run.error


def run_asyncio():
    asyncio.run(yield_to_asyncio())


async def test_that_way_out_works(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(run_asyncio, Once()))
    assert run.outcome == "succeeded"


def linger(ctx):
    with ctx.shared["gauge"]:
        while not ctx.cancelled:
            time.sleep(0.001)
        time.sleep(0.02)


@pytest.mark.real_time
async def test_a_retry_does_not_overlap_the_thread_that_timed_out(lab):
    async with lab.open() as scheduler:
        await scheduler.add(linger, Once(), id="a", timeout=0.005, retry=steady(1, 0))
        await scheduler.wait("a")
        assert (lab.gauge.peak, lab.gauge.now) == (1, 0)
