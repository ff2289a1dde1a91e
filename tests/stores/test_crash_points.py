"""What SIGKILL at each step of a run leads to. docs/stores.md has the same table."""

import signal

import pytest

from actors import Every
from tests.programs import running
from tests.scheduler.helpers import DAY, outcomes, status, task_ids
from tests.stores.helpers import sqlite_only
from tests.stores.programs.mortal import stepper

pytestmark = sqlite_only


@pytest.fixture
def journal(tmp_path):
    (file := tmp_path / "journal").touch()
    return file


def die(url, journal, *arguments, start=0):
    with running("tests.stores.programs.mortal", url, journal, start, *arguments) as program:
        assert program.process.wait() == -signal.SIGKILL, program.process.stdout.read()


@pytest.mark.parametrize(
    ("fatal", "steps", "history"),
    [
        ("added", "run commit", "succeeded"),
        ("run", "run run commit", "lost succeeded"),
        ("commit", "run commit run commit", "lost succeeded"),
        ("succeeded", "run commit", "succeeded"),
        ("rollback fails", "run rollback run commit", "lost succeeded"),
        ("retried fails", "run rollback run commit", "failed succeeded"),
    ],
)
async def test_the_occurrence_has_one_success_with_its_effects(lab, journal, fatal, steps, history):
    die(lab.store, journal, *fatal.split())
    async with lab.open(shared={"step": stepper(journal)}) as scheduler:
        await lab.until(200)
        assert await outcomes(scheduler, "transfer") == history.split()
        assert (await scheduler.get("transfer")).state == {"runs": 1}
        assert len(await task_ids(scheduler, search="noop")) == 2  # its follow-ups, once
    names, keys = zip(*map(str.split, journal.read_text().splitlines()), strict=True)
    assert (" ".join(names), len(set(keys))) == (steps, 1)


async def test_the_run_is_lost_when_its_lease_ends_and_later_ones_go_ahead(lab, journal):
    die(lab.store, journal, "run")
    async with lab.open(shared={"step": stepper(journal)}) as scheduler:
        await scheduler.reschedule("transfer", Every(20))
        await lab.until(29)
        assert (await status(scheduler, "transfer"), len(await scheduler.nodes())) == ("running", 2)
        await lab.until(61)
        assert [node.state for node in await scheduler.nodes()].count("alive") == 1
        assert (await scheduler.get("transfer")).failures == 0
    assert (lab.times("skipped"), lab.times("lost")) == ([20], [30])
    assert (lab.dues("succeeded", "transfer"), lab.starts("transfer")) == (
        [1, 40, 60],
        [30, 40, 60],
    )


async def test_a_node_that_was_killed_is_late_and_then_listed_as_dead_for_a_day(lab, journal):
    async def states():
        return {node.name == "survivor": node.state for node in await scheduler.nodes()}

    die(lab.store, journal, "run")
    async with lab.open(shared={"step": stepper(journal)}, node="survivor") as scheduler:
        for seconds, state in [(5, "alive"), (25, "late"), (31, "dead"), (DAY + 29, "dead")]:
            await lab.until(seconds)
            assert await states() == {True: "alive", False: state}
        await lab.until(DAY + 31)
        assert await states() == {True: "alive"}
    async with lab.open(node="next") as scheduler:  # A node that has stopped in order is not dead.
        assert [node.name for node in await scheduler.nodes()] == ["next"]


async def test_without_rerun_it_is_given_up_and_leaves_nothing(lab, journal):
    die(lab.store, journal, "commit", "no-rerun")
    async with lab.open() as scheduler:
        await lab.until(200)
        [task] = await scheduler.tasks()
    assert (task.status, task.state, lab.kinds("transfer")) == ("failed", {}, ["lost", "gave_up"])


async def test_a_task_that_kills_five_nodes_in_a_row_is_suspended(lab, journal):
    for restart in range(5):
        die(lab.store, journal, "run", start=restart * 100)
    lab.clock.jump(500)
    async with lab.open(shared={"step": stepper(journal)}) as scheduler:
        await lab.until(600)
        assert await status(scheduler, "transfer") == "suspended"
        await scheduler.resume("transfer")
        await lab.until(601)
        assert await outcomes(scheduler, "transfer") == ["lost"] * 5 + ["succeeded"]
