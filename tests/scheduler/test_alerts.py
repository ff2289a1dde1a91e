"""Alerts through Apprise, to servers of the test's own, and tasks that are overdue."""

import itertools
import json
import logging
import re
import subprocess
import sys

import pytest
import requests
from apprise.plugins import pagerduty

import actors
from actors import Command, DailyAt, Every, Group, Once, OnDemand, TaskSpec
from actors._engine import outbox
from tests.scheduler.helpers import DAY, HOUR, Boom, alert, fail, hang, noop, offset, released
from tests.scheduler.targets import SECRET


async def flaky(ctx):
    if ctx.shared["broken"]:
        raise Boom("it broke")


async def test_a_hundred_failures_make_one_alert_and_one_recovery(lab, hook):
    lab.shared["broken"] = True
    async with lab.open(alerts=[hook.url]) as scheduler:
        await scheduler.add(flaky, Every(1))
        await lab.until(100.5)
        lab.shared["broken"] = False
        await lab.until(110)
    assert hook.titles == ["flaky gave up", "flaky has recovered"]
    assert "Boom: it broke" in hook.alerts[0]["message"]


async def test_a_suspension_alerts_and_on_give_up_runs_as_well(memory_lab, hook):
    options = {"alerts": hook.url, "groups": [Group("default", max_restarts=1)]}
    async with memory_lab.open(**options) as scheduler:
        await scheduler.add(fail, Every(1), on_give_up=alert)
        await memory_lab.until(10)
    assert hook.titles == ["fail gave up", "fail is suspended"]
    assert len(memory_lab.notes) == 2


@pytest.mark.parametrize("task", [hang, "waits"])
async def test_a_task_is_overdue_whatever_keeps_it_from_a_success(lab, hook, task):
    async with lab.open(alerts=[hook.url], grace=0) as scheduler:
        added = (hang, Once()) if task is hang else (noop, OnDemand())
        await scheduler.add(*added, id="t", overdue_after="1h")
        await lab.until(HOUR - 1)
        assert ((await scheduler.get("t")).overdue, hook.titles) == (False, [])
        await lab.until(5 * HOUR)
        assert ((await scheduler.get("t")).overdue, hook.titles) == (True, ["t is overdue"])


def test_a_task_without_code_is_overdue_too(hook, tmp_path):
    url = f"sqlite:///{tmp_path}/tasks.db"
    with actors.connect(url) as client:
        client.add("no_such_module:job", Once(), id="t", overdue_after=0.001)
    with actors.background(store=url, alerts=hook.url, standby=True) as scheduler:
        scheduler.run_due()
    assert hook.titles == ["t is overdue"]


async def test_overdue_counts_from_the_last_success_and_not_while_paused(lab, hook):
    async with lab.open(alerts=[hook.url]) as scheduler:
        await scheduler.add(noop, OnDemand(), overdue_after=100)
        await lab.until(90)
        await scheduler.run_now("noop")
        await lab.until(150)
        assert offset((await scheduler.get("noop")).last_success) == 90
        await scheduler.pause("noop")
        await lab.until(500)
        assert ((await scheduler.get("noop")).overdue, hook.titles) == (False, [])
        await scheduler.resume("noop")
        await lab.until(600)
        await scheduler.run_now("noop")
        await lab.until(701)
        assert [each.id for each in await scheduler.tasks()] == ["noop"]
    assert hook.titles == ["noop is overdue", "noop has recovered", "noop is overdue"]


@pytest.mark.durable
async def test_each_target_gets_each_alert_once_and_in_order_over_a_restart(lab, new_hook, caplog):
    caplog.set_level(logging.DEBUG)
    up, down = new_hook(), new_hook()
    down.down = lab.shared["broken"] = True
    async with lab.open(alerts=f"{up.url}, {down.url}") as scheduler:
        await scheduler.add(flaky, Every(10))
        await lab.until(15)
        lab.shared["broken"] = False
        await lab.until(25)
    assert (len(up.titles), down.titles) == (2, [])
    down.down = False
    async with lab.open(alerts=[up.url, down.url]), lab.open(alerts=[up.url, down.url]):
        await lab.until(400)
    assert up.titles == down.titles == ["flaky gave up", "flaky has recovered"]
    assert "could not be sent to URL 2 of alerts (json://...)" in caplog.text
    assert SECRET not in caplog.text


def test_a_target_that_hangs_delays_no_task(hook):
    hook.may_answer.clear()
    with actors.background(alerts=hook.url, concurrency=1) as scheduler, released(hook.may_answer):
        scheduler.wait(scheduler.add(fail, Once(), id="t"))
        assert scheduler.wait(scheduler.add(noop, Once())).outcome == "succeeded"
        assert hook.titles == []
    assert hook.titles == ["t gave up"]


def test_a_mail_has_the_error_and_the_end_of_the_output(tmp_path, inbox):
    with actors.background(store=f"sqlite:///{tmp_path}/tasks.db", alerts=[inbox.url]) as scheduler:
        scheduler.wait(scheduler.add(Command("seq 5000; exit 3"), Once(), id="backup"))
    [mail] = inbox.mails
    assert mail["Subject"] == "backup gave up"
    words = mail.get_content().split()
    assert words[:4] == ["ProcessFailed:", "exit", "status", "3"]
    assert (words[-1], "100" in words) == ("5000", False)
    assert b"ops@example.com" not in (tmp_path / "tasks.db").read_bytes()


def fail_at_length():
    raise Boom("x" * 5000)


def test_an_alert_fits_a_service_that_takes_only_short_messages(hook):
    rocket_chat = f"rocket://web/hook@127.0.0.1:{hook.server_port}/?mode=webhook"
    with actors.background(alerts=rocket_chat) as scheduler:
        scheduler.wait(scheduler.add(Command("seq 5000; exit 3"), Once(), id="backup"))
        scheduler.wait(scheduler.add(fail_at_length, Once()))
    backup, wordy = sorted(each["text"] for each in hook.alerts)
    assert max(len(backup), len(wordy)) <= 1000
    assert "exit status 3" in backup
    assert backup.split()[-1] == "5000"


def test_alerts_are_sent_after_the_main_thread_has_ended(hook):
    program = f"""if True:
        import threading, actors

        def main():
            with actors.background(alerts={hook.url!r}) as scheduler:
                opened.set()
                threading.main_thread().join()
                scheduler.wait(scheduler.add(actors.Command("false"), actors.Once(), id="t"))

        opened = threading.Event()
        threading.Thread(target=main).start()
        opened.wait()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    assert hook.titles == ["t gave up"]


async def test_a_run_that_is_cut_off_and_given_up_counts_as_failing_and_alerts(lab, hook):
    async with lab.open(alerts=[hook.url], grace=0) as scheduler:
        await scheduler.add(hang, Every(10), rerun=False)
        await lab.until(11)
    assert [each.id for each in await scheduler.tasks(failing=True)] == ["hang"]
    assert hook.titles == ["hang gave up"]


@pytest.mark.parametrize("alerts", [[f"nothing://{SECRET}"], f"{SECRET}", [5]])
def test_a_bad_url_is_refused_without_being_shown(alerts, caplog):
    with pytest.raises((TypeError, ValueError), match="alerts") as raised:
        actors.open_scheduler(alerts=alerts)
    assert SECRET not in str(raised.value) + caplog.text


# Many that are alike


def counted(titles, kind):
    counts = (re.search(r"\(([\d,]+) times", title) for title in titles if kind in title)
    return sum(int(found[1].replace(",", "")) if found else 1 for found in counts)


async def test_many_calls_that_fail_alike_make_a_few_alerts_with_counts(lab, hook):
    lab.shared["broken"], ids = True, [f"call {n}" for n in range(1200)]
    async with lab.open(alerts=[hook.url], concurrency=100) as scheduler:
        await scheduler.add_many(TaskSpec(flaky, Once(), id=each) for each in ids)
        await lab.until(30)
        await scheduler.add(fail, Once(), id="another")
        await lab.until(31)
        assert hook.titles[3:] == ["another gave up"]
        await lab.until(70)
        assert hook.titles[4:] == ["flaky gave up (1,197 times)"]
        assert "Boom: it broke" in hook.alerts[4]["message"]
        named = hook.alerts[4]["message"].partition("Among the tasks: ")[2].split(", ")
        assert len(named) > 3
        assert set(named) <= set(ids)
        lab.shared["broken"] = False
        for each in ids[:40]:
            await scheduler.retry_now(each)
        await lab.until(71)
    assert (len(hook.titles), counted(hook.titles, "has recovered")) == (9, 40)


async def test_a_task_that_fails_every_other_run_makes_a_few_alerts_a_day(memory_lab, hook):
    async def flapping(ctx):
        if ctx.scheduled_for.minute == 0:
            raise Boom

    async with memory_lab.open(alerts=[hook.url]) as scheduler:
        await scheduler.add(flapping, Every("30m"))
        await memory_lab.until(DAY + 2000)
    assert len(hook.titles) < 24
    assert counted(hook.titles, "gave up") == counted(hook.titles, "has recovered") == 24
    assert "has recovered" in hook.titles[-1]


async def test_alerts_of_many_different_tasks_are_gathered_too(memory_lab, hook):
    tasks = [TaskSpec(Command(f"echo {n}"), Every("1h"), id=f"job {n}") for n in range(50)]
    async with memory_lab.open(alerts=[hook.url], tasks=tasks) as scheduler:
        await scheduler.declare([])
        await memory_lab.until(100)
    assert hook.titles[10:] == ["a task is retired (40 times)"]


async def test_a_daily_reminder_lists_the_times_that_are_undone(lab, hook):
    lab.shared["broken"] = True
    async with lab.open(alerts=[hook.url], poll="1d") as scheduler:
        await scheduler.add(flaky, DailyAt("02:00", tz="UTC"))
        await lab.until(6 * DAY + 9 * HOUR)
        lab.shared["broken"] = False
        await scheduler.retry_now("flaky")
        await lab.until(9 * DAY)
    reminders = ["flaky still needs attention"] * 6
    assert hook.titles == ["flaky gave up", *reminders, "flaky has recovered"]
    undone = [re.findall(r"01-(\d+) 02:00", a["message"].split("\n")[0]) for a in hook.alerts]
    assert [list(map(int, days)) for days in undone[-2:]] == [[*range(1, 8)], [*range(1, 7)]]


@pytest.mark.durable
async def test_reordered_targets_each_get_each_alert_once(lab, new_hook):
    up, down = new_hook(), new_hook()
    down.down = True
    async with lab.open(alerts=[up.url, down.url]) as scheduler:
        await scheduler.add(fail, Once(), id="t")
        await lab.until(10)
    down.down = False
    async with lab.open(alerts=[down.url, up.url]):
        await lab.until(20)
    assert up.titles == down.titles == ["t gave up"]


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_two_nodes_send_each_alert_once_beside_a_target_that_hangs(url, new_hook, monkeypatch):
    monkeypatch.setattr(outbox, "LEASE", 3_000_000)
    monkeypatch.setattr(outbox, "PER_MINUTE", 100)
    healthy, hanging, ids = new_hook(), new_hook(), [f"job {n:02}" for n in range(30)]
    hanging.may_answer.clear()
    # Past its read timeout, an alert would rightly be sent again.
    options = {"store": url, "alerts": [f"{hanging.url}?rto=60", healthy.url], "poll": 0.05}
    with actors.background(**options) as one, actors.background(**options) as other:
        with released(hanging.may_answer):
            for node, task_id in zip(itertools.cycle([one, other]), ids):
                node.add(Command(f"false {task_id}"), Once(), id=task_id)
            healthy.wait_for(len(ids))
            one.wait(one.add(noop, Once(after=4)))  # The sender's lease would have ended by then.
        hanging.wait_for(len(ids))
    assert sorted(healthy.titles) == sorted(hanging.titles) == [f"{id} gave up" for id in ids]


# Others' services


def send_errors(url, *messages):
    def fail_with(message):
        raise Boom(message)

    with actors.background(alerts=url) as scheduler:
        for message in messages:
            scheduler.wait(scheduler.add(fail_with, Once(), data={"message": message}))


def test_each_alert_to_matrix_has_its_own_transaction_id(hook):
    options = "mode=off&e2ee=no&discovery=no"
    send_errors(f"matrix://token@127.0.0.1:{hook.server_port}/!room:here?{options}", "a", "b")
    sent = [path for path in hook.paths if "/send/" in path]
    assert len(set(sent)) == len(sent) == 2


def test_mentions_and_links_stay_text_in_a_chat(hook):
    send_errors(f"mmost://127.0.0.1:{hook.server_port}/token", "@channel [x](y) a@b.example")
    [text] = (each["text"] for each in hook.alerts)
    assert ("@channel" in text, "](" in text, "a@b.example" in text) == (False, False, True)
    assert "@channel [x](y)" in text.replace("\u200b", "")


def test_teams_gets_the_end_of_an_output_that_grows_by_escaping(hook, monkeypatch):
    def post_locally(url, post=requests.post, **options):
        return post(f"http://127.0.0.1:{hook.server_port}/", **options)

    monkeypatch.setattr(requests, "post", post_locally)
    with actors.background(alerts="workflows://127.0.0.1:443/flow/signature") as scheduler:
        scheduler.wait(scheduler.add(Command("yes '*_*' | head -500; echo END; false"), Once()))
    assert "END" in json.dumps(hook.alerts)


async def test_a_recovery_resolves_the_incident_at_pagerduty(memory_lab, hook, monkeypatch):
    monkeypatch.setitem(
        pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{hook.server_port}"
    )
    memory_lab.shared["broken"] = True
    async with memory_lab.open(alerts="pagerduty://key@token") as scheduler:
        await scheduler.add(flaky, Every(10))
        await scheduler.add(flaky, Once(after=11), id="other")
        await memory_lab.until(15)
        memory_lab.shared["broken"] = False
        await memory_lab.until(25)
    assert [each["event_action"] for each in hook.alerts] == ["trigger", "trigger", "resolve"]
    first, other, resolved = (each["dedup_key"] for each in hook.alerts)
    assert first == resolved != other
