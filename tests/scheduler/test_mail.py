import contextvars
import sys

import anyio
import pytest

from actors import ActorsError, Every, MailboxFull, Once, OnDemand, Task, TaskTimeout
from tests.scheduler.helpers import Boom, actor, hang, logged, noop, work


class Clerk(Task):
    id = "clerk"
    schedule = OnDemand()

    def __init__(self):
        self.letters = []

    async def run(self, ctx):
        with self.shared["gauge"]:
            self.shared["notes"].append("run")
            await anyio.sleep(self.data.get("seconds", 0))
        if self.data.get("fails"):
            raise Boom

    async def receive(self, message):
        if message == "raise":
            raise Boom("a bad letter")
        if message == "exit":
            sys.exit(1)
        if message == "ask yourself":
            return await self.shared["scheduler"].ask(self.id, 1)
        with self.shared["gauge"]:
            await anyio.sleep(self.data.get("reading", 0))
        self.shared["notes"].append(message)
        self.letters.append(message)
        return list(self.letters)


async def test_mail_is_handled_in_order_and_ask_returns_the_reply(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk)
        for number in range(100):
            await scheduler.tell("clerk", number)
        assert await scheduler.ask("clerk", 100) == list(range(101))


async def test_mail_is_never_handled_during_a_run(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, Every(10), data={"seconds": 5})
        await lab.until(11)
        await scheduler.tell("clerk", "a")
        assert actor(scheduler, "groups", "default", "clerk").mailbox >= 1
        assert await scheduler.ask("clerk", "b") == ["a", "b"]
        assert lab.now == 15


@pytest.mark.parametrize("options", [{}, {"overlap": "allow"}, {"fresh": True}], ids=str)
async def test_a_stream_of_mail_and_the_runs_take_turns(lab, options):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, Every(10), data={"seconds": 1, "reading": 0.7}, **options)
        for number in range(60):
            await scheduler.tell("clerk", number)
            await anyio.sleep(0.6)
        await lab.until(45)
    assert lab.dues("succeeded")[:3] == [10, 20, 30]
    assert [each for each in lab.notes if each != "run"] == list(range(60))
    assert lab.gauge.peak == 1


async def test_mail_needs_no_token(lab):
    async with lab.open(concurrency=1, grace=0) as scheduler:
        await scheduler.add(hang, Once())
        await scheduler.add(Clerk, Once(after=1))
        await lab.until(2)
        assert await scheduler.ask("clerk", 1) == [1]
        assert lab.now == 2


async def test_a_slow_message_holds_no_token(lab):
    async with lab.open(concurrency=1) as scheduler:
        await scheduler.add(Clerk, Once(after=1), data={"reading": 10}, priority=9)
        await scheduler.add(noop, Once(after=2), id="other")
        await scheduler.tell("clerk", 1)
        await lab.until(20)
    assert (lab.starts("other"), lab.starts("clerk")) == ([2], [10])


async def test_a_task_takes_mail_when_paused_finished_or_in_standby(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, Once(after=1))
        await scheduler.pause("clerk")
        assert await scheduler.ask("clerk", 1) == [1]
        await scheduler.resume("clerk")
        await scheduler.wait("clerk")
        assert await scheduler.ask("clerk", 2) == [1, 2]
        await scheduler.standby()
        assert await scheduler.ask("clerk", 3) == [1, 2, 3]


async def test_ask_raises_what_receive_raises_and_tell_logs_it(lab, caplog):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk)
        with pytest.raises(Boom, match="a bad letter"):
            await scheduler.ask("clerk", "raise")
        await scheduler.tell("clerk", "raise")
        assert await scheduler.ask("clerk", 1) == [1]
    assert len(logged(caplog, "a bad letter")) == 1


async def test_sys_exit_in_receive_does_not_end_the_sender(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk)
        with pytest.raises(ActorsError, match="SystemExit"):
            await scheduler.ask("clerk", "exit")


class Introspective(Clerk):
    async def run(self, ctx):
        await ctx.scheduler.tell(self.id, "a note to self")
        await ctx.scheduler.ask(self.id, 1)


class IntrospectiveInAThread(Clerk):
    def run(self, ctx):
        ctx.scheduler.tell(self.id, "a note to self")
        ctx.scheduler.ask(self.id, 1)


@pytest.mark.parametrize("task", [Introspective, IntrospectiveInAThread])
async def test_a_task_can_tell_itself_but_asking_itself_raises(lab, task):
    async with lab.open() as scheduler:
        lab.shared["scheduler"] = scheduler
        run = await scheduler.wait(await scheduler.add(task, Once()))
        assert "cannot ask itself" in run.error
        with pytest.raises(RuntimeError, match="cannot ask itself"):
            await scheduler.ask("clerk", "ask yourself")
    assert lab.notes == ["a note to self"]


async def test_the_mailbox_outlives_the_instance(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, Every(10), data={"seconds": 5, "fails": True})
        await scheduler.ask("clerk", "old")
        await lab.until(11)
        await scheduler.tell("clerk", "a")
        assert await scheduler.ask("clerk", "b") == ["a", "b"]


async def test_past_ten_thousand_waiting_messages_the_mailbox_is_full(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, Once(), data={"seconds": 100})
        await lab.until(1)
        for number in range(10_000):
            await scheduler.tell("clerk", number)
        for send in (scheduler.tell, scheduler.ask):
            with pytest.raises(MailboxFull):
                await send("clerk", "one too many")
        await scheduler.cancel("clerk")
    assert lab.times("cancelled") == [1], "cancel overtakes the mail"
    assert lab.notes == ["run"]


@pytest.mark.parametrize("data", [{"seconds": 100}, {"reading": 100}], ids=str)
async def test_cancel_answers_those_who_asked(lab, data):
    async def ask():
        with pytest.raises(ActorsError):
            await scheduler.ask("clerk", 1)

    async with lab.open() as scheduler, anyio.create_task_group() as task_group:
        await scheduler.add(Clerk, Once(), data=data)
        await lab.until(1)
        task_group.start_soon(ask)
        task_group.start_soon(ask)
        await lab.until(2)
        await scheduler.cancel("clerk")
    assert lab.now == 2


async def test_an_ask_that_is_cancelled_harms_nothing(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, data={"reading": 5})
        with anyio.move_on_after(1):
            await scheduler.ask("clerk", 1)
        assert await scheduler.ask("clerk", 2) == [1, 2]


async def test_mail_that_was_accepted_is_handled_before_shutdown(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, data={"reading": 1})
        for number in range(3):
            await scheduler.tell("clerk", number)
    assert lab.notes == [0, 1, 2]


async def test_the_end_of_the_grace_answers_those_who_asked(lab):
    async def ask():
        with pytest.raises(ActorsError, match="shut down"):
            await scheduler.ask("clerk", 1)

    async with anyio.create_task_group() as task_group, lab.open(grace=5) as scheduler:
        await scheduler.add(Clerk, data={"reading": 100})
        task_group.start_soon(ask)
        task_group.start_soon(ask)
        await lab.until(1)
    assert lab.now == 6


async def consult(ctx):
    await anyio.sleep(5)
    await ctx.scheduler.ask("clerk", "in the grace period")


async def test_a_run_can_still_ask_another_task_in_the_grace_period(lab):
    async with lab.open() as scheduler:
        await scheduler.add(consult, Once(), group="other")
        await scheduler.add(Clerk)
        await lab.until(1)
    assert lab.notes == ["in the grace period"]


async def test_a_task_without_receive_takes_no_mail(lab):
    async with lab.open() as scheduler:
        await scheduler.add(work, Every(5))
        for send in (scheduler.tell, scheduler.ask):
            with pytest.raises(TypeError, match="receive"):
                await send("work", 1)


async def test_run_due_waits_for_a_due_task_that_is_busy_with_mail(lab):
    async with lab.open(standby=True) as scheduler:
        await scheduler.add(Clerk, Once(), data={"reading": 5})
        await scheduler.tell("clerk", 1)
        await lab.until(1)
        await scheduler.run_due()
        assert lab.times("succeeded") == [5]


async def test_the_timeout_ends_a_message_that_hangs(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Clerk, data={"reading": 1000}, timeout=5)
        with pytest.raises(TaskTimeout, match="receive ran past its timeout of 5 s"):
            await scheduler.ask("clerk", "slow")
        await scheduler.run_now("clerk")
        await lab.event("succeeded")
    assert lab.starts() == [5]


whose = contextvars.ContextVar("whose", default="nobody's")


class Setter(Task):
    schedule = OnDemand()

    def __init__(self):
        self.at_first = whose.get()
        whose.set("the constructor's")

    async def run(self, ctx):
        pass

    async def receive(self, message):
        seen = whose.get()
        whose.set("the task's")
        return self.at_first, seen


async def test_sender_and_receiver_share_no_context_variables(lab):
    whose.set("the sender's")
    async with lab.open() as scheduler:
        await scheduler.add(Setter)
        await scheduler.ask("Setter", 1)
        assert await scheduler.ask("Setter", 2) == ("nobody's", "nobody's")
        assert whose.get() == "the sender's"
