"""`edit` and `reset`."""

import anyio
import pytest

from actors import Cron, DailyAt, Every, Limit, Task, TaskSpec, UnknownTask
from tests.scheduler.helpers import DAY, HOUR, Boom, noop, offset, status, steady


async def greet(ctx, name="you", seconds=0, fails=0):
    ctx.shared["notes"].append((offset(ctx.scheduled_for), name))
    await anyio.sleep(seconds)
    if ctx.attempt <= fails:
        raise Boom


class Declared(Task):
    schedule = Every(10)
    timeout = 30
    priority = 1
    data = {"name": "class"}  # noqa: RUF012

    async def run(self, ctx):
        ctx.shared["notes"].append((offset(ctx.scheduled_for), self.data["name"]))


async def test_an_edit_changes_only_what_it_names_and_none_clears(lab):
    async with lab.open() as scheduler:
        await scheduler.add(greet, Every(10), timeout=5, priority=2, retry=3, data={"name": "a"})
        await lab.until(5)
        await scheduler.edit("greet", timeout=None, priority=None, owner="ops", data={"seconds": 1})
        info = await scheduler.get("greet")
        await lab.until(15)
    assert (info.timeout, info.priority, info.owner, info.retry.retries) == (None, 0, "ops", 3)
    assert (info.edited, lab.notes) == ((), [(10, "you")])


async def test_an_occurrence_that_has_started_keeps_its_data_and_options(lab):
    async with lab.open() as scheduler:
        data = {"name": "old", "seconds": 2, "fails": 1}
        await scheduler.add(greet, Every(10), data=data, retry=steady(1))
        await lab.until(11)
        await scheduler.edit("greet", timeout=1, retry=0, data={"name": "new"})
        await lab.until(25)
    assert lab.notes == [(10, "old"), (10, "old"), (20, "new")]
    assert lab.times("succeeded") == [15, 20]


async def test_edits_outlast_a_declaration_until_it_changes_that_option(lab, monkeypatch):
    async with lab.open(tasks=[Declared]) as scheduler:
        await scheduler.edit("Declared", Every(7), timeout=60, priority=5, data={"name": "edit"})
        await lab.until(8)
        monkeypatch.setattr(Declared, "priority", 2)
        await scheduler.declare([Declared])
        await lab.until(15)
        info = await scheduler.get("Declared")
        assert (info.edited, info.priority) == (("data", "schedule", "timeout"), 2)
        assert info.timeout.total_seconds() == 60
        await scheduler.reset("Declared")
        await lab.until(30)
        info = await scheduler.get("Declared")
        assert (info.edited, info.timeout.total_seconds()) == ((), 30)
    assert lab.notes == [(7, "edit"), (14, "edit"), (25, "class")]


@pytest.mark.durable
async def test_edits_outlast_a_restart_and_a_reschedule_does_not(lab):
    async with lab.open(tasks=[Declared]) as scheduler:
        await scheduler.edit("Declared", Every(7), limit=Limit("a", 1), retry=steady(2, on=Boom))
        await scheduler.reschedule("Declared", Every(3))
    async with lab.open(tasks=[Declared]) as scheduler:
        info = await scheduler.get("Declared")
    assert (info.edited, info.schedule, info.retry.on) == (("limit", "retry"), Every(10), Boom)


async def test_add_discards_edits_and_an_edit_back_is_none(lab):
    async with lab.open(tasks=[Declared]) as scheduler:
        await scheduler.edit("Declared", priority=5, enabled=False)
        assert await status(scheduler, "Declared") == "paused"
        await scheduler.edit("Declared", priority=1)
        assert (await scheduler.get("Declared")).edited == ("enabled",)
        await scheduler.add(Declared)
        info = await scheduler.get("Declared")
        assert (info.edited, info.status) == ((), "waiting")


async def test_a_bad_edit_changes_nothing(lab):
    async with lab.open() as scheduler:
        await scheduler.add(greet, Every(10))
        before = await scheduler.get("greet")
        for options, words in [
            ({"priorty": 1}, "Did you mean 'priority'"),
            ({"id": "other"}, "id"),
            ({"timeout": -1}, "timeout"),
            ({"data": {"nam": 1}}, "no such parameter"),
            ({"limit": Limit("a", 1, per="tenant")}, "tenant"),
            ({"schedule": Cron("0 0 * * *", "UTC", end="2020-01-01T00:00Z")}, "never fires"),
        ]:
            with pytest.raises((TypeError, ValueError), match=words):
                await scheduler.edit("greet", owner="ops", **options)
        with pytest.raises(ValueError, match="not declared"):
            await scheduler.reset("greet")
        with pytest.raises(UnknownTask):
            await scheduler.edit("nobody", priority=1)
        assert await scheduler.get("greet") == before


@pytest.mark.parametrize("how", ["declare", "edit"])
@pytest.mark.parametrize("catch_up", ["once", "skip"])
async def test_a_time_that_was_missed_is_made_up_although_the_schedule_changes(lab, how, catch_up):
    def daily(time):
        return [TaskSpec(noop, DailyAt(time, "UTC"), catch_up=catch_up)]

    async with lab.open(tasks=daily("02:00"), standby=True) as scheduler:
        await lab.until(DAY + 5 * HOUR)
        later = daily("02:01")
        await (
            scheduler.edit("noop", later[0].schedule) if how == "edit" else scheduler.declare(later)
        )
        await scheduler.activate()
        await lab.until(2 * DAY + 5 * HOUR)
    made_up = [DAY + 2 * HOUR] if catch_up == "once" else []
    assert lab.dues("started") == [*made_up, 2 * DAY + 2 * HOUR + 60]
