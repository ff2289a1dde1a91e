import pytest

from actors import Every, Once, OnDemand, Outcome, Status, Task, TaskSpec, UnknownTask
from tests.scheduler.helpers import (
    DAY,
    HOUR,
    at,
    fail,
    hang,
    noop,
    offset,
    status,
    steady,
    task_ids,
    work,
)

# Each id is the status that the task has after three seconds, under a concurrency of 1.
ZOO = [
    TaskSpec(noop, Once(), id="done"),
    TaskSpec(fail, Once(), id="failed"),
    TaskSpec(noop, Every(5), id="paused", enabled=False, group="g"),
    TaskSpec(noop, Once(after=2), id="queued"),
    TaskSpec(fail, Once(), id="retrying", retry=steady(1, 60), group="g"),
    TaskSpec(hang, Once(after=1), id="running"),
    TaskSpec(noop, Every(60), id="waiting"),
]
STATUSES = [spec.options["id"] for spec in ZOO]


async def test_each_status_is_shown_filtered_and_counted(lab):
    async with lab.open(concurrency=1, grace=0) as scheduler:
        await scheduler.add_many(ZOO)
        await lab.until(3)
        assert [info.status for info in await scheduler.tasks()] == STATUSES
        for name in STATUSES:
            assert await task_ids(scheduler, status=name) == [name]
        stats = await scheduler.stats()
    assert stats.tasks == {each: int(each in STATUSES) for each in Status}
    assert stats.runs == dict.fromkeys(Outcome, 0) | {"succeeded": 1, "failed": 2}


async def test_tasks_are_filtered_by_group_and_text(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add_many([*ZOO, TaskSpec(noop, OnDemand(), id="100%_Sure")])
        assert await task_ids(scheduler, group="g") == ["paused", "retrying"]
        assert await task_ids(scheduler, search="ING") == ["retrying", "running", "waiting"]
        assert await task_ids(scheduler, search="%_s") == ["100%_Sure"]
        assert await task_ids(scheduler, search="ing", group="g") == ["retrying"]
        assert await task_ids(scheduler, group="none") == []


async def test_paging_through_tasks_is_not_upset_by_a_removal(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add_many(reversed(ZOO))
        first = await scheduler.tasks(limit=4)
        await scheduler.cancel(first[-1].id)
        second = await scheduler.tasks(limit=3, cursor=first.next)
    assert [info.id for info in [*first, *second]] == STATUSES
    assert second.next is None


async def test_a_task_shows_its_node_while_it_runs(lab):
    async with lab.open(node="worker-1") as scheduler:
        await scheduler.add(work, Every(10), data={"seconds": 3})
        infos = []
        for second in (1, 11, 14):
            await lab.until(second)
            infos.append(await scheduler.get("work"))
        assert [node.name for node in await scheduler.nodes()] == ["worker-1"]
        assert [run.node for run in await scheduler.history()] == ["worker-1"]
    assert [(i.node, i.started_at, i.last_run, i.next_run) for i in infos] == [
        (None, None, None, at(10)),
        ("worker-1", at(10), None, at(20)),
        (None, None, at(10), at(20)),
    ]


def seconds(runs):
    return [offset(run.started_at) for run in runs]


async def test_history_is_newest_first_and_filtered(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(10))
        await scheduler.add(fail, Every(10, start=at(5)))
        await lab.until(31)
        assert seconds(await scheduler.history()) == [30, 25, 20, 15, 10, 5]
        assert seconds(await scheduler.history("noop", 2)) == [30, 20]
        assert seconds(await scheduler.history(outcome="failed")) == [25, 15, 5]
        assert seconds(await scheduler.history("fail", since="2026-01-01T00:00:15Z")) == [25, 15]
        assert await scheduler.history("noop", outcome="failed") == []


@pytest.mark.parametrize("task_id", [None, "noop"])
async def test_paging_through_history_is_not_upset_by_new_runs(lab, task_id):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(1))
        await lab.until(110.5)
        first = await scheduler.history(task_id)
        await lab.until(115.5)
        second = await scheduler.history(task_id, cursor=first.next)
    assert (len(first), second.next) == (100, None)
    assert seconds([*first, *second]) == list(range(110, 0, -1))


class Setup(Task):
    schedule = Once()

    async def run(self, ctx):
        pass


async def test_finished_tasks_are_kept_for_a_week_unless_they_would_run_again(lab):
    async with lab.open(tasks=[TaskSpec(noop, Once(), id="declared")]) as scheduler:
        await scheduler.add(noop, Once(), id="one-shot")
        await scheduler.add(Setup)
        await lab.until(7 * DAY - HOUR)
        assert await status(scheduler, "one-shot") == "done"
        await lab.until(7 * DAY + HOUR)
        assert await task_ids(scheduler) == ["Setup", "declared"]
        with pytest.raises(UnknownTask):
            await scheduler.history("one-shot")
        await scheduler.add(Setup)
        await lab.until(8 * DAY)
    assert lab.starts("Setup") == [0]


async def test_a_repeating_task_always_keeps_its_last_ten_runs(lab):
    async with lab.open(keep="1h") as scheduler:
        await scheduler.add(noop, Every(DAY))
        await lab.until(15.5 * DAY)
        expected = [day * DAY for day in range(15, 5, -1)]
        assert seconds(await scheduler.history("noop")) == expected
        assert seconds(await scheduler.history()) == expected
