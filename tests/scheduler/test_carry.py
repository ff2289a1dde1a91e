"""Context variables that travel with an add to its runs."""

import contextlib
from contextvars import ContextVar
from datetime import date

import pytest

import actors
from actors import Every, Once, OnDemand
from actors.testing import run_due
from tests.scheduler import carried
from tests.scheduler.addressed import call
from tests.scheduler.carried import request_id
from tests.scheduler.helpers import Boom, steady

NAME = "tests.scheduler.carried:request_id"


@contextlib.contextmanager
def request(value):
    token = request_id.set(value)
    try:
        yield
    finally:
        request_id.reset(token)


@pytest.mark.real_time
@pytest.mark.parametrize("process", [False, "pool"])
async def test_a_value_reaches_steps_children_and_follow_ups_and_no_other_job(lab, process):
    with request("of the opening"):
        block = lab.open(carry=[request_id], concurrency=1)
        scheduler = await block.__aenter__()
    try:
        for n, value in enumerate(["first", None, date(2030, 1, 1).isoformat()]):
            with request(value) if value else contextlib.nullcontext():
                calls = scheduler.using(id=str(n), process=process, retry=steady(n))
                handle = await calls.submit(carried.flow)
            assert await handle.result() == [value] * 4 + [n == 0]
            assert await scheduler.result(f"after-{n}") == value
            await (await scheduler.using(process=process).submit(carried.overwrite)).result()
            assert (
                await (await scheduler.using(process=process).submit(carried.see)).result() is None
            )
    finally:
        await block.__aexit__(None, None, None)


async def test_each_call_of_one_actor_has_its_own_value(lab):
    async with lab.open(carry=[NAME]) as scheduler:
        with request("a"):
            assert await call(scheduler, carried.Seer.at(1).see) == "a"
        assert await call(scheduler, carried.Seer.at(1).see) is None


async def note(ctx, task_id=None, error=None):
    ctx.shared["notes"].append(request_id.get())


async def note_and_fail(ctx):
    await note(ctx)
    raise Boom


async def test_retries_repeating_runs_and_extra_runs_have_the_value_of_their_add(lab):
    async with lab.open(carry=[request_id]) as scheduler:
        with request(date(2030, 1, 1)):
            await scheduler.add(note_and_fail, Once(), retry=steady(1), on_give_up=note)
        with request("tenant"):
            await scheduler.add(note, Every(10), id="ticker")
            await scheduler.declare([actors.TaskSpec(note, Once(after=25), id="declared")])
        await lab.until(15)
        with request("button"):
            await scheduler.run_now("ticker")
        await lab.until(26)
    assert lab.notes == [date(2030, 1, 1)] * 3 + ["tenant", "button", "tenant", None]


async def test_a_value_that_cannot_be_stored_is_refused_at_the_add(lab):
    async with lab.open(carry=[request_id]) as scheduler:
        with request(object()), pytest.raises(TypeError, match="request_id"):
            await scheduler.add(note, OnDemand())
        assert await scheduler.tasks() == []


def test_clients_and_blocking_schedulers_carry_values_too(tmp_path):
    with actors.connect(url := f"sqlite:///{tmp_path}/a.db", carry=[NAME]) as client:
        with request("client"):
            handle = client.submit(carried.see)
        run_due(client)
        assert handle.result() == "client"
    with actors.background(store=url, carry=[NAME]) as scheduler, request("thread"):
        assert scheduler.submit(carried.see).result() == "thread"


@pytest.mark.parametrize(
    ("carry", "cause"),
    [
        (NAME, "a list"),
        (["os:sep"], "ContextVar"),
        (["nowhere:x"], "cannot import"),
        ([request_id, ContextVar("request_id")], "two variables"),
    ],
)
def test_a_bad_option_is_named(carry, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        actors.open_scheduler(carry=carry)
