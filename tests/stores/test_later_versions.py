"""What a later version has put in a row survives whatever this version does to that row."""

import json

import pytest

from actors import Every, Once, TaskSpec
from tests.scheduler.helpers import logged, noop, status, steady, task_ids, work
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


@pytest.mark.parametrize("column", ["definition", "progress"])
async def test_an_unknown_field_outlasts_runs_and_steering(lab, url, column):
    await declare_job(lab)
    store_as(url, column, stored(url, column) | {"later": NEW})
    async with lab.open() as scheduler:
        await lab.until(11)
        for rewrite in REWRITES.values():
            await rewrite(scheduler)
            await lab.until(lab.now + 1)
            assert stored(url, column)["later"] == NEW
    assert lab.times("succeeded") == [10, 13]


async def test_an_unknown_field_of_an_occurrence_lasts_as_long_as_that(lab, url):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="job", data={"fails": 2}, retry=steady(2, 10))
        await lab.until(1)
    progress = stored(url, "progress")
    progress["occurrences"][0]["later"] = NEW
    store_as(url, "progress", progress)
    async with lab.open() as scheduler:
        await lab.until(15)
        [occurrence] = stored(url, "progress")["occurrences"]
        assert (occurrence["attempt"], occurrence["later"]) == (2, NEW)
        await lab.until(25)
        assert await status(scheduler, "job") == "done"


async def test_an_unknown_field_of_an_occurrence_that_was_given_up_does_no_harm(lab, url):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="job", data={"fails": 1})
        await lab.until(1)
    progress = stored(url, "progress")
    progress["extras"]["given_up"]["later"] = NEW
    store_as(url, "progress", progress)
    async with lab.open() as scheduler:
        assert await scheduler.retry_now("job") is True
        await lab.until(2)
        assert await status(scheduler, "job") == "done"
