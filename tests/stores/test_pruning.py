"""What `keep` and `keep_failed` delete from the tables, and that they do so in small steps."""

import sqlite3

import pytest

from actors import Every, Once, TaskSpec
from actors._db.tables import CONTENT
from tests.scheduler.helpers import DAY, fail, noop, outcomes, status, steady, task_ids, work
from tests.stores.databases import execute
from tests.stores.helpers import sql, sqlite_only


def rows(path):
    return sql(
        path, "SELECT count(*) FROM actors_tasks UNION ALL SELECT count(*) FROM actors_attempts"
    )


async def spawn(ctx):
    ctx.then(noop)


@sqlite_only
async def test_rows_and_pages_level_off(lab, path):
    sizes = []
    async with lab.open(keep=50) as scheduler:
        await scheduler.add(spawn, Every(1))
        for seconds in (200.5, 400.5):
            await lab.until(seconds)
            [(tasks,), (runs,)] = rows(path)
            assert 50 <= tasks <= 57
            assert 100 <= runs <= 112
            sizes += sql(path, "PRAGMA page_count")[0]
    assert sizes[1] <= sizes[0] + 4


@sqlite_only
async def test_a_backlog_goes_in_small_steps(lab, path, monkeypatch):
    def connect_traced(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda text: text == "COMMIT" and left.append(rows(path)[0]))
        return connection

    async with lab.open(concurrency=500) as scheduler:
        await scheduler.add_many(TaskSpec(noop, Once()) for _ in range(1600))
        await scheduler.add(noop, Once(after="8d"), id="late")
        await lab.until(1)
    await lab.until(9 * DAY)
    left = []
    monkeypatch.setattr(sqlite3, "connect", connect_traced)
    async with lab.open() as scheduler:
        await lab.until(9 * DAY + 1)
    assert rows(path) == [(1,), (1,)]
    assert sorted({count for (count,) in left}) == [1, 101, 601, 1101, 1601]


@sqlite_only
async def test_what_start_up_would_add_again_stays_across_restarts(lab):
    for day in (1, 20, 40):
        async with lab.open(tasks=[TaskSpec(noop, Once(), id="declared")]) as scheduler:
            await scheduler.add(noop, Once(), id=f"day {day}")
            await lab.until(day * DAY)
            assert await task_ids(scheduler) == ["day 1"] * (day == 1) + ["declared"]
    assert lab.starts("declared") == [0]


def sizes(url):
    """The number of rows in each table that has any."""
    counts = " UNION ALL ".join(f"SELECT '{each}', count(*) FROM {each}" for each in CONTENT)
    return {table: count for table, count in execute(url, counts) if count}


async def assert_flat_and_then_emptied(lab, scheduler, per_second):
    for second in range(1, 9):
        await scheduler.add_many(TaskSpec(noop, Once(after=0.5)) for _ in range(per_second))
        await lab.until(second)
        assert max(sizes(lab.store).values()) <= 2 * per_second
    assert len(lab.of("succeeded")) == 8 * per_second
    await scheduler.add(noop, Once(after=3), id="last")  # A node prunes between its other work.
    await lab.until(11.5)
    assert await outcomes(scheduler, "last") == ["succeeded"]
    assert sizes(lab.store) == {"actors_tasks": 1, "actors_attempts": 1}


async def test_two_nodes_that_prune_side_by_side_leave_nothing_behind(lab):
    async with lab.open(keep=1, node="one") as one, lab.open(keep=1, node="two"):
        await assert_flat_and_then_emptied(lab, one, 300)


async def test_pruning_keeps_up_with_a_thousand_runs_at_once(lab):
    async with lab.open(keep=1, concurrency=1000) as scheduler:
        await assert_flat_and_then_emptied(lab, scheduler, 2000)


@pytest.mark.parametrize(
    ("options", "days"),
    [({}, 90), ({"keep": "120d"}, 120), ({"keep_failed": "20d"}, 20), ({"keep_failed": "2d"}, 2)],
    ids=["default", "longer keep", "given", "shorter than keep"],
)
async def test_what_was_given_up_stays_for_keep_failed(lab, options, days):
    async with lab.open(**options) as scheduler:
        await scheduler.add(work, Once(), id="job", data={"fails": 2}, retry=steady(1))
        await lab.until(days * DAY - 100)
    async with lab.open(**options) as scheduler:
        await lab.until(days * DAY - 99)
        job = await scheduler.get("job")
        assert (job.status, job.data) == ("failed", {"fails": 2})
        assert await outcomes(scheduler, "job") == ["failed"] * 2
    await lab.until(days * DAY + 100)
    async with lab.open(**options):
        await lab.until(days * DAY + 101)
    assert sizes(lab.store) == {}


async def test_a_job_can_be_repaired_after_keep_and_then_goes_by_keep(lab):
    async with lab.open(keep=10) as scheduler:
        await scheduler.add(work, Once(), id="job", data={"fails": 1})
        await scheduler.add(noop, Once(), id="done")
        await scheduler.add(fail, Once(), id="fail")
        await scheduler.add(noop, Every(1))
        await lab.until(30)
        assert await task_ids(scheduler) == ["fail", "job", "noop"]
        assert await scheduler.retry_now("job") is True
        await lab.until(31)
        assert await status(scheduler, "job") == "done"
        await lab.until(45)
        assert await task_ids(scheduler) == ["fail", "noop"]
