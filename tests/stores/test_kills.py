"""Real processes add and run, and get SIGKILL at seeded random moments. KILL_SEEDS tries more."""

import collections
import contextlib
import os
import random
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

import actors
from actors import Every
from actors._clock import VirtualClock
from tests.programs import running
from tests.stores.helpers import sql, sqlite_only
from tests.stores.programs import worker

pytestmark = sqlite_only

ROUNDS = 4  # a task that lost a fifth node would be suspended


def kill_rounds(url, luck):
    """Returns the words of each line that the victims printed."""
    lines = []
    for number in range(ROUNDS):
        with contextlib.ExitStack() as stack:
            node = stack.enter_context(running(worker.__name__, url, 0.5))
            web = stack.enter_context(running("tests.stores.programs.web", url, f"web{number}"))
            node.wait_for("ready")
            node.send(f"add node{number}")
            web.wait_for("added")
            for _ in range(luck.randrange(1, 30)):
                node.wait_for("began")
            for victim in (node, web):
                time.sleep(luck.uniform(0, 0.005))  # so that the moment is not always a line's
                victim.process.kill()
            for victim in (node, web):
                output = victim.output + victim.process.stdout.read()
                assert victim.process.wait() == -signal.SIGKILL, output
                assert "Traceback" not in output
                lines += map(str.split, output.splitlines())
    return lines


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILL_SEEDS", 2))))
async def test_nothing_is_lost_and_each_occurrence_has_one_success(lab, path, seed, capfd):
    start = datetime.now(UTC) + timedelta(seconds=1)
    with actors.connect(lab.store) as client:
        options = {"catch_up": "all", "overlap": "allow", "priority": 1}
        client.add(worker.job, Every(0.1, immediately=True, times=60), id="ticker", **options)
        client.add(worker.chain, Every(0.1, immediately=True, times=60), priority=1)
    lines = kill_rounds(lab.store, random.Random(seed))

    lab.clock = VirtualClock(start + timedelta(hours=1))
    async with lab.open(concurrency=100) as scheduler:
        await lab.until(lab.now + 100)
        tasks = {task.id: task for task in await scheduler.tasks()}
        runs = await scheduler.history(limit=None)
    lines += map(str.split, capfd.readouterr().out.splitlines())

    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert {name for line in lines if line[0] == "added" for name in line[1:]} <= tasks.keys()
    assert {task.status for task in tasks.values()} == {"done"}
    batches = collections.Counter(name[:-2] for name in tasks if name.startswith("web"))
    assert set(batches.values()) == {3}

    attempts, keys = collections.defaultdict(list), collections.defaultdict(list)
    for run in reversed(runs):
        attempts[run.task_id, run.scheduled_for.isoformat()].append(run.outcome)
    for _, task_id, due, key in (line for line in lines if line[0] == "began"):
        keys[task_id, due].append(key)
    assert attempts.keys() == keys.keys()
    for occurrence, outcomes in attempts.items():
        # On a busy machine a short lease may lapse, and a claim is then handed back as cancelled.
        assert set(outcomes[:-1]) <= {"lost", "cancelled"}, occurrence
        assert outcomes[-1] == "succeeded", occurrence
        assert len(keys[occurrence]) <= len(outcomes), "a start that the history does not show"
        assert len(set(keys[occurrence])) == 1
    assert any(run.outcome == "lost" for run in runs), "no kill has cut off a run"

    successes = collections.Counter(task_id for task_id, _ in attempts)
    links = tasks["chain"].state["links"]
    expected = dict.fromkeys(tasks, 1) | {"ticker": 60, "chain": links}
    assert successes == expected
    assert sum(name.startswith("link-") for name in tasks) == links
