"""Mail that lives in the store, and is consumed with a run's success."""

import anyio
import pytest

from actors import Every, MailboxFull, Once, OnMail, Task, UnknownTask
from tests.scheduler.helpers import DAY, Boom, noop, steady


class Account(Task):
    schedule = OnMail()

    async def run(self, ctx):
        ctx.shared["notes"].append(list(ctx.inbox))
        await anyio.sleep(1)
        ctx.state["balance"] = ctx.state.get("balance", 0) + sum(ctx.inbox)
        if ctx.attempt <= ctx.data.get("fails", 0):
            raise Boom


async def sends(ctx, to, messages, fails=False):
    ctx.state["sent"] = True
    for message in messages:
        ctx.post(to, message)
    if fails:
        raise Boom


async def counts_letters(ctx):
    ctx.shared["notes"].append(len(ctx.inbox))


async def bounces(ctx, to):
    for count in ctx.inbox:
        ctx.shared["notes"].append(count)
        if count:
            ctx.post(to, count - 1)


async def post_at(lab, scheduler, *times):
    for time in times:
        await lab.until(time)
        await scheduler.post("Account", time)


async def test_mail_that_comes_during_a_run_causes_another(lab):
    async with lab.open(tasks=[Account]) as scheduler:
        assert (await scheduler.get("Account")).waiting_for == "mail"
        await post_at(lab, scheduler, 1, 1.25, 1.5)
        assert (await scheduler.get("Account")).mail == 3
        await lab.until(10)
        info = await scheduler.get("Account")
    assert (lab.notes, lab.starts()) == ([[1], [1.25, 1.5]], [1, 2])
    assert (info.state, info.mail, info.status) == ({"balance": 3.75}, 0, "waiting")


async def test_every_attempt_has_the_same_inbox_and_it_counts_once(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Account, data={"fails": 1}, retry=steady(1, 5))
        await post_at(lab, scheduler, 1, 3)
        assert await scheduler.clear_mail("Account", 0) == 0
        await lab.until(30)
        assert (await scheduler.get("Account")).state == {"balance": 4}
    assert lab.notes == [[1], [1], [3], [3]]


async def test_quiet_debounces_and_max_wait_bounds_it(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Account, OnMail(quiet=5, max_wait=12))
        await post_at(lab, scheduler, 1, 4, 20, 24, 28, 31)
        await lab.until(60)
    assert (lab.notes, lab.starts()) == ([[1, 4], [20, 24, 28, 31]], [9, 32])


@pytest.mark.parametrize(
    ("schedule", "starts"), [(Every(10), [10, 20]), (Every(10) | OnMail(quiet=2), [5, 10, 20])]
)
async def test_any_schedules_runs_get_the_mail(lab, schedule, starts):
    async with lab.open() as scheduler:
        await scheduler.add(Account, schedule)
        await post_at(lab, scheduler, 2, 3)
        await lab.until(25)
    assert (lab.starts(), lab.notes[0], lab.notes[-1]) == (starts, [2, 3], [])


async def test_after_a_give_up_letters_stay_until_new_mail_or_retry_now(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Account, data={"fails": 1})
        await post_at(lab, scheduler, 1, 10)
        await lab.until(20)
        assert (await scheduler.get("Account")).mail == 2
        assert await scheduler.clear_mail("Account", 1) == 1
        assert await scheduler.retry_now("Account") is True
        await lab.until(30)
        assert (await scheduler.get("Account")).state == {"balance": 10}
    assert lab.notes == [[1], [1, 10], [10]]


async def test_clearing_spares_the_letters_of_a_run_under_way(lab):
    async with lab.open(tasks=[Account]) as scheduler:
        await post_at(lab, scheduler, 1, 1.1, 1.2, 1.3)
        assert await scheduler.clear_mail("Account", 2) == 2
        await post_at(lab, scheduler, 1.4, 2.1, 2.2)
        assert await scheduler.clear_mail("Account") == 2
        await post_at(lab, scheduler, 2.3)
        await lab.until(10)
    assert lab.notes == [[1], [1.3, 1.4], [2.3]]


async def test_adding_again_keeps_letters_and_cancel_drops_them(lab):
    async with lab.open(keep=60) as scheduler:
        await scheduler.add(Account, Every(DAY))
        await post_at(lab, scheduler, 1)
        await lab.until(3600)
        await scheduler.add(Account, Every(DAY), priority=1)
        assert (await scheduler.get("Account")).mail == 1
        await lab.until(DAY + 5)
        await post_at(lab, scheduler, DAY + 6)
        await scheduler.cancel("Account")
        await scheduler.add(Account)
        assert (await scheduler.get("Account")).mail == 0
    assert lab.notes == [[1]]


async def test_a_paused_task_gets_its_mail_when_it_is_resumed(lab):
    async with lab.open(tasks=[Account]) as scheduler:
        await scheduler.pause_group("default")
        await post_at(lab, scheduler, 1, 2)
        await lab.until(100)
        await scheduler.resume_group("default")
        await lab.until(110)
    assert (lab.notes, lab.starts()) == ([[1, 2]], [100])


@pytest.mark.parametrize(("to", "fails"), [("Account", True), ("nobody", False)])
async def test_a_runs_letters_are_sent_with_its_success_or_not_at_all(lab, to, fails):
    async with lab.open(tasks=[Account]) as scheduler:
        data = {"to": to, "messages": [1, 2], "fails": fails}
        run = await scheduler.wait(await scheduler.add(sends, Once(), id="bad", data=data))
        assert ("Boom" if fails else "no task with the id 'nobody'") in run.error
        assert (await scheduler.get("bad")).state == {}
        await scheduler.add(sends, Once(), data={"to": "Account", "messages": [3, 4]})
        await lab.until(10)
    assert lab.notes == [[3, 4]]


async def test_two_tasks_can_post_to_each_other(lab):
    async with lab.open() as scheduler:
        for own, other in ("ab", "ba"):
            await scheduler.add(bounces, OnMail(), id=own, data={"to": other})
        await scheduler.post("a", 5)
        await lab.until(1)
    assert lab.notes == [5, 4, 3, 2, 1, 0]


async def test_an_inbox_has_at_most_1000_letters_or_16_mib(memory_lab):
    async with memory_lab.open() as scheduler:
        await scheduler.add(counts_letters, OnMail(quiet=1), id="t")
        for time, messages in [(5, [0] * 2500), (10, ["x" * 1_000_000] * 20)]:
            await scheduler.add(sends, Once(), data={"to": "t", "messages": messages})
            await memory_lab.until(time)
    assert memory_lab.notes == [1000, 1000, 500, 16, 4]


async def test_what_post_refuses(memory_lab, monkeypatch):
    monkeypatch.setattr("actors._engine.mail.MAX_WAITING", 2)
    async with memory_lab.open(standby=True, tasks=[Account]) as scheduler:
        await scheduler.add(noop, Every(5), overlap="allow")
        for _ in range(2):
            await scheduler.post("Account", 1)
        for task_id, message, error in [
            ("nobody", 1, UnknownTask),
            ("noop", 1, ValueError),
            ("Account", object(), TypeError),
            ("Account", 1, MailboxFull),
        ]:
            with pytest.raises(error):
                await scheduler.post(task_id, message)
        for schedule in (OnMail(), Every(5)):
            with pytest.raises(ValueError, match="overlap"):
                await scheduler.add(Account, schedule, overlap="allow")


async def count_down(ctx):
    [left] = ctx.inbox
    ctx.shared["notes"].append(left)
    if left:
        ctx.post(ctx.task_id, left - 1)


async def test_a_task_can_post_to_itself(lab):
    async with lab.open() as scheduler:
        await scheduler.add(count_down, OnMail(), id="a")
        await scheduler.post("a", 3)
        await lab.until(1)
    assert lab.notes == [3, 2, 1, 0]


async def starts_an_account(ctx):
    ctx.post(ctx.then(Account), 1)


async def test_a_run_can_post_to_its_own_follow_up(lab):
    async with lab.open() as scheduler:
        await scheduler.add(starts_an_account, Once())
        await lab.until(5)
    assert lab.notes == [[1]]
