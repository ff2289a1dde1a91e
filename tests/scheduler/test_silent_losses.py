"""Results, letters, runs and options that must not go missing without a word."""

import pytest

from actors import Limit, Once, OnDemand, OnMail, Task, TaskFailed, TaskSpec
from tests.scheduler.helpers import noop, status, work


async def double(number):
    return 2 * number


@pytest.mark.trio_only
async def test_a_live_handle_keeps_its_result_over_any_number_of_calls(memory_lab):
    async with memory_lab.open() as scheduler:
        read, unread = await scheduler.submit(double, 1), await scheduler.submit(double, 2)
        failed = await scheduler.submit(double, None)
        assert await read.result() == 2
        await memory_lab.until(1)
        call = TaskSpec(double, Once(), data={"number": 3}, keep_result=True)
        await scheduler.add_many([call] * 10_200)
        await memory_lab.until(2)
        assert (await scheduler.stats()).tasks["done"] <= 10_000
        assert (await read.result(), await unread.result()) == (2, 4)
        with pytest.raises(TaskFailed, match="TypeError"):
            await failed.result()


class Reader(Task):
    async def receive(self, message):
        self.shared["notes"].append(("received", message))

    async def run(self, ctx):
        if self.shared.get("reads"):
            self.shared["notes"].extend(ctx.inbox)


@pytest.mark.parametrize("schedule", [OnMail(), OnDemand()], ids=["OnMail", "OnDemand"])
async def test_a_letter_that_was_not_read_stays_and_waiting_for_says_so(lab, schedule):
    async with lab.open() as scheduler:
        await scheduler.add(Reader, schedule)
        await scheduler.post("Reader", "first")
        if schedule == OnDemand():
            await scheduler.run_now("Reader")
        await lab.until(100)
        info = await scheduler.get("Reader")
        assert (info.mail, lab.starts(), lab.notes) == (1, [0], [])
        assert "ctx.inbox" in info.waiting_for
        lab.shared["reads"] = True
        await scheduler.post("Reader", "second")
        await scheduler.run_now("Reader")
        await lab.until(200)
        info = await scheduler.get("Reader")
    assert (info.mail, lab.notes) == (0, ["first", "second"])
    assert "ctx.inbox" not in (info.waiting_for or "")


@pytest.mark.parametrize("obstacle", ["token", "limit", "pause", "group", "standby"])
async def test_a_one_shot_that_max_late_drops_has_failed(lab, obstacle):
    limit = Limit("one", concurrency=1) if obstacle == "limit" else None
    async with lab.open(concurrency=1 if obstacle == "token" else 5) as scheduler:
        await scheduler.add(work, Once(), data={"seconds": 10}, limit=limit)
        await scheduler.add(noop, Once(after=1), id="a", group="a", max_late=2, limit=limit)
        match obstacle:
            case "pause":
                await scheduler.pause("a")
            case "group":
                await scheduler.pause_group("a")
            case "standby":
                await scheduler.standby()
        await lab.until(9)
        await scheduler.resume("a")
        await scheduler.resume_group("a")
        await scheduler.activate()
        await lab.until(20)
        assert (await status(scheduler, "a"), lab.kinds("a")) == ("failed", ["missed"])
        assert [each.id for each in await scheduler.tasks(status="failed")] == ["a"]
        assert await scheduler.retry_now("a")
        await lab.until(30)
        assert await status(scheduler, "a") == "done"


@pytest.mark.parametrize(
    ("attribute", "value", "option"),
    [
        ("limit", 5, "limit"),
        ("limit", "100/m", "limit"),
        ("limit", [Limit("db", concurrency=1), "db"], "limit"),
        ("keep_result", "yes", "keep_result"),
        ("overdue_after", "soon", "overdue_after"),
        ("overdue_after", -1, "overdue_after"),
        ("limits", [Limit("db", concurrency=1)], "limit"),
        ("limt", Limit("db", concurrency=1), "limit"),
        ("keep_results", True, "keep_result"),
        ("keepresult", True, "keep_result"),
        ("overdue_afer", "1h", "overdue_after"),
    ],
)
async def test_a_wrong_value_or_a_near_miss_on_a_class_is_refused(
    memory_lab, attribute, value, option
):
    async with memory_lab.open() as scheduler:
        with pytest.raises((TypeError, ValueError), match=rf"\b{option}\b"):
            await scheduler.add(type("Odd", (Reader,), {attribute: value}), OnDemand())
        assert await scheduler.tasks() == []
