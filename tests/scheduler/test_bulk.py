"""Finding many jobs by their error or their family, and retrying or cancelling them together."""

import contextlib

import anyio
import pytest

from actors import (
    After,
    Cron,
    Every,
    Limit,
    Once,
    OnDemand,
    TaskFailed,
    TaskSpec,
    UnknownTask,
    connect,
    open_scheduler,
)
from actors._engine import bulk
from tests.scheduler.addressed import Cart, Item, call
from tests.scheduler.helpers import DAY, Boom, at, fail, hang, noop, status, steady, task_ids, work


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 3)


async def refuse(text, kind="value"):
    raise {"value": ValueError, "key": KeyError}[kind](text)


async def add_all(scheduler, task, count, schedule=None, **options):
    specs = (
        TaskSpec(task, schedule or Once(), id=f"{task.__name__}-{n}", **options)
        for n in range(count)
    )
    return await scheduler.add_many(specs)


async def test_errors_are_grouped_by_code_and_class_until_a_success(lab):
    async with lab.open() as scheduler:
        for second, kind in enumerate(["value", "value", "key", "value"]):
            data = {"text": f"order {second}", "kind": kind}
            await scheduler.add(refuse, Once(at(second)), id=f"r{second}", data=data)
        await scheduler.add(work, Once(), data={"fails": 1}, retry=steady(1, 10))
        await lab.until(5)
        values, *rest = await scheduler.errors()
        assert (values.task, values.error) == (f"{__name__}:refuse", "ValueError")
        assert (values.count, values.first, values.last) == (3, at(0), at(3))
        assert (values.example, values.message) == ("r3", "ValueError: order 3")
        assert sorted(each.error for each in rest) == ["Boom", "KeyError"]
        assert [each.count for each in await scheduler.errors(at(1), limit=1)] == [2]
        await scheduler.cancel("r2")
        await lab.until(11)
        assert [each.error for each in await scheduler.errors()] == ["ValueError"]


async def test_a_filter_is_text_whatever_it_contains(lab):
    texts = ["100%", "1000", "a_b", "axb", 'it\'s "so"', "a\\b!", "ÜBER?", "two\nlines\0"]
    async with lab.open() as scheduler:
        for n, text in enumerate(texts):
            await scheduler.add(refuse, Once(), id=str(n), data={"text": text})
        await lab.until(1)
        for n, text in enumerate(texts):
            assert await task_ids(scheduler, error=text.swapcase()) == [str(n)]
        assert len(await scheduler.tasks(error="valueerror")) == len(texts)
        assert await task_ids(scheduler, root="' OR 1=1 --") == []


async def test_tasks_are_found_by_their_code_and_their_last_run(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(at(10)), id="early")
        await scheduler.add(fail, Once(at(20)), id="late")
        await scheduler.add(Cart.at(1).add, Once(at(99)), id="call", data={"item": Item("tea")})
        await lab.until(30)
        assert await task_ids(scheduler, task=noop) == ["early"]
        assert await task_ids(scheduler, task="tests.scheduler.helpers:fail") == ["late"]
        assert await task_ids(scheduler, task="tests.scheduler.helpers:fai") == []
        assert await task_ids(scheduler, task=Cart) == ["Cart/1", "call"]
        assert await task_ids(scheduler, since=at(20)) == ["late"]
        assert await task_ids(scheduler, until=at(20)) == ["early"]
        with pytest.raises(ValueError, match="import name"):
            await scheduler.tasks(task="noop")
        with pytest.raises(TypeError, match="error"):
            await scheduler.tasks(eror="x")


async def branch(ctx, depth):
    await anyio.sleep(1)
    if depth:
        for _ in range(2):
            ctx.then(branch, data={"depth": depth - 1})


async def test_a_family_is_counted_and_cancelled_whole_while_it_grows(lab):
    async with lab.open(concurrency=4) as scheduler:
        await scheduler.add(branch, Once(), id="root", data={"depth": 50})
        await scheduler.add(hang, Once(at(100)), id="stranger")
        await lab.until(3.5)
        stats = await scheduler.stats(root="root")
        counts = {name: count for name, count in stats.tasks.items() if count}
        assert (counts, stats.runs["succeeded"]) == ({"done": 6, "running": 4, "queued": 4}, 6)
        assert await scheduler.cancel_all(root="root", dry_run=True) == 14
        assert await scheduler.cancel_all(root="root") == 14
        await lab.until(20)
        assert await task_ids(scheduler) == ["root", "stranger"]


async def chain(ctx):
    ctx.then(chain)


@pytest.mark.real_time
@pytest.mark.trio_only
async def test_a_family_that_grows_as_fast_as_it_can_is_caught_up_with(lab):
    async with lab.open() as scheduler:
        await scheduler.add(chain, Once(), id="root")
        await lab.event("succeeded", count=20)
        assert await scheduler.cancel_all(root="root") >= 20
        await call(scheduler, noop)
        assert await task_ids(scheduler, root="root") == []


async def test_each_job_is_retried_once_even_if_it_fails_again_at_once(lab):
    async with lab.open() as scheduler:
        await add_all(scheduler, fail, 8)
        await add_all(scheduler, refuse, 2, data={"text": "other"})
        await lab.until(1)
        seen = []
        assert await scheduler.retry_all(error="broke", dry_run=True) == 8
        assert await scheduler.retry_all(error="broke", on_progress=lambda *n: seen.append(n)) == 8
        await lab.until(2)
        assert seen == [(3, 8), (6, 8), (8, 8)]
        attempts = {
            task.id: len(await scheduler.history(task.id)) for task in await scheduler.tasks()
        }
        assert attempts == {f"fail-{n}": 2 for n in range(8)} | {"refuse-0": 1, "refuse-1": 1}


async def test_a_retry_that_is_cut_off_can_be_repeated_and_keeps_to_pauses_and_limits(lab):
    def cut_off(done, total):
        raise Boom

    async with lab.open() as scheduler:
        data, limit = {"seconds": 1, "fails": 1}, Limit("api", concurrency=2)
        await add_all(scheduler, work, 7, data=data, limit=limit, group="mail")
        await scheduler.add(
            work, Once(), data=data, limit=limit, retry=steady(1, 999), group="mail"
        )
        await lab.until(10)
        await scheduler.pause_group("mail")
        with pytest.raises(Boom):
            await scheduler.retry_all(task=work, on_progress=cut_off)
        assert await scheduler.retry_all(task=work) == 5
        await lab.until(20)
        assert not lab.of("succeeded")
        await scheduler.resume_group("mail")
        await lab.until(30)
        assert (len(lab.of("succeeded")), lab.gauge.peak) == (8, 2)


@pytest.mark.parametrize(("catch_up", "repaired"), [("once", [15, 30]), ("all", [10, 15, 20, 30])])
async def test_a_repeating_task_s_failed_times_are_retried_as_it_catches_up(
    lab, catch_up, repaired
):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(10), data={"fails": 1}, catch_up=catch_up)
        await lab.until(15)
        await scheduler.run_now("work", at(15))
        await lab.until(35)
        assert await scheduler.retry_all(failing=True) == len(repaired)
        await lab.until(36)
        assert lab.dues("succeeded") == repaired


async def test_nights_that_are_left_to_repair_outlast_a_success(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Cron("0 12 * * *"), data={"fails": 1, "seconds": 1})
        first, *_ = await scheduler.backfill("work", at(-4 * DAY), at(0))
        await lab.until(10)
        await scheduler.retry_now("work", first)
        await lab.until(20)
        assert [each.example for each in await scheduler.errors()] == ["work"]
        assert await scheduler.retry_all(error="attempt", dry_run=True) == 3
        healthy = await scheduler.run_now("work", data={"fails": 0})
        assert await scheduler.cancel_all(error="attempt") == 3
        assert await scheduler.errors() == []
        assert (await scheduler.wait("work", healthy)).outcome == "succeeded"


async def step_of_order(ctx, name):
    if name in ctx.shared["broken"]:
        raise Boom(name)
    ctx.shared["notes"].append(name)


async def order(ctx, undoes=False, catches=False, waits=0):
    await ctx.step(step_of_order, "reserve")
    if undoes:
        ctx.undo(step_of_order, "release")
    await ctx.sleep(waits)
    with contextlib.suppress(*[TaskFailed] * catches):
        await ctx.call(step_of_order, "charge")


@pytest.mark.parametrize(
    ("data", "broken", "after_each_retry"),
    [
        ({}, ["charge"], [["charge"], []]),
        ({"catches": True}, ["charge"], [[], []]),
        ({"undoes": True}, ["charge"], [["reserve", "charge"], []]),
        ({"undoes": True}, ["charge", "release"], [["release"], ["reserve", "charge"]]),
    ],
)
async def test_a_child_is_retried_only_if_its_parent_wants_it(lab, data, broken, after_each_retry):
    async with lab.open(shared=lab.shared | {"broken": (broken := broken.copy())}) as scheduler:
        await scheduler.add(order, Once(), data=data)
        await lab.until(1)
        broken.clear()
        for expected in after_each_retry:
            lab.notes.clear()
            await scheduler.retry_all(has_error=True)
            await lab.until(lab.now + 1)
            assert lab.notes == expected


async def orders(ctx):
    for _ in range(3):
        ctx.then(order, data={"undoes": True, "waits": 100})


async def test_cancelling_a_family_runs_its_undos(lab):
    async with lab.open(shared=lab.shared | {"broken": []}) as scheduler:
        await scheduler.add(orders, Once(), id="root")
        await lab.until(1)
        assert [await scheduler.cancel_all(root="root") for _ in range(2)] == [3, 0]
        await lab.until(2)
    assert lab.notes == ["reserve"] * 3 + ["release"] * 3


async def test_a_missed_one_shot_is_retried_and_a_skipped_one_follows_its_repair(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(at(-99)), id="missed", max_late=5)
        await scheduler.add(work, Once(), id="first", data={"fails": 1})
        await scheduler.add(noop, After("first"), id="second")
        await lab.until(1)
        assert await scheduler.retry_all(status="failed", dry_run=True) == 2
        assert await scheduler.retry_all(status="failed") == 2
        await lab.until(2)
    assert sorted(lab.ids("succeeded")) == ["first", "missed", "second"]


def cancel_self_then_succeed(ctx, url):
    with connect(url) as client:
        client.cancel(ctx.task_id)
    ctx.then(noop, id="next")


@pytest.mark.real_time
@pytest.mark.trio_only
async def test_a_run_that_succeeds_before_it_hears_of_its_cancel_adds_nothing(tmp_path):
    async with open_scheduler(store=(url := f"sqlite:///{tmp_path}/a.db"), poll=60) as scheduler:
        async with scheduler.events() as events:
            await scheduler.add(cancel_self_then_succeed, Once(), data={"url": url})
            assert [(await anext(events)).kind for _ in range(2)] == ["started", "cancelled"]
        assert await scheduler.tasks() == []


async def test_cancelling_removes_one_shots_and_keeps_other_tasks(lab):
    async with lab.open(tasks=[TaskSpec(hang, Once(at(50)), id="declared")]) as scheduler:
        await add_all(scheduler, fail, 4)
        await add_all(scheduler, hang, 2)
        await scheduler.add(hang, Every(10), id="ticker", overlap="queue")
        await lab.until(95)
        assert await scheduler.cancel_all(status="failed") == 4
        assert await scheduler.cancel_all(task=hang) == 2 + 2 + 1
        await lab.until(99)
        assert await task_ids(scheduler) == ["declared", "ticker"]
        assert await scheduler.jobs("ticker") == []
        await lab.until(101)
        assert lab.starts("ticker") == [10, 100]
        await scheduler.stop(0)


@pytest.mark.parametrize(
    "filters", [{}, {"failing": False}, {"error": " ", "group": "a"}, {"task": None}]
)
async def test_a_change_to_many_needs_a_filter(memory_lab, filters):
    async with memory_lab.open() as scheduler:
        for change in scheduler.retry_all, scheduler.cancel_all:
            with pytest.raises(ValueError, match=r"at least one filter|error is empty"):
                await change(**filters)


async def test_a_key_names_one_job_to_retry_or_to_interrupt(lab):
    async with lab.open() as scheduler:
        data = {"fails": 1, "seconds": 1}
        await scheduler.add(work, Cron("0 12 * * *"), data=data)
        keys = await scheduler.backfill("work", at(-7 * DAY), at(0))
        await scheduler.interrupt("work", keys[6])
        await lab.until(2.5)
        jobs = await scheduler.jobs("work")
        assert [each.key for each in jobs] == [*keys[2:6], *keys[:2]]
        assert [each.status for each in jobs] == ["running"] + ["waiting"] * 3 + ["failed"] * 2
        page = await scheduler.jobs("work", 4)
        assert page + await scheduler.jobs("work", cursor=page.next) == jobs
        await lab.until(10)
        assert await scheduler.retry_now("work", keys[1])
        await lab.until(20)
        assert not await scheduler.retry_now("work", keys[1])
        runs = await scheduler.history("work", key=keys[1])
        assert [run.outcome for run in runs] == ["succeeded", "failed"]
        assert len(lab.of("succeeded")) == 1
        assert await status(scheduler, "work") == "waiting"


async def test_waiting_letters_are_listed_and_dropped_by_number(lab):
    async with lab.open() as scheduler:
        await scheduler.add(noop, OnDemand())
        for text, topic in ("a", None), ({"b": 1}, "news"), ("c", None):
            await scheduler.post("noop", text, topic)
        first, second, _ = await scheduler.mail("noop")
        assert (second.message, second.topic, second.posted_at) == ({"b": 1}, "news", at(0))
        assert [await scheduler.clear_mail("noop", number=second.number) for _ in "12"] == [1, 0]
        assert [each.message for each in await scheduler.mail("noop")] == ["a", "c"]
        assert await scheduler.mail("noop", 1) == [first]
        with pytest.raises(UnknownTask):
            await scheduler.mail("nobody")


async def test_a_queue_counts_what_could_start_if_there_were_a_node(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(noop, Once(at(5)), id="plain")
        await scheduler.add(noop, Once(at(2)), id="ranked", priority=1)
        await scheduler.add(noop, Once(at(99)), id="later")
        await scheduler.add(noop, Every(7), id="ticker", group="clock")
        await scheduler.add(noop, Once(), id="held", group="held")
        await scheduler.pause_group("held")
        await lab.until(10)
        found = [(q.group, q.jobs, q.age.total_seconds()) for q in await scheduler.queues()]
        assert found == [("clock", 1, 3), ("default", 2, 8), ("held", 0, 0)]


async def note_last(ctx):
    ctx.shared["notes"].append(ctx.last_attempt)
    raise Boom


async def test_a_run_knows_whether_it_is_the_last_attempt(lab):
    async with lab.open() as scheduler:
        await scheduler.add(note_last, Once(), id="note_last", retry=steady(2))
        await lab.until(10)
        await scheduler.retry_now("note_last")
        await lab.until(20)
    assert lab.notes == [False, False, True, True]
