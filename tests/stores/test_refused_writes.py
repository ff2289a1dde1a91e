"""A write that the database refuses fails alone, with the reason, and the node works on."""

import random

import psycopg
import pytest
import trio

from actors import Every, Group, Once, StoreError, Task, TaskSpec
from tests.scheduler.helpers import (
    alert,
    fail,
    logged,
    noop,
    outcomes,
    status,
    steady,
    task_ids,
    work,
)
from tests.stores.databases import add_trigger, refusing
from tests.stores.test_faults import finish_on_cue

NEW_TASK = "INSERT ON actors_tasks"
CHANGED_TASK = "UPDATE ON actors_tasks"
CHANGED_JOB = "UPDATE ON actors_jobs"
NEW_JOB = "INSERT ON actors_jobs"
NEW_RUN = "INSERT ON actors_attempts"
REFUSED = {
    "follow-up": (NEW_TASK, "NEW.id = 'bad.next'"),
    "state": (CHANGED_TASK, "NEW.id = 'bad' AND NEW.state IS NOT NULL"),
}


async def leave_things(ctx):
    ctx.state["attempt"] = ctx.attempt
    ctx.then(noop, id=f"{ctx.task_id}.first")
    ctx.then(noop, id=f"{ctx.task_id}.next")


@pytest.mark.parametrize("part", REFUSED)
async def test_a_success_that_cannot_be_stored_fails_and_those_beside_it_do_not(lab, url, part):
    good = [f"good{number}" for number in range(8)]
    async with lab.open() as scheduler:
        with refusing(url, *REFUSED[part]):
            await scheduler.add_many(
                TaskSpec(leave_things, Once(after=1), id=each, retry=steady(1), on_give_up=alert)
                for each in [*good[:3], "bad", *good[3:]]
            )
            await lab.until(5)
            assert await scheduler.health() is None
        runs, bad = await scheduler.history("bad"), await scheduler.get("bad")
        assert await task_ids(scheduler, search="bad") == ["bad"]
    assert [(run.outcome, "not wanted here" in run.error) for run in runs] == [("failed", True)] * 2
    assert (bad.status, bad.state, lab.starts("bad")) == ("failed", {}, [1, 2])
    assert lab.notes == [("bad", runs[0].error)]
    for each in good:
        assert [lab.times("succeeded", each + end) for end in ("", ".first", ".next")] == [[1]] * 3


class Counting(Task):
    runs = 0

    async def run(self, ctx):
        self.runs += 1
        ctx.state["runs"] = self.runs


async def test_its_retry_has_a_new_instance_and_can_succeed(lab, url):
    async with lab.open() as scheduler:
        with refusing(url, *REFUSED["state"]):
            await scheduler.add(Counting, Once(), id="bad", retry=steady(1, 10))
            await lab.until(5)
        await lab.until(15)
        assert await outcomes(scheduler) == ["failed", "succeeded"]
        assert (await scheduler.get("bad")).state == {"runs": 1}


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_a_write_that_always_meets_the_statement_timeout_counts_as_refused(lab, url):
    async with lab.open(standby=True):
        add_trigger(url, "slow", *REFUSED["follow-up"], "PERFORM pg_sleep(60)")
    async with lab.open(store=f"{url}%20-cstatement_timeout%3D400") as scheduler:
        await scheduler.add(leave_things, Once(), id="bad")
        await scheduler.add(noop, Once(after=1))
        await lab.until(2)
        [run] = await scheduler.history("bad")
    assert (run.outcome, "statement timeout" in run.error) == ("failed", True)
    assert lab.times("succeeded") == [1]


@pytest.mark.real_time
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("schedule", [Once(), Every("1d", immediately=True)], ids=["once", "every"])
async def test_a_result_waits_for_a_lock_that_outlasts_the_statement_timeout(lab, url, schedule):
    cue = lab.shared["cue"] = trio.Event()
    async with lab.open(store=f"{url}%20-cstatement_timeout%3D1s") as scheduler:
        await scheduler.add(finish_on_cue, schedule, id="job", retry=steady(1, 0))
        await lab.event("started")
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE actors_attempts")
            cue.set()
            await trio.sleep(3)  # This is how long the lock is held.
            assert lab.kinds("job") == ["started"]
        await lab.event("succeeded")
        assert await outcomes(scheduler) == ["succeeded"]
        assert (await scheduler.get("job")).state == {"attempt": 1}
    assert lab.kinds("job") == ["started", "succeeded"]


async def test_of_callers_who_add_at_once_only_the_culprit_is_refused(lab, url):
    async def add_bad():
        with pytest.raises(StoreError, match="not wanted here"):
            await scheduler.add_many(TaskSpec(noop, Every(9), id=each) for each in ("with", "bad"))

    async def add(task_id):
        await scheduler.add(noop, Every(9), id=task_id)

    async with lab.open() as scheduler:
        with refusing(url, NEW_TASK, "NEW.id = 'bad'"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(add_bad)
                for task_id in "012345":
                    nursery.start_soon(add, task_id)
        assert await task_ids(scheduler) == [*"012345"]


@pytest.mark.parametrize(
    ("schedule", "refused"),
    [
        (Once(after=1), (CHANGED_JOB, "NEW.task_id = 'bad'")),
        (Every(1), (CHANGED_TASK, "NEW.id = 'bad'")),
        (Every(1), (NEW_JOB, "NEW.task_id = 'bad'")),
        (Every(1), (CHANGED_JOB, "NEW.task_id = 'bad'")),
    ],
    ids=["once", "repeating task", "new job", "repeating job"],
)
async def test_a_task_whose_start_is_refused_holds_no_token_and_starts_later(
    lab, url, schedule, refused, caplog
):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(noop, schedule, id="bad", priority=1)
        await scheduler.add(noop, Every(1), id="good")
        with refusing(url, *refused):
            await lab.until(3.5)
        assert (lab.starts("good"), lab.starts("bad")) == ([1, 2, 3], [])
        await lab.until(10)
    assert lab.of("succeeded", "bad")
    assert logged(caplog, "not wanted here")


@pytest.mark.parametrize(
    "refused",
    [(NEW_RUN, "NEW.error LIKE '%it broke%'"), (NEW_TASK, "NEW.task_group = 'alerts'")],
    ids=["error", "alert"],
)
async def test_a_failure_that_cannot_be_stored_is_recorded_with_the_reason(lab, url, refused):
    async with lab.open() as scheduler:
        with refusing(url, *refused):
            await scheduler.add(fail, Once(), id="fail", on_give_up=alert)
            await lab.until(1)
        [run] = await scheduler.history("fail")
        assert await status(scheduler, "fail") == "failed"
    assert (run.outcome, "not wanted here" in run.error) == ("failed", True)


async def test_a_result_refused_in_every_form_waits_and_shows_in_the_health(lab, url):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(work, Once(), id="bad", data={"seconds": 0.5})
        await scheduler.add(noop, Every(1), id="good")
        with refusing(url, NEW_RUN, "NEW.task_id = 'bad'"):
            await lab.until(3.5)
            assert "not wanted here" in await scheduler.health()
        assert lab.times("succeeded") == [1, 2, 3]
        await lab.until(7.5)
        assert await outcomes(scheduler, "bad") == ["succeeded"]
        assert await scheduler.health() is None


def longest_name(seed):
    """Four bytes for each character, and nothing that a database could compress."""
    return "".join(map(chr, random.Random(seed).choices(range(0x20000, 0x2A6D0), k=500)))


async def follow_with_long_names(ctx):
    ctx.then(fail, id=longest_name("follow-up"), group=longest_name("group"), priority=1)


async def test_the_longest_names_fit_every_index(lab):
    first, group, follow_up = map(longest_name, ["id", "group", "follow-up"])
    tasks = [TaskSpec(follow_with_long_names, Every(10), id=first, group=group, priority=1)]
    names = {"app": longest_name("app"), "node": longest_name("node")}
    async with lab.open(tasks=tasks, groups=[Group(group, concurrency=1)], **names) as scheduler:
        await lab.until(11)
        await scheduler.pause_group(group)
        await scheduler.run_now(first)
        await lab.until(12)
        assert await outcomes(scheduler, first) == ["succeeded"] * 2
        assert await outcomes(scheduler, follow_up) == ["failed"]
        assert await task_ids(scheduler, group=group) == sorted([first, follow_up])
