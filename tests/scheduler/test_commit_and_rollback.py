import anyio
import pytest

from actors import Every, Once, Snooze, Task, TaskTimeout
from tests.scheduler.helpers import Boom, logged, outcomes, steady


class Transfer(Task):
    """Each step does what `data` says under its name: "fail", "snooze", "hang" or "dawdle"."""

    async def run(self, ctx):
        await self._step("run")

    async def commit(self, ctx):
        await self._step("commit")

    async def rollback(self, ctx, error):
        await self._step("rollback")
        self.shared["notes"].append(type(error))

    async def _step(self, name):
        self.shared["notes"].append(name)
        await anyio.sleep({"hang": 10_000, "dawdle": 2}.get(self.data.get(name), 0))
        if self.data.get(name) == "fail":
            raise Boom(f"in {name}")
        if self.data.get(name) == "snooze":
            raise Snooze(60)


@pytest.mark.parametrize(
    ("data", "outcome", "steps"),
    [
        ({}, "succeeded", ["run", "commit"]),
        ({"run": "fail"}, "failed", ["run", "rollback", Boom]),
        ({"commit": "fail"}, "failed", ["run", "commit", "rollback", Boom]),
        ({"run": "hang"}, "failed", ["run", "rollback", TaskTimeout]),
        ({"commit": "hang"}, "failed", ["run", "commit", "rollback", TaskTimeout]),
    ],
    ids=str,
)
async def test_commit_follows_a_return_and_rollback_a_failure(lab, data, outcome, steps):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(Transfer, Once(), data=data, timeout=5))
    assert (run.outcome, lab.notes) == (outcome, steps)


@pytest.mark.parametrize("method", ["cancel", "interrupt", "stop"])
async def test_a_shielded_rollback_follows_a_cancel_once(lab, method):
    async with lab.open() as scheduler:
        await scheduler.add(Transfer, Once(), id="a", data={"run": "hang", "rollback": "dawdle"})
        await lab.until(1)
        for _ in range(2):
            await getattr(scheduler, method)(0 if method == "stop" else "a")
        await lab.until(10)
    assert lab.notes == ["run", "rollback", anyio.get_cancelled_exc_class()]
    assert lab.kinds("a") == ["started", "cancelled"]
    assert lab.times("cancelled") == [3]


async def test_a_cancel_during_the_rollback_of_a_failure_does_not_cut_it_short(lab):
    async with lab.open() as scheduler:
        data = {"run": "fail", "rollback": "dawdle"}
        await scheduler.add(Transfer, Once(), id="a", data=data, retry=3)
        await lab.until(1)
        await scheduler.cancel("a")
        await lab.until(60)
    assert lab.notes == ["run", "rollback", Boom]


async def test_a_failed_commit_is_retried_from_the_start(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Transfer, Once(), id="a", data={"commit": "fail"}, retry=steady(1))
        run = await scheduler.wait("a")
    assert run.error == "Boom: in commit"
    assert lab.notes == ["run", "commit", "rollback", Boom] * 2


async def test_a_rollback_that_raises_is_logged_and_hides_nothing(lab, caplog):
    async with lab.open() as scheduler:
        await scheduler.add(Transfer, Every(5), data={"run": "fail", "rollback": "fail"})
        await lab.until(11)
        assert [run.error for run in await scheduler.history()] == ["Boom: in run"] * 2
    assert len(logged(caplog, "in rollback")) == 2


async def test_a_rollback_has_a_bounded_time(lab, caplog):
    async with lab.open() as scheduler:
        await scheduler.add(Transfer, Once(), id="a", data={"run": "fail", "rollback": "hang"})
        await lab.until(60)
        assert await outcomes(scheduler) == ["failed"]
    assert logged(caplog, "rollback of 'a'")


async def test_a_rollback_follows_a_snooze(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Transfer, Once(), data={"run": "snooze"})
        await lab.until(1)
        assert await outcomes(scheduler) == ["snoozed"]
    assert lab.notes == ["run", "rollback", Snooze]
