"""Addressed actors on nodes that are killed and frozen, and in their callers' transactions."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import actors
from tests.cluster.addressed import Account, Counter
from tests.cluster.harness import SHORT_LEASE, outcomes, until
from tests.cluster.soak.sender import connect

CALLS = 600
BATCHES = [0, 0, 1, 10]
"""For each caller, how many calls go in one transaction of its own."""

WAITS_ON_POSTGRES = "SELECT 1 FROM pg_locks WHERE NOT granted"
WAITS_ON_MYSQL = "SHOW STATUS WHERE variable_name = 'Innodb_row_lock_current_waits' AND value > 0"


@pytest.fixture
def node(cluster):
    return cluster.thread("a")


@pytest.fixture
def connection(cluster, node):
    with contextlib.closing(connect(cluster.url)) as connection:
        yield connection


def start_nodes(cluster, names):
    return {name: cluster.process(name, lease=SHORT_LEASE) for name in names}


def add_one(client, key):
    return client.submit(Counter.at(key).add)


def test_calls_from_several_processes_count_once_each_and_in_order(cluster):
    nodes, client = start_nodes(cluster, "abc"), cluster.client
    client.submit(Counter.at("one").stop_at, CALLS // 3, 2 * CALLS // 3)
    callers = [
        cluster.program(f"caller-{n}", "addressed", cluster.url, CALLS // len(BATCHES), batch)
        for n, batch in enumerate(BATCHES)
    ]

    (killed,) = cluster.seen("start")
    nodes.pop(killed.node).kill()
    _, frozen = cluster.seen("start", count=2)
    nodes[frozen.node].freeze()
    cluster.reaches(frozen.task, "done")
    cluster.ledger.release(frozen.task)  # It wakes with a stale count, which it must not save.
    nodes[frozen.node].thaw()

    for caller in callers:
        caller.finish()
    replies = [json.loads(caller.output) for caller in callers]
    assert [each == sorted(each) for each in replies] == [True] * len(callers)
    assert sorted(reply for each in replies for reply in each) == list(range(1, CALLS + 1))
    cluster.stop(*nodes.values())
    assert client.get("Counter/one").state["count"] == CALLS
    for start in killed, frozen:
        assert [outcome for outcome, _ in outcomes(client, start.task)] == ["lost", "succeeded"]


def test_transfers_keep_the_sum_when_a_node_is_killed(cluster):
    nodes, client, balances = start_nodes(cluster, "ab"), cluster.client, [100] * 3
    for amount in range(60):
        payer, payee = amount % 3, amount // 3 % 3
        client.submit(Account.at(payer).pay, payee, amount, held=amount == 31)
        balances[payer] -= amount
        balances[payee] += amount
    nodes[cluster.seen("start")[0].node].kill()
    until(lambda: client.stats().tasks["done"] == 2 * 60)
    assert [client.get(f"Account/{n}").state["balance"] for n in range(3)] == balances


@pytest.mark.on_mysql_too
@pytest.mark.parametrize("commits", [True, False])
def test_two_first_calls_at_once_make_one_actor(cluster, node, connection, database, commits):
    def call_and_commit(rival):
        handle = add_one(actors.connect(rival), "new")
        rival.commit()
        return handle.id

    def the_rival_waits():
        cursor = connection.cursor()
        cursor.execute(WAITS_ON_POSTGRES if database == "postgres" else WAITS_ON_MYSQL)
        return cursor.fetchall()

    first = add_one(actors.connect(connection), "new").id
    with contextlib.closing(connect(cluster.url)) as rival, ThreadPoolExecutor() as pool:
        second = pool.submit(call_and_commit, rival)
        try:
            until(lambda: the_rival_waits() or second.done())
        finally:
            connection.commit() if commits else connection.rollback()
        calls = [first, second.result()] if commits else [second.result()]
    assert [node.result(each, timeout=40) for each in calls] == ([1, 2] if commits else [1])
    assert {task.id for task in node.tasks()} == {"Counter/new", *calls}


@pytest.mark.on_mysql_too
def test_a_call_that_is_rolled_back_leaves_nothing(node, connection):
    first = add_one(node, "old")
    assert first.result(40) == 1
    for key in "old", "new":
        add_one(actors.connect(connection), key)
    connection.rollback()
    assert {task.id for task in node.tasks()} == {"Counter/old", first.id}
    assert add_one(node, "old").result(40) == 2


@pytest.mark.on_mysql_too
def test_an_actor_that_hangs_or_that_a_transaction_holds_delays_no_other(cluster, node, connection):
    calls = {}
    for key in "hung", "locked":
        node.submit(Counter.at(key).stop_at, 1)
        calls[key] = [add_one(node, key).id for _ in range(2)]
    cluster.seen("start", count=2)
    calls["locked"].append(add_one(actors.connect(connection), "locked").id)
    cluster.ledger.release(calls["locked"][0])
    cluster.seen("end")
    assert node.result(calls["locked"][1], timeout=20) == 2

    assert [add_one(node, key).result(20) for key in ("free", "free", "other")] == [1, 2, 1]
    assert node.health() is None

    connection.commit()
    assert [node.result(each, timeout=40) for each in calls["locked"]] == [1, 2, 3]
    assert node.get(calls["hung"][0]).status == "running"
