"""One unreadable row stops only its own task."""

import contextlib
import sqlite3

import pytest

from actors import Every, Once, TaskSpec
from tests.scheduler.helpers import DAY, logged, noop, outcomes, status, task_ids
from tests.stores.formats.sample import keep_values
from tests.stores.helpers import sql, sqlite_only

pytestmark = sqlite_only

RUBBISH = ["'rubbish'", "x'00ff'", "CAST(x'c3ff' AS TEXT)", "'[]'", "'{}'", "-1", "9e99"]
CONTENT = ["definition", "schedule"]
SPECS = [TaskSpec(keep_values, Every(10)), TaskSpec(keep_values, Every(10), id="healthy")]


def columns(path, table):
    return [name for (name,) in sql(path, "SELECT name FROM pragma_table_info(?)", table)]


def apply_to_namesakes(path, table, changes):
    """Make each change to the row of the task that has the change as its id."""
    key = columns(path, table)[0]
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        for change in changes:
            connection.execute(f"UPDATE {table} SET {change} WHERE {key} = ?", [change])


async def damage(lab, path, change, tasks=SPECS):
    async with lab.open(tasks=tasks):
        await lab.until(15)
    sql(path, f"UPDATE actors_tasks SET {change} WHERE id = 'keep_values'")
    lab.events.clear()


@pytest.mark.parametrize("bad", ["CAST(x'c3ff' AS TEXT)", "x'c3ff'"])
async def test_a_due_task_whose_id_is_not_text_holds_no_token(lab, path, caplog, bad):
    await damage(lab, path, f"id = {bad}", [TaskSpec(keep_values, Every(10), priority=9), SPECS[1]])
    async with lab.open(concurrency=1) as scheduler:
        await lab.until(35)
        assert await scheduler.health() is None
    assert lab.ids("started") == ["healthy"] * 2
    assert len(logged(caplog, "its id is damaged")) == 1


@pytest.mark.parametrize("bad", ["CAST(x'c3ff' AS TEXT)", "x'c3ff'"])
@pytest.mark.parametrize("place", ["actors_tasks SET id", "actors_jobs SET task_id"])
@pytest.mark.parametrize("options", [{}, {"priority": 9}, {"max_late": "1h"}], ids=str)
async def test_a_job_that_has_lost_its_task_holds_no_token(lab, path, caplog, bad, place, options):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Once(after=1), id="damaged", **options)
        await scheduler.add(noop, Once(after=1), id="healthy", **options)
    sql(path, f"UPDATE {place} = {bad} WHERE {place.split()[-1]} = 'damaged'")
    for until in (100, 200):
        async with lab.open(concurrency=1) as scheduler:
            await lab.until(until)
            assert await scheduler.health() is None
    assert (lab.ids("started"), lab.starts()) == (["healthy"], [1])
    assert len(logged(caplog, "its id is damaged")) == 1


async def test_rubbish_in_any_column_of_a_task_harms_no_other(lab, path):
    async with lab.open(standby=True) as scheduler:
        changes = [f"{name} = {bad}" for name in columns(path, "actors_tasks") for bad in RUBBISH]
        await scheduler.add_many(
            TaskSpec(keep_values, Every(10), id=name) for name in ["healthy", *changes]
        )
    apply_to_namesakes(path, "actors_tasks", changes)
    async with lab.open(concurrency=50) as scheduler:
        await lab.until(25)
        await scheduler.pause_group("default")
        await scheduler.resume_group("default")
        await lab.until(35)
        assert "healthy" in await task_ids(scheduler)
        assert (await scheduler.stats()).runs["succeeded"] >= 3
        assert await scheduler.health() is None
    assert lab.times("succeeded", "healthy") == [10, 20, 30]


@pytest.mark.parametrize("options", [{}, {"priority": 9}, {"max_late": "1h"}], ids=str)
@pytest.mark.parametrize("table", ["actors_tasks", "actors_jobs"])
async def test_rubbish_in_any_column_of_a_one_shot_harms_no_other(lab, path, table, options):
    async with lab.open(standby=True) as scheduler:
        changes = [f"{name} = {bad}" for name in columns(path, table) for bad in RUBBISH]
        await scheduler.add_many(
            TaskSpec(noop, Once(after=10), id=name, **options) for name in [*changes, "healthy"]
        )
    apply_to_namesakes(path, table, changes)
    async with lab.open(concurrency=50) as scheduler:
        await lab.until(15)
        assert "healthy" in await task_ids(scheduler, limit=None)
        assert await scheduler.health() is None
    assert lab.times("succeeded", "healthy") == [10]


@pytest.mark.parametrize("bad", RUBBISH)
@pytest.mark.parametrize("options", [{}, {"max_late": "1h"}], ids=str)
async def test_a_job_with_no_priority_runs_though_its_ranking_is_damaged(lab, path, bad, options):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Once(after=1), id="damaged", **options)
    sql(path, f"UPDATE actors_jobs SET ranking = {bad}")
    async with lab.open():
        await lab.until(5)
    assert lab.ids("succeeded") == ["damaged"]


@pytest.mark.parametrize("column", CONTENT)
async def test_an_unreadable_task_is_missing_and_stays_so_when_steered(lab, path, column, caplog):
    await damage(lab, path, f"{column} = 'rubbish'")
    for until in (25, 35):
        async with lab.open() as scheduler:
            await lab.until(until)
            assert await task_ids(scheduler, status="missing") == ["keep_values"]
            await scheduler.pause("keep_values")
            await scheduler.resume("keep_values")
    assert lab.ids("started") == ["healthy"] * 2
    assert len(logged(caplog, "'keep_values' cannot run")) == 2  # once for each start-up


@pytest.mark.parametrize("column", CONTENT)
async def test_an_unreadable_task_can_be_removed(lab, path, column):
    await damage(lab, path, f"{column} = 'rubbish'")
    async with lab.open() as scheduler:
        assert await scheduler.cancel("keep_values")
        assert await task_ids(scheduler) == ["healthy"]
    await lab.until(8 * DAY)  # The row of a cancelled task goes with its history.
    async with lab.open():
        await lab.until(8 * DAY + 1)
    assert sql(path, "SELECT id FROM actors_tasks") == [("healthy",)]


@pytest.mark.parametrize("column", [*CONTENT, "added", "anchor", "wake_at", "route", "queue"])
async def test_declaring_it_again_mends_it_and_keeps_its_state(lab, path, column):
    await damage(lab, path, f"{column} = 'rubbish'")
    async with lab.open(tasks=SPECS) as scheduler:
        await lab.until(26)
        assert (await scheduler.get("keep_values")).state["runs"] == 2
        assert await status(scheduler, "keep_values") == "waiting"


async def test_a_task_whose_next_time_is_damaged_catches_up_once_and_goes_on(lab, path):
    await damage(lab, path, "next_at = 'rubbish'")
    async with lab.open(tasks=SPECS) as scheduler:
        await lab.until(36)
        assert (await scheduler.get("keep_values")).state["runs"] == 4
    assert lab.times("succeeded", "keep_values") == [15, 20, 30]


async def test_mending_a_definition_does_not_run_a_finished_task_again(lab, path):
    tasks = [TaskSpec(noop, Once())]
    async with lab.open(tasks=tasks):
        await lab.until(1)
    sql(path, "UPDATE actors_tasks SET definition = 'rubbish'")
    async with lab.open(tasks=tasks) as scheduler:
        await lab.until(2)
        assert await status(scheduler, "noop") == "done"
    assert lab.starts() == [0]


@pytest.mark.parametrize("column", ["data", "state"])
async def test_unreadable_values_fail_the_run_that_needs_them(lab, path, column):
    await damage(lab, path, f"{column} = 'rubbish'")
    async with lab.open() as scheduler:
        assert "is damaged" in (await scheduler.wait("keep_values")).error


@pytest.mark.parametrize("bad", RUBBISH[:2])
async def test_rubbish_in_the_history_hides_no_other_run(lab, path, bad):
    async with lab.open() as scheduler:
        names = columns(path, "actors_attempts")[1:]
        await scheduler.add_many(TaskSpec(noop, Once(), id=name) for name in ["healthy", *names])
        await lab.until(1)
        for name in names:
            sql(path, f"UPDATE actors_attempts SET {name} = {bad} WHERE task_id = ?", name)
        assert "healthy" in [run.task_id for run in await scheduler.history()]
        assert (await scheduler.activity(lab.clock.now().replace(second=0), 60))[0].runs
    async with lab.open(keep=1) as scheduler:
        await scheduler.add(noop, Once(after=5), id="later")
        await lab.until(6.5)
        assert await outcomes(scheduler, "later") == ["succeeded"]
        assert await scheduler.health() is None


@pytest.mark.parametrize("bad", RUBBISH[:2])
async def test_rubbish_among_the_nodes_keeps_no_scheduler_from_working(lab, path, bad):
    async with lab.open(node="healthy"):
        names = columns(path, "actors_nodes")
        for name in names:
            copy = [bad if each == name else each for each in names]
            copy[0] = bad if name == "identity" else repr(name)
            sql(
                path, f"INSERT INTO actors_nodes SELECT {', '.join(copy)} FROM actors_nodes LIMIT 1"
            )
    async with lab.open(node="new") as scheduler:
        assert "new" in [node.name for node in await scheduler.nodes()]
        assert (await scheduler.wait(await scheduler.add(noop, Once()))).outcome == "succeeded"
