"""What a node does when it is started again, as a real process on SQLite."""

import contextlib
import subprocess
import sys

import pytest

from actors import connect
from tests.service.helpers import Site


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as exits:
        yield Site(tmp_path, exits)


JOBS = """
    import os, trio

    async def poison():
        await trio.sleep(0.05)
        os._exit(9)

    async def innocent():
        await trio.sleep(0.1)
"""

NODE = """
    import trio
    from actors import open_scheduler

    async def main():
        async with open_scheduler(store="sqlite:///tasks.db", lease=0.6, concurrency=10) as node:
            while {each.status for each in await node.tasks()} - {"done", "suspended"}:
                await trio.sleep(0.02)

    trio.run(main)
"""


def test_jobs_that_were_lost_together_are_tried_apart(site):
    site.write("jobs.py", JOBS)
    site.write("node.py", NODE)
    site.write(
        "fill.py",
        """
        import actors
        with actors.background(store="sqlite:///tasks.db", standby=True) as node:
            for number in range(10):
                task = "jobs:poison" if number == 4 else "jobs:innocent"
                node.add(task, actors.Once(), id=str(number))
        """,
    )

    def run(file):
        return subprocess.run([sys.executable, file], cwd=site.path, env=site.env).returncode

    assert run("fill.py") == 0
    assert [run("node.py") for _ in range(6)] == [9] * 5 + [0]
    with connect(f"sqlite:///{site.path / 'tasks.db'}") as client:
        statuses = {each.id: each.status for each in client.tasks()}
        losses = [len(client.history(each, outcome="lost")) for each in statuses if each != "4"]
    assert statuses == dict.fromkeys("012356789", "done") | {"4": "suspended"}
    assert max(losses) <= 2


def test_a_pause_of_a_task_or_of_its_group_holds_its_run_at_start(site):
    site.write(
        "actors.toml",
        """
        store = "sqlite:///tasks.db"
        tasks.grouped = { command = "true", at_start = true, group = "held" }
        tasks.paused = { command = "true", at_start = true }
        tasks.witness = { command = "sleep 0.2", at_start = true }
        """,
    )

    def start_and_stop(runs):
        service = site.start()
        for _ in range(runs):
            service.wait_for("succeeded")
        service.stop()

    start_and_stop(3)
    with connect(f"sqlite:///{site.path / 'tasks.db'}") as client:
        client.pause_group("held")
        client.pause("paused")
        start_and_stop(1)
        ran = sorted(run.task_id for run in client.history())
    assert ran == ["grouped", "paused", "witness", "witness"]
