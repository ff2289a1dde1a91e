"""A task whose code is gone is kept as `missing`, harms no other, and runs once it is back."""

import importlib

import pytest

import actors
from actors import Command, Every, Once, Retry, TaskSpec
from actors._engine import local_code
from tests.scheduler.helpers import fail, logged, noop, status, task_ids

SOURCE = """
import attrs
from tests.stores import helpers

async def work(): pass
async def page(task_id, error): pass
class Refusal(Exception): pass

@attrs.frozen
class Beat(helpers.Beat): pass
"""


@pytest.fixture(autouse=True)
def first_release(deploy):
    deploy(SOURCE)


BROKEN = {
    "no module": None,
    "no name": "",
    "syntax error": "def",
    "exits": "raise SystemExit(3)",
    "no task": "work = 5",
}


@pytest.mark.parametrize("source", BROKEN.values(), ids=BROKEN)
async def test_it_waits_for_its_code(lab, deploy, caplog, source):
    async with lab.open() as scheduler:
        await scheduler.add("shop:work", Every(10), id="repeating", priority=1)
        await scheduler.add("shop:work", Once(after=5), id="one-shot", priority=1)
        await scheduler.add(noop, Every(10))
    deploy(source)
    async with lab.open(concurrency=1) as scheduler:
        await lab.until(35)
        assert await task_ids(scheduler, status="missing") == ["one-shot", "repeating"]
        assert (await scheduler.stats()).tasks["missing"] == 2
    assert lab.ids("started") == ["noop"] * 3
    assert len(logged(caplog, "shop:work cannot run")) == 1
    deploy(SOURCE)
    async with lab.open():
        await lab.until(45)
    assert (lab.starts("one-shot"), lab.dues("succeeded", "repeating")) == ([35], [30, 40])


@pytest.mark.parametrize(
    ("task", "part"), [(noop, "schedule"), (noop, "retry"), (Command("true"), "schedule")]
)
async def test_a_class_that_one_task_names_is_missing_for_it_alone(lab, deploy, task, part):
    shop = importlib.import_module("shop")
    needs = {"schedule": shop.Beat(10), "retry": Retry(1, on=shop.Refusal)}
    async with lab.open() as scheduler:
        await scheduler.add(task, **{"schedule": Every(10), part: needs[part]}, id="needy")
        await scheduler.add(noop, Every(11), id="same code")
    deploy(None)
    async with lab.open(tasks=[]) as scheduler:
        await lab.until(25)
        await scheduler.pause("needy")  # writing the row must not lose what cannot be read
        await scheduler.resume("needy")
        assert await task_ids(scheduler, status="missing") == ["needy"]
    assert lab.ids("started") == ["same code"] * 2
    deploy(SOURCE)
    async with lab.open(tasks=[]):
        await lab.until(31)
    assert lab.starts("needy")[-1] == 30


async def test_an_alert_without_code_waits_and_its_task_runs(lab, deploy):
    async with lab.open() as scheduler:
        await scheduler.add(fail, Once(after=5), on_give_up="shop:page")
    deploy(None)
    async with lab.open() as scheduler:
        await lab.until(6)
        [alert] = await task_ids(scheduler, status="missing")
    deploy(SOURCE)
    async with lab.open() as scheduler:
        assert (await scheduler.wait(alert)).outcome == "succeeded"


async def test_a_missing_task_is_never_pruned_and_can_be_replaced(lab):
    with actors.connect(lab.store) as client:
        client.add_many([TaskSpec("gone:work", Once(lab.clock.now()), id="job")])
    async with lab.open(keep=1) as scheduler:
        await lab.until(100)
        assert await status(scheduler, "job") == "missing"
        await scheduler.add(noop, Once(), id="job")
        await lab.until(100.5)
        assert await status(scheduler, "job") == "done"


@pytest.mark.real_time
async def test_a_running_scheduler_finds_code_that_comes_later(lab, deploy, monkeypatch):
    monkeypatch.setattr(local_code, "RETRY_AFTER", 0.1)
    deploy(None)
    with actors.connect(lab.store) as client:
        client.add("shop:work", Once(), id="job")
        async with lab.open(poll=0.02) as scheduler:
            assert await status(scheduler, "job") == "missing"
            deploy(SOURCE)
            await lab.event("succeeded", "job")


async def test_a_schedule_whose_module_goes_while_it_is_in_use_stops_nothing(lab, monkeypatch):
    async with lab.open() as scheduler:
        await scheduler.add(noop, importlib.import_module("shop").Beat(10), id="needy")
        await scheduler.add(noop, Every(11))
        await lab.until(15)
        monkeypatch.delattr("shop.Beat")
        await lab.until(35)
        assert await scheduler.health() is None
    assert lab.starts("noop") == [11, 22, 33]
