"""What a node cannot start, or need not start yet, costs it nothing however much there is."""

import importlib
import random

import psycopg
import pytest

import actors
from actors import Every, Group, Once, Retry, TaskSpec
from tests.scheduler.helpers import DAY, at, hang, noop, work
from tests.stores.databases import Reads, execute
from tests.stores.helpers import eventually
from tests.stores.test_missing_code import SOURCE

IDS = [f"{number:03}" for number in range(160)]
MANY = 3000


async def test_two_nodes_run_each_task_once_and_about_half_each(lab):
    async with (
        lab.open(concurrency=4, standby=True, node="one") as one,
        lab.open(concurrency=4, standby=True, node="two") as two,
    ):
        await one.add_many(TaskSpec(work, Once(), id=each, data={"seconds": 0.1}) for each in IDS)
        await one.activate()
        await two.activate()
        await lab.event("succeeded", count=len(IDS))
        nodes = [run.node for run in await one.history(limit=None)]
    assert sorted(lab.ids("started")) == IDS
    assert 60 <= nodes.count("one") <= 100


async def test_a_node_in_standby_changes_nothing_about_the_order(lab):
    priorities = dict(zip(IDS, random.Random(1).choices(range(3), k=len(IDS)), strict=True))
    async with lab.open(standby=True), lab.open(concurrency=1) as scheduler:
        await scheduler.add_many(
            TaskSpec(noop, Once(), id=each, priority=priorities[each]) for each in IDS
        )
        await lab.event("succeeded", count=len(IDS))
    assert lab.ids("started") == sorted(IDS, key=lambda each: -priorities[each])


STUCK = {
    "no code": lambda shop: {"task": shop.work},
    "no error class": lambda shop: {"task": noop, "retry": Retry(1, on=shop.Refusal)},
    "a full group": lambda shop: {"task": hang, "group": "full"},
    "a paused group": lambda shop: {"task": noop, "group": "paused"},
}


@pytest.mark.parametrize("stuck", STUCK.values(), ids=STUCK)
async def test_due_tasks_that_cannot_start_are_not_read(lab, deploy, monkeypatch, stuck):
    deploy(SOURCE)
    options = stuck(importlib.import_module("shop")) | {"schedule": Once(at(0)), "priority": 9}
    with actors.connect(lab.store) as client:
        client.pause_group("paused")
        client.add_many(TaskSpec(**options) for _ in range(MANY))
    deploy(None)
    reads = Reads(monkeypatch)
    async with lab.open(groups=[Group("full", concurrency=1)], grace=0) as scheduler:
        await scheduler.add(noop, Every(1), id="other")
        await lab.until(10.5)
    assert lab.starts("other") == list(range(1, 11))
    assert reads.rows < MANY / 4


async def test_the_data_of_tasks_that_are_not_due_is_not_read(lab, monkeypatch):
    size, later = 200_000, Once(at(30 * DAY))
    with actors.connect(lab.store) as client:
        client.add_many(TaskSpec(work, later, data={"seconds": "x" * size}) for _ in range(20))
    reads = Reads(monkeypatch)
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(1))
        await lab.until(5.5)
        assert len(scheduler.tree().children) > 1
    assert lab.starts() == [1, 2, 3, 4, 5]
    assert 0 < reads.characters < size


@pytest.mark.real_time
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_an_open_snapshot_does_not_make_each_claim_pass_over_ended_jobs(lab, url):
    """While a snapshot is open, the server keeps the index entries of the jobs that have ended."""

    def has_hung_up():  # A connection reports its statistics at the latest when it ends.
        return not execute(url, "SELECT 1 FROM pg_stat_activity WHERE application_name = 'drain'")

    def entries_read():
        own = "pg_stat_user_indexes WHERE schemaname = current_schema()"
        return execute(url, f"SELECT coalesce(sum(idx_tup_read), 0) FROM {own}")[0][0]

    async def entries_per_run(count):
        before, ended = entries_read(), len(lab.of("succeeded"))
        async with lab.open(store=f"{url}&application_name=drain", concurrency=10) as scheduler:
            await scheduler.wait(
                (await scheduler.add_many(TaskSpec(noop, Once()) for _ in range(count)))[-1]
            )
        assert len(lab.of("succeeded")) == ended + count
        await eventually(has_hung_up)
        return (entries_read() - before) / count

    await entries_per_run(1)
    execute(url, "VACUUM ANALYZE")  # The plans will be made for tables that are all but empty.
    with psycopg.connect(url) as dump:
        dump.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        # Were each claim to begin at the head of the queue, a run would read 500 on average.
        assert 0 < await entries_per_run(10_000) < 60
