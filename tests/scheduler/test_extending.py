import contextlib
import contextvars
import threading

import anyio
import pytest

from actors import Every, Once, OnDemand, Task, TaskSpec
from tests.scheduler.helpers import (
    Boom,
    actor,
    fail,
    hang,
    logged,
    noop,
    note,
    outcomes,
    steady,
    task_ids,
    work,
)


def tracer(name):
    @contextlib.contextmanager
    def middleware(ctx):
        ctx.shared["notes"].append(f"{name} {ctx.attempt}")
        try:
            yield
        except Boom:
            ctx.shared["notes"].append(f"{name} saw it fail")
            raise

    return middleware


class Twice(Task):
    retry = steady(1)

    async def run(self, ctx):
        if ctx.attempt == 1:
            raise Boom

    async def commit(self, ctx):
        self.shared["notes"].append("commit")


async def test_middleware_wraps_each_attempt_with_the_first_outermost(lab):
    async with lab.open(middleware=[tracer("outer"), tracer("inner")]) as scheduler:
        await scheduler.wait(await scheduler.add(Twice, Once()))
    assert lab.notes == [
        *("outer 1", "inner 1", "inner saw it fail", "outer saw it fail"),
        *("outer 2", "inner 2", "commit"),
    ]


tenant = contextvars.ContextVar("tenant", default=None)


@contextlib.asynccontextmanager
async def on_the_loop(ctx):
    ctx.shared["notes"].append(threading.get_ident())
    yield


@contextlib.contextmanager
def beside_the_task(ctx):
    ctx.shared["notes"].append(threading.get_ident())
    token = tenant.set("acme")
    yield
    tenant.reset(token)
    ctx.shared["notes"].append(threading.get_ident())


def where_am_i(ctx):
    ctx.shared["notes"] += [threading.get_ident(), tenant.get()]


async def where_am_i_async(ctx):
    where_am_i(ctx)


@pytest.mark.parametrize("task", [where_am_i, where_am_i_async])
async def test_async_middleware_is_on_the_loop_and_plain_where_the_task_runs(lab, task):
    async with lab.open(middleware=[on_the_loop, beside_the_task]) as scheduler:
        assert (await scheduler.wait(await scheduler.add(task, Once()))).error is None
    loop, entered, ran, seen, left = lab.notes
    assert loop == threading.get_ident()
    assert entered == ran == left
    assert (ran == loop) == (task is where_am_i_async)
    assert seen == "acme"


def refuse_bad(ctx):
    if ctx.task_id == "bad":
        raise Boom("in the middleware")
    return contextlib.nullcontext()


async def test_middleware_that_raises_is_logged_and_harms_no_other_task(lab, caplog):
    async with lab.open(middleware=[refuse_bad], concurrency=1) as scheduler:
        await scheduler.add(note, Every(1), id="bad", data={"text": "bad"})
        await scheduler.add(note, Every(1), id="good", data={"text": "good"})
        await lab.until(2.5)
    assert lab.notes == ["good"] * 2
    assert logged(caplog, "in the middleware")


async def test_middleware_cannot_turn_a_failure_into_a_success(lab):
    async with lab.open(middleware=[lambda ctx: contextlib.suppress(Boom)]) as scheduler:
        run = await scheduler.wait(await scheduler.add(fail, Once()))
    assert run.error == "Boom: it broke"


async def test_middleware_that_returns_no_context_manager_is_named(lab):
    async with lab.open(middleware=[lambda ctx: None]) as scheduler:
        run = await scheduler.wait(await scheduler.add(noop, Once()))
    assert "middleware must return a context manager" in run.error


async def test_a_plugin_steers_and_hears_what_happens_during_shutdown(lab):
    async def plugin(scheduler):
        async with scheduler.events() as stream:
            await scheduler.add(work, Once(), data={"seconds": 5})
            async for event in stream:
                lab.notes.append(event.kind)

    async with lab.open(plugins=[plugin]):
        await lab.until(1)
    assert lab.notes == ["started", "succeeded"]


async def test_a_plugin_that_returns_is_done_and_one_that_waits_is_cancelled(lab):
    async def returns(scheduler):
        lab.notes.append("ran")

    async def waits(scheduler):
        with lab.gauge:
            await anyio.sleep_forever()

    async with lab.open(plugins=[returns, waits]):
        await lab.until(60)
        assert lab.gauge.now == 1
    assert (lab.notes, lab.gauge.now, lab.now) == (["ran"], 0, 60)


@pytest.mark.parametrize("error", [Boom, SystemExit])
async def test_a_plugin_that_raises_is_logged_restarted_and_harms_nothing(lab, caplog, error):
    async def broken(scheduler):
        raise error("in the plug-in")

    async def sound(scheduler):
        lab.notes.append("started")
        await anyio.sleep_forever()

    async with lab.open(plugins=[broken, sound]) as scheduler:
        await scheduler.add(noop, Every(500))
        await lab.until(1600)
        assert await outcomes(scheduler) == ["succeeded"] * 3
        assert 21 < actor(scheduler, "plugins", "broken").restarts < 100, "with backoff"
    assert lab.notes == ["started"]
    assert logged(caplog, "in the plug-in")


async def test_the_scheduler_opens_when_a_plugin_with_task_status_has_started(lab):
    async def server(scheduler, task_status):
        await anyio.sleep(3)
        task_status.started()
        await anyio.sleep_forever()

    async with lab.open(plugins=[server]):
        assert lab.now == 3


async def test_a_plugin_that_fails_before_it_has_started_keeps_the_scheduler_from_opening(lab):
    async def server(scheduler, task_status):
        raise Boom("the port is taken")

    with pytest.raises(Boom, match="the port is taken"):
        async with lab.open(plugins=[server]):
            pytest.fail("it opened")


async def test_a_plugin_can_stop_the_scheduler(lab):
    async def curfew(scheduler):
        await anyio.sleep(15)
        await scheduler.stop()

    async with lab.open(plugins=[curfew]) as scheduler:
        await scheduler.add(noop, Every(10))
        await lab.until(60)
    assert lab.starts() == [10]


async def test_a_plugin_finds_the_declared_tasks_in_place(lab):
    async def plugin(scheduler):
        lab.notes.append(await task_ids(scheduler))

    async with lab.open(tasks=[TaskSpec(noop, OnDemand())], plugins=[plugin]):
        await lab.until(1)
    assert lab.notes == [["noop"]]


async def test_a_plugin_can_look_at_the_tree_at_once(lab):
    async def plugin(scheduler):
        lab.notes.append(scheduler.tree().name)

    async with lab.open(plugins=[plugin]):
        await lab.until(1)
    assert lab.notes == ["root"]


async def test_a_plugin_can_activate_the_scheduler_at_once(lab):
    async def elect(scheduler):
        await scheduler.activate()

    async with lab.open(tasks=[TaskSpec(noop, Every(5))], plugins=[elect], standby=True):
        await lab.until(6)
    assert lab.starts() == [5]


async def test_closing_takes_no_virtual_time_with_a_plugin_that_reads_events(lab):
    async def plugin(scheduler):
        async with scheduler.events() as stream:
            async for event in stream:
                lab.notes.append(event.kind)

    async with lab.open(plugins=[plugin]) as scheduler:
        await scheduler.add_many([TaskSpec(hang, Once()) for _ in range(10)])
        await lab.until(1)
        await scheduler.stop(0)
    assert lab.notes == ["started"] * 10 + ["cancelled"] * 10
    assert lab.now == 1
