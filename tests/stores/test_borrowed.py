"""A client on a caller's connection, for every driver."""

import asyncio
import contextlib
import functools
import json
import sqlite3
import subprocess
import sys
import threading

import anyio
import asyncpg
import psycopg
import psycopg2
import pytest
import sqlalchemy
import trio

import actors
from actors import Every, Once, OnDemand, StoreError, UnknownTask
from tests.conftest import new_store
from tests.installed import require
from tests.postgres import find_pooler, running_pooler
from tests.programs import environment
from tests.scheduler.helpers import noop
from tests.stores.drivers import ON_POSTGRES, ON_SQLITE, application, for_asyncpg, is_async
from tests.stores.helpers import locked, sql

every_driver = pytest.mark.parametrize("kind", ON_SQLITE + ON_POSTGRES)
on_sqlite = pytest.mark.parametrize("kind", ON_SQLITE)
on_async_postgres = pytest.mark.parametrize("kind", list(filter(is_async, ON_POSTGRES)))


def only(*kinds):
    return pytest.mark.parametrize("kind", kinds)


def on_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


@pytest.fixture
def url(kind, request):
    return new_store("sqlite" if kind in ON_SQLITE else "postgres", request)


@pytest.fixture
def other(url):
    """A client with connections of its own, which has made the store."""
    with actors.connect(url) as client:
        client.tasks()
        yield client


def ids(tasks):
    return [task.id for task in tasks]


async def until_it_holds_up_another(connection):
    blocked = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    while not connection.execute(blocked).fetchall():
        await asyncio.sleep(0.005)


@every_driver
@on_asyncio
async def test_changes_happen_if_and_only_if_the_caller_commits(kind, url, other):
    async with application(kind, url) as app:
        client = app.client()
        await client.add(noop, Once(), id="undone")
        assert (ids(await client.tasks()), ids(other.tasks())) == (["undone"], [])
        await app.rollback()
        await client.add("shop:work", Once(), id="100% é$1?", data={"label": "%s :p1 ☃"})
        with pytest.raises(UnknownTask):
            await client.pause("undone")
        assert ids(other.tasks()) == []
        await app.commit()
    assert [(task.id, task.data) for task in other.tasks()] == [
        ("100% é$1?", {"label": "%s :p1 ☃"})
    ]


@every_driver
@on_asyncio
async def test_it_makes_the_store_and_has_every_method(kind, url):
    async with application(kind, url) as app:
        client = app.client()
        await client.add(noop, Once(), id="undone")
        await app.rollback()
        await client.add_many([actors.TaskSpec(noop, Every("1h"), id="job", group="mail")])
        await client.pause_group("mail")
        assert ids(await client.tasks(status="paused", search="jo", group="mail")) == ["job"]
        assert [group.name for group in await client.groups()] == ["mail"]
        await client.resume_group("mail")
        await client.reschedule("job", Once(after="1d"))
        assert ids(await client.upcoming()) == ["job"]
        assert (await client.stats()).tasks["waiting"] == 1
        assert await client.history("job", outcome="failed", since="2020-01-01T00:00Z") == []
        assert len(await client.activity("2020-01-01T00:00Z", "100000d")) == 1
        assert (await client.cancel("job"), await client.cancel("job")) == (True, False)


@only("sqlite3", "AsyncSession+aiosqlite", "psycopg2", "asyncpg", "AsyncSession+asyncpg")
@on_asyncio
async def test_a_commit_wakes_a_worker(kind, url):
    poll = 0.01 if kind in ON_SQLITE else "1h"  # on PostgreSQL, only a notice can wake it
    with actors.background(store=url, poll=poll) as scheduler:
        async with application(kind, url) as app:
            for _ in range(2):  # the first may come before the node listens
                task_id = await app.client().add(noop, Once())
                await app.commit()
                assert (await app.client().wait(task_id)).outcome == "succeeded"
        assert len(scheduler.history()) == 2


@only("sqlite3", "AsyncSession+aiosqlite", "psycopg", "AsyncSession+asyncpg")
@on_asyncio
async def test_a_wait_that_could_never_end_is_refused(kind, url, other):
    async with application(kind, url) as app:
        client = app.client()
        await client.add(noop, Once(), id="job")
        with pytest.raises(RuntimeError, match=r"would never end.*Commit first"):
            await client.wait("job")
        await app.commit()
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        await app.execute("BEGIN" if kind in ON_SQLITE else snapshot)
        with pytest.raises(RuntimeError, match="sees no other connection's changes"):
            await client.wait("job")
        await app.commit()
        with actors.background(store=url):
            assert (await client.wait("job")).outcome == "succeeded"


@every_driver
@on_asyncio
async def test_create_false_makes_no_second_store(kind, url):
    async with application(kind, url) as app:
        client = app.client(create=False)
        with pytest.raises(StoreError, match="no tasks"):
            await client.tasks()
        await app.execute("CREATE TABLE orders (number INTEGER)")
        await app.execute("INSERT INTO orders VALUES (7)")
        with pytest.raises(StoreError, match="no tasks"):
            await client.add(noop, Once())
        await app.commit()
        await app.execute("SELECT * FROM orders")
    with actors.connect(url, create=False) as client, pytest.raises(StoreError, match="no tasks"):
        client.tasks()


@only("aiosqlite", "asyncpg", "psycopg_async", "AsyncSession+asyncpg")
@on_asyncio
async def test_calls_at_once_on_one_connection_take_turns(kind, url, other):
    async with application(kind, url) as app:
        added = await asyncio.gather(*(app.client().add(noop, Once()) for _ in range(10)))
        await app.commit()
    assert ids(other.tasks()) == sorted(added)


@pytest.mark.parametrize("timeout", ["asyncio", "anyio"])
@on_async_postgres
@on_asyncio
async def test_a_call_that_is_cancelled_at_a_lock_leaves_the_transaction(kind, url, other, timeout):
    other.add(noop, OnDemand(), id="locked")
    async with application(kind, url) as app:
        client = app.client()
        await client.add(noop, OnDemand(), id="before")
        with psycopg.connect(url) as rival:
            actors.connect(rival).pause("locked")
            blocked = asyncio.create_task(until_it_holds_up_another(rival))
            if timeout == "anyio":  # which cancels again at every await
                with anyio.CancelScope() as scope:
                    blocked.add_done_callback(lambda _: scope.cancel())
                    await client.cancel("locked")
            else:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None) as limit:
                        blocked.add_done_callback(lambda _: limit.reschedule(0))
                        await client.cancel("locked")
            await client.add(noop, OnDemand(), id="after")
            await app.commit()
    assert ids(other.tasks()) == ["after", "before", "locked"]


@only("aiosqlite", "AsyncSession+aiosqlite", "asyncpg", "psycopg_async", "AsyncSession+asyncpg")
@on_asyncio
async def test_a_cancel_at_any_moment_loses_no_other_change(kind, url, other):
    kept = []
    async with application(kind, url) as app:
        client = app.client()
        for step in range(20):
            if step % 2:
                await app.commit()  # so that every other call has to begin the transaction
            call = asyncio.create_task(client.add(noop, OnDemand(), id=f"maybe-{step}"))
            await asyncio.sleep(step * 0.0003)
            call.cancel()
            await asyncio.wait([call])
            assert call.cancelled() or call.result()
            kept.append(await client.add(noop, OnDemand(), id=f"kept-{step:02}"))
        await app.commit()
    assert ids(other.tasks(search="kept")) == kept
    assert "actors call" not in [thread.name for thread in threading.enumerate()]


@only("sqlite3")
def test_an_async_connection_on_trio_is_explained(kind, url):
    session = sqlalchemy.ext.asyncio.AsyncSession(
        sqlalchemy.ext.asyncio.create_async_engine(url.replace("://", "+aiosqlite://"))
    )
    with pytest.raises(RuntimeError, match="asyncio only"):
        trio.run(actors.connect_async(session).tasks)


# SQLite


@pytest.mark.parametrize("exists", [True, False])
@on_sqlite
@on_asyncio
async def test_a_deferred_transaction_waits_for_the_write_lock(kind, url, path, exists):
    with actors.connect(url) as other:
        other.tasks() if exists else sql(path, "PRAGMA journal_mode = WAL")
        rival = sqlite3.connect(path, check_same_thread=False)
        async with application(kind, url) as app:
            await app.execute("BEGIN")
            rival.execute("BEGIN IMMEDIATE")
            threading.Timer(0.1, rival.close).start()
            await app.client().add(noop, Once(), id="job")
            await app.commit()
        assert ids(other.tasks()) == ["job"]


@on_sqlite
@on_asyncio
async def test_a_transaction_that_has_read_and_been_overtaken_is_told_to_retry(kind, url, other):
    async with application(kind, url) as app:
        await app.execute("BEGIN")
        await app.client().tasks()
        other.add(noop, Once(), id="first")
        with pytest.raises(StoreError, match="retry the transaction"):
            await app.client().add(noop, Once(), id="second")
        await app.rollback()
        await app.client().add(noop, Once(), id="second")
        await app.commit()
    assert ids(other.tasks()) == ["first", "second"]


@on_sqlite
@on_asyncio
async def test_a_read_of_an_empty_file_writes_and_locks_nothing(kind, url, path):
    async with application(kind, url) as app:
        assert await app.client().tasks() == []
        with locked(path):
            assert await app.client().history() == []
    assert sql(path, "SELECT * FROM sqlite_master") == []


@pytest.mark.parametrize("factory", [bytes, lambda text: text.decode("latin-1")])
@only("sqlite3", "aiosqlite")
@on_asyncio
async def test_the_callers_text_factory_is_neither_used_nor_changed(kind, url, other, factory):
    other.add(noop, OnDemand(), id="é")
    async with application(kind, url) as app:
        app.connection.text_factory = factory
        assert ids(await app.client().tasks()) == ["é"]
        assert await app.client().cancel("é")
        assert app.connection.text_factory is factory


@only("sqlite3", "psycopg")
def test_with_sqlalchemys_autocommit_a_change_is_at_once(kind, url, other):
    spelled = url.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(spelled, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        actors.connect(connection).add(noop, Once(), id="job")
        assert ids(other.tasks()) == ["job"]
    engine.dispose()


# PostgreSQL


@only("psycopg", "psycopg_async", "asyncpg", "psycopg2")
@on_asyncio
async def test_a_database_without_an_encoding_gives_text(kind, postgres):
    postgres.execute(f"CREATE DATABASE ascii_{kind} ENCODING 'SQL_ASCII' TEMPLATE template0")
    name = "x" if kind == "psycopg2" else "é"  # which sends nothing but ASCII to such a database
    async with application(kind, postgres.url(f"ascii_{kind}")) as app:
        await app.client().add(noop, OnDemand(), id=name)
        assert ids(await app.client().tasks()) == [name]
        assert await app.client().cancel(name)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@only("psycopg", "psycopg2", "asyncpg", "AsyncSession+asyncpg")
@on_asyncio
async def test_what_is_newer_than_the_snapshot_asks_for_a_retry(kind, url, other, level):
    other.pause_group("resumed")
    async with application(kind, url) as app:
        client = app.client()
        await app.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
        await client.add(noop, OnDemand(), id="own")
        other.add(noop, OnDemand(), id="new")
        other.pause_group("paused")
        other.resume_group("resumed")
        for call in [
            lambda: client.add(noop, OnDemand(), id="new", if_exists="keep"),
            lambda: client.cancel("new"),
            lambda: client.pause("new"),
            lambda: client.pause_group("paused"),
            lambda: client.resume_group("paused"),
            lambda: client.pause_group("resumed"),
        ]:
            with pytest.raises(StoreError, match="retry the transaction") as caught:
                await call()
            assert "Serialization" in type(caught.value.__cause__).__name__
        assert not await client.cancel("absent")
        await app.commit()
    assert ids(other.tasks()) == ["new", "own"]


@only("psycopg", "asyncpg")
@on_asyncio
async def test_a_resume_frees_a_task_that_is_newer_than_the_snapshot(kind, url, other):
    other.pause_group("mail")
    async with application(kind, url) as app:
        await app.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        await app.client().tasks()
        other.add(noop, Once(), id="letter", group="mail")
        await app.client().resume_group("mail")
        await app.commit()
    assert other.get("letter").status == "queued"


@only("psycopg", "psycopg2", "psycopg_async", "asyncpg", "Session+psycopg")
@on_asyncio
async def test_behind_a_pooler_no_statement_is_prepared(kind, postgres):
    require(find_pooler(), "PgBouncer")
    with running_pooler(postgres) as port:
        url = postgres.url(postgres.new_database(), port=port)
        for _ in range(2):
            async with application(kind, url) as app:
                for _ in range(8):
                    await app.client().add(noop, Once())
                    await app.commit()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT * FROM pg_prepared_statements").fetchall() == []
            assert len(actors.connect(connection).tasks()) == 16


@only("psycopg")
def test_two_phase_commit_on_psycopg(kind, url, other):
    with contextlib.closing(psycopg.connect(url)) as connection:
        connection.tpc_begin("order-7")
        actors.connect(connection).add(noop, Once(), id="job")
        connection.tpc_prepare()
        assert other.tasks() == []
        connection.tpc_commit()
    assert ids(other.tasks()) == ["job"]


@only("psycopg")
def test_two_phase_commit_by_sqlalchemy(kind, url, other):
    engine = sqlalchemy.create_engine(url.replace("://", "+psycopg2://"))
    with sqlalchemy.orm.Session(engine, twophase=True) as session, session.begin():
        actors.connect(session).add(noop, Once(), id="job")
    engine.dispose()
    assert ids(other.tasks()) == ["job"]


@only("asyncpg")
@on_asyncio
async def test_two_phase_commit_by_hand_reaches_a_node_without_a_notice(kind, url):
    with actors.background(store=url, poll=0.01) as scheduler:
        async with application(kind, url) as app:
            await app.client(notify=False).add(noop, Once(), id="job")
            await app.execute("PREPARE TRANSACTION 'order-7'")
            await app.execute("COMMIT PREPARED 'order-7'")
        assert scheduler.wait("job").outcome == "succeeded"


@only("asyncpg")
@on_asyncio
async def test_asyncpg_with_a_json_codec_and_no_transaction(kind, url, other):
    address, options = for_asyncpg(url)
    async with asyncpg.create_pool(address, min_size=1, **options) as pool:
        async with pool.acquire() as connection:
            codec = {"encoder": json.dumps, "decoder": json.loads, "schema": "pg_catalog"}
            await connection.set_type_codec("json", **codec)
            client = actors.connect_async(connection)
            await client.add("shop:work", Once(), id="job", data={"label": "a"})
            assert other.get("job").data == {"label": "a"}
            assert not connection.is_in_transaction()
        with pytest.raises(StoreError, match="released back to the pool"):
            await client.tasks()


@only("psycopg")
def test_a_block_of_psycopg2_with_autocommit_is_still_the_callers_to_end(kind, url, other):
    with contextlib.closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        with contextlib.suppress(KeyError), connection:
            actors.connect(connection).add(noop, Once())
            raise KeyError
    assert other.tasks() == []


@pytest.mark.parametrize("autocommit", [True, False])
@only("psycopg")
def test_in_a_pipeline_of_psycopg(kind, url, other, autocommit):
    with psycopg.connect(url, autocommit=autocommit) as connection, connection.pipeline():
        connection.execute("SELECT 1")
        actors.connect(connection).add(noop, Once(), id="job")
    assert ids(other.tasks()) == ["job"]


@only("asyncpg")
def test_asyncpg_needs_neither_psycopg_nor_trio(kind, url, other):
    program = f"""
import asyncio, sys
sys.modules.update(psycopg=None, trio=None)
import actors, asyncpg
async def main():
    address, options = {for_asyncpg(url)!r}
    connection = await asyncpg.connect(address, **options)
    await actors.connect_async(connection).add("shop:work", actors.Once(), id="job")
    await connection.close()
asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", program], env=environment(), check=True)
    assert ids(other.tasks()) == ["job"]
