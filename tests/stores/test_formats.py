"""A store of every format that was ever released opens whole, and its work goes on."""

import shutil
from pathlib import Path

import pytest

import actors
from tests.scheduler.helpers import DAY, T0, at, offset, outcomes, status
from tests.stores.formats import sample
from tests.stores.helpers import sql, sqlite_only

pytestmark = sqlite_only

COMMITTED = sorted(Path(__file__).with_name("formats").glob("*.db"), key=lambda f: int(f.stem))
STATUSES = dict.fromkeys([*sample.SCHEDULES, "data", "command", "state", "key"], "waiting") | {
    "options": "paused",
    "paused": "paused",
    "in a paused group": "paused",
    "retrying": "retrying",
    "failed": "failed",
    "running": "queued",  # to run again
    "Declared": "done",
    "retired": "retired",
}


@pytest.fixture(params=COMMITTED, ids=lambda file: file.name)
def old(request, lab, path):
    """The lab on a copy of a committed store, at the moment when that was written."""
    shutil.copyfile(request.param, path)
    lab.clock.jump(60)
    return lab


async def test_every_task_is_as_it_was(old):
    async with old.open(standby=True) as scheduler:
        tasks = {task.id: task for task in await scheduler.tasks()}
    assert {name: task.status for name, task in tasks.items()} == STATUSES
    assert {name: tasks[name].schedule for name in sample.SCHEDULES} == sample.SCHEDULES
    assert {name: getattr(tasks["options"], name) for name in sample.OPTIONS} == sample.OPTIONS
    assert repr(tasks["data"].data) == repr(sample.VALUES)  # the types too
    assert repr(tasks["state"].state) == repr(sample.VALUES | {"runs": 2})
    assert (tasks["command"].description, tasks["command"].rerun) == (str(sample.COMMAND), False)
    assert tasks["Declared"].app == "default"


def test_what_had_failed_is_found_by_its_error(old):
    with actors.connect(old.store) as client:
        assert {each.error for each in client.errors()} == {"Refusal"}
        assert [task.id for task in client.tasks(error="attempt 1")] == ["failed", "retrying"]


async def test_the_node_is_as_it_was(old):
    async with old.open(standby=True) as scheduler:
        nodes = {node.name: node.started_at for node in await scheduler.nodes()}
    assert nodes["writer"] == T0


def test_the_history_is_as_it_was(old):
    with actors.connect(old.store) as client:
        runs = {(run.task_id, offset(run.scheduled_for)): run for run in client.history()}
        assert client.get("running").node == "writer"
    assert {name: run.outcome for name, run in runs.items()} == {
        ("Declared", 0): "succeeded",
        ("state", 0): "succeeded",
        ("state", 50): "succeeded",
        ("retrying", 0): "failed",
        ("failed", 0): "failed",
    }
    error = "Refusal: attempt 1"
    assert runs["failed", 0] == actors.RunRecord(
        "failed", T0, 1, T0, T0, "failed", "writer", error, f"Traceback: {error}"
    )


async def test_the_work_goes_on(old):
    async with old.open(tasks=[sample.Declared], keep="999d") as scheduler:
        await scheduler.add(sample.plain, actors.Once(), id="newcomer", group="held")
        await old.until(1000)
        assert await outcomes(scheduler, "running") == ["lost", "succeeded"]
        assert (await scheduler.get("running")).state == (await scheduler.get("key")).data
        assert (await scheduler.get("state")).state["runs"] == 3
        assert await status(scheduler, "newcomer") == "paused"
    assert sorted(zip(old.starts(), old.ids("started"), strict=True)) == [
        (60, "running"),
        (100, "retrying"),
        (100, "state"),
        (400, "retrying"),
    ]


async def test_each_schedule_still_fires(old):
    old.clock.jump(300 * DAY)
    async with old.open() as scheduler:
        await old.until(old.now + 1)
        assert (await scheduler.get("own schedule")).next_run == at(300 * DAY + 7200)
    assert sample.SCHEDULES.keys() - set(old.ids("succeeded")) == {"on demand"}


def test_todays_format_is_committed_and_upgrades_end_in_its_tables(old, path, tmp_path):
    new = tmp_path / "new.db"
    for file in (path, new):
        with actors.connect(f"sqlite:///{file}") as client:
            client.stats()
    assert sql(new, "SELECT format FROM actors_meta") == [(int(COMMITTED[-1].stem),)]
    tables = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(path, tables) == sql(new, tables), "changing a table takes a new format"
