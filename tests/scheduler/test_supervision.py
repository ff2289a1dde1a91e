import anyio
import pytest

from actors import Every, Group, Once, OnDemand, Task, TaskSpec
from tests.scheduler.helpers import (
    Boom,
    actor,
    alert,
    fail,
    noop,
    outcomes,
    status,
    steady,
    task_ids,
    work,
)


class Member(Task):
    """Replies with the count of the messages that this instance has had."""

    schedule = OnDemand()
    group = "g"
    letters = 0

    async def run(self, ctx):
        raise Boom

    async def receive(self, message):
        self.letters += 1
        return self.letters


# Not in the order of the alphabet, which must not stand in for the order of adding.
MEMBERS = [TaskSpec(Member, id=name) for name in ("older", "culprit", "added later")]
COVERED = {
    "one_for_one": ["culprit"],
    "one_for_all": ["added later", "culprit", "older"],
    "rest_for_one": ["added later", "culprit"],
}


@pytest.mark.parametrize("strategy", COVERED)
async def test_the_strategy_says_whose_instances_are_replaced(lab, strategy):
    async with lab.open(groups=[Group("g", strategy=strategy)]) as scheduler:
        ids = await scheduler.add_many([*MEMBERS, TaskSpec(Member, id="outside", group="h")])
        for task_id in ids:
            await scheduler.ask(task_id, None)
        await scheduler.run_now("culprit")
        await lab.until(1)
        new = [task_id for task_id in sorted(ids) if await scheduler.ask(task_id, None) == 1]
        group = actor(scheduler, "groups", "g")
    assert new == sorted(lab.ids("restarted")) == COVERED[strategy]
    assert sorted(child.name for child in group.children if child.restarts == 1) == new
    assert group.restarts == 0


async def outlast_one_failure(ctx):
    ctx.shared["notes"].append((ctx.key, ctx.failures))
    await anyio.sleep(10)
    if ctx.attempt == 2:
        raise Boom


@pytest.mark.parametrize("rerun", [True, False])
async def test_a_siblings_run_is_run_again_and_spends_no_retry(lab, rerun):
    async with lab.open(groups=[Group("default", strategy="one_for_all")]) as scheduler:
        await scheduler.add(fail, Once(after=3))
        await scheduler.add(outlast_one_failure, Once(), id="a", retry=steady(1), rerun=rerun)
        await scheduler.wait("a")
        assert await outcomes(scheduler, "a") == ["cancelled", "failed", "succeeded"]
    assert lab.starts("a") == [0, 3, 14]
    assert lab.notes == [(lab.notes[0][0], failures) for failures in (0, 0, 1)]


async def test_rest_for_one_leaves_the_run_of_an_older_task_alone(lab):
    async with lab.open(groups=[Group("default", strategy="rest_for_one")]) as scheduler:
        await scheduler.add(work, Once(), id="older", data={"seconds": 10})
        await scheduler.add(fail, Once(after=3))
        await scheduler.add(work, Once(), id="younger", data={"seconds": 10})
        await lab.until(20)
    assert (lab.starts("older"), lab.starts("younger")) == ([0], [0, 3])


@pytest.mark.parametrize("strategy", COVERED)
async def test_too_many_failures_suspend_the_tasks_that_the_strategy_covers(lab, strategy):
    async with lab.open(groups=[Group("g", strategy=strategy, max_restarts=2)]) as scheduler:
        await scheduler.add_many([*MEMBERS, TaskSpec(noop, Every(10))])
        await scheduler.add(Member, id="culprit", retry=steady(9))
        await scheduler.run_now("culprit")
        await lab.until(25)
        assert await task_ids(scheduler, status="suspended") == COVERED[strategy]
    assert sorted(lab.ids("suspended")) == COVERED[strategy]
    assert lab.starts("noop") == [10, 20]


async def test_a_suspension_holds_the_retries_and_resume_gives_a_fresh_start(lab):
    async with lab.open(groups=[Group("default", max_restarts=2)]) as scheduler:
        await scheduler.add(work, Once(), id="a", data={"fails": 5}, retry=steady(9))
        await lab.until(10)
        assert await status(scheduler, "a") == "suspended"
        await scheduler.resume("a")
        await scheduler.wait("a")
    assert lab.starts() == [0, 1, 2, 10, 11, 12]


async def test_failures_outside_the_window_do_not_count(lab):
    async with lab.open(groups=[Group("default", max_restarts=2, within="15s")]) as scheduler:
        await scheduler.add(fail, Every(10), id="seldom")
        await scheduler.add(fail, Every(5), id="often")
        await lab.until(95)
    assert lab.ids("suspended") == ["often"]
    assert (len(lab.starts("seldom")), lab.starts("often")) == (9, [5, 10, 15])


@pytest.mark.parametrize(("strategy", "suspended"), [("one_for_one", 0), ("one_for_all", 3)])
async def test_failures_are_counted_per_task_only_under_one_for_one(lab, strategy, suspended):
    async with lab.open(groups=[Group("default", strategy=strategy, max_restarts=2)]) as scheduler:
        await scheduler.add_many([TaskSpec(fail, Every(100 + n), id=str(n)) for n in range(3)])
        await lab.until(150)
    assert len(lab.of("suspended")) == suspended


async def test_a_group_has_no_restart_limit_by_default(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(fail, Once(), retry=steady(50, 0)))
    assert (run.attempt, lab.of("suspended")) == (51, [])


@pytest.mark.parametrize("retry", [0, 5])
async def test_a_suspension_raises_one_alert(lab, retry):
    async with lab.open(groups=[Group("g", max_restarts=0)]) as scheduler:
        await scheduler.add(fail, Every(10), group="g", retry=retry, on_give_up=alert)
        await lab.until(60)
    ((task_id, error),) = lab.notes
    assert task_id == "fail"
    assert "it broke" in error


async def test_the_tree_shows_the_parts_the_groups_and_their_tasks(lab):
    async with lab.open(groups=[Group("listed")]) as scheduler:
        await scheduler.add(noop, Every(5), id="a", group="g")
        await scheduler.add(noop, Every(5), id="b", group="g")
        await scheduler.add(noop, Once(), id="finishes", group="g")
        await scheduler.add(noop, Every(5), id="b", group="listed")
        await scheduler.cancel(await scheduler.add(noop, Every(5), id="removed", group="g"))
        await lab.until(1)
        parts = {child.name: child for child in scheduler.tree().children}
    assert parts.keys() >= {"events", "store", "limiter", "groups", "timer"}
    assert {(part.restarts, part.mailbox) for part in parts.values()} == {(0, 0)}
    groups = {each.name: [task.name for task in each.children] for each in parts["groups"].children}
    assert groups == {"listed": ["b"], "g": ["a"]}


async def test_an_alert_is_not_suspended_with_the_group_that_it_reports_on(lab):
    group = Group("default", strategy="one_for_all", max_restarts=0)
    async with lab.open(groups=[group]) as scheduler:
        await scheduler.add(fail, Every(10), on_give_up=alert)
        await lab.until(15)
    assert [task_id for task_id, _ in lab.notes] == ["fail"]


async def test_failures_of_a_removed_task_do_not_count_against_its_namesake(lab):
    async with lab.open(groups=[Group("default", max_restarts=1)]) as scheduler:
        await scheduler.wait(await scheduler.add(fail, Once(), id="a"))
        await scheduler.cancel("a")
        await scheduler.add(work, Once(), id="a", data={"fails": 1}, retry=1)
        await lab.until(30)
        assert await status(scheduler, "a") == "done"
