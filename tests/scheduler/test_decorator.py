"""`@task`, which gives a function the options that a class has as attributes."""

import functools
import sys

import pytest

import actors
from actors import Every, Once, OnDemand, Task, connect
from tests.scheduler.helpers import Boom, Lab, steady


@actors.task(priority=7)
async def page(ctx, task_id, error):
    ctx.shared["notes"].append(error)


@actors.task(retry=steady(1), group="mail", priority=3, on_give_up=page)
async def send(ctx):
    """Send the mail."""
    raise Boom("no")


@actors.task(id="tick", schedule=Every(10), data={"word": "tock"})
async def tick(ctx, word):
    ctx.shared["notes"].append(word)


@actors.task
def double(number):
    return 2 * number


def test_the_function_stays_an_ordinary_one():
    def plain():
        pass

    assert double(21) == 42
    assert actors.task(retry=1)(plain) is plain


async def test_its_options_apply_and_add_overrides_them(lab):
    async with lab.open() as scheduler:
        await scheduler.add(send, Once(), id="send", priority=9)
        await lab.until(5)
        infos = {info.id.partition("-")[0]: info for info in await scheduler.tasks()}
    assert (infos["send"].group, infos["send"].priority) == ("mail", 9)
    assert infos["send"].description == "Send the mail."
    assert lab.starts("send") == [0, 1]
    assert (infos["page"].group, infos["page"].priority) == ("alerts", 7)
    assert lab.notes == ["Boom: no"]


async def test_one_with_a_schedule_can_be_declared(lab):
    async with lab.open(tasks=[tick]):
        await lab.until(25)
    assert lab.starts("tick") == [10, 20]
    assert lab.notes == ["tock", "tock"]


async def test_a_stored_task_follows_the_decorator_of_the_node_that_runs_it(url, monkeypatch):
    lab = Lab(url)
    async with lab.open() as scheduler:
        await scheduler.add(tick, group="given")

    @actors.task(schedule=Every(4), data={"word": "new"}, priority=5, group="other")
    async def deployed(ctx, word):
        ctx.shared["notes"].append(word)

    monkeypatch.setattr(sys.modules[__name__], "tick", deployed)
    async with lab.open() as scheduler:
        await lab.until(15)
        info = await scheduler.get("tick")
    assert (info.priority, info.group) == (5, "given")
    assert lab.starts("tick") == [10, 14]
    assert lab.notes == ["new", "new"]


async def test_a_task_that_was_added_by_name_gets_the_options(url):
    with connect(url) as client:
        client.add(f"{__name__}:send", OnDemand())
    async with Lab(url).open() as scheduler:
        assert (await scheduler.get("send")).group == "mail"


async def test_wrappers_and_partials_keep_the_options(memory_lab):
    @actors.task(priority=4)
    @functools.wraps(send)
    async def wrapped(ctx):
        pass

    async with memory_lab.open() as scheduler:
        for task_id, task in [("a", wrapped), ("b", functools.partial(send))]:
            await scheduler.add(task, OnDemand(), id=task_id)
        options = [(info.group, info.priority) for info in await scheduler.tasks()]
    assert options == [("mail", 4), ("mail", 3)]


@pytest.mark.parametrize(
    ("decorate", "message"),
    [
        (lambda: actors.task(priorty=1), "Did you mean 'priority'"),
        (lambda: actors.task(overlap="qeue"), "overlap must be one of"),
        (lambda: actors.task(if_exists="keep"), "'if_exists' is not an option of @task"),
        (lambda: actors.task(schedule="5m"), "schedule must be a schedule"),
        (lambda: actors.task(data=[1]), "data must be a dict"),
        (lambda: actors.task(id=""), "id must"),
        (lambda: actors.task(Every(5)), "takes its options by name"),
        (lambda: actors.task(retry=1)(object()), "under Django's @task"),
        (lambda: actors.task(Task), "is for functions"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(decorate, message):
    with pytest.raises((TypeError, ValueError), match=message):
        decorate()
