"""Who keeps a run, and who takes it over."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from actors import Command, Every, Limit, Once, OnDemand
from tests.cluster import jobs
from tests.cluster.harness import SHORT_LEASE, outcomes, until


@pytest.mark.on_mysql_too(slow=True)
def test_the_runs_of_a_killed_node_are_taken_over(cluster):
    client = cluster.client
    victim = cluster.process("victim", lease=SHORT_LEASE)
    client.add(jobs.hold, Every(0.2, immediately=True), id="repeating")
    client.add(jobs.hold, Once(), id="fragile", rerun=False)
    cluster.seen("start", count=2)
    victim.kill()
    cluster.thread("heir")
    cluster.ledger.release("repeating")

    cluster.seen("end", "repeating", count=3)
    first, again, later, *_ = cluster.ledger.find("start", "repeating")
    assert (again.key, again.attempt, later.attempt) == (first.key, 2, 1)
    assert outcomes(client, "repeating")[:2] == [("lost", "victim"), ("succeeded", "heir")]
    cluster.reaches("fragile", "failed")
    assert outcomes(client, "fragile") == [("lost", "victim")]
    assert {node.name: node.state for node in client.nodes()} == {"victim": "dead", "heir": "alive"}


@pytest.mark.on_mysql_too(slow=True)
def test_one_death_does_not_suspend_a_task_with_many_runs(cluster):
    victim = cluster.process("victim", lease=SHORT_LEASE)
    cluster.client.add(jobs.hold, OnDemand(), id="wide", overlap="allow")
    for _ in range(6):
        cluster.client.run_now("wide")
    cluster.seen("start", count=6)
    victim.kill()
    cluster.thread("heir", standby=True)
    until(lambda: len(cluster.client.history("wide")) == 6)
    assert cluster.client.get("wide").status == "queued"


@pytest.mark.on_mysql_too(slow=True)
def test_the_result_of_a_woken_node_is_refused(cluster):
    client, ledger = cluster.client, cluster.ledger
    sleeper = cluster.process("sleeper", lease=SHORT_LEASE)
    client.add(jobs.hold_a_thread, Once(), id="job")
    cluster.seen("start", "job", "sleeper")
    sleeper.freeze()
    heir = cluster.thread("heir")
    cluster.seen("start", "job", "heir")
    heir.standby()

    ledger.release("job", "sleeper")
    sleeper.thaw()
    cluster.seen("end", "job", "sleeper")
    client.add(jobs.work, Once(), id="other")
    assert client.wait("other").node == "sleeper"
    cluster.stop(sleeper)  # so all that it had to say has reached the store
    assert (client.get("job").node, client.get("job").state) == ("heir", {})

    ledger.release("job")
    client.wait("job")
    assert outcomes(client, "job") == [("lost", "sleeper"), ("succeeded", "heir")]
    assert client.get("job").state == {"node": "heir"}


@pytest.mark.on_mysql_too(slow=True)
def test_a_node_that_is_cut_off_ends_its_run_by_itself_and_comes_back(cluster):
    client, proxy = cluster.client, cluster.proxy()
    cluster.thread("island", via=proxy, lease=SHORT_LEASE)
    client.add(jobs.hold, Once(), id="job")
    cluster.seen("start", "job", "island")
    heir = cluster.thread("heir")
    proxy.cut()
    cluster.seen("cut", "job", "island")
    cluster.seen("start", "job", "heir")
    heir.standby()

    proxy.mend()
    client.add(jobs.work, Once(), id="other")
    assert client.wait("other").node == "island"
    assert client.get("job").node == "heir"
    cluster.ledger.release("job")
    client.wait("job")
    assert outcomes(client, "job") == [("lost", "island"), ("succeeded", "heir")]


@pytest.mark.on_mysql_too(slow=True)
def test_a_blocked_loop_keeps_its_runs(cluster):
    client = cluster.client
    cluster.process("blocked", lease=SHORT_LEASE)
    client.add(jobs.hold, Once(), id="bystander")
    cluster.seen("start", "bystander")
    rival = cluster.thread("rival", standby=True, lease=SHORT_LEASE)
    client.add(jobs.block_the_loop, Once(), id="blocker", data={"seconds": 1.5 * SHORT_LEASE})
    cluster.seen("start", "blocker")
    rival.activate()

    client.wait("blocker")
    cluster.ledger.release("bystander")
    client.wait("bystander")
    assert len(cluster.ledger.find("start")) == 2
    for task_id in ("blocker", "bystander"):
        assert outcomes(client, task_id) == [("succeeded", "blocked")]


@pytest.mark.on_mysql_too(slow=True)
def test_wrong_clocks_fire_nothing_early_and_take_no_live_lease(cluster):
    client = cluster.client
    behind = cluster.process("behind", skew=-600, concurrency=1)
    client.add(jobs.hold, Once(), id="held")
    client.add(jobs.work, Once(after="5m"), id="later")
    cluster.seen("start", "held", "behind")
    cluster.thread("right", standby=True)  # it looks for dead nodes as it opens, as all do
    ahead = cluster.process("ahead", skew=600).up()

    client.add(jobs.work, Once(after=0.3), id="soon")
    run, [start] = client.wait("soon"), cluster.ledger.find("start", "soon")
    assert start.node == "ahead"
    assert start.at >= start.due
    for moment in (run.started_at, run.finished_at, *(node.last_seen for node in client.nodes())):
        assert abs(moment - datetime.now(UTC)) < timedelta(minutes=2)
    cluster.ledger.release("held")
    client.wait("held")
    cluster.stop(behind, ahead)
    assert outcomes(client, "held") == [("succeeded", "behind")]
    assert cluster.ledger.find("start", "later") == []


def test_a_held_row_of_a_dead_node_keeps_no_node_from_opening(cluster):
    victim = cluster.process("victim", lease=SHORT_LEASE)
    for task_id in ("held", "free"):
        cluster.client.add(jobs.hold, Once(), id=task_id)
    cluster.seen("start", count=2)
    victim.kill()
    with psycopg.connect(cluster.url) as connection:
        connection.execute("SELECT FROM actors_tasks WHERE id = 'held' FOR UPDATE")
        until(lambda: cluster.client.nodes()[0].expires_at < datetime.now(UTC))
        cluster.thread("heir")
        cluster.seen("start", "free", "heir")
    cluster.seen("start", "held", "heir")


@pytest.mark.on_mysql_too(slow=True)
def test_a_run_that_shutdown_cuts_off_moves_on_without_waiting_for_the_lease(cluster):
    leaver = cluster.thread("leaver", lease="1h")
    cluster.client.add(jobs.hold, Once(), id="job")
    cluster.seen("start", "job", "leaver")
    cluster.thread("heir", lease="1h")
    leaver.stop()
    cluster.seen("start", "job", "heir")
    assert outcomes(cluster.client, "job") == [("cancelled", "leaver")]
    assert [node.name for node in cluster.client.nodes()] == ["heir"]


def test_a_killed_node_frees_its_place_in_a_limit_and_leaves_its_output(cluster):
    client, only = cluster.client, Limit("only", concurrency=1)
    victim = cluster.process("victim", lease=SHORT_LEASE)
    client.add(Command("echo so far; sleep 1000"), Once(), id="first", limit=only)
    until(lambda: client.output("first"))
    client.add(Command("true"), Once(), id="next", limit=only)
    until(lambda: "only" in (client.get("next").waiting_for or ""))
    victim.kill()
    cluster.thread("heir")
    assert client.wait("next").outcome == "succeeded"
    [lost] = client.history("first")
    assert (lost.outcome, lost.output) == ("lost", "so far\n")
