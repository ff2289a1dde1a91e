"""`cache_size` limits the idle tasks that the tree shows, and changes nothing that runs."""

import random

import pytest

from actors import Every, Group, Once, OnDemand, Task, TaskSpec
from tests.scheduler.helpers import Lab, actor, at, hang, noop, work

SIZE = 8


def in_memory(scheduler):
    return {task.name for group in actor(scheduler, "groups").children for task in group.children}


def timed(seconds, **options):
    return TaskSpec(noop, Once(at(seconds)), id=str(seconds), **options)


async def test_it_holds_the_soonest_and_refills_as_they_run_out(lab):
    async with lab.open(cache_size=SIZE) as scheduler:
        await scheduler.add_many(map(timed, range(100, 0, -1)))
        await lab.until(0.5)
        assert in_memory(scheduler) == {str(seconds) for seconds in range(1, SIZE + 1)}
        for seconds in range(1, 101):
            await lab.until(seconds + 0.5)
            assert len(in_memory(scheduler)) <= SIZE
    assert lab.starts() == list(range(1, 101))


async def test_adding_one_by_one_does_not_let_it_grow(lab):
    async with lab.open(cache_size=SIZE) as scheduler:
        for seconds in range(60, 0, -1):  # each is sooner than all before it
            await scheduler.add_many([timed(seconds)])
        await lab.until(0.5)
        assert len(in_memory(scheduler)) <= SIZE * 1.25
        await lab.until(61)
    assert lab.starts() == list(range(1, 61))


async def test_steering_works_on_both_sides_of_its_edge(lab):
    async with lab.open(cache_size=3) as scheduler:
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


@pytest.mark.parametrize("size", [1, SIZE])
@pytest.mark.parametrize("restart", [False, True])
async def test_priority_decides_among_all_that_is_due(lab, size, restart):
    priorities = random.Random(5).sample(range(60), 60)
    specs = [TaskSpec(noop, Once(at(5)), id=str(each), priority=each) for each in priorities]
    async with lab.open(cache_size=size, concurrency=1) as scheduler:
        await scheduler.add_many(specs)
        await lab.until(1 if restart else 6)
    await lab.until(10)
    async with lab.open(cache_size=size, concurrency=1):
        await lab.until(11)
    assert lab.ids("started") == [str(each) for each in range(59, -1, -1)]


async def test_an_urgent_task_overtakes_a_backlog_that_fills_it(lab):
    async with lab.open(cache_size=SIZE, concurrency=1) as scheduler:
        await scheduler.add_many(TaskSpec(work, Once(), data={"seconds": 1}) for _ in range(50))
        await scheduler.add_many([timed(20.5, priority=1), *map(timed, range(1, 20))])
        await lab.until(22)
        assert len(in_memory(scheduler)) <= 2 * SIZE
    assert lab.starts("20.5") == [21]


async def test_it_does_not_limit_concurrency(lab):
    async with lab.open(cache_size=2, concurrency=20) as scheduler:
        await scheduler.add_many(TaskSpec(work, Once(), data={"seconds": 1}) for _ in range(40))
        await lab.until(3)
    assert lab.starts() == [0] * 20 + [1] * 20


async def test_the_backlog_of_a_full_group_crowds_out_no_other_task(lab):
    async with lab.open(cache_size=2, groups=[Group("slow", concurrency=1)], grace=0) as scheduler:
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


async def test_a_task_past_its_edge_keeps_its_instance_and_gets_mail(lab):
    async with lab.open(cache_size=2) as scheduler:
        await scheduler.add(Tally, Every(50, immediately=True), id="repeating")
        await scheduler.add(Tally, OnDemand(), id="dormant")
        await scheduler.add_many(map(timed, range(1, 120, 4)))
        await lab.until(110)
        assert [await scheduler.ask(name, "runs?") for name in ("repeating", "dormant")] == [3, 0]


async def busy_minute(lab, seed, **options):
    luck = random.Random(seed)
    async with lab.open(concurrency=2, grace=0, **options) as scheduler:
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
async def test_an_overloaded_scheduler_runs_the_same_as_one_that_holds_all(lab, seed):
    cached = await busy_minute(lab, seed, cache_size=3)
    assert cached == await busy_minute(Lab(None), seed)
