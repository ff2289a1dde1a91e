"""Limits that are counted in the store, and which groups a node runs."""

import anyio
import pytest

import actors
from actors import Every, Group, Limit, Once, Snooze, Task, TaskSpec
from tests.scheduler.helpers import at, hang, noop, steady, work

ONE = Limit("one", concurrency=1)
TENANT = Limit("tenant", concurrency=1, per="tenant")


async def serve(seconds=0, tenant="usual"):
    await anyio.sleep(seconds)


async def snoozes_once(ctx):
    await anyio.sleep(1)
    if ctx.attempt == 1:
        raise Snooze(100)


class Limited(Task):
    limit = [ONE]  # noqa: RUF012

    async def run(self, ctx):
        await anyio.sleep(1)


def job(task_id, limit=ONE, seconds=1, tenant="usual", **options):
    data = {"seconds": seconds, "tenant": tenant}
    return TaskSpec(serve, Once(), id=task_id, limit=limit, data=data, **options)


def started(lab):
    return dict(zip(lab.ids("started"), lab.starts(), strict=True))


async def test_held_back_tasks_start_in_the_usual_order_and_hold_no_token(lab):
    async with lab.open(concurrency=2) as scheduler:
        await scheduler.add_many(job(name, seconds=2) for name in "abc")
        await lab.until(0.5)
        await scheduler.add_many([job("urgent", priority=1, seconds=2), job("free", None)])
        await lab.until(1)
        info = await scheduler.get("b")
        assert (info.status, info.waiting_for, info.limit) == ("queued", "the limit 'one'", (ONE,))
        assert [each.id for each in await scheduler.tasks(status="queued")] == ["b", "c", "urgent"]
        assert (await scheduler.stats()).tasks["queued"] == 3
        await lab.until(20)
    assert started(lab) == {"a": 0, "free": 0.5, "urgent": 2, "b": 4, "c": 6}


async def test_each_value_of_per_has_its_own_count(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many(job(f"{t}{n}", TENANT, tenant=t) for t in "ab" for n in (1, 2))
        await scheduler.add(serve, Once(), id="default", limit=TENANT, data={"seconds": 5})
        await scheduler.add_many([job("usual", TENANT)])
        await lab.until(0.5)
        assert (await scheduler.get("a2")).waiting_for == """the limit 'tenant' for tenant=\"a\""""
        await lab.until(20)
        with pytest.raises(ValueError, match="per 'tenant', which the task's data lacks"):
            await scheduler.add(noop, Once(), limit=TENANT)
    assert started(lab) == {"a1": 0, "b1": 0, "default": 0, "a2": 1, "b2": 1, "usual": 5}


async def test_no_span_holds_more_starts_than_the_rate_and_most_of_it_is_used(lab):
    async with lab.open() as scheduler:
        await scheduler.add_many(job(f"t{n:02}", Limit("api", rate="5/10s"), 0) for n in range(30))
        await lab.until(100)
    starts = lab.starts()
    assert sorted(lab.ids("started")) == lab.ids("started")
    assert all(later - first > 10 for first, later in zip(starts, starts[5:], strict=False))
    assert len(starts) == 30
    assert starts[-1] <= 50 / 0.9


@pytest.mark.durable
async def test_a_rate_holds_across_a_restart_and_counts_retries(lab):
    options = {"limit": Limit("api", rate="2/m"), "retry": steady(3), "data": {"fails": 2}}
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), **options)
        await lab.until(5)
    async with lab.open():
        await lab.until(100)
    assert lab.starts()[:2] == [0, 1]
    assert 60 < lab.starts()[2] < 66


async def test_a_task_takes_all_its_limits_or_none(lab):
    other = Limit("other", concurrency=1)
    async with lab.open() as scheduler:
        both, reversed_ = job("both", [ONE, other]), job("reversed", [other, ONE])
        await scheduler.add_many([job("first", seconds=5), both, reversed_, job("passes", other)])
        await lab.until(20)
    assert started(lab) == {"first": 0, "passes": 0, "both": 5, "reversed": 6}


async def test_each_task_is_judged_by_its_own_numbers(lab):
    two = Limit("one", concurrency=2)
    async with lab.open() as scheduler:
        await scheduler.add_many(
            [job("long", seconds=9), job("strict"), job("a", two), job("b", two)]
        )
        await lab.until(20)
    assert started(lab) == {"long": 0, "a": 0, "b": 1, "strict": 9}


@pytest.mark.parametrize(
    "ending", ["failure", "snooze", "timeout", "cancel", "interrupt", "replaced", "added again"]
)
async def test_a_place_is_freed_however_its_run_ends(lab, ending):
    async with lab.open() as scheduler:
        task, options = {
            "failure": (work, {"data": {"seconds": 1, "fails": 1}, "retry": steady(1, 100)}),
            "snooze": (snoozes_once, {}),
            "timeout": (hang, {"timeout": 1}),
            "replaced": (work, {"data": {"seconds": 1}}),
        }.get(ending, (hang, {}))
        await scheduler.add(task, Once(), id="first", limit=ONE, **options)
        await scheduler.add_many([job("next")])
        await lab.until(0.5)
        if ending == "replaced":
            await scheduler.add(noop, Once(after=100), id="first")
        await lab.until(1)
        if ending in ("cancel", "interrupt", "added again"):
            await (scheduler.interrupt if ending == "interrupt" else scheduler.cancel)("first")
        if ending == "added again":
            await scheduler.add(noop, Once(after=100), id="first")
        await lab.until(10)
    assert started(lab) == {"first": 0, "next": 1}


@pytest.mark.durable
async def test_a_place_is_freed_at_shutdown(lab):
    async with lab.open(grace=0) as scheduler:
        await scheduler.add_many([job("a", seconds=5), job("b")])
        await lab.until(1)
    async with lab.open():
        await lab.until(20)
    assert (lab.ids("started"), lab.starts()) == (["a", "a", "b"], [0, 1, 6])


@pytest.mark.parametrize("how", ["cancel", "pause", "pause_group"])
async def test_the_queue_moves_on_past_tasks_that_can_no_longer_start(lab, how):
    async with lab.open() as scheduler:
        gone = [job(f"gone{n}", group="other") for n in range(10)]
        await scheduler.add_many([job("first"), *gone, job("last")])
        await lab.until(0.5)
        for spec in gone:
            await getattr(scheduler, how)("other" if how == "pause_group" else spec.options["id"])
        await lab.until(20)
        assert list(started(lab)) == ["first", "last"]
        assert started(lab)["last"] <= (5 if how == "pause_group" else 1)
        await scheduler.resume_group("other")
        await lab.until(40)
    assert len(started(lab)) == (12 if how == "pause_group" else 2)


async def test_a_woken_task_that_is_cancelled_before_it_has_a_token_strands_no_other(lab):
    async with lab.open(concurrency=2) as scheduler:
        await scheduler.add_many([job("first"), job("woken"), job("last"), job("x", None, 9)])
        await lab.until(0.5)
        await scheduler.add_many([job("y", None, 2, priority=1)])
        await lab.until(1.5)
        await scheduler.cancel("woken")
        await lab.until(20)
    assert started(lab) == {"first": 0, "x": 0, "y": 1, "last": 3}


async def test_a_limit_works_beside_a_groups_and_for_repeating_tasks(lab):
    async with lab.open(groups=[Group("g", concurrency=1)]) as scheduler:
        await scheduler.add(Limited, Every(10))
        await scheduler.add(
            serve, Once(at(9)), id="long", limit=ONE, group="g", data={"seconds": 15}
        )
        await lab.until(35)
    assert lab.starts("Limited") == [24, 30]
    assert lab.dues("skipped", "Limited") == [20]


async def test_a_busy_tenant_behind_a_shared_rate_does_not_hold_up_another(lab):
    limits = [Limit("api", rate="4/10s"), TENANT]
    async with lab.open() as scheduler:
        await scheduler.add_many(job(f"a{n:02}", limits, 30, "a") for n in range(40))
        await scheduler.add_many(job(f"b{n}", limits, 0.1, "b") for n in range(6))
        await lab.until(29)
    assert list(started(lab)) == ["a00", *(f"b{n}" for n in range(6))]


@pytest.mark.parametrize(
    "rate", ["100/m", " 100 / Minute ", "100/60s", "100/1min", "100/60 seconds"]
)
def test_rates_as_people_write_them(rate):
    assert Limit("a", rate=rate).rate == "".join(rate.lower().split())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"concurrency": 0},
        {"rate": 5},
        *({"rate": r} for r in ["5", "5/", "0/s", "5/3", "x/s", "5/M"]),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(options):
    with pytest.raises((TypeError, ValueError), match=r"rate|concurrency"):
        Limit("a", **options)


@pytest.mark.parametrize("routing", [{"only_groups": ["a"]}, {"except_groups": ["b", "default"]}])
async def test_a_node_runs_only_its_groups(lab, routing):
    async with lab.open(**routing) as scheduler:
        await scheduler.add_many(job(name, group=name[0]) for name in ("b", "a1", "a2"))
        await lab.until(10)
        info = await scheduler.get("b")
        assert (info.status, info.waiting_for) == ("queued", "a live node that runs the group 'b'")
    assert started(lab) == {"a1": 0, "a2": 1}
    if lab.store is not None:
        async with lab.open(only_groups=["b"]):
            await lab.until(20)
        assert started(lab)["b"] == 10


def test_groups_are_given_as_a_list():
    with pytest.raises(TypeError, match="list"):
        actors.open_scheduler(only_groups="mail")
