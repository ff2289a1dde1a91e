"""Limits with backlogs behind them: who goes next, and what that costs."""

import pytest

from actors import Limit
from tests.scheduler.counting import counting_work
from tests.scheduler.test_limits import ONE, TENANT, job, started

pytestmark = pytest.mark.trio_only  # These rules are the store's, and the same on both loops.

BACKLOG = 12


@pytest.mark.parametrize("for_all", [None, Limit("all", concurrency=4)], ids=["tokens", "limit"])
async def test_a_sixth_tenant_does_not_wait_for_the_backlogs_of_five(memory_lab, for_all):
    lab, limits = memory_lab, [Limit("tenant", concurrency=2, per="tenant")]
    limits += [for_all] if for_all else []
    async with lab.open(concurrency=10 if for_all else 4) as scheduler:
        await scheduler.add_many(
            job(f"{tenant}{n}", limits, tenant=tenant) for tenant in "abcde" for n in range(BACKLOG)
        )
        await lab.until(0.5)
        await scheduler.add_many([job("sixth", limits, tenant="f")])
        await lab.until(2 * BACKLOG)
    order = lab.ids("started")
    assert len(order) == 5 * BACKLOG + 1
    assert order.index("sixth") <= 4 + 5
    assert {task_id[0] for task_id in order[:8]} >= set("abcde")


async def test_a_paused_group_does_not_slow_one_that_shares_its_limit(lab):
    async def drain(name):
        start = lab.now
        with counting_work(scheduler) as work:
            await scheduler.add_many(job(f"{name}{n}", group="live") for n in range(BACKLOG))
            await lab.until(start + BACKLOG + 1)
        assert lab.starts()[-BACKLOG:] == [start + n for n in range(BACKLOG)]
        return work

    async with lab.open() as scheduler:
        alone = await drain("alone")
        await scheduler.add_many(
            job(f"held{n}", group="held", priority=n % 3) for n in range(5 * BACKLOG)
        )
        await lab.until(lab.now + 0.5)
        await scheduler.pause_group("held")
        await lab.until(lab.now + 1.5)
        beside = await drain("beside")
        await scheduler.resume_group("held")
        await lab.until(lab.now + 2.5)
    assert beside.transactions < 1.3 * alone.transactions
    assert beside.steps <= 1.5 * alone.steps
    assert [task_id[:4] for task_id in lab.ids("started")[-3:]] == ["held"] * 3


@pytest.mark.parametrize("verb", ["cancel", "pause", "interrupt"])
@pytest.mark.parametrize("priority", [0, 1])
async def test_taking_out_a_waiter_under_two_limits_strands_no_other(lab, verb, priority):
    both = [TENANT, ONE]
    async with lab.open() as scheduler:
        await scheduler.add_many([job("a1", both, 1, "a"), job("b1", both, 5, "b", priority=-1)])
        await lab.until(1.5)
        await scheduler.add_many(
            [job("a2", both, 1, "a", priority=priority), job("a3", both, 1, "a")]
        )
        await lab.until(3)
        await getattr(scheduler, verb)("a2")
        await lab.until(60)
    assert started(lab) == {"a1": 0, "b1": 1, "a3": 6}


@pytest.mark.parametrize("verb", ["cancel", "pause", "interrupt", "pause_group"])
async def test_a_place_that_was_kept_for_a_waiter_is_free_once_that_is_taken_out(lab, verb):
    async with lab.open() as scheduler:
        await scheduler.add_many([job("long", ONE, 50), job("first", TENANT), job("next", TENANT)])
        await lab.until(0.5)
        await scheduler.add_many([job("urgent", [TENANT, ONE], priority=100, group="urgent")])
        await lab.until(3)
        await getattr(scheduler, verb)("urgent")
        await lab.until(60)
    assert started(lab).keys() == {"long", "first", "next"}
    assert started(lab)["next"] <= 3


async def test_a_job_for_which_a_place_is_kept_starts_when_its_other_limit_has_room(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many([job("long", ONE, 5), job("first", TENANT), job("next", TENANT)])
        await lab.until(0.5)
        await scheduler.add_many([job("urgent", [TENANT, ONE], priority=100)])
        await lab.until(60)
    assert started(lab) == {"long": 0, "first": 0, "urgent": 5, "next": 6}


async def test_many_urgent_jobs_that_wait_delay_no_job_under_another_limit(lab):
    async with lab.open(concurrency=3) as scheduler:
        await scheduler.add_many([job("long", ONE, 50), job("next", ONE)])
        await lab.until(0.5)
        await scheduler.add_many(job(f"t{n}", [TENANT, ONE], 1, n, priority=1) for n in range(40))
        await lab.until(1)
        await scheduler.add_many([job("other", Limit("other", concurrency=1))])
        await lab.until(10)
    assert started(lab) == {"long": 0, "other": 1}


KINDS = {"one": {"concurrency": 1}, "three": {"concurrency": 3}, "rate": {"rate": "1/2s"}}


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
async def test_a_high_priority_gets_the_next_places_of_two_busy_limits(memory_lab, first, second):
    lab, a, b = memory_lab, Limit("a", **KINDS[first]), Limit("b", **KINDS[second])
    async with lab.open() as scheduler:
        # The two limits never have room at the same time.
        await scheduler.add_many(job(f"a{n}", a, 2) for n in range(BACKLOG))
        await lab.until(1)
        await scheduler.add_many(job(f"b{n}", b, 2) for n in range(BACKLOG))
        await lab.until(2.5)
        await scheduler.add_many([job("urgent", [a, b], 2, priority=100)])
        await lab.until(3 * BACKLOG)
    # No place of a concurrency is left idle while a rate is spent, so there it waits for both.
    assert started(lab)["urgent"] <= (5 if first == "rate" != second else 4.2)
    assert len(lab.of("succeeded")) == 2 * BACKLOG + 1
