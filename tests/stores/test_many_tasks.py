"""Among many stored tasks, each starts at its time and in the order of priority."""

import random

import pytest

from actors import Every, Group, Once, OnDemand, Task, TaskSpec
from tests.scheduler.helpers import Lab, at, hang, noop, work


def timed(seconds, **options):
    return TaskSpec(noop, Once(at(seconds)), id=str(seconds), **options)


async def test_tasks_that_are_added_latest_first_start_on_time(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many(map(timed, range(100, 0, -1)))
        await lab.until(101)
    assert lab.starts() == list(range(1, 101))


async def test_each_sooner_task_brings_the_next_start_forward(lab):
    async with lab.open() as scheduler:
        for seconds in range(60, 0, -1):  # each is sooner than all before it
            await scheduler.add_many([timed(seconds)])
        await lab.until(61)
    assert lab.starts() == list(range(1, 61))


async def test_steering_works_on_near_and_far_tasks(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many(map(timed, range(10, 101, 10)))
        await scheduler.cancel("10")
        await scheduler.cancel("90")
        await scheduler.reschedule("20", Once(at(95)))
        await scheduler.reschedule("100", Once(at(5)))
        await scheduler.pause("30")
        await scheduler.pause("80")
        await scheduler.run_now("70")
        await lab.until(200)
    assert lab.ids("started") == ["70", "100", "40", "50", "60", "70", "20"]
    assert lab.starts() == [0, 5, 40, 50, 60, 70, 95]


@pytest.mark.parametrize("restart", [False, True])
async def test_priority_decides_among_all_that_is_due(lab, restart):
    priorities = random.Random(5).sample(range(60), 60)
    specs = [TaskSpec(noop, Once(at(5)), id=str(each), priority=each) for each in priorities]
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add_many(specs)
        await lab.until(1 if restart else 6)
    await lab.until(10)
    async with lab.open(concurrency=1):
        await lab.until(11)
    assert lab.ids("started") == [str(each) for each in range(59, -1, -1)]


async def test_an_urgent_task_overtakes_a_backlog(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add_many(TaskSpec(work, Once(), data={"seconds": 1}) for _ in range(50))
        await scheduler.add_many([timed(20.5, priority=1), *map(timed, range(1, 20))])
        await lab.until(22)
    assert lab.starts("20.5") == [21]


async def test_a_backlog_uses_all_the_concurrency(lab):
    async with lab.open(concurrency=20) as scheduler:
        await scheduler.add_many(TaskSpec(work, Once(), data={"seconds": 1}) for _ in range(40))
        await lab.until(3)
    assert lab.starts() == [0] * 20 + [1] * 20


async def test_the_backlog_of_a_full_group_crowds_out_no_other_task(lab):
    async with lab.open(groups=[Group("slow", concurrency=1)], grace=0) as scheduler:
        await scheduler.add_many(
            TaskSpec(hang, Once(), group="slow", priority=9) for _ in range(99)
        )
        await scheduler.add(noop, Every(10))
        await lab.until(35)
    assert lab.starts("noop") == [10, 20, 30]


class Tally(Task):
    runs = 0

    async def run(self, ctx):
        self.runs += 1

    async def receive(self, message):
        return self.runs


async def test_a_task_behind_many_others_keeps_its_instance_and_gets_mail(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Tally, Every(50, immediately=True), id="repeating")
        await scheduler.add(Tally, OnDemand(), id="dormant")
        await scheduler.add_many(map(timed, range(1, 120, 4)))
        await lab.until(110)
        assert [await scheduler.ask(name, "runs?") for name in ("repeating", "dormant")] == [3, 0]


async def busy_minute(lab, seed):
    luck = random.Random(seed)
    async with lab.open(concurrency=2, grace=0) as scheduler:
        for number in range(40):
            # No two instants are the same, so that there is one right order.
            first = at(luck.uniform(1, 30))
            await scheduler.add(
                work,
                luck.choice([Once(first), Every(luck.uniform(5, 20), start=first)]),
                id=str(number),
                data={"seconds": luck.uniform(0, 3)},
                priority=luck.randrange(3),
                overlap=luck.choice(["skip", "queue", "allow"]),
            )
        await lab.until(60)
    return [(event.task_id, event.scheduled_for) for event in lab.of("started")]


@pytest.mark.parametrize("seed", range(3))
async def test_an_overloaded_scheduler_runs_the_same_as_one_in_memory(lab, seed):
    assert await busy_minute(lab, seed) == await busy_minute(Lab(None), seed)
