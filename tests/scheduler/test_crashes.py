import anyio
import pytest

from actors import Every, Once, TaskSpec, TooManyRestarts
from actors.testing import crash
from tests.scheduler.helpers import actor, at, hang, noop, outcomes, steady, work
from tests.scheduler.test_lifespan import Connected
from tests.scheduler.test_mail import Clerk

PARTS = ["timer", "limiter", "store", "events", "leases", "plugins"]
ABOVE_A_RUN = ["groups", "default", "a"]


@pytest.mark.parametrize("part", PARTS)
async def test_a_crash_of_a_part_disturbs_nothing(lab, part):
    specs = [TaskSpec(work, Once(), id=str(n), priority=-n, data={"seconds": 10}) for n in range(4)]
    async with lab.open(concurrency=2) as scheduler:
        await scheduler.add_many([*specs, TaskSpec(noop, Once(after=30), id="later")])
        await lab.until(5)
        await crash(scheduler, part)
        await lab.until(40)
        assert [(n.name, n.restarts) for n in scheduler.tree().children if n.restarts] == [
            (part, 1)
        ]
        assert await outcomes(scheduler) == ["succeeded"] * 5
    assert lab.ids("started") == [*"0123", "later"]
    assert lab.starts() == [0, 0, 10, 10, 30]


@pytest.mark.parametrize("part", [*PARTS, "groups", "default"])
@pytest.mark.parametrize("passes", [0, 1, 3])
async def test_a_crash_while_runs_start_and_end_loses_nothing_and_leaks_no_token(lab, part, passes):
    options = {"data": {"fails": 1}, "retry": steady(1, 0)}
    async with lab.open(concurrency=2) as scheduler:
        ids = await scheduler.add_many([TaskSpec(work, Once(after=1), **options)] * 4)
        await lab.clock.sleep_until(at(1))  # `lab.until` would let those runs end first
        for _ in range(passes):
            await anyio.lowlevel.checkpoint()
        await crash(scheduler, part)
        await lab.until(10)
        successes = await scheduler.history(outcome="succeeded")
        await scheduler.add_many([TaskSpec(work, Once(), data={"seconds": 1})] * 3)
        await lab.until(20)
    assert sorted(run.task_id for run in successes) == sorted(ids)
    assert lab.starts()[-3:] == [10, 10, 11]
    assert lab.gauge.peak == 2


@pytest.mark.parametrize("part", ["timer", "limiter", "store"])
async def test_what_happens_while_a_part_is_down_takes_effect_when_it_is_back(lab, part):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="ends", data={"seconds": 1})
        await scheduler.add(noop, Once(after=1), id="falls due")
        await lab.until(0.98)
        for _ in range(4):
            await crash(scheduler, part)
        await scheduler.add(noop, Once(), id="is added")
        await lab.until(10)
        assert actor(scheduler, part).restarts == 4
    assert sorted(lab.ids("succeeded")) == ["ends", "falls due", "is added"]


async def remember_key(ctx):
    ctx.shared["notes"].append((ctx.key, ctx.failures))
    await anyio.sleep(10)


@pytest.mark.parametrize("name", ABOVE_A_RUN)
async def test_a_run_that_a_crash_cuts_off_runs_again_with_the_same_key(lab, name):
    async with lab.open() as scheduler:
        await scheduler.add(remember_key, Once(), id="a")
        await lab.until(1)
        await crash(scheduler, name)
        await scheduler.wait("a")
        assert await outcomes(scheduler) == ["cancelled", "succeeded"]
    assert lab.notes == [lab.notes[0]] * 2


@pytest.mark.parametrize("name", ABOVE_A_RUN)
async def test_without_rerun_it_is_given_up(lab, name):
    async with lab.open() as scheduler:
        await scheduler.add(hang, Once(), id="a", rerun=False)
        await lab.until(1)
        await crash(scheduler, name)
        await lab.until(10)
    assert lab.kinds("a") == ["started", "cancelled", "gave_up"]


async def test_the_crash_of_a_group_leaves_other_groups_alone(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="a", data={"seconds": 5})
        await scheduler.add(noop, Every(2), group="g")
        await lab.until(1)
        await crash(scheduler, "g")
        await lab.until(5.5)
    assert (lab.kinds("a"), lab.starts("noop")) == (["started", "succeeded"], [2, 4])


@pytest.mark.parametrize("name", ABOVE_A_RUN)
async def test_mail_outlives_a_crash(lab, name):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, Once(), id="a", data={"seconds": 5})
        await lab.until(1)
        await scheduler.tell("a", 1)
        await crash(scheduler, name)
        assert await scheduler.ask("a", 2) == [1, 2]


@pytest.mark.parametrize("name", ABOVE_A_RUN)
async def test_a_crash_rolls_back_and_closes_the_lifespan_before_the_next_run(lab, name):
    async with lab.open() as scheduler:
        await scheduler.add(Connected, Once(), id="a", data={"seconds": 5, "closing": 1})
        await lab.until(1)
        await crash(scheduler, name)
        await scheduler.wait("a")
    assert lab.notes == ["open", "tick", "rollback tick", "closed", "open", "tick", "closed"]


@pytest.mark.parametrize("part", ["timer", "limiter", "store", "events"])
async def test_a_crash_just_before_shutdown_leaves_runs_their_grace(lab, part):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="a", data={"seconds": 5})
        await lab.until(1)
        for _ in range(2):
            await crash(scheduler, part)
    assert (lab.kinds("a"), lab.now) == (["started", "succeeded"], 5)


@pytest.mark.parametrize("part", ["timer", "limiter", "store"])
async def test_past_its_restart_budget_the_root_raises_to_the_host(lab, part):
    async def program():
        async with lab.open() as scheduler:
            await scheduler.add(noop, Every(1))
            for _ in range(100):
                await crash(scheduler, part)

    with pytest.raises(TooManyRestarts, match=part) as caught:
        await program()
    assert "crashed by a test" in str(caught.value.__cause__)


async def test_an_unknown_name_cannot_be_crashed(lab):
    async with lab.open() as scheduler:
        with pytest.raises(ValueError, match="'timmer'"):
            await crash(scheduler, "timmer")
