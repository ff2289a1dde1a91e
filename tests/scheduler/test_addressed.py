"""Calls to addressed actors: their order, their failures and their steering."""

import pytest

from actors import Every, Group, Limit, Once, Task, TaskFailed, UnknownTask
from actors.testing import crash
from tests.scheduler.addressed import Account, Cart, Device, Item, Log, Ticker, call
from tests.scheduler.helpers import actor, noop, status, steady, task_ids


async def lines(scheduler, task_id="Log/a"):
    return (await scheduler.get(task_id)).state["lines"]


async def test_the_first_call_makes_the_actor_and_each_key_has_its_own_state(lab):
    async with lab.open() as scheduler:
        assert await call(scheduler, Cart.at(7).add, Item("tea")) == 1
        assert await call(scheduler, Cart.at("7").add, Item("milk", 2)) == 2
        assert await call(scheduler, Cart.at(8).add, Item("jam")) == 1
        assert await call(scheduler, Cart.at(7).contents) == [Item("tea"), Item("milk", 2)]
        info = await scheduler.get("Cart/8")
    assert info.state == {"items": [{"name": "jam", "price": 1}]}
    assert (info.status, info.idle.total_seconds()) == ("waiting", 300)


async def test_calls_go_one_at_a_time_whatever_their_priority_and_keys_side_by_side(lab):
    async with lab.open(standby=True) as scheduler:
        for priority, line in enumerate("123"):
            for key in "ab":
                last = await scheduler.using(priority=priority).submit(Log.at(key).write, line, 10)
        await scheduler.activate()
        await lab.until(5)
        waiting_for = (await scheduler.get(last.id)).waiting_for
        assert waiting_for == "its actor 'Log/b', which has earlier calls"
        assert await last.result() == ["1", "2", "3"]
    assert lab.starts() == [0, 0, 10, 10, 20, 20]


async def test_a_delayed_call_takes_its_place_when_it_falls_due(lab):
    async with lab.open() as scheduler:
        write = Log.at("a").write
        await scheduler.using(Once(after=20)).submit(write, "due at 20")
        await scheduler.using(Once(after=5)).submit(write, "due at 5")
        await scheduler.using(Once(after=1), id="moved").submit(write, "moved to 15")
        await scheduler.reschedule("moved", Once(after=15))
        await scheduler.submit(write, "at 0", 10)
        await lab.until(3)
        await scheduler.submit(write, "at 3")
        await lab.until(7)
        await scheduler.submit(write, "at 7")
        await lab.until(30)
        wanted = ["at 0", "at 3", "due at 5", "at 7", "moved to 15", "due at 20"]
        assert await lines(scheduler) == wanted
    assert lab.starts() == [0, 10, 10, 10, 15, 20]


async def test_a_reminder_that_is_added_again_moves_also_to_another_actor(lab):
    async with lab.open() as scheduler:
        for key, after in ("a", 5), ("a", 8), ("b", 10):
            await scheduler.using(Once(after=after), id="soon").submit(Log.at(key).write, "x")
        await lab.until(20)
        assert await task_ids(scheduler) == ["Log/b", "soon"]
    assert (lab.notes, lab.starts()) == (["b:x"], [10])


async def test_a_failure_undoes_the_attributes_and_its_retries_hold_up_later_calls(lab):
    async with lab.open() as scheduler:
        await scheduler.submit(Log.at("a").insist, "first", 2)
        assert await call(scheduler, Log.at("a").write, "second") == ["first", "second"]
        assert lab.now == 20


async def test_a_call_that_is_given_up_is_set_aside_and_goes_last_when_retried(lab):
    async with lab.open() as scheduler:
        bad = await scheduler.submit(Log.at("a").write, "bad", fails=1)
        for line in "12":
            await scheduler.submit(Log.at("a").write, line, 10)
        await lab.until(5)
        assert await status(scheduler, bad.id) == "failed"
        assert await scheduler.retry_now(bad.id)
        await lab.until(30)
        assert await lines(scheduler) == ["1", "2", "bad"]


async def test_a_transfer_commits_with_its_call(lab):
    async with lab.open() as scheduler:
        await scheduler.using(retry=steady(1)).submit(Account.at("a").pay, "b", 30, fails=1)
        await scheduler.submit(Account.at("b").pay, "a", 5, fails=1)
        await lab.until(10)
        balances = [(await scheduler.get(f"Account/{key}")).state["balance"] for key in "ab"]
    assert balances == [70, 130]


async def test_the_schedule_of_its_class_begins_with_the_first_call_and_takes_turns(lab):
    async with lab.open() as scheduler:
        await scheduler.submit(Ticker.at("a").write, "long", 12)
        await lab.until(11)
        await scheduler.submit(Ticker.at("a").write, "next")
        await lab.until(25)
        assert await lines(scheduler, "Ticker/a") == ["long", "tick", "next", "tick"]
    assert lab.starts() == [0, 12, 15, 20]


async def test_a_method_can_have_a_schedule_for_one_actor(lab):
    async with lab.open() as scheduler:
        ids = [await scheduler.add(Log.at(k).write, Every(10), data={"line": "x"}) for k in "ab"]
        assert ids == ["Log.write/a", "Log.write/b"]
        await lab.until(25)
        await scheduler.cancel("Log/a")
        await lab.until(35)
    assert sorted(lab.notes) == ["a:x"] * 2 + ["b:x"] * 3


async def test_a_method_keeps_its_actor_while_it_waits(lab):
    async with lab.open() as scheduler:
        await scheduler.submit(Log.at("a").write_after_sleep, "first")
        assert await call(scheduler, Log.at("a").write, "second") == ["first", "second"]
        assert await call(scheduler, Log.at("a").ask, "b") == ["asked"]
        assert lab.now == 10


@pytest.mark.parametrize(
    ("method", "args", "message"),
    [
        ("ask", ["a"], "this job or an ancestor holds 'Log/a'"),
        ("ask_through_child", [], "this job or an ancestor holds 'Log/a'"),
        ("wait_for_own_call", [], "'Log/a' cannot wait for its own call"),
        ("write_in_step", [], "would lose its change to self.lines"),
    ],
)
async def test_a_call_that_could_not_work_raises(lab, method, args, message):
    async with lab.open() as scheduler:
        with pytest.raises(TaskFailed, match=message):
            await call(scheduler, getattr(Log.at("a"), method), *args)


async def test_actors_that_call_each_other_in_a_circle_do_not_wait_for_ever(lab):
    async with lab.open() as scheduler:
        circle = enumerate(["ab", "bc", "ca"], 1)
        a, b, c = [await scheduler.submit(Log.at(x).ask, y, at) for at, (x, y) in circle]
        with pytest.raises(TaskFailed, match="the call of 'Log/a' would deadlock"):
            await c.result()
        assert [await a.result(), await b.result()] == [["asked"]] * 2


async def test_an_undo_can_call_the_actor_of_its_job(lab):
    async with lab.open() as scheduler:
        await scheduler.submit(Log.at("a").write_and_undo)
        await lab.until(1)
        assert await lines(scheduler) == ["undone"]


async def test_cancel_removes_the_actor_with_its_state_and_calls(lab):
    async with lab.open() as scheduler:
        await call(scheduler, Log.at("a").write, "old")
        handles = [await scheduler.submit(Log.at("a").write, line, 10) for line in "12"]
        await lab.until(1)
        assert await scheduler.cancel("Log/a")
        assert await call(scheduler, Log.at("a").write, "new") == ["new"]
        for handle in handles:
            with pytest.raises(TaskFailed, match="cancelled"):
                await handle.result()
        assert lab.now == 1


@pytest.mark.trio_only
async def test_cancel_removes_more_calls_than_one_transaction_takes(memory_lab):
    async with memory_lab.open(standby=True) as scheduler:
        for _ in range(1100):
            await scheduler.submit(Log.at("a").write, "x")
        assert await scheduler.cancel("Log/a")
        assert await task_ids(scheduler) == []


@pytest.mark.parametrize("which", [0, 1])
async def test_a_call_that_is_cancelled_lets_the_next_go(lab, which):
    async with lab.open() as scheduler:
        handles = [await scheduler.submit(Log.at("a").write, line, 10) for line in "012"]
        await lab.until(1)
        assert await handles[which].cancel()
        assert await handles[2].result() == [str(1 - which), "2"]


async def test_a_paused_actor_holds_its_calls(lab):
    async with lab.open(standby=True) as scheduler:
        handle = await scheduler.submit(Log.at("a").write, "x")
        await scheduler.pause("Log/a")
        await scheduler.activate()
        await lab.until(10)
        assert "is paused or suspended" in (await scheduler.get(handle.id)).waiting_for
        await scheduler.resume("Log/a")
        await handle.result()
    assert lab.starts() == [10]


async def test_a_limit_counts_only_the_calls_whose_turn_it_is(lab):
    async with lab.open() as scheduler:
        limited = scheduler.using(limit=Limit("api", concurrency=2))
        for key in "aaabbc":
            await limited.submit(Log.at(key).write, "x", 10)
        await lab.until(100)
    assert len(lab.starts()) == 6
    assert lab.starts()[:5] == [0, 0, 10, 10, 20]


async def test_the_backlog_of_one_actor_does_not_go_ahead_of_later_work(lab):
    async with lab.open(concurrency=1) as scheduler:
        for _ in range(5):
            await scheduler.submit(Log.at("a").write, "x", 10)
        await lab.until(1)
        await call(scheduler, Log.at("b").write, "x")
        assert lab.now == 10


async def test_an_actor_that_stores_nothing_leaves_no_row(lab):
    async with lab.open() as scheduler:
        assert await call(scheduler, Cart.at("new").contents) == []
        await call(scheduler, Cart.at("emptied").add, Item("tea"))
        await call(scheduler, Cart.at("emptied").expire)
        await call(scheduler, Device.at(1).ping)
        for task_id in "Cart/new", "Cart/emptied", "Device/1":
            with pytest.raises(UnknownTask):
                await scheduler.get(task_id)


async def test_an_instance_lives_until_it_has_been_idle_for_five_minutes(lab):
    async with lab.open() as scheduler:
        assert await call(scheduler, Device.at(1).ping) == 1
        await lab.until(200)
        assert await call(scheduler, Device.at(1).ping, 150) == 2
        await lab.until(649)
        assert actor(scheduler, "groups", "default", "Device/1").restarts == 0
        await lab.until(651)
        assert lab.notes == ["open Device/1", "close Device/1"]
        assert actor(scheduler, "groups", "default").children == ()
        assert await call(scheduler, Device.at(1).ping) == 1


class Poller(Device):
    async def run(self, ctx):
        pass


@pytest.mark.parametrize(("idle", "opened"), [(None, 1), (15, 1), (5, 3), (0, 3)])
async def test_any_task_can_have_its_instance_dropped_when_idle(lab, idle, opened):
    async with lab.open() as scheduler:
        await scheduler.add(Poller, Every(10), idle=idle)
        await lab.until(31)
    assert lab.notes == ["open Poller", "close Poller"] * opened


@pytest.mark.trio_only
async def test_a_node_keeps_only_so_many_idle_instances(memory_lab, monkeypatch):
    monkeypatch.setattr("actors._node.idle.MAX_IDLE_INSTANCES", 2)
    async with memory_lab.open() as scheduler:
        for key in "abac":
            await call(scheduler, Device.at(key).ping)
        await memory_lab.until(1)
        assert [note for note in memory_lab.notes if "close" in note] == ["close Device/b"]


@pytest.mark.parametrize("how", ["failure", "crash", "cancel"])
async def test_the_instance_is_replaced_after(lab, how):
    async with lab.open() as scheduler:
        await call(scheduler, Device.at(1).ping)
        if how == "failure":
            await scheduler.submit(Device.at(1).ping, fails=True)
        else:
            await (crash(scheduler, "Device/1") if how == "crash" else scheduler.cancel("Device/1"))
        await lab.until(1)
        assert await call(scheduler, Device.at(1).ping) == 1
        assert lab.notes == ["open Device/1", "close Device/1", "open Device/1"]


async def test_a_call_that_a_crash_cuts_off_runs_again_in_its_place(lab):
    async with lab.open() as scheduler:
        handles = [await scheduler.submit(Log.at("a").write, line, 10) for line in "12"]
        await lab.until(1)
        await crash(scheduler, "Log/a")
        assert await handles[1].result() == ["1", "2"]


async def test_failures_suspend_their_own_actor_and_no_other(lab):
    async with lab.open(groups=[Group("default", max_restarts=1)]) as scheduler:
        for key in "aab":
            await scheduler.submit(Device.at(key).ping, fails=True)
            await lab.until(lab.now + 1)
        held = await scheduler.submit(Device.at("a").ping)
        assert await call(scheduler, Device.at("b").ping) == 1
        assert await task_ids(scheduler, status="suspended") == ["Device/a"]
        assert await status(scheduler, held.id) == "queued"
        await scheduler.resume("Device/a")
        assert await held.result() == 1


async def test_a_message_reads_the_stored_attributes_but_cannot_change_them(lab):
    async with lab.open() as scheduler:
        await call(scheduler, Log.at("a").write, "x")
        with pytest.raises(RuntimeError, match="receive saves nothing"):
            await scheduler.ask("Log/a", "y")
        assert await scheduler.ask("Log/a", None) == ["x"]


@pytest.mark.durable
async def test_an_instance_never_acts_on_what_another_node_has_changed_since(lab):
    async with lab.open() as one, lab.open(standby=True) as other:
        await call(one, Log.at("a").write, "1")
        await one.standby()
        await other.submit(Log.at("a").write, "2")
        await other.run_due()
        assert await one.ask("Log/a", None) == ["1", "2"]
        await one.activate()
        assert await call(one, Log.at("a").write, "3") == ["1", "2", "3"]


class Unrunnable(Task):
    schedule = Every(5)

    async def ping(self):
        pass


class Shop:
    class Cart(Cart):
        pass


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda s: Cart.at(7).add(Item("tea")), r"write client.submit\(Cart.at\('7'\).add, ...\)"),
        (lambda s: Cart.at(7).ad, "Did you mean 'add'"),
        (lambda s: Cart.at(7).items, r"read get\('Cart/7'\).state"),
        (lambda s: Cart.at(1.5), "text or an int"),
        (lambda s: Cart.at(""), "key"),
        (lambda s: Cart.at("x" * 499), "1 to 500 characters"),
        (lambda s: s.submit(Cart.at(7)), "pass one of its methods"),
        (lambda s: s.submit(Cart.at(7).add), r"Cart.add\(\) is missing the argument 'item'"),
        (lambda s: s.submit("tests.scheduler.addressed:Cart.expire"), r"Cart.at\(key\).expire"),
        (lambda s: s.submit(Unrunnable.at(1).ping), "has no run method"),
        (lambda s: s.add(Cart, Once()), "has no run method"),
        (lambda s: s.run_now("Cart/1"), "has no run method"),
        (lambda s: s.submit(Cart.at("taken").expire), "is no addressed actor"),
        (lambda s: s.submit(Shop.Cart.at(1).expire), "is an actor of .*addressed:Cart"),
    ],
)
async def test_a_misuse_says_what_to_write_and_changes_nothing(lab, misuse, message):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(5), id="Cart/taken")
        await call(scheduler, Cart.at(1).add, Item("tea"))
        before = await scheduler.tasks()
        with pytest.raises((TypeError, ValueError, AttributeError), match=message):
            await misuse(scheduler)
        assert await scheduler.tasks() == before
