"""`actors.connect_async` with a URL, what both clients refuse, and how they wait."""

import asyncio
import contextlib
import os
import sqlite3
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession

import actors
from actors import Once, OnDemand, StoreError, TaskSpec, UnknownTask
from actors._api import watcher
from actors._db.pool import Pool
from actors._db.postgres.server import Postgres
from tests.postgres import free_port
from tests.scheduler.helpers import noop
from tests.stores.helpers import locked, sqlite_only

postgres_only = pytest.mark.parametrize("url", ["postgres"], indirect=True)


@pytest.fixture(params=["asyncio", "trio"])
def run(request):
    return lambda main: anyio.run(main, backend=request.param)


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("actors")}


async def until(condition):
    while not condition():
        await anyio.sleep(0.005)


ASLEEP = set()
"""The watches whose callers are inside `changed`."""


@pytest.fixture(autouse=True)
def note_sleepers(monkeypatch):
    async def changed(watch, changed=watcher.SharedWatch.changed):
        ASLEEP.add(watch)
        try:
            await changed(watch)
        finally:
            ASLEEP.remove(watch)

    monkeypatch.setattr(watcher.SharedWatch, "changed", changed)


def sleepers(client):
    """How many callers wait, and have read their task."""
    watches = client._watcher._watches_of(None).values()
    return sum(w in ASLEEP and not w._news.done() for each in watches for w in each)


def test_it_adds_waits_and_reads_and_leaves_no_thread(url, run):
    async def main():
        before = our_threads()
        async with actors.connect_async(url) as client:
            await client.add(noop, Once(), id="job")
            with pytest.raises(UnknownTask):
                await client.pause("nothing")
            with actors.background(store=url, standby=True) as scheduler:
                threading.Timer(0.05, scheduler.activate).start()
                assert (await client.wait("job")).outcome == "succeeded"
        await until(lambda: our_threads() <= before)  # the node's own are not the client's to end
        async with client:
            assert (await client.get("job")).status == "done"
        assert our_threads() <= before

    run(main)


@sqlite_only
def test_a_call_that_waits_holds_up_no_loop_and_can_be_cancelled(url, path, run):
    async def main():
        async with actors.connect_async(url) as client:
            assert not path.exists()
            await client.tasks()
            with locked(path), anyio.move_on_after(0.05) as scope:
                await client.add(noop, Once())
            assert scope.cancelled_caught
            assert await client.get(await client.add(noop, Once()))

    run(main)


def test_one_client_serves_one_loop_after_another(url):
    client = actors.connect_async(url)
    for backend in ("asyncio", "trio", "asyncio"):
        anyio.run(client.add, noop, Once(), backend=backend)
    assert len(anyio.run(client.tasks)) == 3
    anyio.run(client.aclose)


def test_a_thousand_waiters_share_one_reader(url, monkeypatch):
    def counted(pool, connection=Pool.connection):
        reads.append(threading.current_thread().name)
        return connection(pool)

    async def main():
        async with actors.connect_async(url) as client:
            ids = await client.add_many(TaskSpec(noop, OnDemand(), id=str(n)) for n in range(1000))
            waits = [asyncio.create_task(client.wait(each)) for each in ids]
            await until(lambda: sleepers(client) == 1000)
            monkeypatch.setattr(Pool, "connection", counted)
            with actors.connect(url) as other:
                other.cancel("7")
            [ended], waiting = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert (ended, type(ended.exception())) == (waits[7], UnknownTask)
            # The one waiter that was woken reads its task, and then looks for a run under way.
            assert (
                len([name for name in reads if name not in ("actors watcher", "MainThread")]) == 2
            )
            assert len(our_threads()) < 20
            for each in waiting:
                each.cancel()
            await asyncio.wait(waiting)

    reads = []
    asyncio.run(main())


@postgres_only
def test_on_postgres_a_notice_ends_a_wait_at_once(url, monkeypatch):
    async def main():
        async with actors.connect_async(url) as client, actors.connect_async(url) as other:
            for _ in range(9):
                await other.add(noop, OnDemand(), id="job")
                waiting = asyncio.create_task(client.wait("job"))
                await until(lambda: sleepers(client))
                await other.cancel("job")
                committed = time.monotonic()
                with pytest.raises(UnknownTask):
                    await waiting
                delays.append(time.monotonic() - committed)

    delays = []
    monkeypatch.setattr(Postgres, "watch_poll", 3600)
    monkeypatch.setattr(watcher, "STOP_TIMEOUT", None)  # so closing has to end that long wait
    asyncio.run(main())
    assert statistics.median(delays) < 0.1


@pytest.mark.parametrize("closed", [False, True])
def test_a_wait_sees_the_clients_own_change_also_after_a_close(url, closed):
    with actors.connect(url) as client, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, client.add(noop, OnDemand()))
        anyio.run(until, lambda: sleepers(client._async))
        if closed:
            client.close()
        client.cancel("noop")
        assert isinstance(waiting.exception(), UnknownTask)


@postgres_only
def test_when_nobody_waits_it_stops_listening(url, postgres, monkeypatch):
    def connections(query="%"):
        sql = "SELECT pid FROM pg_stat_activity WHERE application_name = 'idler'"
        return postgres.execute(f"{sql} AND query LIKE '{query}'")

    async def main():
        async with actors.connect_async(f"{url}&application_name=idler") as client:
            waiting = asyncio.create_task(client.wait(await client.add(noop, OnDemand())))
            # The pool may have any number of connections. Only the listener polls the snapshot.
            listeners = []
            await until(lambda: listeners.extend(connections("%pg_current_snapshot%")) or listeners)
            waiting.cancel()
            await until(lambda: listeners[0] not in connections())
            await until(lambda: "actors watcher" not in {each.name for each in our_threads()})

    monkeypatch.setattr(watcher, "LINGER", 0)
    asyncio.run(main())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_parent_and_child_of_a_fork_both_wait(url):
    async def wait_for_a_cancel():
        task_id = await client.add(noop, Once(after="1d"))
        waiting = asyncio.create_task(client.wait(task_id))
        await until(lambda: sleepers(client))
        with actors.connect(url) as other:
            other.cancel(task_id)
        with pytest.raises(UnknownTask):
            await asyncio.wait_for(waiting, 20)

    client = actors.connect_async(url)
    asyncio.run(wait_for_a_cancel())
    if (child := os.fork()) == 0:
        try:
            asyncio.run(wait_for_a_cancel())
            asyncio.run(client.aclose())
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    asyncio.run(wait_for_a_cancel())
    asyncio.run(client.aclose())


@pytest.mark.parametrize("connect", [actors.connect, actors.connect_async])
def test_a_wrong_target_is_named(connect):
    with pytest.raises(TypeError, match=f"{connect.__name__} needs .* but was given None"):
        connect(None)
    with pytest.raises(TypeError, match=r"Connection of SQLAlchemy; not a sqlalchemy\.Engine"):
        connect(sqlalchemy.create_engine("sqlite://"))
    with pytest.raises(ValueError, match="for a connection of your own"):
        connect("sqlite:///jobs.db", notify=False)


def test_a_connection_of_the_other_kind_gets_the_right_function():
    with pytest.raises(
        TypeError, match=r"AsyncSession is async: pass it to actors\.connect_async,"
    ):
        actors.connect(AsyncSession())
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as connection,
        pytest.raises(TypeError, match=r"is synchronous: pass it to actors\.connect,"),
    ):
        actors.connect_async(connection)


@pytest.mark.parametrize("scheme", ["sqlite+aiosqlite", "SQLite+pysqlite"])
def test_sqlalchemys_urls_for_sqlite(scheme, path):
    with actors.connect(f"{scheme}:///{path}") as client:
        client.tasks()
    assert path.exists()


@pytest.mark.parametrize(
    ("scheme", "parameters"),
    [
        ("postgres", "&sslmode=disable"),
        ("postgresql+psycopg", ""),
        ("postgresql+psycopg2", ""),
        ("postgresql+asyncpg", "&ssl=prefer&prepared_statement_cache_size=0"),
        ("postgresql+asyncpg", "&ssl=False"),
    ],
)
@postgres_only
def test_sqlalchemys_urls_for_postgres(url, scheme, parameters):
    spelled = url.replace("postgresql", scheme).replace("=-c", "=-c+" if "+" in scheme else "=-c")
    with actors.connect(spelled + parameters) as client:
        client.add(noop, Once(), id="job")
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT id FROM actors_tasks").fetchall() == [("job",)]


@pytest.mark.parametrize("hosts", ["{up}", "{down}&host={up}", "{up}&host={down}", "{quoted}"])
def test_sqlalchemys_list_of_hosts(postgres, hosts):
    up, down = f"127.0.0.1:{postgres.port}", f"127.0.0.1:{free_port()}"
    url = postgres.url(postgres.new_database()).replace("://", "+psycopg://").replace(up, "")
    listed = hosts.format(up=up, down=down, quoted=up.replace(":", "%3A"))
    with actors.connect(f"{url}?host={listed}") as client:
        assert client.tasks() == []


@postgres_only
def test_asyncpgs_demand_for_tls_is_kept(url):
    client = actors.connect(url.replace("://", "+asyncpg://") + "&ssl=require")
    with pytest.raises(StoreError, match="SSL was required"):
        client.tasks()
