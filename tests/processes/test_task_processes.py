import os
import subprocess
import sys
from decimal import Decimal

import anyio
import pytest

from actors import After, Once, OnDemand, Retry, TaskFailed, open_scheduler
from tests.processes.jobs import (
    Bank,
    Count,
    Flaky,
    Hang,
    Purse,
    die,
    fail_oddly,
    keep_mail,
    pass_on,
    show_set_up,
)

pytestmark = pytest.mark.real_time


async def test_a_process_has_data_state_hooks_and_output(store):
    async with open_scheduler(store=store) as scheduler:
        await scheduler.add(Count, OnDemand(), data={"step": Decimal("1.5")})
        for _ in range(2):
            await scheduler.run_now("Count")
            run = await scheduler.wait("Count")
        state = (await scheduler.get("Count")).state
        with pytest.raises(TypeError, match="process of its own"):
            await scheduler.tell("Count", "hello")
    assert run.output.splitlines() == ["open", "adding Decimal('1.5')", "commit", "close"]
    assert state["total"] == Decimal(3)
    assert state["pid"] != os.getpid()


async def test_errors_snoozes_and_follow_ups_come_back_from_the_process():
    async with open_scheduler() as scheduler:
        await scheduler.add(Flaky, Once(), id="flaky")
        await scheduler.wait("flaky")
        assert (await scheduler.wait("follow")).outcome == "succeeded"
        key, failures = (await scheduler.get("follow")).data["keys"]
        succeeded, snoozed, failed = await scheduler.history("flaky")
    assert (succeeded.outcome, snoozed.outcome) == ("succeeded", "snoozed")
    assert failed.error == "Declined: code 51"
    assert "raise Declined(code=51)" in failed.traceback
    assert (key.partition("@")[0], failures) == ("flaky", 1)


async def test_a_process_that_dies_of_a_signal_is_one_failed_attempt():
    async with open_scheduler() as scheduler:
        await scheduler.wait(await scheduler.add(die, Once(), process=True))
        [run] = await scheduler.history()
    assert run.outcome == "failed"
    assert "killed by SIGKILL" in run.error


async def test_an_interrupted_process_rolls_back(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    async with open_scheduler() as scheduler:
        task = await scheduler.add(Hang, Once(), data={"fifo": str(fifo)})
        await anyio.to_thread.run_sync(fifo.read_text)
        await scheduler.interrupt(task)
        run = await scheduler.wait(task)
    assert (run.outcome, run.output) == ("cancelled", "rolled back\n")


async def test_setup_is_called_in_the_process():
    async with open_scheduler(setup="tests.processes.jobs:set_up") as scheduler:
        run = await scheduler.wait(await scheduler.add(show_set_up, Once(), process=True))
    assert run.output == "yes\n"


async def test_what_cannot_reach_a_process_is_refused_by_add():
    async with open_scheduler() as scheduler:
        with pytest.raises(ValueError, match="import name"):
            await scheduler.add(lambda: None, Once(), process=True)
        with pytest.raises(TypeError, match=r"data\['step'\] is a set"):
            await scheduler.add(Count, Once(), data={"step": set()})


SCRIPT = """
import trio, actors

def job():
    print("in the child")

async def main():
    async with actors.open_scheduler() as scheduler:
        run = await scheduler.wait(await scheduler.add(job, actors.Once(), process=True))
    print(run.output or run.error)

"""


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("if __name__ == '__main__': trio.run(main)", "in the child"),
        ("trio.run(main)", 'put that call under `if __name__ == "__main__":`'),
    ],
)
def test_a_task_in_the_main_script(tmp_path, start, expected):
    (script := tmp_path / "program.py").write_text(SCRIPT + start)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert expected in done.stdout


async def test_a_process_has_its_inbox_and_results_and_can_post(store):
    async with open_scheduler(store=store) as scheduler:
        await scheduler.add(keep_mail, OnDemand(), id="box")
        await scheduler.add(pass_on, OnDemand(), id="first", keep_result=True)
        await scheduler.add(pass_on, After("first"), id="second", process=True)
        await scheduler.add(keep_mail, After("second"), id="last")
        await scheduler.post("second", Decimal(1))
        async with scheduler.events("last") as events:
            await scheduler.run_now("first")
            await anext(events)
        await scheduler.wait("box", await scheduler.run_now("box"))
        state = (await scheduler.get("box")).state
    assert state["mail"] == [[[], {}], [[Decimal(1)], {"first": Decimal(2)}]]


@pytest.mark.trio_only
async def test_an_error_keeps_its_name_text_and_classes_however_it_is_built():
    retry = Retry(3, delay=0, on=(OSError, Bank.Closed))
    async with open_scheduler() as scheduler:
        await scheduler.wait(await scheduler.add(fail_oddly, Once(), process=True, retry=retry))
        runs = await scheduler.history()
    assert [run.error for run in reversed(runs)] == [
        "HTTPError: HTTP Error 404: Not Found",
        "Closed: until Monday",
        "KeyError: 1 (and 1 more: ValueError: 2)",
    ]
    assert all("in fail_oddly" in run.traceback for run in runs)


async def test_a_call_in_a_process_has_its_key_and_its_stored_attributes():
    async with open_scheduler() as scheduler:
        first, refused, last = [
            await scheduler.submit(Purse.at(7).put, Decimal(coin)) for coin in ("0.1", "-1", "0.2")
        ]
        assert (await first.result())[:2] == ("7", Decimal("0.1"))
        with pytest.raises(TaskFailed, match="code 1"):
            await refused.result()
        key, total, pid = await last.result()
    assert (key, total) == ("7", Decimal("0.3"))
    assert pid != os.getpid()
