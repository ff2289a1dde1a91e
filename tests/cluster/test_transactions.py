"""`connect(connection)`: changes inside the user's own transaction."""

import contextlib
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest
from psycopg.rows import dict_row

import actors
from actors import After, Every, Once, OnDemand, OnMail, StoreError, TaskSpec, UnknownTask
from tests.cluster import jobs
from tests.cluster.harness import outcomes, until
from tests.cluster.soak.workload import bounce


@pytest.fixture
def node(cluster):
    return cluster.thread("a")


@pytest.fixture
def connection(cluster, node):
    with contextlib.closing(psycopg.connect(cluster.url)) as connection:
        yield connection


def ids(client):
    return [task.id for task in client.tasks()]


def holds_up_another(connection):
    sql = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    return connection.execute(sql).fetchall()


def other_work_goes_on(node):
    for _ in range(2):
        assert node.wait(node.add(jobs.work, Once())).outcome == "succeeded"
    assert node.health() is None


def test_an_add_happens_with_the_commit(cluster, connection):
    client = actors.connect(connection)
    client.add(jobs.work, Once(), id="job")
    assert (ids(client), ids(cluster.client)) == (["job"], [])
    connection.commit()
    assert cluster.client.wait("job").outcome == "succeeded"


def test_a_rollback_undoes_an_add_and_a_cancel(cluster, node, connection):
    node.add(jobs.hold, Once(), id="kept")
    cluster.seen("start", "kept")
    client = actors.connect(connection)
    client.add(jobs.work, Once(), id="undone")
    assert client.cancel("kept")
    connection.rollback()
    cluster.ledger.release("kept")
    assert node.wait("kept").outcome == "succeeded"
    assert ids(node) == ["kept"]


def test_a_cancel_ends_the_run_with_the_commit(cluster, node, connection):
    node.add(jobs.hold, Once(), id="job")
    cluster.seen("start", "job")
    with connection.transaction():
        actors.connect(connection).cancel("job")
        other_work_goes_on(node)
        assert cluster.ledger.find("cut") == []
    cluster.seen("cut", "job")


def test_with_autocommit_a_change_is_at_once_unless_a_block_is_open(cluster, connection):
    connection.autocommit = True
    client = actors.connect(connection)
    client.add(jobs.work, OnDemand(), id="at-once")
    with connection.transaction(force_rollback=True):
        client.add(jobs.work, OnDemand(), id="undone")
    assert ids(cluster.client) == ["at-once"]


@pytest.mark.parametrize("cursor", [psycopg.Cursor, psycopg.ClientCursor, psycopg.RawCursor])
def test_the_connection_keeps_its_own_rows_cursors_and_settings(cluster, cursor):
    with psycopg.connect(cluster.url, row_factory=dict_row, cursor_factory=cursor) as connection:
        settings = connection.execute("SHOW ALL").fetchall()
        with actors.connect(connection) as client:
            client.add(jobs.work, OnDemand(), id="100% é?", data={"label": "%s ?"})
            assert client.get("100% é?").data == {"label": "%s ?"}
        assert connection.execute("SHOW ALL").fetchall() == settings
    assert ids(cluster.client) == ["100% é?"]


def test_the_first_use_makes_the_tables_and_a_rollback_undoes_that_too(cluster):
    with psycopg.connect(cluster.url) as connection:
        client = actors.connect(connection)
        client.add(jobs.work, Once(), id="undone")
        connection.rollback()
        client.add(jobs.work, Once(), id="job")
    assert ids(cluster.client) == ["job"]


def test_a_refusal_leaves_the_transaction_usable(cluster, node, connection):
    node.add(jobs.work, OnDemand(), id="locked")
    client = actors.connect(connection)
    client.add(jobs.work, OnDemand(), id="job")
    with pytest.raises(UnknownTask):
        client.pause("nothing")
    with psycopg.connect(cluster.url) as rival:
        actors.connect(rival).pause("locked")
        connection.execute("SET LOCAL lock_timeout = 10")
        with pytest.raises(StoreError, match="lock timeout"):
            client.cancel("locked")
    connection.commit()
    assert ids(node) == ["job", "locked"]


def test_a_serialization_failure_can_be_told_from_other_errors(node, connection):
    node.add(jobs.work, OnDemand(), id="job")
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    client = actors.connect(connection)
    client.get("job")
    node.pause("job")
    with pytest.raises(StoreError) as caught:
        client.cancel("job")
    assert isinstance(caught.value.__cause__, psycopg.errors.SerializationFailure)


def test_a_closed_connection_is_named(connection):
    connection.close()
    with pytest.raises(StoreError, match="closed"):
        actors.connect(connection).add(jobs.work, Once())


def test_two_transactions_add_one_id(cluster, connection):
    actors.connect(connection).add(jobs.work, OnDemand(), id="job", data={"label": "first"})
    with psycopg.connect(cluster.url) as rival, ThreadPoolExecutor() as pool:
        spec = TaskSpec(jobs.work, OnDemand(), id="job", if_exists="keep")
        second = pool.submit(actors.connect(rival).add_many, [spec])
        until(lambda: holds_up_another(connection))
        connection.commit()
        second.result()
    assert cluster.client.get("job").data == {"label": "first"}


def test_a_long_transaction_holds_up_only_the_tasks_that_it_has_changed(cluster, node, connection):
    node.add(jobs.hold, Once(), id="running")
    node.add(jobs.work, Every(0.05), id="due", priority=1)
    cluster.seen("start", "running")
    for task_id in ("running", "due"):
        actors.connect(connection).pause(task_id)
    cluster.ledger.release("running")
    cluster.seen("end", "running")
    other_work_goes_on(node)
    assert outcomes(node, "running") == []

    connection.rollback()
    assert node.wait("running").outcome == node.wait("due").outcome == "succeeded"


def test_a_long_transaction_that_adds_the_id_of_a_follow_up_holds_up_only_that_run(
    cluster, node, connection
):
    actors.connect(connection).add(jobs.work, Once(), id="sequel")
    node.add(jobs.hand_on, Once(), id="job", data={"to": "sequel"})
    cluster.seen("end", "job")
    other_work_goes_on(node)
    connection.rollback()
    assert node.wait("job").outcome == node.wait("sequel").outcome == "succeeded"


def test_a_long_transaction_that_resumes_a_group_holds_up_only_what_joins_it(
    cluster, node, connection
):
    node.pause_group("mail")
    actors.connect(connection).resume_group("mail")
    node.add(jobs.hand_on, Once(), id="job", data={"to": "letter", "group": "mail"})
    cluster.seen("end", "job")
    other_work_goes_on(node)
    connection.commit()
    cluster.seen("end", "letter")


def test_a_task_that_is_added_while_its_group_is_being_resumed_does_not_stay_paused(
    cluster, node, connection
):
    node.pause_group("mail")
    actors.connect(connection).resume_group("mail")
    with ThreadPoolExecutor() as pool:
        added = pool.submit(cluster.client.add, jobs.work, Once(), group="mail")
        until(lambda: holds_up_another(connection) or added.done())
        connection.commit()
        cluster.seen("end", added.result())


def test_a_resume_waits_for_a_transaction_that_adds_to_its_group(cluster, node, connection):
    node.pause_group("mail")
    actors.connect(connection).add(jobs.work, Once(), id="letter", group="mail")
    with ThreadPoolExecutor() as pool:
        resumed = pool.submit(node.resume_group, "mail")
        until(lambda: holds_up_another(connection) or resumed.done())
        node.wait(node.add(jobs.work, Once()))
        connection.commit()
        resumed.result()
    cluster.seen("end", "letter")


def test_a_long_transaction_that_adds_a_task_keeps_no_other_group_paused(cluster, node, connection):
    node.pause_group("mail")
    node.add(jobs.work, Once(), id="letter", group="mail")
    actors.connect(connection).add(jobs.work, Once())
    node.resume_group("mail")
    cluster.seen("end", "letter")


def test_a_change_gives_up_on_a_locked_task_but_a_starting_node_waits(cluster, node, connection):
    node.declare([TaskSpec(jobs.work, OnDemand(), id="job")])
    declared = [TaskSpec(jobs.work, OnDemand(), id="job", priority=1)]
    actors.connect(connection).pause("job")
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(cluster.thread, "b", tasks=declared)
        with pytest.raises(StoreError, match="locked too long"):
            node.run_now("job")
        assert not wait([starting], timeout=0.5).done
        connection.commit()
        assert starting.result().get("job").status == "paused"


def test_a_long_transaction_that_removes_old_history_holds_up_no_pruning_node(cluster):
    def run(node, times):
        node.add(jobs.work, OnDemand(), id="rare", overlap="allow")
        for _ in range(times):
            node.run_now("rare")
        node.run_due()
        node.stop()

    run(cluster.thread("a", standby=True), 10)
    run(cluster.thread("marks those as old", standby=True, keep=0.001), 0)
    run(cluster.thread("b", standby=True), 1)  # so the oldest is no longer among its last ten
    with psycopg.connect(cluster.url) as connection:
        actors.connect(connection).cancel("rare")
        other_work_goes_on(cluster.thread("pruner", keep=0.001))


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_follower_added_during_a_run_holds_up_only_that_result(cluster, node, connection, ending):
    node.add(jobs.hold, Once(), id="first")
    cluster.seen("start", "first")
    actors.connect(connection).add(jobs.work, After("first"), id="second")
    cluster.ledger.release("first")
    cluster.seen("end", "first")
    other_work_goes_on(node)
    getattr(connection, ending)()
    cluster.reaches("first", "done")
    if ending == "commit":
        cluster.reaches("second", "done")
    assert len(cluster.ledger.find("start", "second")) == (ending == "commit")


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_letter_in_an_open_transaction_holds_up_only_other_letters(node, connection, ending):
    node.add(bounce, OnMail(), id="ping", data={"to": "pong"})
    node.add(bounce, OnMail(), id="pong", data={"to": "ping"})
    actors.connect(connection).post("pong", 0)
    node.post("ping", 1)
    other_work_goes_on(node)
    getattr(connection, ending)()
    until(lambda: node.get("pong").state == {"got": 1 + (ending == "commit")})
    assert outcomes(node, "ping") == [("succeeded", "a")]
