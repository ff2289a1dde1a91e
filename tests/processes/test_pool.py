import os

import anyio
import psutil
import pytest

from actors import Pool, TaskFailed, background, open_scheduler
from actors.testing import crash
from tests.processes import pooled
from tests.scheduler.addressed import call
from tests.scheduler.helpers import actor, noop

pytestmark = pytest.mark.real_time


async def test_a_process_keeps_its_globals_and_is_set_up_once():
    async with open_scheduler(setup="tests.processes.pooled:set_up") as scheduler:
        first = await call(scheduler, pooled.identify)
        with pytest.raises(TaskFailed, match="KeyError: 'meant'"):
            await call(scheduler, pooled.misbehave, "raise")
        assert await call(scheduler, pooled.identify) == (first[0], 2, 1)
        assert [each.name for each in actor(scheduler, "pool").children] == ["process-1"]
    assert not psutil.pid_exists(first[0])


@pytest.mark.trio_only
async def test_a_node_claims_only_as_many_as_it_has_processes_for():
    async with open_scheduler(pool=Pool(2), concurrency=3) as scheduler:
        handles = [await scheduler.submit(pooled.report_and_wait) for _ in range(3)]
        await call(scheduler, noop)
        statuses = [(await scheduler.get(each.id)).status for each in handles]
        assert statuses == ["running", "running", "queued"]
        while not ((info := await scheduler.get(handles[0].id)).progress):
            await anyio.sleep(0.02)
        assert (info.progress.done, info.progress.total) == (1, 2)
        async with scheduler.events(handles[2].id) as events:
            await scheduler.interrupt(handles[0].id)
            assert (await anext(events)).kind == "started"
        assert (await scheduler.wait(handles[0].id)).output == "halfway\n"
        await scheduler.stop(0)


@pytest.mark.trio_only
@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("hang", "TaskTimeout"),
        ("segfault", "killed by SIGSEGV"),
        ("oom", "killed by SIGKILL, as by the kernel when memory runs out"),
        ("exit", "exit status 3"),
    ],
)
async def test_a_process_that_dies_costs_one_attempt(how, cause):
    async with open_scheduler(pool=Pool(1)) as scheduler:
        before, _, _ = await call(scheduler, pooled.identify)
        bad = await scheduler.using(timeout=0.2 if how == "hang" else 9).submit(
            pooled.misbehave, how
        )
        after, runs, _ = await call(scheduler, pooled.identify)
        with pytest.raises(TaskFailed, match=cause):
            await bad.result()
    assert (before != after, runs) == (True, 1)


@pytest.mark.trio_only
async def test_a_process_is_replaced_past_its_runs_or_its_memory_and_after_a_crash():
    async with open_scheduler(pool=Pool(1, max_runs=3, max_memory="150MB")) as scheduler:
        counts = [(await call(scheduler, pooled.identify))[1] for _ in range(4)]
        await call(scheduler, pooled.misbehave, "grow")
        pid, count, _ = await call(scheduler, pooled.identify)
        await crash(scheduler, "pool")
        while psutil.pid_exists(pid):
            await anyio.sleep(0.02)
        assert [*counts, count, (await call(scheduler, pooled.identify))[1]] == [1, 2, 3, 1, 1, 1]


@pytest.mark.trio_only
async def test_what_one_run_leaves_behind_prints_into_no_other(tmp_path):
    os.mkfifo(fifo := str(tmp_path / "fifo"))
    async with open_scheduler(pool=Pool(1)) as scheduler:
        for function in pooled.leave_printers, pooled.let_them_print:
            await call(scheduler, function, fifo)
        assert [run.output for run in await scheduler.history()] == ["second\n", "first"]


def test_an_asyncio_task_that_a_run_has_left_prints_into_no_other():
    with background(pool=Pool(1), loop="asyncio") as scheduler:
        for _ in range(2):
            scheduler.submit(pooled.leave_or_await_a_printer).result()
        assert [run.output for run in scheduler.history()] == ["own\n", "own\n"]


@pytest.mark.trio_only
async def test_each_run_has_a_working_stdout_whatever_the_last_has_done_to_it():
    ways = ["swap", "wrap", "detach", "close", "leave", "plain"]
    async with open_scheduler(pool=Pool(1)) as scheduler:
        for how in ways:
            await call(scheduler, pooled.meddle_with_stdout, how)
        assert [run.output.strip() for run in await scheduler.history()] == ways[::-1]


@pytest.mark.trio_only
async def test_the_start_of_a_process_does_not_count_against_a_timeout():
    async with open_scheduler(pool=Pool(1), setup="tests.processes.pooled:set_up_slowly") as s:
        assert (await (await s.using(timeout=0.5).submit(pooled.identify)).result())[1] == 1


@pytest.mark.trio_only
async def test_a_process_that_has_died_while_idle_costs_no_attempt():
    async with open_scheduler(pool=Pool(1)) as scheduler:
        psutil.Process(pid := await call(scheduler, pooled.leave_subprocess)).kill()
        while psutil.pid_exists(pid):
            await anyio.sleep(0.02)
        assert (await call(scheduler, pooled.identify))[0] != pid


@pytest.mark.trio_only
@pytest.mark.parametrize("method", ["fork", "spawn"])
async def test_a_task_can_have_a_pool_of_its_own(method):
    async with open_scheduler(pool=Pool(1)) as scheduler:
        assert [await call(scheduler, pooled.fan_out, method) for _ in range(2)] == [[1, 2]] * 2


async def test_steps_and_addressed_actors_work_in_a_pool_of_one(store):
    async with open_scheduler(store=store, pool=Pool(1)) as scheduler:
        pid, _, _ = await call(scheduler, pooled.identify)
        assert await call(scheduler, pooled.flow) == [pid, 2, 5]


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5 * 10**8), (" 1.5 gb ", 15 * 10**8), ("2GiB", 2**31)]
)
def test_a_size_is_read_as_people_write_it(text, size):
    assert Pool(max_memory=text).max_memory == size


@pytest.mark.parametrize("options", [{"size": 0}, {"max_memory": "500"}, {"max_memory": 500}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Pool(**options)
