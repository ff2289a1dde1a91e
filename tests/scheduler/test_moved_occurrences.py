"""An occurrence that has started keeps what it started with when its task is added again."""

import anyio
import pytest

from actors import Every, Group, Once, Task
from actors.testing import crash
from tests.scheduler.helpers import Boom, offset, status, steady, work


async def charge(ctx, amount):
    """The first attempt at the amount 10 takes two seconds, and fails."""
    ctx.shared["notes"].append((amount, offset(ctx.scheduler.now()), ctx.key))
    if (amount, ctx.attempt) == (10, 1):
        await anyio.sleep(2)
        raise Boom


class Charge(Task):
    async def run(self, ctx):
        assert self.data == ctx.data
        await charge(ctx, self.data["amount"])


async def refund(ctx, cents):
    ctx.shared["notes"].append((-cents, offset(ctx.scheduler.now()), ctx.key))


def charges(lab):
    """Amounts and times. All attempts at an amount have one key, which no other amount has."""
    pairs = {(amount, key) for amount, _, key in lab.notes}
    assert len(pairs) == len(dict(pairs)) == len({key for _, key in pairs})
    return [(amount, time) for amount, time, _ in lab.notes]


async def order(scheduler, amount, schedule, task=charge, **options):
    options = {"retry": steady(1), "data": {"amount": amount}} | options
    await scheduler.add(task, schedule, id="order", **options)


@pytest.mark.parametrize("task", [charge, Charge])
async def test_a_retry_has_the_old_data_and_the_new_data_runs_once_at_its_time(lab, task):
    async with lab.open() as scheduler:
        await order(scheduler, 10, Once(), task)
        await lab.until(1)
        await order(scheduler, 20, Once(after=5), task)
        await lab.until(20)
        assert await status(scheduler, "order") == "done"
    assert charges(lab) == [(10, 0), (10, 3), (20, 6)]


async def test_so_has_a_run_that_a_crash_cut_off(lab):
    async with lab.open() as scheduler:
        await order(scheduler, 10, Once())
        await lab.until(1)
        await order(scheduler, 20, Once(after=5))
        await crash(scheduler, "order")
        await lab.until(20)
    assert [amount for amount, _ in charges(lab)] == [10, 10, 20]
    assert lab.starts()[-1] == 6


@pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize(
    ("new", "amount"),
    [({}, 20), ({"task": refund, "data": {"cents": 5}}, -5)],
    ids=["data", "code"],
)
async def test_so_has_a_run_that_a_restart_cut_off(lab, new, amount):
    async with lab.open(grace=0) as scheduler:
        await order(scheduler, 10, Once())
        await lab.until(1)
        await order(scheduler, 20, Once(after=5), **new)
    async with lab.open():
        await lab.until(20)
    assert charges(lab) == [(10, 0), (10, 1), (amount, 6)]


async def test_a_retry_does_not_hold_up_the_new_occurrence(lab):
    async with lab.open() as scheduler:
        await order(scheduler, 10, Once(), retry=steady(1, 100))
        await lab.until(1)
        await order(scheduler, 20, Once(after=5), retry=steady(1, 100))
        await lab.until(200)
    assert charges(lab) == [(10, 0), (20, 6), (10, 102)]


async def test_of_several_moves_during_a_run_the_last_counts(lab):
    async with lab.open() as scheduler:
        await order(scheduler, 10, Once())
        await lab.until(1)
        await order(scheduler, 20, Once(after=5))
        await order(scheduler, 30, Once(after=7))
        await lab.until(20)
    assert charges(lab) == [(10, 0), (10, 3), (30, 8)]


async def test_a_moved_one_shot_keeps_its_code_too(lab):
    async with lab.open() as scheduler:
        await order(scheduler, 10, Once())
        await lab.until(1)
        await order(scheduler, None, Once(after=5), refund, data={"cents": 5})
        await lab.until(20)
    assert charges(lab) == [(10, 0), (10, 3), (-5, 6)]


@pytest.mark.parametrize("when", [11, 12.5], ids=["running", "retrying"])
async def test_a_repeating_task_has_its_new_data_from_the_next_occurrence_on(lab, when):
    async with lab.open() as scheduler:
        await order(scheduler, 10, Every(10))
        await lab.until(when)
        await order(scheduler, 20, Every(10))
        await lab.until(25)
    assert charges(lab) == [(10, 10), (10, 13), (20, 20)]


async def test_a_retry_counts_against_the_group_in_which_it_started(lab):
    async with lab.open(groups=[Group("old", concurrency=1)]) as scheduler:
        await order(scheduler, 10, Once(), group="old")
        await lab.until(1)
        await scheduler.add(work, Once(), group="old", data={"seconds": 10})
        await order(scheduler, 20, Once(after=30), group="new")
        await lab.until(40)
    assert charges(lab) == [(10, 0), (10, 12), (20, 31)]


async def test_the_new_occurrence_does_not_wait_for_the_old_group(lab):
    async with lab.open(groups=[Group("old", concurrency=1)]) as scheduler:
        await order(scheduler, 10, Once(), group="old")
        await lab.until(1)
        await scheduler.add(work, Once(), group="old", data={"seconds": 10})
        await order(scheduler, 20, Once(after=5), group="new")
        await lab.until(40)
    assert charges(lab) == [(10, 0), (20, 6), (10, 12)]
