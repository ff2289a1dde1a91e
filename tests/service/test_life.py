"""Signals, systemd, logs and the dashboard."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess

import httpx
import pytest

from tests.installed import require
from tests.programs import ROOT
from tests.service.helpers import ACTORS, AT_ONCE, HOURLY, task

A = "schedules/schedule_a.py"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_a_run_finish(site, number):
    body = "while not ctx.stopping:\n    await trio.sleep(0.02)"
    site.write(A, task("A", body, AT_ONCE))
    service = site.start()
    service.wait_for("A started")
    service.process.send_signal(number)
    assert re.search(f"{number.name}: stopping.*A succeeded.*stopped", service.finish(), re.S)


def test_a_second_signal_ends_the_grace_period(site):
    site.write(A, task("A", "await trio.sleep_forever()", AT_ONCE))
    service = site.start("--grace", "1h")
    service.wait_for("A started")
    service.process.terminate()
    service.wait_for("stopping")
    assert "A cancelled" in service.stop()


def test_a_task_can_stop_the_service(site):
    site.write(A, task("A", "await ctx.scheduler.stop()", AT_ONCE))
    assert "A succeeded" in site.actors("run")


def test_once_runs_what_is_due_and_tells_of_a_failure(site):
    site.write(A, task("Due", schedule=AT_ONCE) + task("Later", schedule=HOURLY))
    assert re.findall(r"(\w+) succeeded", site.actors("run", "--once")) == ["Due"]
    assert "started" not in site.actors("run", "--once")
    site.write("schedules/schedule_b.py", task("Bad", "1 / 0", AT_ONCE, retry=3))
    assert site.actors("run", "--once", status=1).count("Bad started") == 1


def test_once_does_not_leave_an_alert_for_the_next_tick(site):
    alert = 'on_give_up = { command = "touch paged" }'
    site.write("actors.toml", f'[tasks.a]\ncommand = ["no-such-program"]\nonce = true\n{alert}')
    output = site.actors("run", "--once", status=1)
    assert "no-such-program" in output
    assert "Traceback" not in output
    assert (site.path / "paged").exists()


def test_once_runs_an_alert_that_has_a_group_of_its_own(site):
    page = task("Page", "print('paged')", None, group="pagers")
    site.write(A, page + task("A", "1 / 0", AT_ONCE, on_give_up="schedule_a:Page"))
    assert "paged" in site.actors("run", "--once", status=1)


def test_systemd_hears_of_readiness_life_and_stopping(site):
    site.write("actors.toml", '[tasks.a]\ncommand = "echo ${NOTIFY_SOCKET:-unset}"\nonce = true')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        with contextlib.chdir(site.path):  # the whole path may be too long for a socket
            systemd.bind("notify")
        service = site.start(NOTIFY_SOCKET="notify", WATCHDOG_USEC="400000")
        notices = [systemd.recv(4096).split()[0] for _ in range(3)]
        assert notices == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        service.wait_for("a succeeded")
        service.process.terminate()
        while systemd.recv(4096) != b"STOPPING=1":
            pass
        service.finish()
    assert site.json("history")[0]["output"] == "unset\n"


def test_systemd_accepts_the_unit_in_the_manual(site):
    analyze = require(shutil.which("systemd-analyze"), "systemd")
    [unit] = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.S)
    site.write("actors.service", re.sub(r"(?<=ExecStart=)\S+", str(ACTORS), unit))
    verified = subprocess.run(
        [analyze, "verify", "./actors.service"], cwd=site.path, capture_output=True, text=True
    )
    assert verified.returncode == 0
    assert "actors.service" not in verified.stderr


def test_logs_are_json_lines_on_request(site):
    site.write(A, task("A", "ctx.log.info('two\\nlines'); 1 / 0", AT_ONCE))
    output = site.actors("run", "--once", "--log-format=json", status=1)
    records = {each["message"]: each for each in map(json.loads, output.splitlines())}
    assert records["two\nlines"].items() >= {"level": "info", "task_id": "A"}.items()
    [failure] = [each for each in records.values() if each.get("kind") == "gave_up"]
    assert "schedule_a.py" in failure["traceback"]


def test_the_journal_gets_a_priority_on_each_line(site):
    site.write(A, task("A", "1 / 0", AT_ONCE))
    with (site.path / "journal").open("w") as journal:
        stat = (site.path / "journal").stat()
        env = site.env | {"JOURNAL_STREAM": f"{stat.st_dev}:{stat.st_ino}"}
        subprocess.run([ACTORS, "run", "--once"], cwd=site.path, env=env, stderr=journal)
    assert {line[:3] for line in site.read("journal").splitlines()} == {"<6>", "<4>", "<3>"}


def test_web_serves_the_dashboard_behind_the_token(site):
    site.write(A, task("A", schedule=HOURLY))
    service = site.start("--web", "127.0.0.1:0", ACTORS_TOKEN="a-long-enough-secret")
    [url] = re.findall(r"http://127.0.0.1:\d+", service.wait_for("http://"))
    service.wait_for("ready")
    with httpx.Client(base_url=url, trust_env=False) as client:
        assert client.get("/api/tasks").status_code == 401
        answer = client.get("/api/tasks", headers={"Authorization": "Bearer a-long-enough-secret"})
    assert [each["id"] for each in answer.json()["items"]] == ["A"]
    assert "in use" in site.actors("run", "--web", url.removeprefix("http://"), status=1)


def test_web_without_its_extra_says_what_to_install(site):
    site.write(A, task("A"))
    site.write("bare/starlette.py", "raise ModuleNotFoundError('none', name='starlette')")
    assert "trio-actors[web]" in site.actors("run", "--web=0", status=1, PYTHONPATH="bare")
