"""One unreadable row stops only its own task."""

import pytest

from actors import Every, Once, TaskSpec
from tests.scheduler.helpers import logged, noop, outcomes, status, task_ids
from tests.stores.formats.sample import keep_values
from tests.stores.helpers import sql, sqlite_only

pytestmark = sqlite_only

RUBBISH = ["'rubbish'", "x'00ff'", "CAST(x'c3ff' AS TEXT)", "'[]'", "'{}'", "-1", "9e99"]
CONTENT = ["definition", "schedule", "progress"]
SPECS = [TaskSpec(keep_values, Every(10)), TaskSpec(keep_values, Every(10), id="healthy")]


def columns(path, table):
    return [name for (name,) in sql(path, "SELECT name FROM pragma_table_info(?)", table)]


async def damage(lab, path, change, **options):
    async with lab.open(tasks=SPECS, **options):
        await lab.until(15)
    sql(path, f"UPDATE actors_tasks SET {change} WHERE id = 'keep_values'")
    lab.events.clear()


@pytest.mark.parametrize("bad", ["CAST(x'c3ff' AS TEXT)", "x'c3ff'"])
async def test_a_due_task_whose_id_is_not_text_holds_no_token(lab, path, caplog, bad):
    await damage(lab, path, f"priority = 9, id = {bad}")
    async with lab.open(concurrency=1) as scheduler:
        await lab.until(35)
        assert await scheduler.health() is None
    assert lab.ids("started") == ["healthy"] * 2
    assert logged(caplog, "its id is damaged")


@pytest.mark.parametrize("cache_size", [3, 1000])
async def test_rubbish_in_any_column_of_a_task_harms_no_other(lab, path, cache_size):
    async with lab.open(standby=True) as scheduler:
        changes = [f"{name} = {bad}" for name in columns(path, "actors_tasks") for bad in RUBBISH]
        changes += [
            f"progress = json_set(progress, '$.{field}', {bad})"
            for field in ("anchor", "next_at", "occurrences", "holds", "failures", "finished_at")
            for bad in ("'x'", "'2026-01-01T00:00:00'", "json('[{}]')")
        ]
        await scheduler.add_many(
            TaskSpec(keep_values, Every(10), id=name) for name in ["healthy", *changes]
        )
    for change in changes:
        sql(path, f"UPDATE actors_tasks SET {change} WHERE id = ?", change)
    async with lab.open(cache_size=cache_size, concurrency=50) as scheduler:
        await lab.until(25)
        await scheduler.pause_group("default")
        await scheduler.resume_group("default")
        await lab.until(35)
        assert "healthy" in await task_ids(scheduler)
        assert (await scheduler.stats()).runs["succeeded"] >= 3
        assert await scheduler.health() is None
    assert lab.times("succeeded", "healthy") == [10, 20, 30]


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
    assert len(logged(caplog, "'keep_values' cannot be read")) == 2  # once for each start-up


@pytest.mark.parametrize("column", CONTENT)
async def test_an_unreadable_task_can_be_removed(lab, path, column):
    await damage(lab, path, f"{column} = 'rubbish'")
    async with lab.open() as scheduler:
        assert await scheduler.cancel("keep_values")
    assert sql(path, "SELECT id FROM actors_tasks") == [("healthy",)]


@pytest.mark.parametrize("column", [*CONTENT, "added"])
async def test_declaring_it_again_mends_it_and_keeps_its_state(lab, path, column):
    await damage(lab, path, f"{column} = 'rubbish'")
    async with lab.open(tasks=SPECS) as scheduler:
        await lab.until(26)
        assert (await scheduler.get("keep_values")).state["runs"] == 2
        assert await status(scheduler, "keep_values") == "waiting"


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
        names = columns(path, "actors_runs")[1:]
        await scheduler.add_many(TaskSpec(noop, Once(), id=name) for name in ["healthy", *names])
        await lab.until(1)
        for name in names:
            sql(path, f"UPDATE actors_runs SET {name} = {bad} WHERE task_id = ?", name)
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
