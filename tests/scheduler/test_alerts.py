"""Alerts through Apprise, to servers of the test's own, and tasks that are overdue."""

import http.server
import json
import logging
import socket
import subprocess
import sys
import threading
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

import actors
from actors import Command, Every, Group, Once, OnDemand
from tests.scheduler.helpers import HOUR, Boom, alert, fail, hang, noop, offset, released

SECRET = "s3cr3t-path"


class Hook(http.server.ThreadingHTTPServer):
    """Keeps what Apprise posts to it, unless it is `down`."""

    def __init__(self):
        self.alerts, self.down, self.may_answer = [], False, threading.Event()
        self.may_answer.set()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"

    @property
    def titles(self):
        return [each["title"] for each in self.alerts]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.may_answer.wait(20)
        if not self.server.down:
            self.server.alerts.append(body)
        self.send_response(503 if self.server.down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_hook():
    hooks = []

    def start():
        hooks.append(hook := Hook())
        threading.Thread(target=hook.serve_forever, args=[0.01]).start()
        return hook

    yield start
    for hook in hooks:
        hook.shutdown()
        hook.server_close()


@pytest.fixture
def hook(new_hook):
    return new_hook()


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


def test_a_mail_has_the_error_and_the_end_of_the_output(tmp_path):
    mails = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(Inbox(), hostname="127.0.0.1", port=port)).start()
    url = f"mailto://127.0.0.1:{port}?from=actors@example.com&to=ops@example.com&format=text"
    try:
        with actors.background(store=f"sqlite:///{tmp_path}/tasks.db", alerts=[url]) as scheduler:
            scheduler.wait(scheduler.add(Command("seq 5000; exit 3"), Once(), id="backup"))
    finally:
        server.stop()
    [mail] = mails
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
