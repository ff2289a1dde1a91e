import itertools
import sys

import anyio
import pytest

from actors import Every, Once, Retry, Snooze, Task, TaskSpec
from tests.scheduler.helpers import (
    Boom,
    alert,
    at,
    fail,
    hang,
    logged,
    noop,
    outcomes,
    status,
    steady,
    task_ids,
    work,
)


def delays(lab):
    return [event.delay for event in lab.of("retried")]


async def test_a_task_that_fails_twice_is_retried_with_growing_waits(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="a", data={"fails": 2}, retry=5)
        run = await scheduler.wait("a")
        assert await outcomes(scheduler, "a") == ["failed", "failed", "succeeded"]
        assert await status(scheduler, "a") == "done"
    assert (run.outcome, run.attempt, run.scheduled_for) == ("succeeded", 3, at(0))
    first, second = delays(lab)
    assert 0.75 <= first <= 1.25
    assert 1.5 <= second <= 2.5
    assert lab.starts() == pytest.approx([0, first, first + second], abs=1e-4)


async def test_waits_follow_the_formula_up_to_max_delay(lab):
    retry = Retry(5, delay="2s", factor=3, max_delay="1m", jitter=0)
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(fail, Once(), retry=retry))
    assert delays(lab) == [2, 6, 18, 54, 60]
    assert lab.starts() == [0, *itertools.accumulate(delays(lab))]


async def test_jitter_spreads_waits_to_both_sides_within_its_share(lab):
    retry = Retry(1, delay=100, jitter=0.1)
    async with lab.open() as scheduler:
        await scheduler.add_many([TaskSpec(fail, Once(), retry=retry)] * 40)
        await lab.until(1)
    assert 90 <= min(delays(lab)) < 100 < max(delays(lab)) <= 110


async def test_there_is_no_retry_by_default(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(fail, Once(), id="a"))
        assert await status(scheduler, "a") == "failed"
    assert (run.outcome, run.attempt, run.error) == ("failed", 1, "Boom: it broke")
    assert 'raise Boom("it broke")' in run.traceback
    assert run.traceback.count('File "') == 1
    assert lab.kinds("a")[:3] == ["started", "failed", "gave_up"]


async def test_each_occurrence_has_its_own_retries(lab):
    async with lab.open() as scheduler:
        await scheduler.add(fail, Every(10), retry=steady(2))
        await lab.until(25)
        assert await status(scheduler, "fail") == "waiting"
    assert lab.starts() == [10, 11, 12, 20, 21, 22]
    assert [event.attempt for event in lab.of("failed")] == [1, 2, 3] * 2
    assert lab.times("gave_up") == [12, 22]


@pytest.mark.parametrize(("on", "starts"), [(Boom, 3), (OSError, 1), ((OSError, Boom), 3)])
async def test_only_the_errors_in_on_are_retried(lab, on, starts):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(fail, Once(), retry=steady(2, on=on)))
    assert run.attempt == starts


async def fail_in_a_task_group():
    async with anyio.create_task_group() as outer:
        outer.start_soon(hang)
        async with anyio.create_task_group() as inner:
            inner.start_soon(fail)


async def test_an_error_inside_nurseries_is_seen_and_retried_as_itself(lab):
    async with lab.open() as scheduler:
        await scheduler.add(fail_in_a_task_group, Once(), id="a", retry=steady(1, on=Boom))
        run = await scheduler.wait("a")
    assert (run.attempt, run.error) == (2, "Boom: it broke")
    assert [type(event.error) for event in lab.of("failed")] == [Boom, Boom]


async def test_a_task_holds_no_token_while_it_waits_to_retry(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(fail, Once(), id="a", retry=steady(1, 10), priority=9)
        await scheduler.add(noop, Once(after=1), id="b")
        await lab.until(5)
        info = await scheduler.get("a")
    assert (info.status, info.next_run, info.failures) == ("retrying", at(10), 1)
    assert lab.starts("b") == [1]


async def leave():
    sys.exit(3)


def leave_in_a_thread():
    sys.exit(3)


async def leave_in_a_task_group():
    async with anyio.create_task_group() as task_group:
        task_group.start_soon(leave)


async def raise_a_stray_cancelled():
    with anyio.move_on_after(0):
        try:
            await anyio.sleep_forever()
        except anyio.get_cancelled_exc_class() as cancelled:
            stray = cancelled
    raise BaseExceptionGroup("left over", [stray])


def stop_iteration():
    next(iter(()))


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


async def fail_unprintably():
    raise Unprintable


async def fail_with_odd_text():
    raise Boom("\0\ud800" + "x" * 100_000)


class BadInit(Task):
    def __init__(self):
        raise Boom

    async def run(self, ctx):
        pass


@pytest.mark.parametrize(
    "task",
    [
        fail,
        leave,
        leave_in_a_thread,
        # asyncio lets sys.exit() in a task that is not ours end the loop.
        pytest.param(leave_in_a_task_group, marks=pytest.mark.trio_only),
        raise_a_stray_cancelled,
        stop_iteration,
        fail_unprintably,
        fail_with_odd_text,
        BadInit,
    ],
)
async def test_whatever_a_task_raises_harms_no_other(lab, task):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(task, Every(2), id="bad")
        await scheduler.add(noop, Every(2))
        await lab.until(5)
        assert await outcomes(scheduler, "bad") == ["failed"] * 2
        assert await outcomes(scheduler, "noop") == ["succeeded"] * 2


async def test_a_task_that_hangs_harms_no_other(lab):
    async with lab.open(concurrency=2) as scheduler:
        await scheduler.add(hang, Every(1, immediately=True))
        await scheduler.add(noop, Every(2))
        await lab.until(7)
    assert lab.times("succeeded") == [2, 4, 6]


class Patient(Task):
    retry = steady(1)
    starts = 0

    async def run(self, ctx):
        self.starts += 1
        ctx.shared["notes"].append((self.starts, ctx.attempt, ctx.failures))
        if ctx.attempt <= 2:
            raise Snooze("1m")
        if ctx.attempt == 3:
            raise Boom


async def test_a_snooze_spends_no_retry_and_keeps_the_instance(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(Patient, Once()))
        assert await outcomes(scheduler) == ["snoozed", "snoozed", "failed", "succeeded"]
    assert lab.notes == [(1, 1, 0), (2, 2, 0), (3, 3, 0), (1, 4, 1)]
    assert lab.starts() == [0, 60, 120, 121]
    assert [event.delay for event in lab.of("snoozed")] == [60, 60]


def snooze_in_a_thread(ctx):
    if ctx.attempt == 1:
        raise Snooze(5)


async def test_a_snoozed_task_holds_no_token(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(snooze_in_a_thread, Once(), id="a")
        await scheduler.add(noop, Once(after=1))
        await scheduler.wait("a")
    assert lab.starts() == [0, 1, 5]


async def test_on_give_up_runs_once_after_the_last_attempt(lab):
    async with lab.open() as scheduler:
        await scheduler.add(fail, Once(), id="a", retry=steady(2), on_give_up=alert)
        await lab.until(1.5)
        assert lab.notes == []
        await lab.until(60)
    assert lab.notes == [("a", "Boom: it broke")]


async def test_every_occurrence_that_is_given_up_has_an_alert_of_its_own(lab):
    async with lab.open() as scheduler:
        await scheduler.add(fail, Every(5), id="a", on_give_up="tests.scheduler.helpers:alert")
        await scheduler.add(fail, Every(5), id="b", on_give_up=alert)
        await lab.until(11)
    assert sorted(task_id for task_id, _ in lab.notes) == ["a", "a", "b", "b"]


async def test_there_is_no_alert_for_a_success_a_cancel_or_an_interrupt(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Once(), id="a", data={"fails": 1}, retry=1, on_give_up=alert)
        await scheduler.add(hang, Once(), id="b", on_give_up=alert, rerun=False)
        await scheduler.add(hang, Once(), id="c", on_give_up=alert, rerun=False)
        await lab.until(5)
        await scheduler.cancel("b")
        await scheduler.interrupt("c")
        await lab.until(10)
        assert await task_ids(scheduler) == ["a", "c"]
    assert lab.notes == []


class BrokenAlert(Task):
    on_give_up = alert

    async def run(self, ctx):
        raise Boom(f"no pager for {self.data['task_id']}")


async def test_an_alert_that_fails_is_logged_and_sets_off_no_alert(lab, caplog):
    async with lab.open() as scheduler:
        await scheduler.add(fail, Once(), id="a", on_give_up=BrokenAlert)
        await lab.until(60)
        assert len(await scheduler.tasks()) == 2
    assert lab.notes == []
    assert logged(caplog, "no pager for a")


async def raise_pools_error(ctx):
    raise Boom("no connection") from ctx.shared["error"]


async def test_a_failure_leaves_the_coroutine_that_caught_its_cause_alive(lab):
    async def pool():
        try:
            raise OSError("refused")
        except OSError as error:
            lab.shared["error"] = error
        await anyio.sleep(10)
        lab.notes.append("the pool lives")

    async with anyio.create_task_group() as task_group, lab.open() as scheduler:
        task_group.start_soon(pool)
        await scheduler.add(raise_pools_error, Once(after=1))
        await lab.until(20)
    assert lab.notes == ["the pool lives"]
