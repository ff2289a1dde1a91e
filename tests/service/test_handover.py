"""New workers that hang or fail, and nodes that start alone."""

import os
import signal
import socket

import pytest

from tests.cluster.harness import until
from tests.service.helpers import AT_ONCE, HOURLY, counter, task, workers_of

A, B = "schedules/schedule_a.py", "schedules/schedule_b.py"

IMPATIENT = """
from actors._engine import outbox
from actors._service import cli, handover, parent
outbox.PAUSES = (0,)  # A slow machine raises more alerts, and the fourth would wait a minute.
handover.SLOW_START, parent.KILL_AFTER = {}, 1
cli.main(["run"])
"""
"""Each worker runs the parent's command, and so has these limits too."""


def start(site, hook, config="", *, slow_start=2):
    site.write("actors.toml", f'alerts = "{hook.url}"\n{config}')
    site.write(A, counter("A", "'old'"))
    service = site.start_python(IMPATIENT.format(slow_start))
    service.wait_for("old #1;")
    return service


def wait_for_alert(hook, text):
    until(lambda: any(text in alert["message"] for alert in hook.alerts))


LOCKING = """
import fcntl, trio
async def plugin(scheduler, task_status):
    with open("lock", "w") as file:
        await trio.to_thread.run_sync(fcntl.flock, file, fcntl.LOCK_EX)
        task_status.started()
        await trio.sleep_forever()
"""


def test_the_old_worker_goes_on_if_a_plug_in_of_the_new_one_hangs(site, hook):
    site.write("boot.py", LOCKING)
    service = start(site, hook, 'plugins = ["boot:plugin"]', slow_start=1)
    site.write(A, counter("A", "'new'"))
    service.wait_for("has not started its plug-ins")
    service.wait_for("old #")
    wait_for_alert(hook, "has not started its plug-ins")
    until(lambda: len(workers_of(service)) == 1)


def test_a_setup_that_hangs_is_reported_and_takes_over_when_it_ends(site, hook):
    site.write("boot.py", "import os, time\ndef up():\n while os.path.exists('x'): time.sleep(.02)")
    service = start(site, hook, 'setup = "boot:up"')
    site.write("x", "")
    site.write(A, counter("A", "'new'"))
    wait_for_alert(hook, "the new worker is still starting")
    (site.path / "x").unlink()
    service.wait_for("new #1;")


def test_the_alert_says_why_the_setup_of_a_new_worker_has_failed(site, hook):
    site.write("boot.py", "def up(): open('taken', 'x').close()")
    service = start(site, hook, 'setup = "boot:up"', slow_start=10)
    site.write(A, counter("A", "'new'"))
    service.wait_for("goes on: actors.toml: setup: boot:up failed: FileExistsError")
    wait_for_alert(hook, "FileExistsError")


def test_a_file_that_hangs_and_then_fails_is_not_said_to_be_mended_until_it_is(site, hook):
    service = start(site, hook)
    site.write(A, "import time; time.sleep(999)")
    wait_for_alert(hook, "still importing")
    site.write(A, "1 / 0")
    wait_for_alert(hook, "ZeroDivisionError")
    assert "no mistake" not in str(hook.alerts)
    site.write(A, counter("A", "'new'"))
    service.wait_for("new #1;")
    wait_for_alert(hook, "no mistake")


def test_a_config_file_that_is_missing_at_a_reload_keeps_its_tasks_and_is_followed(site):
    config = '[tasks.c]\ncommand = "true"\nevery = 0.2\n'
    site.write("actors.toml", config)
    site.write(A, counter("A", "'old'"))
    service = site.start()
    service.wait_for("old #1;")
    (site.path / "actors.toml").unlink()
    site.write(A, counter("A", "'new'"))
    service.wait_for("new #1;")
    assert "retired" not in service.output
    service.wait_for("c started")
    site.write("actors.toml", config + config.replace(".c]", ".d]"))
    service.wait_for("d succeeded")


@pytest.mark.parametrize("node", [0, 1])
def test_all_nodes_follow_one_that_starts_again_with_other_code(site, node):
    site.write(A, counter("A", "'old'"))
    site.write(B, task("B", schedule=HOURLY))
    service = site.start("--processes", "2")
    until(lambda: (site.path / "actors.db").exists() and len(workers_of(service)) == 2)
    until(lambda: len(site.json("nodes")) == 2)
    old = sorted(workers_of(service), key=lambda worker: worker.create_time())
    site.write(B, "1 / 0")
    site.write(A, counter("A", "'new'"))
    service.wait_for("ZeroDivisionError")
    until(lambda: len(workers_of(service)) == 2)  # The refused workers have gone.
    old[node].kill()
    until(lambda: not old[1 - node].is_running())
    service.wait_for("new #")
    assert site.statuses()["B"] != "retired"


def test_a_node_that_is_too_big_and_cannot_be_replaced_raises_an_alert(site, hook):
    site.write("actors.toml", f'alerts = "{hook.url}"')
    site.write(A, task("A", "A.ballast = b'x' * 300_000_000", "OnDemand()"))
    site.write(B, task("B", schedule=HOURLY))
    service = site.start("--max-memory", "250MB")
    service.wait_for("ready")
    site.write(B, "1 / 0")
    service.wait_for("ZeroDivisionError")
    site.actors("run-now", "A")
    service.wait_for("has outgrown --max-memory")
    wait_for_alert(hook, "has outgrown --max-memory")


def test_with_reload_it_follows_a_module_that_has_never_loaded(site):
    site.write("shop/words.py", "WORD = (")
    site.write(A, "from shop.words import WORD\n" + counter("A", "WORD"))
    service = site.start("--reload")
    service.wait_for("ready")
    site.write("shop/words.py", "WORD = 'mended'")
    service.wait_for("mended #1;")


@pytest.mark.parametrize(("folder", "flags"), [("schedules", []), (".", ["--reload"])])
def test_a_nested_module_that_only_the_pool_imports_is_followed(site, folder, flags):
    site.write(f"{folder}/shop/deep/words.py", "WORD = 'old'")
    (site.path / folder / "shop/deep/loop").symlink_to("..")
    body = "from shop.deep.words import WORD; open(WORD, 'w').close()"
    site.write(A, task("A", body, process="pool"))
    site.start(*flags)
    until((site.path / "old").exists)
    site.write(f"{folder}/shop/deep/words.py", "WORD = 'newer'")
    until((site.path / "newer").exists)


def test_a_second_signal_ends_a_worker_whose_loop_is_blocked(site):
    site.write(A, task("A", "import time; print('blocking'); time.sleep(999)", AT_ONCE))
    service = site.start_python(IMPATIENT.format(10))
    service.wait_for("blocking")
    service.process.terminate()
    service.wait_for("stopping")
    service.process.terminate()
    service.wait_for("killing node 1")
    assert service.process.wait() == 128 + signal.SIGKILL


def test_a_worker_that_is_starting_leaves_ctrl_c_to_the_parent(site):
    site.write("boot.py", "import os\ndef up(): os.kill(os.getpid(), 2)")
    site.write("actors.toml", 'setup = "boot:up"')
    service = site.start()
    service.wait_for("ready")
    assert "Aborted" not in service.stop()


AS_FIRST_PROCESS = """
import os
from actors._service import cli
from actors._service.commands import run

def fork():
    if "ACTORS_PARENT" not in os.environ and (child := os.fork()):
        print("forked", child)
        os._exit(0)

if "ACTORS_PARENT" not in os.environ:
    os.environ.update(NOTIFY_SOCKET="notify", WATCHDOG_USEC="400000", WATCHDOG_PID=str(os.getpid()))
run.leave_orphans_to_a_parent = fork
cli.main(["run"])
"""


def test_the_watchdog_is_fed_after_the_fork_that_a_first_process_makes(site, monkeypatch):
    site.write(A, task("A", schedule=HOURLY))
    monkeypatch.chdir(site.path)  # The whole path may be too long for a socket.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        child = int(site.start_python(AS_FIRST_PROCESS).wait_for("forked").split()[1])
        try:
            assert systemd.recv(4096) == b"READY=1"
            assert systemd.recv(4096).startswith(b"WATCHDOG=1")
        finally:
            os.kill(child, signal.SIGKILL)
