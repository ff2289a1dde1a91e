"""The service's parent process and its nodes."""

import contextlib
import re
import socket
from pathlib import Path

import httpx
import psutil

from tests.cluster.harness import until
from tests.service.helpers import AT_ONCE, HOURLY, task, workers_of

A = "schedules/schedule_a.py"
AT_START = '[tasks.greet]\ncommand = "echo hello >> greetings"\nat_start = true\n'


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def start_under_systemd(site, exits, *arguments, **variables):
    """Return when all the nodes are up."""
    systemd = exits.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    with contextlib.chdir(site.path):  # the whole path may be too long for a socket
        systemd.bind("notify")
    service = site.start(*arguments, NOTIFY_SOCKET="notify", **variables)
    assert systemd.recv(4096) == b"READY=1"
    return service, systemd


def test_a_node_that_dies_is_started_again_and_at_start_runs_only_once(site):
    site.write("actors.toml", AT_START)
    with contextlib.ExitStack() as exits:
        arguments = "--processes", "2", "--node", "box"
        service, systemd = start_under_systemd(site, exits, *arguments, WATCHDOG_USEC="400000")
        assert systemd.recv(4096).startswith(b"WATCHDOG=1")
    assert sorted(node["name"] for node in site.json("nodes")) == ["box-1", "box-2"]
    service.wait_for("greet succeeded")
    min(workers_of(service), key=lambda worker: worker.create_time()).kill()
    service.wait_for("node 1 of 2 has ended: killed by SIGKILL. Starting it again")
    until(lambda: len(site.json("nodes")) == 3)
    assert service.stop().count("SIGTERM: stopping") == 1
    assert site.read("greetings") == "hello\n"


def test_a_node_that_fails_at_the_first_start_ends_the_service_with_one_message(site):
    site.write("boot.py", "def set_up(): 1 / 0")
    site.write("actors.toml", 'setup = "boot:set_up"')
    assert site.actors("run", "--processes", "3", status=1).count("ZeroDivisionError") == 1


def test_it_gives_up_on_a_node_that_dies_at_every_start(site):
    site.write("boot.py", "import os\ndef set_up(): os.path.exists('broken') and os._exit(9)")
    site.write("actors.toml", 'setup = "boot:set_up"')
    service = site.start("--processes", "1")
    service.wait_for("ready")
    site.write("broken", "")
    until(lambda: site.json("nodes"))
    workers_of(service)[0].kill()
    service.wait_for("exit status 9. Giving up")
    assert service.process.wait() == 1


def test_without_the_flag_the_service_ends_with_its_worker(site):
    site.write(A, task("A", "os._exit(7)", AT_ONCE))
    site.actors("run", status=7)


def test_nothing_outlives_a_parent_that_is_killed(site):
    site.write(
        A, task("A", "open('up', 'w').close(); await trio.sleep(99)", AT_ONCE, process="pool")
    )
    service = site.start("--processes", "2")
    until(lambda: (site.path / "up").exists() and len(workers_of(service)) == 2)
    family = psutil.Process(service.process.pid).children(recursive=True)
    service.process.kill()
    assert len(family) > 2
    until(lambda: all(map(is_gone, family)))


def test_a_node_that_outgrows_the_limit_is_replaced_and_its_run_finishes(site):
    body = """
        ballast = b"x" * 300_000_000
        while not os.path.exists("go"):
            await trio.sleep(0.02)
    """
    site.write(A, task("A", body, AT_ONCE))
    service = site.start("--max-memory", "250MB", "--grace", "0")
    service.wait_for("replacing node 1, which has grown")
    service.wait_for("reloaded")
    site.write("go", "")
    service.wait_for("A succeeded")
    until(lambda: len(workers_of(service)) == 1)


def test_one_dashboard_counts_all_nodes_and_keeps_its_port_and_token_over_a_reload(site):
    hold = "while not os.path.exists('go'): await trio.sleep(0.02)"
    site.write(A, task("A", hold, AT_ONCE) + task("B", hold, AT_ONCE))
    service = site.start("--web", "127.0.0.1:0", "--processes", "2", "--concurrency", "1")
    service.wait_for_all("the dashboard is at", "token is in", "A started", "B started")
    [url] = re.findall(r"http://127.0.0.1:\d+", service.output)
    token = Path(re.findall(r"token is in (.*)", service.output)[0]).read_text().strip()

    def figure(name):
        headers = {"Authorization": f"Bearer {token}"}
        text = httpx.get(f"{url}/metrics", headers=headers, trust_env=False).text
        return float(re.findall(rf"^{re.escape(name)} (.*)", text, re.M)[0])

    assert (figure("actors_tokens"), figure("actors_tokens_in_use")) == (2, 2)
    site.write("schedules/schedule_b.py", task("C", schedule=HOURLY))
    service.wait_for("reloaded: 3 tasks")
    site.write("go", "")
    until(lambda: len(workers_of(service)) == 2)
    assert figure('actors_runs_total{group="default",outcome="succeeded"}') == 2
    assert (figure("actors_tokens"), figure("actors_tokens_in_use")) == (2, 0)
