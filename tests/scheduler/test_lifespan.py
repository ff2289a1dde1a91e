import contextlib

import anyio
import pytest

from actors import Every, Group, Once, OnDemand, Task
from tests.scheduler.helpers import Boom, hang, logged, outcomes, steady


class Connected(Task):
    """Holds a task group, whose task answers over a channel."""

    @contextlib.asynccontextmanager
    async def lifespan(self):
        notes = self.shared["notes"]
        notes.append("open")
        send, self.ticks = anyio.create_memory_object_stream(0)
        with send, self.ticks:
            async with anyio.create_task_group() as task_group:
                task_group.start_soon(self._tick, send)
                yield
                await anyio.sleep(self.data.get("closing", 0))
                task_group.cancel_scope.cancel()
        notes.append("closed")

    async def _tick(self, send):
        while True:
            await send.send("tick")

    async def run(self, ctx):
        self.shared["notes"].append(await self.ticks.receive())
        await anyio.sleep(self.data.get("seconds", 0))
        if ctx.attempt <= self.data.get("fails", 0):
            raise Boom

    async def rollback(self, ctx, error):
        self.shared["notes"].append(f"rollback {await self.ticks.receive()}")

    async def receive(self, message):
        return await self.ticks.receive()


async def test_it_is_entered_at_the_first_run_and_closed_at_shutdown(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Connected, Every(10))
        await lab.until(5)
        assert lab.notes == []
        await lab.until(25)
        assert lab.notes == ["open", "tick", "tick"]
    assert lab.notes == ["open", "tick", "tick", "closed"]


async def test_it_is_entered_at_the_first_message(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Connected, Every(10))
        assert await scheduler.ask("Connected", None) == "tick"
        await lab.until(11)
    assert lab.notes == ["open", "tick", "closed"]


async def test_it_is_closed_on_a_restart_before_the_next_is_entered(lab):
    async with lab.open() as scheduler:
        data = {"fails": 1, "closing": 3}
        await scheduler.wait(await scheduler.add(Connected, Once(), data=data, retry=steady(1, 0)))
        assert lab.notes == ["open", "tick", "rollback tick", "closed", "open", "tick"]


async def test_it_is_closed_when_an_idle_task_is_cancelled(lab):
    async with lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(Connected, Every(10)))
        await scheduler.cancel("Connected")
        await lab.until(11)
        assert lab.notes == ["open", "tick", "closed"]


@pytest.mark.parametrize("method", ["cancel", "stop"])
@pytest.mark.parametrize("fresh", [False, True])
async def test_it_stays_open_for_the_rollback_of_a_cancelled_run(lab, method, fresh):
    async with lab.open() as scheduler:
        data = {"seconds": 100, "closing": 1}
        await scheduler.add(Connected, Once(), id="a", data=data, fresh=fresh)
        await lab.until(1)
        await getattr(scheduler, method)(0 if method == "stop" else "a")
        await lab.until(10)
        assert lab.notes == ["open", "tick", "rollback tick", "closed"]


async def test_fresh_gives_each_run_its_own(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Connected, Every(10), fresh=True)
        await lab.until(25)
        assert lab.notes == ["open", "tick", "closed"] * 2


async def test_one_that_never_closes_cannot_hold_up_a_retry_or_the_shutdown(lab):
    async with lab.open() as scheduler:
        data = {"fails": 1, "closing": 10_000}
        run = await scheduler.wait(await scheduler.add(Connected, Once(), data=data, retry=1))
        stopped_at = lab.now
    assert run.outcome == "succeeded"
    assert stopped_at < 30
    assert lab.now - stopped_at < 30


class Plain(Task):
    """Its lifespan goes wrong where `data` says."""

    @contextlib.asynccontextmanager
    async def lifespan(self):
        notes, trouble = self.shared["notes"], self.data.get("trouble")
        notes.append("open")
        if trouble == "hangs":
            await hang()
        if trouble == "entering" and len(notes) == 1:
            raise Boom("cannot connect")
        async with anyio.create_task_group() as task_group:
            if trouble == "later":
                task_group.start_soon(self._break)
            yield
        notes.append("closed")
        if trouble == "closing":
            raise Boom("cannot disconnect")

    async def _break(self):
        await anyio.sleep(2)
        raise Boom("connection lost")

    async def run(self, ctx):
        self.shared["notes"].append("run")
        await anyio.sleep(self.data.get("seconds", 0))


class PlainWithMail(Plain):
    async def receive(self, message):
        return message


async def test_it_is_closed_when_the_task_has_finished(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Plain, Once())
        await lab.until(1)
        assert lab.notes == ["open", "run", "closed"]


async def test_failing_to_enter_fails_that_attempt(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Plain, Once(), id="a", data={"trouble": "entering"}, retry=1)
        await scheduler.wait("a")
        assert [run.error for run in await scheduler.history()] == [None, "Boom: cannot connect"]
    assert lab.notes == ["open", "open", "run", "closed"]


async def test_failing_to_enter_fails_that_message(lab):
    async with lab.open() as scheduler:
        await scheduler.add(PlainWithMail, OnDemand(), id="a", data={"trouble": "entering"})
        with pytest.raises(Boom, match="cannot connect"):
            await scheduler.ask("a", 1)
        assert await scheduler.ask("a", 2) == 2


async def test_the_timeout_covers_entering(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Plain, Once(), data={"trouble": "hangs"}, timeout=5, retry=steady(1))
        await lab.until(20)
    assert (lab.times("failed"), lab.notes, lab.now) == ([5, 11], ["open", "open"], 20)


async def test_one_that_fails_between_runs_is_logged_and_entered_again(lab, caplog):
    async with lab.open() as scheduler:
        await scheduler.add(Plain, Every(10), data={"trouble": "later"})
        await lab.until(25)
        assert await outcomes(scheduler) == ["succeeded"] * 2
    assert lab.notes == ["open", "run"] * 2
    assert logged(caplog, "connection lost")


async def test_one_that_fails_between_runs_counts_with_the_supervisor(lab):
    async with lab.open(groups=[Group("default", max_restarts=1)]) as scheduler:
        await scheduler.add(Plain, Every(10), data={"trouble": "later"})
        await lab.until(45)
    assert (lab.times("restarted"), lab.times("suspended")) == ([12, 22], [22])


async def test_one_that_fails_to_close_is_logged_and_changes_no_result(lab, caplog):
    async with lab.open() as scheduler:
        await scheduler.add(Plain, Every(10), data={"trouble": "closing"}, fresh=True)
        await lab.until(25)
        assert await outcomes(scheduler) == ["succeeded"] * 2
    assert len(logged(caplog, "cannot disconnect")) == 2


class SlowToConnect(Task):
    @contextlib.asynccontextmanager
    async def lifespan(self):
        await anyio.sleep(5)
        with self.shared["gauge"]:
            yield

    async def run(self, ctx):
        pass


async def test_an_interrupt_while_it_is_entered_leaks_no_lifespan(lab):
    async with lab.open() as scheduler:
        await scheduler.add(SlowToConnect, Every(10, immediately=True), id="a")
        await lab.until(1)
        await scheduler.interrupt("a")
        await lab.until(29)
        assert lab.gauge.peak == 1
        await scheduler.cancel("a")
        await lab.until(30)
        assert lab.gauge.now == 0


@pytest.mark.parametrize("options", [{}, {"fresh": True}, {"overlap": "allow"}])
async def test_a_lifespan_that_fails_during_a_run_fails_that_run(lab, options):
    data = {"trouble": "later", "seconds": 10}
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(Plain, Once(), data=data, **options))
    assert (run.outcome, run.error, lab.now) == ("failed", "Boom: connection lost", 2)


async def test_run_due_waits_for_a_catch_up_behind_a_closing_lifespan(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(Connected, Every(100), catch_up="all", data={"fails": 1, "closing": 1})
        await lab.until(350)
        await scheduler.run_due()
        assert lab.dues("started") == [100, 200, 300]
