"""What a later version has put in a row survives whatever this version does to that row."""

import json

import pytest

from actors import Every, TaskSpec
from tests.scheduler.helpers import logged, noop, task_ids
from tests.stores.databases import execute

NEW = {"per": ["minute", 5]}

REWRITES = {
    "reschedule": lambda scheduler: scheduler.reschedule("job", Every(7)),
    "pause": lambda scheduler: scheduler.pause("job"),
    "run_now": lambda scheduler: scheduler.run_now("job"),
    "pause_group": lambda scheduler: scheduler.pause_group("mail"),
    "retire": lambda scheduler: scheduler.declare([]),
}


def stored(url, column):
    [(text,)] = execute(url, f"SELECT {column} FROM actors_tasks WHERE id = 'job'")
    return json.loads(text)


def store_as(url, column, value):
    execute(url, f"UPDATE actors_tasks SET {column} = '{json.dumps(value)}' WHERE id = 'job'")


async def declare_job(lab):
    async with lab.open(tasks=[TaskSpec(noop, Every(10), id="job", group="mail", priority=3)]):
        pass


async def add_option(lab, url):
    await declare_job(lab)
    definition = stored(url, "definition")
    definition["options"]["rate"] = NEW
    store_as(url, "definition", definition)
    return definition


@pytest.mark.parametrize("rewrite", REWRITES)
async def test_an_unknown_option_is_kept_and_its_task_never_runs(lab, url, rewrite):
    definition = await add_option(lab, url)
    async with lab.open() as scheduler:
        await REWRITES[rewrite](scheduler)
        await lab.until(25)
        await scheduler.resume_group("mail")
        await scheduler.resume("job")
        await lab.until(45)
        job = await scheduler.get("job")
    assert stored(url, "definition") == definition
    assert (job.task, job.group, job.priority) == (definition["code"], "mail", 3)
    assert job.status == ("retired" if rewrite == "retire" else "missing")
    assert lab.starts() == []


async def test_it_is_named_in_a_warning_and_stops_no_task_of_the_same_code(lab, url, caplog):
    await add_option(lab, url)
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10), id="other", group="mail", priority=3)
        await lab.until(25)
        assert await task_ids(scheduler, status="missing") == ["job"]
    assert lab.ids("started") == ["other"] * 2
    assert len(logged(caplog, "'rate'")) == 1


async def test_an_unknown_field_outlasts_runs_and_steering(lab, url):
    await declare_job(lab)
    store_as(url, "definition", stored(url, "definition") | {"later": NEW})
    async with lab.open() as scheduler:
        await lab.until(11)
        for rewrite in REWRITES.values():
            await rewrite(scheduler)
            await lab.until(lab.now + 1)
            assert stored(url, "definition")["later"] == NEW
    assert lab.times("succeeded") == [10, 13]
