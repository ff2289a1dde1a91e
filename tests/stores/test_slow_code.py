"""A slow import or schedule leaves only its own task waiting, and holds no lock in the store."""

import threading
import types
from datetime import timedelta

import attrs
import pytest
import trio

import actors
from actors import Every, Once, Retry, Schedule, TaskSpec
from tests.scheduler.helpers import PATIENCE, noop, released

pytestmark = pytest.mark.real_time

gate = None


@pytest.fixture(autouse=True)
def new_gate():
    global gate
    gate = types.SimpleNamespace(
        armed=False, reached=threading.Event(), opened=threading.Event(), passed=False
    )


def wait_at_gate():
    if gate.armed:
        gate.reached.set()
        gate.opened.wait(PATIENCE)
        gate.passed = True


SOURCE = f"""
import attrs
import {__name__} as test

test.wait_at_gate()

async def work(): pass
async def page(task_id, error): pass
class Refusal(Exception): pass

@attrs.frozen
class Soon(test.Soon): pass
"""


@attrs.frozen
class Soon(Schedule):
    def next_after(self, instant):
        return instant + timedelta(seconds=0.05)


@attrs.frozen
class Slow(Soon):
    def next_after(self, instant):
        wait_at_gate()
        return super().next_after(instant)


async def assert_that_other_work_goes_on(lab, scheduler):
    assert await trio.to_thread.run_sync(gate.reached.wait, PATIENCE)
    await scheduler.add(noop, Every(0.02), id="other")
    await lab.event("succeeded", "other", count=3)
    with actors.connect(lab.store) as client:
        assert client.cancel("other")
    assert await scheduler.health() is None
    assert not gate.passed


NEEDS = {
    "task": lambda shop: TaskSpec(shop.work, Once(), id="slow"),
    "schedule": lambda shop: TaskSpec(noop, shop.Soon(), id="slow"),
    "retry": lambda shop: TaskSpec(noop, Once(), id="slow", retry=Retry(1, on=shop.Refusal)),
    "alert": lambda shop: TaskSpec(noop, Once(), id="slow", on_give_up=shop.page),
}


@pytest.mark.parametrize("part", NEEDS)
async def test_an_import_that_a_stored_task_needs(lab, deploy, part):
    deploy(SOURCE)
    with actors.connect(lab.store) as client:
        client.add_many([NEEDS[part](__import__("shop"))])
    deploy(SOURCE)
    gate.armed = True
    async with lab.open() as scheduler:
        with released(gate.opened):
            await assert_that_other_work_goes_on(lab, scheduler)
        await lab.event("succeeded", "slow")


async def test_an_import_that_add_needs(lab, deploy):
    deploy(SOURCE)
    gate.armed = True
    async with lab.open() as scheduler, trio.open_nursery() as nursery:
        with released(gate.opened):
            nursery.start_soon(scheduler.add, "shop:work", Once())
            await assert_that_other_work_goes_on(lab, scheduler)
        await lab.event("succeeded")


async def test_a_schedule_that_is_asked_for_its_next_time(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Slow(), id="slow")
        gate.armed = True
        with released(gate.opened):
            await scheduler.activate()
            await assert_that_other_work_goes_on(lab, scheduler)
        await lab.event("succeeded", "slow", count=2)


async def test_a_schedule_that_is_asked_for_its_first_time(lab):
    async with lab.open() as scheduler, trio.open_nursery() as nursery:
        await scheduler.add(noop, Once(after=100), id="slow")
        gate.armed = True
        with released(gate.opened):
            nursery.start_soon(scheduler.reschedule, "slow", Slow())
            await assert_that_other_work_goes_on(lab, scheduler)
        await lab.event("succeeded", "slow")
