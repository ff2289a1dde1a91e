"""What is particular to users' code on asyncio. The rest is in the behaviour tests."""

import asyncio
import contextlib
import contextvars
import sys
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import sniffio
import trio

import actors
from actors import Command, Every, Once, Retry, Task, open_scheduler
from actors._clock import VirtualClock

T0 = datetime(2026, 1, 1, tzinfo=UTC)
variable = contextvars.ContextVar("variable", default=None)


async def once(task, shared=None, scheduler_options=None, **options):
    async with open_scheduler(shared=shared or {}, **scheduler_options or {}) as scheduler:
        return await scheduler.wait(await scheduler.add(task, Once(), **options))


async def needs_asyncio():
    await asyncio.sleep(0.001)


def test_all_async_code_runs_in_tasks_of_the_host_loop(run):
    seen = {}

    def note(place):
        seen[place] = sniffio.current_async_library(), asyncio.current_task(), variable.get()

    class Everything(Task):
        def __init__(self):
            note("init")

        @contextlib.asynccontextmanager
        async def lifespan(self):
            note("lifespan")
            yield
            note("lifespan ends")

        async def run(self, ctx):
            note("run")

        async def commit(self, ctx):
            note("commit")
            raise ValueError("Boom")

        async def rollback(self, ctx, error):
            note("rollback")

        async def receive(self, message):
            note("receive")

    @contextlib.asynccontextmanager
    async def middleware(ctx):
        variable.set("set")
        note("enter")
        try:
            yield
        finally:
            note("exit")

    async def plugin(scheduler, task_status):
        note("plugin")
        task_status.started()

    async def main():
        options = {"middleware": [middleware], "plugins": [plugin]}
        async with open_scheduler(on_event=lambda _: note("event"), **options) as scheduler:
            await scheduler.add(Everything, actors.OnDemand())
            await scheduler.ask("Everything", None)
            await scheduler.run_now("Everything")
            await scheduler.wait("Everything")

    run(main)
    assert len(seen) == 11
    assert {library for library, _, _ in seen.values()} == {"asyncio"}
    [(_, task, value)] = {seen[each] for each in ("enter", "run", "commit", "rollback", "exit")}
    assert value == "set"
    assert task is not None
    assert seen["lifespan"] == seen["lifespan ends"]


def test_a_timeout_arrives_as_a_cancellation_and_shows_where_the_task_was(run):
    errors = []

    class Slow(Task):
        async def run(self, ctx):
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(asyncio.Event().wait())
            except BaseException as error:
                errors.append(type(error))
                raise

        async def rollback(self, ctx, error):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Event().wait()
            errors.append(type(error))

    async def main():
        return await once(Slow, timeout=0.01)

    record = run(main)
    assert errors == [asyncio.CancelledError, actors.TaskTimeout]
    assert record.error.startswith("TaskTimeout")
    assert "async with asyncio.TaskGroup()" in record.traceback


async def in_group():
    async def child():
        raise KeyError("k")

    async with asyncio.TaskGroup() as group:
        group.create_task(child())
        await asyncio.Event().wait()


async def own_timeout():
    async with asyncio.timeout(0):
        await asyncio.Event().wait()


async def anyio_timeout():
    with anyio.fail_after(0):
        await anyio.sleep_forever()


async def awaits_what_was_cancelled():
    (future := asyncio.Future()).cancel()
    await future


async def exits():
    sys.exit(3)


async def for_trio():
    await trio.sleep(1)


@pytest.mark.parametrize(
    ("task", "error"),
    [
        (in_group, "KeyError"),
        (own_timeout, "TimeoutError"),
        (anyio_timeout, "TimeoutError"),
        (awaits_what_was_cancelled, "CancelledError"),
        (exits, "SystemExit"),
        (for_trio, "RuntimeError: this task uses trio"),
    ],
)
def test_what_a_body_raises_fails_its_attempt(run, task, error):
    record = run(once, task)
    assert record.outcome == "failed"
    assert record.error.startswith(error)


async def test_a_task_for_asyncio_on_trio_says_what_to_do():
    assert 'loop="asyncio"' in (await once(needs_asyncio)).error


def test_a_timeout_in_a_middleware_fails_the_attempt(run):
    async def main():
        options = {"middleware": [lambda ctx: asyncio.timeout(0.01)]}
        return await once(asyncio.Event().wait, scheduler_options=options)

    record = run(main)
    assert (record.outcome, record.error) == ("failed", "TimeoutError")


async def stubborn(ctx):
    ctx.shared["began"].set()
    while not ctx.shared["go"].is_set():
        with contextlib.suppress(asyncio.CancelledError):
            await ctx.shared["go"].wait()
        ctx.shared["swallowed"].set()


def events():
    return {name: asyncio.Event() for name in ("began", "go", "swallowed")}


def test_a_run_that_swallows_its_timeout_keeps_its_token_and_is_still_timed_out(run):
    async def main():
        async with open_scheduler(shared=(shared := events())) as scheduler:
            task_id = await scheduler.add(stubborn, Once(), timeout=0.01)
            await shared["swallowed"].wait()
            assert scheduler.load().in_use == 1
            shared["go"].set()
            assert (await scheduler.wait(task_id)).error.startswith("TaskTimeout")

    run(main)


def test_a_run_that_will_not_end_is_left_behind(run):
    async def main():
        async with open_scheduler(shared=(shared := events()), grace=0) as scheduler:
            await scheduler.add(stubborn, Once())
            await shared["began"].wait()
        assert [record.outcome for record in await scheduler.history()] == ["cancelled"]
        shared["go"].set()

    run(main)


def test_a_run_that_a_host_cancels_as_it_shuts_down_is_no_failure(run):
    async def waits(ctx):
        ctx.shared["started"].set_result(asyncio.current_task())
        await asyncio.Event().wait()

    async def main():
        started = asyncio.get_running_loop().create_future()
        async with open_scheduler(shared={"started": started}) as scheduler:
            await scheduler.add(waits, Once())
            (await started).cancel()
        return [record.outcome for record in await scheduler.history()]

    assert run(main) == ["cancelled"]


def test_subprocesses_of_asyncio_run_beside_commands(run):
    async def spawn(ctx):
        process = await asyncio.create_subprocess_exec("sh", "-c", "exit 7")
        assert await process.wait() == 7

    async def main():
        async with open_scheduler() as scheduler:
            ids = [await scheduler.add(task, Once()) for task in (spawn, Command("exit 5")) * 5]
            return [(await scheduler.wait(task_id)).error for task_id in ids]

    assert run(main) == [None, "ProcessFailed: exit status 5"] * 5


def test_the_loop_holds_for_a_task_with_a_process_of_its_own(run):
    async def main():
        return await once(needs_asyncio, process=True)

    assert run(main).outcome == "succeeded"


def test_background_makes_an_asyncio_loop_if_asked():
    with actors.background(loop="asyncio") as scheduler:
        assert scheduler.wait(scheduler.add(needs_asyncio, Once())).outcome == "succeeded"


def test_a_virtual_clock_stands_still_and_advances_through_each_time(run, store):
    clock, seen = VirtualClock(T0), []

    async def main():
        async with open_scheduler(clock=clock, store=store, shared={"seen": seen}) as scheduler:
            await scheduler.add(fails_at_first, Every("1h"), retry=Retry(1, "10m", 1, "1h", 0))
            await asyncio.sleep(0.01)
            assert clock.now() == T0
            await clock.advance("2h5m")
            assert clock.now() == T0 + timedelta(minutes=125)

    run(main)
    assert seen == [T0 + timedelta(minutes=minutes) for minutes in (60, 70, 120)]


async def fails_at_first(ctx):
    await asyncio.sleep(0.001)
    ctx.shared["seen"].append(ctx.scheduler.now())
    assert ctx.attempt > 1


async def test_advance_works_on_trio_too():
    clock, seen = VirtualClock(T0), []
    async with open_scheduler(clock=clock, on_event=seen.append) as scheduler:
        await scheduler.add(trio.lowlevel.checkpoint, Every("1h"))
        await clock.advance("2h")
        assert [event.kind for event in seen] == ["started", "succeeded"] * 2


def test_advance_goes_on_beside_a_run_that_does_not_end(run, monkeypatch):
    monkeypatch.setattr("actors._clock.LONG_RUN", 0.05)
    clock, seen = VirtualClock(T0), []

    async def main():
        async with open_scheduler(clock=clock, on_event=seen.append, grace=0) as scheduler:
            await scheduler.add(asyncio.Event().wait, Every("1h"))
            await clock.advance("3h")
            assert [event.kind for event in seen] == ["started", "skipped", "skipped"]

    run(main)
