"""A server that is gone, and commits whose answer is."""

import contextlib
import time

import psycopg
import pytest

import actors
from actors import Every, Once, OnDemand, StoreError
from tests.cluster import jobs
from tests.cluster.harness import SHORT_LEASE, outcomes, until

CLAIM, FINISH, ADD = "running", "succeeded", "INSERT INTO actors_tasks"


@pytest.mark.on_mysql_too(slow=True)
def test_a_node_outlives_an_outage_and_catches_up_once(server, cluster, caplog):
    node, interval = cluster.thread("a", lease=SHORT_LEASE), 0.2
    node.add(jobs.work, Every(interval), id="tick")
    cluster.seen("end", "tick")
    server.stop()
    down = time.time()
    until(lambda: "the store has failed" in caplog.text and "ends its runs" in caplog.text)
    assert node.health()
    with pytest.raises(StoreError):
        node.add(jobs.work, Once())
    back = time.time()
    server.start()

    until(lambda: sum(end.due > back for end in cluster.ledger.find("end")) >= 2)
    missed = {start.due for start in cluster.ledger.find("start") if down < start.due < back}
    assert len(missed) <= 1
    assert "the store works again" in caplog.text
    until(lambda: node.health() is None)


@pytest.mark.on_mysql_too
def test_a_restart_within_the_lease_disturbs_no_run_and_no_client(server, cluster):
    cluster.thread("a", lease="5m")
    cluster.client.add(jobs.hold, Once(), id="job")
    cluster.seen("start", "job")
    server.stop()
    cluster.ledger.release("job")
    cluster.seen("end", "job")
    server.start()
    cluster.client.wait("job")
    assert outcomes(cluster.client, "job") == [("succeeded", "a")]


@pytest.mark.on_mysql_too(slow=True)
def test_shutdown_ends_on_time_while_the_server_is_unreachable(cluster):
    proxies = {"cut": cluster.proxy(), "silent": cluster.proxy()}
    nodes = [
        cluster.process(name, via=proxy, concurrency=1, grace=0.2, lease="5m")
        for name, proxy in proxies.items()
    ]
    for task_id in ("one", "two"):
        cluster.client.add(jobs.hold, Once(), id=task_id)
    cluster.seen("start", count=2)
    proxies["cut"].cut()
    proxies["silent"].silence()

    began = time.monotonic()
    cluster.stop(*nodes)
    assert time.monotonic() - began < 10  # one wait for a silent server would take longer
    for node in nodes:
        assert "could not be stored" in node.output


@pytest.mark.parametrize("stay_cut", [False, True], ids=["can ask", "cannot ask"])
@pytest.mark.parametrize("fate", ["lost", "unanswered"])
@pytest.mark.parametrize("statement", [CLAIM, FINISH], ids=["claim", "finish"])
@pytest.mark.on_mysql_too
def test_a_cut_at_the_commit_neither_loses_nor_doubles_a_run(
    cluster, caplog, statement, fate, stay_cut
):
    proxy = cluster.proxy()
    node = cluster.thread("a", via=proxy)
    trap = proxy.cut_at_commit(statement, fate, stay_cut=stay_cut)
    cluster.client.add(jobs.hand_on, Once(), id="job", data={"to": "sequel"})
    until(trap.sprung.is_set)
    if stay_cut:
        until(lambda: "the store has failed" in caplog.text)
        proxy.mend()

    assert node.wait("job").outcome == "succeeded"
    cluster.reaches("sequel", "done")
    assert [start.task for start in cluster.ledger.find("start")] == ["job", "sequel"]
    assert outcomes(cluster.client, "job") == [("succeeded", "a")]


@pytest.mark.on_mysql_too
def test_a_claim_that_commits_after_its_node_has_given_up_on_it_still_runs(cluster, caplog):
    proxy = cluster.proxy()
    cluster.thread("a", via=proxy)
    trap = proxy.cut_at_commit(CLAIM, "late")
    cluster.client.add(jobs.work, Once(), id="job")
    # On PostgreSQL a claim holds no lock before it arrives, so the node's next try succeeds.
    until(lambda: "the store works again" in caplog.text or cluster.ledger.find("start"))
    assert trap.sprung.is_set()
    trap.deliver.set()
    cluster.reaches("job", "done")
    assert len(cluster.ledger.find("start")) == 1


def test_a_claim_of_unknown_result_still_runs_if_its_row_is_then_locked(cluster, caplog):
    proxy = cluster.proxy()
    cluster.thread("a", via=proxy)
    proxy.cut_at_commit(CLAIM, "unanswered", stay_cut=True)
    cluster.client.add(jobs.work, Once(), id="job")
    until(lambda: "the store has failed" in caplog.text)
    with psycopg.connect(cluster.url) as connection:
        connection.execute("SELECT FROM actors_tasks FOR UPDATE")
        proxy.mend()
        until(lambda: "the store works again" in caplog.text)
    cluster.reaches("job", "done")
    assert outcomes(cluster.client, "job") == [("succeeded", "a")]


@pytest.mark.on_mysql_too(slow=True)
def test_nodes_that_vanish_within_a_transaction_keep_no_row_locked(cluster):
    """The server hears nothing more from them, not even that they have gone."""
    for name, midway in {"between": False, "midway": True}.items():
        proxy = cluster.proxy()
        node = cluster.process(name, via=proxy).up()
        stalled = proxy.stall("UPDATE actors_jobs", midway=midway)
        cluster.client.add(jobs.work, Once(), id=name, max_late="1h")
        until(stalled.is_set)
        node.kill()
    cluster.thread("heir")
    assert sorted(end.task for end in cluster.seen("end", count=2)) == ["between", "midway"]


def test_a_node_that_hardly_polls_listens_again_after_a_restart(server, cluster, caplog):
    cluster.thread("a", poll="1h")
    server.stop()
    until(lambda: "the store has failed" in caplog.text)
    server.start()
    until(lambda: "the store works again" in caplog.text)
    cluster.client.add(jobs.work, Once(), id="job")
    cluster.seen("end", "job")


@pytest.mark.parametrize("fate", ["lost", "unanswered"])
@pytest.mark.on_mysql_too
def test_a_client_whose_commit_is_cut_changes_things_once(cluster, fate):
    proxy = cluster.proxy()
    cluster.client.add(jobs.work, OnDemand(), id="job", overlap="allow")
    trap = proxy.cut_at_commit("INSERT INTO actors_jobs", fate)
    with actors.connect(cluster.url_via(proxy)) as client:
        client.run_now("job")
    until(trap.sprung.is_set)
    cluster.thread("a", standby=True).run_due()
    assert len(cluster.ledger.find("start")) == 1


@pytest.mark.on_mysql_too
def test_an_add_whose_answer_is_lost_does_not_run_its_task_again(cluster):
    proxy = cluster.proxy()
    cluster.thread("a")
    proxy.cut_at_commit(ADD, "unanswered", afterwards=lambda: cluster.seen("end", "job"))
    with actors.connect(cluster.url_via(proxy)) as client:
        client.add(jobs.work, Once(), id="job")
    cluster.reaches("job", "done")
    assert outcomes(cluster.client, "job") == [("succeeded", "a")]
    assert len(cluster.ledger.find("start")) == 1


@pytest.mark.on_mysql_too
def test_a_client_that_cannot_learn_what_became_of_its_commit_says_so(cluster):
    proxy = cluster.proxy()
    proxy.cut_at_commit(ADD, "unanswered", stay_cut=True)
    with (
        actors.connect(cluster.url_via(proxy)) as client,
        pytest.raises(StoreError, match="may or may not have happened"),
    ):
        client.add(jobs.work, Once(), id="job")
    assert cluster.client.get("job").status == "queued"


@pytest.mark.parametrize("how", ["restart", "crash_a_backend"])
def test_a_commit_that_a_crash_undid_is_not_mistaken_for_a_later_one(server, cluster, how):
    """After a crash the server gives out again the transaction ids that had not reached its log."""
    proxy = cluster.proxy()
    cluster.client.stats()
    server.execute("CHECKPOINT")

    def crash():
        getattr(server, how)()
        for _ in range(5):
            server.execute("SELECT pg_current_xact_id()")

    proxy.cut_at_commit(ADD, "lost", meanwhile=crash)
    with actors.connect(cluster.url_via(proxy)) as client, contextlib.suppress(StoreError):
        client.add(jobs.work, Once(), id="job")
        assert client.tasks(), "add has returned, but the task is not there"
