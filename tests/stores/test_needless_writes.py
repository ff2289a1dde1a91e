"""Idle nodes write nothing but check-ins, and a group's pause is one row."""

import os

import pytest

import actors
from actors import Every, Once, Task, TaskSpec
from tests.scheduler.helpers import DAY, noop, task_ids
from tests.stores.databases import Writes
from tests.stores.test_sharing import nodes

RELEASE = """
from actors import Every, Task

class Job(Task):
    schedule = Every(100)
    {}

    async def run(self, ctx): pass
"""


@pytest.mark.parametrize(
    "change", ["priority = 5", "group = 'new'", "timeout = 9", "data = {'a': 1}"]
)
async def test_a_node_with_another_release_leaves_idle_tasks_alone(lab, url, deploy, change):
    deploy(RELEASE.format(""))
    async with lab.open() as scheduler:
        await scheduler.add_many(TaskSpec("shop:Job", id=str(number)) for number in range(5))
    writes = Writes(url)
    deploy(RELEASE.format(change))
    async with lab.open() as scheduler:
        await lab.until(50)
        await scheduler.tasks()
        await lab.until(99)
        assert writes.take() == []
        await lab.until(101)
    assert lab.times("succeeded") == [100] * 5
    assert writes.take()


class Disputed(Task):
    priority = os.getpid()  # as if each node had its own release

    async def run(self, ctx):
        pass


def test_two_nodes_that_disagree_on_a_class_do_not_take_turns_to_rewrite_it(url):
    with actors.connect(url) as client:
        client.add_many(TaskSpec(Disputed, Every(DAY), id=f"idle{number}") for number in range(5))
        writes = Writes(url)
        with nodes(url, 2):
            for _ in range(3):  # each change makes both nodes look at the store
                client.wait(client.add(noop, Once(), id="busy"))
    assert {name for _, name in writes.take()} == {"busy"}


async def test_pausing_and_resuming_a_group_writes_one_row_each(lab, url):
    async with lab.open() as scheduler:
        for schedule in (Once(), Once(after=100), Every(100)):
            await scheduler.add_many([TaskSpec(noop, schedule, id=str(schedule), group="mail")])
        await lab.until(1)
        writes = Writes(url)
        await scheduler.pause_group("mail")
        await lab.until(2)
        assert len(await task_ids(scheduler, status="paused")) == 2
        assert writes.take() == [("actors_groups", "mail")]
        await scheduler.resume_group("mail")
        await lab.until(3)
        assert writes.take() == [("actors_groups", "mail")]
        await lab.until(101)
    assert lab.starts() == [0, 100, 100]


async def test_nothing_is_written_while_the_times_of_a_paused_group_pass(lab, url):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(), id="finished")
        await scheduler.add(noop, Once(after=5), id="once")
        await scheduler.add(noop, Every(10), id="repeating")
        await lab.until(1)
        writes = Writes(url)
        await scheduler.pause_group("default")
        await lab.until(35)
        assert writes.take() == [("actors_groups", "default")]
        await scheduler.resume_group("default")
        await lab.until(41)
    assert "finished" not in [name for _, name in writes.take()]
    assert (lab.starts("once"), lab.starts("repeating")) == ([35], [40])
