"""Forks, signals and containers, each in a program of its own."""

import contextlib
import os
import subprocess
import threading

import pytest

from actors import Command, Once, background
from tests.cluster.harness import until
from tests.service.helpers import ACTORS, AT_ONCE, NOW, Service, Site, task


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as exits:
        yield Site(tmp_path, exits)


FORKS = """
import os, sys, actors

def double(n):
    return 2 * n

def in_child(*calls):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    os.chdir("/")
    for call in calls:
        try:
            print(call(), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
    sys.exit()  # through the with block

with actors.background(store="sqlite:///actors.db", poll=0.05) as scheduler:
    earlier, using = scheduler.submit(double, 1), scheduler.using(priority=1)
    in_child(
        lambda: scheduler.wait(scheduler.add(double, actors.Once(), data={"n": 1})).outcome,
        earlier.result,
        lambda: using.submit(double, 2).result(),
        scheduler.health,
    )
    print(scheduler.submit(double, 3).result(), flush=True)
with actors.background() as scheduler:
    in_child(lambda: scheduler.add(double, actors.Once(), data={"n": 1}))
"""


def test_a_handle_works_as_a_client_after_a_fork_or_says_why_not(site):
    added, earlier, later, health, parent, in_memory = site.python(FORKS).splitlines()[-6:]
    assert (added, earlier, later, parent) == ("succeeded", "2", "4", "6")
    assert health.endswith("health can be called only there")
    assert "give it a durable store" in in_memory


def test_the_children_of_a_fork_do_not_inherit_the_services_signal_handlers(site):
    body = """
        import multiprocessing, time
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map_async(time.sleep, [1000] * 2)
            pool.map_async(time.sleep, [1000]).wait(0.1)
        ctx.log.info("left the pool")
    """
    site.write("schedules/schedule_pool.py", task("Pool", body, AT_ONCE, plain=True))
    assert "left the pool" in site.actors("run", "--once")


def test_as_process_one_it_leaves_no_zombies_and_keeps_exit_codes(site):
    alone = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run(" ".join([*alone, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("this system does not let a test make a namespace of processes")
    site.write(
        "job.sh",
        """
        orphan=$(true & echo $!)
        while [ -e /proc/$orphan ]; do sleep 0.01; done
        exit 7
        """,
    )
    site.write(
        "actors.toml",
        f'[tasks.job]\ncommand = "sh job.sh"\ntimeout = 10\n{NOW}'
        '[tasks.stop]\ncommand = "kill 1"\nafter = ["job"]\nalways = true\n',
    )
    assert "SIGTERM: stopping" in site._run([*alone, ACTORS, "run"], 0, {})
    assert site.json("history", "job")[0]["error"] == "ProcessFailed: exit status 7"


def test_logs_follows_a_run_prints_nothing_twice_and_says_what_it_has_missed(site):
    for gate in "ab":
        os.mkfifo(site.path / gate)
    script = r"printf 'same\nsame\n'; cat a b; head -c 1000000 /dev/zero | tr '\0' x; exit 3"
    with background(store=f"sqlite:///{site.path}/actors.db", poll=0.05) as scheduler:
        scheduler.add(Command(script, site.path), Once(), id="job")
        until(lambda: scheduler.output("job"))
        with subprocess.Popen([ACTORS, "logs", "job", "-f"], **site._options({})) as process:
            follower = Service(process)
            follower.wait_for("same")
            (site.path / "a").write_text("same\n\x1b[2J\n")
            follower.wait_for("[2J")
            (site.path / "b").write_text("")
            lines = (follower.output + process.stdout.read()).splitlines()
    assert process.returncode == 0
    assert lines[:4] == ["same", "same", "same", r"\x1b[2J"]
    missed = [int(line.split()[1]) for line in lines if line.startswith("[...]")]
    assert sum(missed) + sum(line.count("x") for line in lines[4:-1]) == 1_000_000
    assert lines[-1].endswith("ProcessFailed: exit status 3")
    assert site.actors("logs", "job").endswith("left out\n" + "x" * 16 * 1024 + "\n")


def test_a_command_for_another_shell_is_warned_of_until_the_file_names_that_shell(site):
    tasks = (
        f'[tasks.a]\ncommand = "true &> /dev/null"\n{NOW}'
        f'[tasks.b]\ncommand = "[[ $A = 1 ]] && exit $(cat)"\n{NOW}'
        'env = { SHELL = "/bin/bash" }\ncwd = "/"\nstdin = "24"\nok_codes = [24]\n'
        f'[tasks.c]\ncommand = ["true"]\n{NOW}'
    )
    site.write("actors.toml", tasks)
    said = site.actors("check")
    assert said.count("set shell") == said.count('set shell = "bash"') == 1
    site.write(".env", "A=1")
    site.write("actors.toml", f'[defaults]\nshell = "bash"\nenv_file = ".env"\n{tasks}')
    assert "set shell" not in site.actors("run", "--once")


def test_health_says_so_while_it_is_stopping(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    with background() as scheduler:
        scheduler.add(Command(["cat", gate]), Once())
        with gate.open("w"):
            threading.Thread(target=scheduler.stop).start()
            until(lambda: not scheduler.load().active)
            assert scheduler.health().startswith("it is stopping")
