"""MySQL and MariaDB, on servers whose character set, time zone and sql_mode are all awkward."""

import contextlib
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pymysql
import pytest
import sqlalchemy
from sqlalchemy.orm import Session

import actors
from actors import Limit, Once, OnDemand, StoreError, TaskSpec
from actors._db.mysql import base, writers
from actors._db.mysql.session import MysqlSession
from actors._db.session import Lock
from actors._db.tables import GROUPS, TASKS, GroupRow, TaskRow
from actors._db.urls import database_at
from tests.cluster.harness import until
from tests.mysql import KINDS, connect, execute
from tests.postgres import PASSWORD, free_port
from tests.scheduler.helpers import PATIENCE

LATER = datetime(2100, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)


def echo(value=None):
    return value


@pytest.fixture(params=KINDS)
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def url(server):
    return server.new_store()


@pytest.fixture
def client(url):
    with actors.connect(url) as client:
        client.stats()
        yield client


@pytest.fixture
def caller(url):
    """Makes connections as an application has them: at REPEATABLE READ, without autocommit."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(connect(url, **options))


@pytest.fixture(params=["own", "borrowed"])
def either(request, client, caller):
    if request.param == "own":
        return client
    options = {"charset": "latin1", "cursorclass": pymysql.cursors.DictCursor}
    return actors.connect(caller(autocommit=True, **options))


def ids(client):
    return [task.id for task in client.tasks()]


def connections(server, url):
    database = url.rpartition("/")[2]
    listed = server.execute(
        f"SELECT id FROM information_schema.processlist WHERE db = '{database}'"
    )
    return [number for (number,) in listed]


# Values


def test_ids_that_look_alike_are_different_tasks(either):
    names = ["a", "A", "á", "a\N{COMBINING ACUTE ACCENT}", "a ", "😀", "😁", "\\'%_", "😀" * 500]
    for name in names:
        either.add(echo, Once(at=LATER), id=name, group=name, data={"value": name})
    assert ids(either) == sorted(names)
    for name in names:
        assert [task.data for task in either.tasks(group=name)] == [{"value": name}]
    assert [task.id for task in either.tasks(search="%_")] == ["\\'%_"]


@pytest.mark.parametrize("size", [2**16, 2**20 - 100])
def test_large_data_and_microseconds_come_back_whole(either, size):
    for letter in "xy":  # added, and then edited
        data = {"value": "😀" + letter * size}
        either.add(echo, Once(at=LATER), id="big", data=data)
        assert (either.get("big").data, either.get("big").next_run) == (data, LATER)


def test_a_task_too_large_for_a_packet_is_refused_with_the_reason(server, url):
    server.execute("SET GLOBAL max_allowed_packet = 1048576")
    try:
        with actors.connect(url) as client:
            with pytest.raises(StoreError, match="max_allowed_packet is 1048576"):
                client.add(echo, Once(), data={"value": "x" * 600_000})
            client.add_many(TaskSpec(echo, Once(), data={"value": "x" * 100_000}) for _ in range(9))
            assert len(ids(client)) == 9
    finally:
        server.execute("SET GLOBAL max_allowed_packet = 16777216")


def test_the_clock_is_the_servers_in_utc(url):
    with contextlib.closing(database_at(url)) as store:
        store.open()
        assert abs(store.now() - datetime.now(UTC)) < timedelta(seconds=5)


# Opening


@pytest.mark.parametrize("scheme", ["MySQL", "mariadb+pymysql", "mysql+mysqldb", "mysql+asyncmy"])
def test_urls_may_be_spelled_as_sqlalchemy_has_them(client, url, scheme):
    with actors.connect(f" {scheme}://{url.partition('://')[2]}?charset=latin1\n") as other:
        other.add(echo, OnDemand(), id="😀")
    assert ids(client) == ["😀"]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("me:secret@127.0.0.1", "must name a database"),
        ("me:secret/x@127.0.0.1/shop", "percent-encoded"),
        ("me:1?secret=x@127.0.0.1/shop", "percent-encoded"),
        ("me:secret@127.0.0.1/shop?sslmode=require", "no parameter 'sslmode'"),
        ("me:secret@127.0.0.1/shop?connect_timeout=soon", "number of seconds"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(rest, message):
    with pytest.raises(ValueError, match=message) as caught:
        actors.connect(f"mysql://{rest}")
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_an_option_file_can_say_all_that_the_url_does(server, tmp_path):
    (tmp_path / "my.cnf").write_text(
        f"[client]\nhost = 127.0.0.1\nport = {server.port}\nuser = actors\npassword = {PASSWORD}\n"
        f"database = {server.new_database()}\n"
    )
    with actors.connect(f"mysql://?read_default_file={tmp_path}/my.cnf") as client:
        assert client.tasks() == []


def test_a_failure_to_connect_names_its_cause_and_not_the_password(server, url):
    for wrong, cause in [
        (url.replace(PASSWORD, f"{PASSWORD}x"), "Access denied"),
        (f"{url}x", "Unknown database"),
        (url.replace(f":{server.port}/", f":{free_port()}/"), "Can't connect"),
    ]:
        with pytest.raises(StoreError, match=cause) as caught, actors.connect(wrong) as client:
            client.stats()
        assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_a_server_that_is_too_old_is_refused_by_name_and_version(server, url, monkeypatch):
    product = {"mysql": "MySQL", "mariadb": "MariaDB"}[server.kind]
    version = server.execute("SELECT VERSION()")[0][0].partition("-")[0]
    monkeypatch.setitem(base.OLDEST_SERVERS, product, (99, 1))
    message = f"needs {product} 99.1 or later, but the server is {product} {version}$"
    with pytest.raises(StoreError, match=message), actors.connect(url) as client:
        client.stats()


def test_creating_the_tables_may_be_cut_short_anywhere(server, monkeypatch):
    whole = MysqlSession.execute

    def cut_at(statement):
        def execute(session, sql, *parameters):
            if statement in sql:
                raise ZeroDivisionError
            whole(session, sql, *parameters)

        return execute

    for statement in ["actors_attempts", "INTO actors_meta_draft", "RENAME"]:
        url = server.new_store()
        with monkeypatch.context() as patch:
            patch.setattr(MysqlSession, "execute", cut_at(statement))
            with pytest.raises(ZeroDivisionError):
                actors.connect(url).stats()
        with pytest.raises(StoreError, match="holds no tasks yet"):
            actors.connect(url, create=False).stats()
        with actors.connect(url) as client:
            client.add(echo, OnDemand(), id="job")
            assert ids(client) == ["job"]


def test_many_create_the_tables_at_once(url):
    def add(name):
        with actors.connect(url) as client:
            client.add(echo, OnDemand(), id=name)

    with ThreadPoolExecutor(6) as threads, actors.connect(url) as client:
        list(threads.map(add, "abcdef"))
        assert ids(client) == list("abcdef")


# Faults


def test_a_connection_that_wait_timeout_has_dropped_is_replaced(server, url):
    [(usual,)] = server.execute("SELECT @@GLOBAL.wait_timeout")
    with actors.connect(url) as client:
        server.execute("SET GLOBAL wait_timeout = 1")
        try:
            client.stats()
        finally:
            server.execute(f"SET GLOBAL wait_timeout = {usual}")
        until(lambda: not connections(server, url))
        client.add(echo, OnDemand(), id="job")
        assert ids(client) == ["job"]


@pytest.fixture
def plain_url(server, url):
    """For a user without the privilege to write to a read-only server."""
    server.execute(f"CREATE USER IF NOT EXISTS plain IDENTIFIED BY '{PASSWORD}'")
    server.execute(f"GRANT ALL ON {url.rpartition('/')[2]}.* TO plain")
    return url.replace("//actors:", "//plain:")


@contextlib.contextmanager
def read_only(server):
    server.execute("SET GLOBAL read_only = ON")
    try:
        yield
    finally:
        server.execute("SET GLOBAL read_only = OFF")


def test_connections_to_a_primary_that_has_become_read_only_are_replaced(server, plain_url):
    """Only a new connection can find the new primary, to which the address has moved."""
    with actors.connect(plain_url) as client:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda name: client.add(echo, OnDemand(), id=name), "abcdefgh"))
        pooled = set(connections(server, plain_url))
        with read_only(server), pytest.raises(StoreError, match="error 1290"):
            client.add(echo, OnDemand(), id="refused")
        client.add(echo, OnDemand(), id="later")
        assert ids(client) == [*"abcdefgh", "later"]
        assert pooled
        until(lambda: pooled.isdisjoint(connections(server, plain_url)))


def finish_on_cue(ctx):
    ctx.shared["started"].set()
    ctx.shared["cue"].wait(PATIENCE)


def test_a_result_waits_while_the_server_is_read_only(server, plain_url):
    shared = {"started": threading.Event(), "cue": threading.Event()}
    with actors.background(store=plain_url, shared=shared) as node:
        node.add(finish_on_cue, Once(), id="job")
        assert shared["started"].wait(PATIENCE)
        with read_only(server):
            shared["cue"].set()
            until(lambda: "error 1290" in (node.health() or ""))
        node.wait("job")
        assert [run.outcome for run in node.history()] == ["succeeded"]
        until(lambda: node.health() is None)


def test_a_deadlock_is_tried_again(client, url):
    both_hold_one, calls = threading.Barrier(2), []

    def update(first, second):
        def work(session):
            session.begin()
            session.lock_tasks([first], Lock.WAIT)
            calls.append(first)
            if calls.count(first) == 1:
                both_hold_one.wait()
            session.lock_tasks([second], Lock.WAIT)
            session.insert(GROUPS, [GroupRow(f"after {first}")])

        store.write(work)

    with contextlib.closing(database_at(url)) as store, ThreadPoolExecutor(2) as threads:
        store.open()
        client.add_many(TaskSpec(echo, OnDemand(), id=each) for each in "ab")
        list(threads.map(update, "ab", "ba"))
        assert len(calls) == 3
        assert len(store.read(lambda session: session.select(GROUPS, "TRUE"))) == 2


def test_an_idle_store_polls_with_one_query_and_misses_no_forgotten_writer(
    client, url, monkeypatch
):
    def questions():
        return store.read(lambda session: session.fetch("SHOW STATUS LIKE 'Questions'"))[0][1]

    with contextlib.closing(database_at(url)) as store:
        store.open()
        before = int(questions())
        assert store.changes(0) == ()
        assert int(questions()) - before == 2  # with the one that counts
        client.add(echo, OnDemand())
        monkeypatch.setattr(writers, "KEPT_FOR", 0)
        store.write(writers.forget_old)
        assert store.read(lambda session: session.fetch("SELECT sender FROM actors_writers")) == [
            (store._sender,)
        ]
        assert store.changes(0) is None


# Inside a caller's transaction


def test_changes_happen_if_and_only_if_the_caller_commits(client, caller):
    connection = caller()
    for name, end in [("undone", connection.rollback), ("done", connection.commit)]:
        actors.connect(connection).add(echo, OnDemand(), id=name)
        assert (ids(actors.connect(connection)), ids(client)) == ([name], [])
        end()
    assert ids(client) == ["done"]


def test_an_explicit_transaction_with_autocommit_is_joined(client, caller):
    connection = caller(autocommit=True)
    connection.begin()
    actors.connect(connection).add(echo, OnDemand())
    connection.rollback()
    assert ids(client) == []


def test_a_sqlalchemy_session_is_joined(server, client, url):
    engine = sqlalchemy.create_engine(
        url.replace("://", "+pymysql://"), poolclass=sqlalchemy.NullPool
    )
    with Session(engine) as session:
        for name, end in [("undone", session.rollback), ("done", session.commit)]:
            actors.connect(session).add(echo, OnDemand(), id=name)
            end()
    assert ids(client) == ["done"]


def test_no_tables_are_made_inside_a_transaction(url, caller):
    connection = caller()
    execute(connection, "CREATE TABLE orders (number INT) ENGINE = InnoDB")
    execute(connection, "INSERT INTO orders VALUES (7)")
    with pytest.raises(StoreError, match="would commit your transaction"):
        actors.connect(connection).add(echo, OnDemand())
    connection.rollback()
    assert execute(connection, "SELECT * FROM orders") == []
    alone = actors.connect(caller(autocommit=True))
    alone.add(echo, OnDemand(), id="job")
    assert ids(alone) == ["job"]


def test_a_failed_call_leaves_the_transaction_usable(client, caller):
    execute(
        caller(),
        "CREATE TRIGGER picky BEFORE INSERT ON actors_tasks FOR EACH ROW IF NEW.data IS NOT NULL "
        "AND NEW.id = 'z' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not that'; END IF",
    )
    joined = actors.connect(connection := caller())
    joined.add(echo, OnDemand(), id="kept")
    with pytest.raises(StoreError, match="not that") as caught:
        joined.add_many(TaskSpec(echo, OnDemand(), id=each, data={"value": 1}) for each in "az")
    assert isinstance(caught.value.__cause__, pymysql.Error)
    connection.commit()
    assert ids(client) == ["kept"]


def test_callers_add_side_by_side_without_waiting_for_each_other(client, caller):
    callers = [caller(init_command="SET innodb_lock_wait_timeout = 1") for _ in range(2)]
    for number in range(6):
        joined = actors.connect(callers[number % 2])
        joined.add(echo, Once(), id=f"{number}")
        joined.add(echo, OnDemand(), id=f"{number}")
        joined.add_many(TaskSpec(echo, Once(), id=f"{number}-{n}") for n in range(3))
        joined.cancel(f"{number}-1")
        with contextlib.suppress(actors.UnknownTask):
            joined.cancel(f"absent-{number}")
    client.add(echo, OnDemand(), id="between")
    for each in callers:
        each.commit()
    assert len(client.tasks(status="queued")) == 12


def test_a_change_goes_by_the_latest_rows_and_not_by_the_snapshot(client, caller):
    joined = actors.connect(connection := caller())
    assert ids(joined) == []
    client.add(echo, Once(at=LATER), id="new", group="g", data={"value": 1})
    client.pause_group("g")
    joined.add(echo, Once(at=LATER), id="new", data={"value": 2}, if_exists="keep")
    joined.resume_group("g")
    connection.commit()
    assert (client.get("new").data, client.get("new").status) == ({"value": 1}, "waiting")


def test_a_wait_inside_a_transaction_is_refused(client, caller):
    joined = actors.connect(caller())
    joined.add(echo, Once(), id="job")
    with pytest.raises(RuntimeError, match="would never end"):
        joined.wait("job")


def test_a_node_works_around_all_that_a_caller_has_locked(client, url, caller):
    limit = Limit("one", concurrency=1)
    client.add_many(TaskSpec(echo, Once(), id=f"held-{n}") for n in range(30))
    joined = actors.connect(connection := caller())
    for n in range(30):
        joined.add(echo, Once(), id=f"held-{n}", data={"value": n})
    joined.add(echo, Once(), id="added")
    with actors.background(store=url, poll=0.05, concurrency=2) as node:
        for n in range(3):
            client.add(echo, Once(), id=f"free-{n}", limit=limit)
        until(lambda: len(client.history()) == 3)
        assert {run.task_id for run in client.history()} == {"free-0", "free-1", "free-2"}
        connection.commit()
        until(lambda: len(client.history(limit=None)) == 34)
        assert node.health() is None


def test_an_id_that_a_caller_is_adding_is_busy_at_once(client, url, caller):
    client.add(echo, OnDemand(), id="held")
    joined = actors.connect(caller())
    joined.add(echo, OnDemand(), id="adding")
    joined.pause("held")
    busy = []

    def work(session):
        session.begin()
        for wanted in (["absent", "adding", "held", "unused"], ["adding", "other"]):
            busy.append(set(session.lock_tasks(wanted, Lock.SKIP)[1]))
        session.insert(TASKS, [TaskRow("absent", 1, "{}", "{}", 0)])

    with contextlib.closing(database_at(url)) as store:
        store.open()
        began = time.monotonic()
        store.write(work, wait_for_locks=False)
        assert time.monotonic() - began < 1  # the shortest wait for a lock
    assert busy == [{"adding", "held"}, {"adding"}]


def test_a_store_is_copied_in_and_out(url, tmp_path):
    first, last = (f"sqlite:///{tmp_path / name}" for name in ("first.db", "last.db"))
    with actors.background(store=first) as node:
        node.add(echo, Once(), id="done", data={"value": "😀"})
        node.wait("done")
        node.add(echo, Once(at=LATER), id="later", group="g")
        node.pause_group("g")
    actors.copy_store(first, url)
    actors.copy_store(url, last)
    with actors.connect(first) as before, actors.connect(last) as after:
        assert (after.tasks(), after.history()) == (before.tasks(), before.history())
