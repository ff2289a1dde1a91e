import json
import random
import urllib.error
import uuid
from datetime import datetime

import anyio
import pytest

import actors
from actors import Every, Task, TaskFailed
from tests.scheduler.flows import (
    Payment,
    charge,
    deploy,
    fragile,
    mark,
    onboard,
    onboard_in_thread,
    persistent,
    refund,
    square,
)
from tests.scheduler.helpers import DAY, Boom, at, outcomes, status, steady

both_kinds = pytest.mark.parametrize("flow", [onboard, onboard_in_thread])


@both_kinds
@pytest.mark.parametrize("approved_at", [1, 3 * DAY, 4 * DAY])
async def test_a_flow_does_each_step_once_whenever_its_letter_comes(lab, flow, approved_at):
    async with lab.open(keep="1h") as scheduler:
        handle = await scheduler.submit(flow, 7)
        await lab.until(approved_at)
        assert await status(scheduler, handle.id) == "waiting"
        assert await scheduler.post(handle.id, "yes", topic="approval")
        assert await handle.result() == "active"
        assert lab.now == max(approved_at, 3 * DAY)
        assert await outcomes(scheduler) == ["succeeded"]
    assert lab.notes == ["charge 7", "active"]


@both_kinds
async def test_an_approval_that_times_out_refunds_and_does_not_activate(lab, flow):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(flow, 7)
        with pytest.raises(TaskFailed, match="TimeoutError"):
            await handle.result()
        await lab.until(5 * DAY + 1)
    assert lab.notes == ["charge 7", "refund 7"]


@pytest.mark.durable
async def test_a_flow_goes_on_after_a_restart(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(onboard, 7)
        await lab.until(DAY)
    async with lab.open() as scheduler:
        await scheduler.post(handle.id, "yes", topic="approval")
        await lab.until(4 * DAY)
        steps = await scheduler.steps(handle.id)
    assert [step.kind for step in steps] == ["step", "undo", "sleep", "receive", "step"]
    assert (steps[2].finished_at, steps[3].result) == (at(3 * DAY), "yes")
    assert lab.notes == ["charge 7", "active"]


async def test_a_result_is_rebuilt_the_first_time_and_on_a_replay(lab):
    async def body(ctx):
        lab.notes.append(await ctx.step(charge, 1))
        await ctx.sleep(5)

    async with lab.open() as scheduler:
        await (await scheduler.submit(deploy(lab, body))).result()
    assert lab.notes == ["charge 1", Payment(1), Payment(1)]


async def test_a_retry_goes_on_from_the_step_that_failed_with_the_same_key(lab):
    async def body(ctx):
        await ctx.step(mark, "first")
        return await ctx.step(fragile, 1), ctx.attempt

    async with lab.open() as scheduler:
        handle = await scheduler.using(retry=steady(1)).submit(deploy(lab, body))
        assert list(await handle.result()) == ["fine", 2]
    first, key, same_key = lab.notes
    assert (first, key) == ("first", same_key)


async def test_the_retries_of_a_step_spend_none_of_the_job(lab):
    async def body(ctx):
        return await ctx.step(persistent, 2), ctx.attempt

    async with lab.open() as scheduler:
        assert list(await (await scheduler.submit(deploy(lab, body))).result()) == ["fine", 1]
        assert lab.now == 200


async def test_an_error_that_was_caught_is_raised_again_on_a_replay(lab):
    caught = []

    async def body(ctx):
        try:
            await ctx.step(fragile, 1)
        except Boom as error:
            caught.append(error.args)
        await ctx.sleep(5)

    async with lab.open() as scheduler:
        await (await scheduler.submit(deploy(lab, body))).result()
    assert caught == [("declined", 7)] * 2
    assert len(lab.notes) == 1


async def test_a_waiting_job_holds_no_token_and_outlasts_its_timeout(lab):
    async def body(ctx):
        try:
            await ctx.sleep(100)
        except Exception:
            lab.notes.append("caught")

    async with lab.open(concurrency=1) as scheduler:
        handles = [await scheduler.using(timeout=5).submit(deploy(lab, body)) for _ in range(3)]
        await lab.until(1)
        assert "sleep" in (await scheduler.get(handles[0].id)).waiting_for
        for handle in handles:
            await handle.result()
        assert (lab.now, lab.notes) == (100, [])


async def test_a_deploy_may_add_remove_and_reorder_steps(lab):
    async def before(ctx):
        await ctx.step(fragile, 0)
        await ctx.step(mark, "a")
        await ctx.step(mark, "b")
        await ctx.sleep(10)

    async def after(ctx):
        await ctx.step(mark, "b")
        await ctx.step(charge, 1)
        await ctx.step(mark, "a")
        await ctx.sleep(10)
        await ctx.step(mark, "a")

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, before))
        await lab.until(1)
        deploy(lab, after)
        await handle.result()
        assert lab.now == 10
    assert lab.notes[1:] == ["a", "b", "charge 1", "a"]


async def test_a_bad_deploy_refunds_nobody_and_can_be_repaired(lab):
    async def bad(ctx):
        await ctx.step(charge, uuid.uuid4().int % 1000 + 8)

    async def good(ctx):
        ctx.undo(refund, await ctx.step(charge, 7))
        await ctx.sleep(10)

    async with lab.open() as scheduler:
        handle = await scheduler.using(retry=3).submit(deploy(lab, good))
        await lab.until(1)
        deploy(lab, bad)
        with pytest.raises(TaskFailed, match=r'(?s)StepMismatch.*"user": 7'):
            await handle.result()
        deploy(lab, good)
        await scheduler.retry_now(handle.id)
        await lab.until(100)
        assert await status(scheduler, handle.id) == "done"
    assert lab.notes == ["charge 7"]


async def test_a_branch_waits_in_place_while_another_is_in_a_step(lab):
    async def nap(ctx):
        await ctx.sleep(5)
        await ctx.step(mark, "woke")
        lab.notes.append(lab.now)
        await ctx.sleep(100)

    async def body(ctx):
        async with anyio.create_task_group() as branches:
            branches.start_soon(nap, ctx)
            branches.start_soon(ctx.step, mark, "slow", 20)
            branches.start_soon(ctx.step, mark, "quick", 1)

    async with lab.open() as scheduler:
        await (await scheduler.submit(deploy(lab, body))).result()
        assert lab.now == 105
    assert sorted(lab.notes[:2]) == ["quick", "slow"]
    assert lab.notes[2:] == ["woke", 5, 105]


@pytest.mark.parametrize("posted_at", [9, 10, 11])
async def test_a_letter_is_either_received_or_left_waiting(lab, posted_at):
    async def body(ctx):
        got = []
        for pause in 20, 1:
            try:
                got.append(await ctx.receive("t", timeout=10))
            except TimeoutError:
                got.append(None)
            await ctx.sleep(pause)
        return got

    async with lab.open() as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await lab.until(posted_at)
        await scheduler.post(handle.id, "other", topic="u")
        await scheduler.post(handle.id, "hello", topic="t")
        assert await handle.result() == (["hello", None] if posted_at < 10 else [None, "hello"])


async def test_a_letter_with_a_known_key_is_dropped(lab):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(onboard, 7)
        taken = [await scheduler.post(handle.id, "yes", topic="approval", key=k) for k in "aab"]
    assert taken == [True, False, True]


class Report(Task):
    async def run(self, ctx):
        await ctx.step(self.collect)
        await ctx.sleep(3)

    async def collect(self):
        self.shared["notes"].append("collected")


async def test_each_job_of_a_repeating_class_has_steps_of_its_own(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Report, Every(10))
        await lab.until(35)
        assert lab.times("succeeded") == [13, 23, 33]
    assert lab.notes == ["collected"] * 3


async def opaque():
    return object()


async def nested(ctx):
    await ctx.sleep(1)


async def count_in_state(ctx):
    ctx.state["count"] = 1


@actors.task(timeout=5)
async def slow():
    await anyio.sleep(10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((lambda: 1,), "cannot be told from others"),
        ((mark, object()), "must be storable"),
        ((opaque,), "the step opaque has run"),
        ((nested,), "a step cannot make durable calls"),
        ((random.random,), "Random.random cannot be told from others"),
        ((count_in_state,), "would lose its change to ctx.state"),
        ((slow,), "TaskTimeout: the step slow"),
    ],
)
async def test_what_cannot_be_replayed_is_refused(lab, call, message):
    async def body(ctx):
        await ctx.step(*call)

    async with lab.open() as scheduler:
        with pytest.raises(TaskFailed, match=message):
            await (await scheduler.submit(deploy(lab, body))).result()


async def test_a_method_of_a_class_can_be_a_step(lab):
    async def body(ctx):
        lab.notes.append(await ctx.step(datetime.now))
        await ctx.sleep(1)

    async with lab.open() as scheduler:
        await (await scheduler.submit(deploy(lab, body))).result()
    first, replayed = lab.notes
    assert first == replayed


async def test_a_branch_leaves_another_its_sleep_however_long_that_one_replays(lab):
    async def remind(ctx):
        await ctx.sleep(5)
        await ctx.sleep(3600)
        lab.notes.append(("reminded", lab.now))

    async def busy(ctx):
        for number in range(30):
            await ctx.step(square, number)
        await ctx.sleep(1)

    async def body(ctx):
        async with anyio.create_task_group() as branches:
            branches.start_soon(remind, ctx)
            branches.start_soon(busy, ctx)

    async with lab.open() as scheduler:
        await (await scheduler.submit(deploy(lab, body))).result()
    assert lab.notes == [("reminded", 3605)]


async def shell(ctx, command):
    ctx.shared["notes"].append(command)
    if ctx.shared["notes"] == ["deploy"]:
        raise Boom


async def test_the_steps_that_handled_a_forgotten_error_are_no_mismatch(lab):
    async def body(ctx):
        try:
            await ctx.step(shell, "deploy")
        except Boom:
            await ctx.step(shell, "report")
            raise
        await ctx.step(shell, "verify")

    async with lab.open() as scheduler:
        await (await scheduler.using(retry=steady(1)).submit(deploy(lab, body))).result()
    assert lab.notes == ["deploy", "report", "deploy", "verify"]


class Declined(Exception):
    def __init__(self, status):
        super().__init__(status)
        self.status, self.response = status, object()


def not_found():
    # From Python 3.14 on, an HTTPError warns unless it is closed.
    with urllib.error.HTTPError("/", 404, "Not Found", {}, None) as error:
        return error


ERRORS = {
    "file": (lambda: FileNotFoundError(2, "No such file", "a.txt"), "filename"),
    "json": (lambda: json.JSONDecodeError("Expecting value", "{", 1), "pos"),
    "own": (lambda: Declined(402), "status"),
    "http": (not_found, "code"),
    "group": (lambda: ExceptionGroup("both", [KeyError(1), ValueError("x", 2)]), "message"),
}


async def raise_error(kind):
    raise ERRORS[kind][0]()


@pytest.mark.parametrize("kind", ERRORS)
async def test_an_error_reads_the_same_on_a_replay(memory_lab, kind):
    async def body(ctx):
        try:
            await ctx.step(raise_error, kind)
        except type(ERRORS[kind][0]()) as error:
            args = [each.args for each in getattr(error, "exceptions", [error])]
            memory_lab.notes.append((str(error), args, getattr(error, ERRORS[kind][1])))
        await ctx.sleep(1)

    async with memory_lab.open() as scheduler:
        await (await scheduler.submit(deploy(memory_lab, body))).result()
    first, replayed = memory_lab.notes
    assert first == replayed


async def unstorable(ctx):
    ctx.shared["notes"].append("ran")
    return object()


async def test_a_step_whose_result_cannot_be_stored_is_not_repeated_by_a_replay(lab):
    async def body(ctx):
        with pytest.raises(Exception, match="the step unstorable has run"):
            await ctx.step(unstorable)
        await ctx.sleep(1)

    async with lab.open() as scheduler:
        await (await scheduler.submit(deploy(lab, body))).result()
    assert lab.notes == ["ran"]


async def padding(number):
    return "x" * (2**20 - 10)


@pytest.mark.trio_only
async def test_the_results_of_a_job_have_a_limit_together(memory_lab):
    async def body(ctx):
        for number in range(300):
            await ctx.step(padding, number)
            memory_lab.notes.append(number)

    async with memory_lab.open() as scheduler:
        with pytest.raises(TaskFailed, match=r"the step padding .* at most 256 MiB"):
            await (await scheduler.submit(deploy(memory_lab, body))).result()
    assert len(memory_lab.notes) == 256


@pytest.mark.parametrize("inbox_first", [True, False])
async def test_a_run_cannot_use_both_the_inbox_and_receive(lab, inbox_first):
    async def body(ctx):
        before = ctx.inbox if inbox_first else None
        return before, await ctx.receive(), ctx.inbox

    async with lab.open(standby=True) as scheduler:
        handle = await scheduler.submit(deploy(lab, body))
        await scheduler.post(handle.id, "hello")
        await scheduler.activate()
        with pytest.raises(TaskFailed, match="not by both"):
            await handle.result()
