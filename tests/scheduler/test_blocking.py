import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import trio

from actors import (
    BlockingScheduler,
    Every,
    Once,
    OnDemand,
    Scheduler,
    SchedulerClosed,
    Task,
    TaskSpec,
    UnknownTask,
)
from tests.scheduler.helpers import Boom, noop, note


class Echo(Task):
    schedule = OnDemand()

    async def run(self, ctx):
        self.shared["notes"].append(trio.lowlevel.in_trio_task())

    async def receive(self, message):
        return message


def test_the_blocking_handle_has_every_method_without_await():
    for name in (name for name in dir(Scheduler) if not name.startswith("_")):
        twin = getattr(BlockingScheduler, name)
        assert not inspect.iscoroutinefunction(twin)


@pytest.mark.both_loops
def test_a_background_scheduler_is_steered_from_a_plain_thread(lab):
    with lab.background(tasks=[Echo]) as scheduler:
        assert scheduler.wait(scheduler.add(note, Once(), id="a")).outcome == "succeeded"
        assert scheduler.ask("Echo", "hello") == "hello"
        scheduler.pause("Echo")
        assert [info.status for info in scheduler.tasks(search="Echo")] == ["paused"]
        assert "timer" in [child.name for child in scheduler.tree().children]
        with pytest.raises(UnknownTask):
            scheduler.get("nobody")
        with pytest.raises(TypeError, match="priority"):
            scheduler.add(noop, Once(), priorty=1)
    assert [run.task_id for run in scheduler.history()] == ["a"]
    with pytest.raises(SchedulerClosed):
        scheduler.add(noop, Once())


def test_a_plain_thread_listens_until_it_removes_its_listener(lab):
    heard = []
    with lab.background() as scheduler:
        stop_listening = scheduler.listen(heard.append)
        with scheduler.events() as stream:
            first = scheduler.submit(noop)
            next(event for event in stream if event.kind == "succeeded")
        stop_listening()
        scheduler.submit(noop).result()
    assert {event.task_id for event in heard} == {first.id}


async def until_stopping(ctx):
    while not ctx.stopping:
        await anyio.sleep(0.001)


@pytest.mark.both_loops
def test_an_exception_comes_out_of_background_as_itself_after_the_grace(lab):
    def program():
        with lab.background() as scheduler, scheduler.events() as stream:
            scheduler.add(until_stopping, Once(), id="a")
            next(stream)
            raise Boom

    with pytest.raises(Boom):
        program()
    assert lab.kinds("a") == ["started", "succeeded"]
    assert "actors" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.both_loops
def test_background_raises_what_keeps_it_from_opening(lab):
    with pytest.raises(ValueError, match="no schedule"), lab.background(tasks=[noop]):
        pytest.fail("it opened")


def test_an_asyncio_host_gets_its_async_tasks_run_on_trio(lab):
    async def host():
        with lab.background() as scheduler:
            await asyncio.to_thread(scheduler.wait, scheduler.add(Echo, Once()))

    asyncio.run(host())
    assert lab.notes == [True]


@pytest.mark.both_loops
def test_eight_threads_add_and_cancel_at_once_and_nothing_is_lost(lab):
    def client(number):
        for n in range(10):
            scheduler.add(noop, Once(), id=f"now-{number}-{n}")
            scheduler.add_many([TaskSpec(noop, Every("1h"), id=f"later-{number}-{n}")])
            if n % 2:
                assert scheduler.cancel(f"later-{number}-{n}")
        return [scheduler.wait(f"now-{number}-{n}").task_id for n in range(10)]

    with lab.background() as scheduler, ThreadPoolExecutor(8) as pool:
        ran = [task_id for ids in pool.map(client, range(8)) for task_id in ids]
        waiting = {info.id for info in scheduler.tasks(status="waiting")}
    assert sorted(lab.ids("succeeded")) == sorted(ran)
    assert waiting == {f"later-{number}-{n}" for number in range(8) for n in range(0, 10, 2)}


@pytest.mark.both_loops
def test_shutdown_frees_a_thread_that_waits(lab):
    with ThreadPoolExecutor(1) as pool:
        with lab.background(tasks=[Echo]) as scheduler:
            waiter = pool.submit(scheduler.wait, "Echo")
            scheduler.get("Echo")
        assert isinstance(waiter.exception(), SchedulerClosed)


@pytest.mark.real_time
async def test_a_trio_host_lends_the_blocking_handle_to_its_threads(lab):
    async with lab.open() as scheduler:
        task_id = await anyio.to_thread.run_sync(scheduler.blocking.add, noop, Once())
        assert (await scheduler.wait(task_id)).outcome == "succeeded"


async def test_a_blocking_call_on_the_loop_raises_and_does_not_hang(lab):
    async with lab.open() as scheduler:
        with pytest.raises(RuntimeError, match="await"):
            scheduler.blocking.add(noop, Once())
        assert await scheduler.tasks() == []


async def test_background_does_not_hang_another_trio_loop(memory_lab):
    with memory_lab.background() as scheduler:
        assert scheduler.wait(scheduler.add(noop, Once())).outcome == "succeeded"


def look_from_a_loop_of_its_own(ctx):
    async def main():
        ctx.shared["notes"].append(ctx.scheduler)

    trio.run(main)


async def test_a_thread_that_runs_a_loop_of_its_own_still_gets_the_blocking_handle(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(look_from_a_loop_of_its_own, Once()))
    assert lab.notes == [scheduler.blocking]


def test_a_thread_can_open_a_scheduler_after_the_main_one_has_ended():
    program = """if True:
        import threading, actors, trio

        def main():
            threading.main_thread().join()
            with actors.background() as scheduler:

                async def on_another_loop():
                    print(scheduler.tasks())

                trio.run(on_another_loop)

        threading.Thread(target=main).start()
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
