"""The block on asyncio: how it is entered, left and cancelled, and what it leaves behind."""

import asyncio
import contextlib
import signal
import sys
import threading

import anyio
import pytest
import trio

import actors
from actors import Command, Once, SchedulerClosed, open_scheduler
from actors.testing import crash


async def noop():
    pass


def plain():
    pass


async def until_told(ctx):
    ctx.shared["began"].set()
    await ctx.shared["go"].wait()


async def busy_scheduler(shared, **options):
    """Stays in its block, with one run under way."""
    async with open_scheduler(shared=shared, **options) as shared["scheduler"]:
        await shared["scheduler"].add(until_told, Once(), id="t")
        await asyncio.Event().wait()


async def begin_busy(**options):
    shared = {"began": asyncio.Event(), "go": asyncio.Event()}
    host = asyncio.create_task(busy_scheduler(shared, **options))
    await shared["began"].wait()
    return host, shared


async def until_stopping(scheduler):
    while scheduler.load().active:
        await asyncio.sleep(0)


async def outcomes(scheduler):
    return [record.outcome for record in await scheduler.history()]


def what_is_installed():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    return asyncio.all_tasks(), handlers, sys.get_asyncgen_hooks(), trio.lowlevel.in_trio_run()


def test_the_block_leaves_nothing_behind(run, store):
    async def main():
        before, threads = what_is_installed(), set(threading.enumerate())
        async with open_scheduler(store=store, poll=0.1) as scheduler:
            assert what_is_installed()[1] == before[1]
            for task in (noop, plain, Command("true")):
                record = await scheduler.wait(await scheduler.add(task, Once()))
                assert record.outcome == "succeeded"
        assert what_is_installed() == before
        assert set(threading.enumerate()) <= threads

    run(main)


def test_a_cancelled_host_gives_its_runs_the_grace_period(run):
    async def main():
        host, shared = await begin_busy()
        host.cancel()
        await until_stopping(shared["scheduler"])
        shared["go"].set()
        with pytest.raises(asyncio.CancelledError):
            await host
        assert await outcomes(shared["scheduler"]) == ["succeeded"]

    run(main)


def test_a_second_cancellation_ends_the_grace_period(run):
    async def main():
        host, shared = await begin_busy(grace="1h")
        host.cancel()
        await until_stopping(shared["scheduler"])
        host.cancel()
        with pytest.raises(asyncio.CancelledError):
            await host
        assert await outcomes(shared["scheduler"]) == ["cancelled"]

    run(main)


def test_a_scope_of_anyio_cancels_as_if_once(run):
    async def main():
        shared = {"began": asyncio.Event(), "go": asyncio.Event()}

        async def let_go_late():
            await until_stopping(shared["scheduler"])
            for _ in range(100):
                await asyncio.sleep(0)
            shared["go"].set()

        async with anyio.create_task_group() as group:
            group.start_soon(busy_scheduler, shared)
            await shared["began"].wait()
            later = asyncio.create_task(let_go_late())
            group.cancel_scope.cancel()
        await later
        assert await outcomes(shared["scheduler"]) == ["succeeded"]

    run(main)


@pytest.mark.parametrize("turns", range(0, 30, 3))
def test_a_host_that_is_cancelled_while_it_opens_leaves_nothing(run, turns):
    async def host():
        async with open_scheduler():
            await asyncio.Event().wait()

    async def main():
        before = what_is_installed()
        opening = asyncio.create_task(host())
        for _ in range(turns):
            await asyncio.sleep(0)
        opening.cancel()
        with pytest.raises(asyncio.CancelledError):
            await opening
        assert what_is_installed() == before

    run(main)


def test_an_error_of_the_block_or_of_opening_comes_out_as_itself(run, tmp_path):
    async def main():
        with pytest.raises(KeyError):
            async with open_scheduler():
                raise KeyError
        with pytest.raises(actors.StoreError, match="does not exist"):
            async with open_scheduler(store=f"sqlite:///{tmp_path}/no/such.db"):
                pass
        assert not trio.lowlevel.in_trio_run()

    run(main)


def test_it_is_opened_used_and_closed_in_three_runs_of_the_loop():
    """As the fixtures of pytest-asyncio do."""
    block = open_scheduler()

    async def use(scheduler):
        return await scheduler.wait(await scheduler.add(noop, Once()))

    with asyncio.Runner() as runner:
        scheduler = runner.run(block.__aenter__())
        assert runner.run(use(scheduler)).outcome == "succeeded"
        runner.run(block.__aexit__(None, None, None))
    assert not trio.lowlevel.in_trio_run()
    assert sys.get_asyncgen_hooks() == (None, None)


def test_two_schedulers_share_a_loop_and_close_in_any_order(run):
    async def main():
        for _ in range(2):
            first, second = open_scheduler(), open_scheduler()
            one, other = await asyncio.gather(first.__aenter__(), second.__aenter__())
            await first.__aexit__(None, None, None)
            assert (await other.wait(await other.add(noop, Once()))).outcome == "succeeded"
            with pytest.raises(SchedulerClosed):
                await one.add(noop, Once())
            await second.__aexit__(None, None, None)
            assert await outcomes(other) == ["succeeded"]
            assert not trio.lowlevel.in_trio_run()

    run(main)


def test_a_root_that_gives_up_ends_the_block(run):
    async def main():
        with pytest.raises(RuntimeError, match="crashed by a test"):  # noqa: PT012
            async with open_scheduler() as scheduler:
                await crash(scheduler, "root")
                await asyncio.Event().wait()
        assert asyncio.current_task().cancelling() == 0

    run(main)


def test_a_stream_that_is_opened_first_misses_nothing(run):
    async def main():
        tasks = [actors.TaskSpec(noop, Once())]
        async with open_scheduler(tasks=tasks) as scheduler, scheduler.events() as events:
            assert [(await anext(events)).kind for _ in range(2)] == ["started", "succeeded"]

    run(main)


def test_a_blocking_call_on_the_loop_says_what_to_do(run):
    async def main():
        async with open_scheduler() as scheduler:
            with pytest.raises(RuntimeError, match="await the scheduler's own method"):
                scheduler.blocking.add(noop, Once())
            assert await asyncio.to_thread(scheduler.blocking.add, noop, Once(), id="t") == "t"

    run(main)


def test_awaiting_the_scheduler_of_another_thread_says_what_to_do(run):
    async def main():
        async with open_scheduler() as scheduler:
            with pytest.raises(RuntimeError, match="another thread's event loop"):
                await asyncio.to_thread(asyncio.run, scheduler.add(noop, Once()))

    run(main)


def test_the_option_loop_must_name_the_loop_that_opens(run):
    async def main():
        with pytest.raises(ValueError, match="opened on asyncio"):
            async with open_scheduler(loop="trio"):
                pass

    run(main)
    with pytest.raises(ValueError, match="asyncio"):
        open_scheduler(loop="asincio")


def test_ctrl_c_on_a_bare_loop_is_raised_between_its_callbacks():
    steps = []

    def on_event(event):
        if event.kind == "started":
            signal.raise_signal(signal.SIGINT)
        steps.append(event.kind)

    async def main():
        async with open_scheduler(on_event=on_event) as scheduler:
            await scheduler.wait(await scheduler.add(noop, Once()))

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(main())
        with pytest.raises(KeyboardInterrupt):
            loop.run_until_complete(task)
        loop.run_until_complete(task)
    assert steps == ["started", "succeeded"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
