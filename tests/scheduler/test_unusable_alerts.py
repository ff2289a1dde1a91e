"""An `on_give_up` that could not run is refused, and never leaves a result half recorded."""

import pytest

from actors import Every, Group, Once, Task, TaskSpec
from tests.scheduler.helpers import fail, outcomes, status, task_ids

INVALID = [("timeout", "soon"), ("priority", "high"), ("retry", -1), ("overlap", "never")]


class Page(Task):
    async def run(self, ctx):
        ctx.shared["notes"].append(self.data["task_id"])


class Paging(Task):
    on_give_up = Page

    async def run(self, ctx):
        await fail()


async def follow_with_alert(ctx):
    ctx.then(fail, on_give_up=Page)


@pytest.mark.parametrize(("option", "value"), INVALID)
async def test_it_is_refused_however_it_is_given(memory_lab, monkeypatch, option, value):
    monkeypatch.setattr(Page, option, value)
    specs = [
        TaskSpec(fail, Once(), on_give_up=Page),
        TaskSpec(fail, Once(), on_give_up=f"{__name__}:Page"),
        TaskSpec(Paging, Once()),
    ]
    async with memory_lab.open() as scheduler:
        for spec in specs:
            for add in (scheduler.add_many, scheduler.declare):
                with pytest.raises((TypeError, ValueError), match=f"on_give_up Page.*{option}"):
                    await add([spec])
        run = await scheduler.wait(await scheduler.add(follow_with_alert, Once(), id="a"))
        assert "on_give_up Page" in run.error
        assert await task_ids(scheduler) == ["a"]


async def test_one_that_breaks_after_the_add_leaves_the_result_whole(lab, monkeypatch):
    async with lab.open(groups=[Group("default", max_restarts=1)]) as scheduler:
        await scheduler.add(fail, Every(10), on_give_up=Page)
        monkeypatch.setattr(Page, "timeout", "soon")
        await lab.until(75)
        assert await outcomes(scheduler, "fail") == ["failed"] * 2
        assert await status(scheduler, "fail") == "suspended"
        alerts = await scheduler.tasks(group="alerts")
    assert [(each.data["task_id"], each.status) for each in alerts] == [("fail", "missing")] * 2
