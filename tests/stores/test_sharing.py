"""Several processes on one SQLite file, on the system clock."""

import contextlib
import os
import signal
import sqlite3
import statistics
import time

import pytest
import trio

import actors
from actors import Every, Once, TaskSpec
from tests.programs import running
from tests.scheduler.helpers import noop, outcomes, work
from tests.stores.helpers import eventually, locked, sql, sqlite_only
from tests.stores.programs import worker

pytestmark = sqlite_only


@contextlib.contextmanager
def nodes(url, count, lease=30):
    with contextlib.ExitStack() as stack:
        programs = [stack.enter_context(running(worker.__name__, url, lease)) for _ in range(count)]
        for program in programs:
            program.wait_for("ready")
        yield programs
        for program in programs:
            program.send("stop")
        for program in programs:
            program.finish()


def test_three_nodes_that_add_one_task_run_each_occurrence_once(url):
    with actors.connect(url) as client:
        with nodes(url, 3) as programs:
            assert len({node.name for node in client.nodes()}) == 3
            for program in programs:
                program.send("join")
            for program in programs:
                program.wait_for("joined")
            while client.get("ticker").status != "done":
                client.wait("ticker")
        assert ([task.id for task in client.tasks()], client.nodes()) == (["ticker"], [])
        assert (
            len({run.scheduled_for for run in client.history(outcome="succeeded")}) == worker.TICKS
        )
    assert sum(program.output.count("began") for program in programs) == worker.TICKS


def test_a_node_that_wakes_after_its_lease_is_refused_and_carries_on(url, path):
    with actors.connect(url) as client, nodes(url, 1, lease=2) as [sleeper]:
        client.add(worker.hold, Once(), id="hold")
        sleeper.wait_for("holding")
        with locked(path):  # or it might be stopped with the lock in its hands
            sleeper.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, sleeper.process.pid, os.WSTOPPED)
        with nodes(url, 1):
            assert client.wait("hold").outcome == "succeeded"
        sleeper.process.send_signal(signal.SIGUSR1)
        sleeper.process.send_signal(signal.SIGCONT)
        assert client.wait(client.add(worker.job, Once())).outcome == "succeeded"
    with actors.connect(url) as client:
        assert [run.outcome for run in client.history("hold")] == ["succeeded", "lost"]
        assert client.get("hold").state == {"attempt": 2}


async def block(seconds):
    time.sleep(seconds)


@pytest.mark.real_time
async def test_a_blocked_loop_does_not_cost_a_node_its_runs(lab):
    async with lab.open(lease=2) as scheduler:
        await scheduler.add(work, Once(), id="awaits", data={"seconds": 2.5})
        await lab.event("started", "awaits")
        await scheduler.add(block, Once(), data={"seconds": 2.3})
        await scheduler.wait("awaits")
        assert await outcomes(scheduler) == ["succeeded"] * 2


@pytest.mark.real_time
async def test_an_idle_scheduler_reads_no_task_rows_and_hears_of_a_new_task(lab, monkeypatch):
    def connect_traced(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    def count(text):
        return sum(text in statement for statement in statements)

    async def idle():
        statements.clear()
        await eventually(
            lambda: count("SELECT revision") >= 10 and count("UPDATE actors_nodes") >= 1
        )

    statements = []
    monkeypatch.setattr(sqlite3, "connect", connect_traced)
    async with lab.open(poll=0.01, lease=1.5) as scheduler:
        await scheduler.add_many(TaskSpec(noop, Every("1d"), id=str(n)) for n in range(20))
        await scheduler.wait(await scheduler.add(noop, Once()))
        await idle()  # in which its own work comes to rest
        await idle()
        assert count("actors_tasks") == 0
        with actors.connect(lab.store) as client:
            await trio.to_thread.run_sync(lambda: client.add(noop, Once(), id="new"))
        await lab.event("succeeded", "new")
        assert count("actors_tasks") > 0


def test_a_process_that_adds_without_pause_starves_no_other(url, path):
    def turns_of_the_other():
        return sql(path, "SELECT count(*) / 3 FROM actors_tasks WHERE id LIKE 'web%'")[0][0]

    waits = []  # in turns, not in seconds, which a busy machine would stretch
    with running("tests.stores.programs.web", url, "web") as web, actors.connect(url) as client:
        web.wait_for("added")
        for _ in range(15):
            web.wait_for(f"added web-{turns_of_the_other()}.")  # it is in full swing again
            before = turns_of_the_other()
            client.add(noop, Once())
            waits.append(turns_of_the_other() - before)
    assert statistics.mean(waits) < 100


def test_the_log_stays_small_and_is_copied_only_under_the_write_lock(url, path, monkeypatch):
    def connect_traced(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(note)
        connections.append(connection)
        return connection

    def note(statement):
        if "wal_checkpoint" in statement:
            was_locked.append(any(each.in_transaction for each in connections))

    connections, was_locked = [], []
    monkeypatch.setattr(sqlite3, "connect", connect_traced)
    with actors.connect(url) as client:
        client.stats()
        connections[:] = connections[-1:]  # The one that made the file is closed.
        for _ in range(30):
            client.add("shop:order", Once(), data={"text": "x" * 500_000})
        assert was_locked == [True] * 3
        assert path.with_name(f"{path.name}-wal").stat().st_size < 5 * 2**20
        assert {each.execute("PRAGMA wal_autocheckpoint").fetchone() for each in connections} == {
            (0,)
        }
