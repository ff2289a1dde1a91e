"""A lock that someone else holds, a full disk, and a file that is taken away."""

import re
import sqlite3

import pytest
import trio

import actors
from actors import Every, Once, OnDemand, StoreError
from tests.programs import running
from tests.scheduler.helpers import logged, noop, outcomes, task_ids
from tests.stores.helpers import eventually, locked, sql, sqlite_only

pytestmark = sqlite_only


async def finish_on_cue(ctx):
    await ctx.shared["cue"].wait()
    ctx.state["attempt"] = ctx.attempt


@pytest.mark.real_time
async def test_under_a_lock_add_raises_results_wait_and_all_goes_on(lab, path, impatient, caplog):
    cue = lab.shared["cue"] = trio.Event()
    async with lab.open(poll=0.01) as scheduler:
        await scheduler.add(finish_on_cue, Once(), id="job")
        await scheduler.add(noop, Every(0.05))
        await lab.event("started", "job")
        with locked(path):
            cue.set()
            with pytest.raises(StoreError, match=f"{re.escape(str(path))}.*is locked.*your own"):
                await scheduler.add(noop, Once(), id="refused")
            await eventually(lambda: logged(caplog, "the store has failed"))
            assert (await scheduler.get("job")).status == "running"  # reading needs no lock
            assert "is locked" in await scheduler.health()
        await lab.event("succeeded", "job")
        await lab.event("succeeded", "noop", len(lab.of("succeeded", "noop")) + 2)
        assert await outcomes(scheduler, "job") == ["succeeded"]
        assert await task_ids(scheduler) == ["job", "noop"]
    assert logged(caplog, "the store works again")


@pytest.mark.real_time
async def test_a_write_waits_for_a_short_lock_and_the_loop_does_not(lab, path):
    async with lab.open() as scheduler, trio.open_nursery() as nursery:
        with locked(path):
            nursery.start_soon(scheduler.add, noop, Once())
            for _ in range(20):  # a loop that waited would let go only after the add had failed
                await trio.sleep(0.01)
        await lab.event("succeeded")


@pytest.mark.real_time
async def test_a_result_outlasts_a_lock_that_outlasts_the_lease(lab, path, impatient, caplog):
    cue = lab.shared["cue"] = trio.Event()
    async with lab.open(lease=1.5) as scheduler:
        await scheduler.add(finish_on_cue, Once(), id="job")
        await lab.event("started")
        with locked(path):
            cue.set()
            await eventually(lambda: logged(caplog, "could not check in for too long"))
        await scheduler.wait(await scheduler.add(noop, Once()))
        assert await outcomes(scheduler, "job") == ["succeeded"]


@pytest.mark.real_time
async def test_shutdown_under_a_lock_ends_and_names_the_result_that_it_drops(lab, path, caplog):
    cue = lab.shared["cue"] = trio.Event()
    async with lab.open() as scheduler:
        await scheduler.add(finish_on_cue, Once(), id="job")
        await lab.event("started")
        with locked(path):
            cue.set()
            await scheduler.stop(grace=0.1)
    assert logged(caplog, "the result of 'job' could not be stored")


def test_under_a_lock_a_client_reads_and_its_changes_raise(url, path, impatient):
    with actors.connect(url) as client:
        client.add(noop, OnDemand())
    with locked(path), client:
        with pytest.raises(StoreError, match="is locked"):
            client.cancel("noop")
        assert client.get("noop").status == "waiting"
    with client:
        assert client.cancel("noop")


def test_on_a_full_disk_add_raises_results_wait_and_all_goes_on(url, path):
    with running("tests.stores.programs.cramped", url) as program:
        output = program.finish()
    assert len(re.findall(f"add raised: .*{re.escape(str(path))}.*disk.*full", output)) == 8
    for text in ("the store has failed", "meanwhile: running", "the store works again"):
        assert output.count(text) == 1, output
    with actors.connect(url) as client:
        assert [(task.id, task.state) for task in client.tasks()] == [
            ("job", {"attempt": 1}),
            ("later", {}),
        ]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_database_that_may_not_grow_takes_none_of_a_batch(url, monkeypatch):
    """It has the error of a disk that is really full, which SQLite rolls back by itself."""

    def connect_capped(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 100")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_capped)
    specs = [actors.TaskSpec("shop:work", Once(), data={"a": "x" * 50_000}) for _ in range(9)]
    with actors.connect(url) as client:
        with pytest.raises(StoreError, match="disk is full"):
            client.add_many(specs)
        client.add(noop, OnDemand())
        assert [task.id for task in client.tasks()] == ["noop"]


def test_nothing_is_added_to_a_file_that_has_been_deleted(url, path):
    with actors.connect(url) as client:
        client.add(noop, OnDemand())
        for file in path.parent.iterdir():
            file.unlink()
        for _ in range(2):  # on the connection that it had, and on a new one
            with pytest.raises(StoreError, match="has been removed or replaced"):
                client.add(noop, Once())
    assert list(path.parent.iterdir()) == []
