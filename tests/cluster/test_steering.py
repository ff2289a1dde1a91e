"""What is asked of one node takes effect on all."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from actors import Cron, Every, Once, OnDemand, Retry, TaskSpec, UnknownTask
from tests.cluster import jobs
from tests.cluster.harness import outcomes, until


@pytest.fixture(params=["notices", "polls"])
def desk(request, cluster):
    """A node that runs nothing, beside a "worker" that hears of changes in only one way."""
    if request.param == "notices":
        cluster.thread("worker", poll="1h", lease="1h")
    else:
        proxy = cluster.proxy()
        proxy.mutes_listen = True
        cluster.thread("worker", via=proxy)
    return cluster.thread("desk", standby=True)


def test_run_now_and_edits_reach_another_node(cluster, desk):
    desk.add(jobs.work, OnDemand(), id="job", data={"label": "old"})
    desk.run_now("job")
    cluster.seen("end", "job")
    cluster.reaches("job", "waiting")
    desk.add(jobs.work, OnDemand(), id="job", data={"label": "new"})
    desk.reschedule("job", Once())
    assert [end.label for end in cluster.seen("end", "job", count=2)] == ["old", "new"]


@pytest.mark.parametrize("whole_group", [False, True], ids=["task", "group"])
def test_pause_and_resume_reach_another_node(cluster, desk, whole_group):
    desk.add(jobs.work, Every(0.05), id="job", group="mail")
    cluster.seen("end", "job")
    desk.pause_group("mail") if whole_group else desk.pause("job")
    cluster.reaches("job", "paused")
    before = len(cluster.ledger.find("start", "job"))
    desk.add(jobs.work, Once(after=0.15), id="later")
    desk.wait("later")
    assert len(cluster.ledger.find("start", "job")) == before
    desk.resume_group("mail") if whole_group else desk.resume("job")
    cluster.seen("start", "job", count=before + 1)


def test_cancel_ends_a_run_on_another_node(cluster, desk):
    desk.add(jobs.hold, Every(0.05), id="job")
    cluster.seen("start", "job")
    assert desk.cancel("job")
    with pytest.raises(UnknownTask):
        desk.get("job")
    cluster.seen("cut", "job")
    until(lambda: [run.outcome for run in desk.history()] == ["cancelled"])
    assert desk.tasks() == []


def test_interrupt_ends_a_run_on_another_node_and_keeps_the_task(cluster, desk):
    desk.add(jobs.hold, Every("1h", immediately=True), id="job")
    cluster.seen("start", "job")
    assert (desk.get("job").status, desk.get("job").node) == ("running", "worker")
    desk.interrupt("job")
    cluster.reaches("job", "waiting")
    assert outcomes(desk, "job") == [("cancelled", "worker")]
    assert len(cluster.ledger.find("cut", "job")) == 1


def test_a_batch_too_large_for_a_notice_reaches_another_node(cluster, desk):
    desk.add_many(TaskSpec(jobs.work, Once(), id=f"{n}{'é' * 100}") for n in range(20))
    cluster.seen("end", count=20)


@pytest.mark.on_mysql_too(slow=True)
def test_wait_follows_a_run_on_another_node_through_its_retry(cluster):
    heard = []
    cluster.thread("worker")
    desk = cluster.thread("desk", standby=True, on_event=heard.append)
    desk.add(jobs.fail_at_first, Once(after=0.1), id="job", retry=Retry(1, delay=0.2))
    run = desk.wait("job")
    assert (run.outcome, run.attempt, run.node) == ("succeeded", 2, "worker")
    assert "not yet" in desk.history("job")[1].error
    assert heard == []


def test_wait_follows_a_repeating_task_on_another_node(cluster):
    cluster.thread("worker")
    desk = cluster.thread("desk", standby=True)
    desk.add(jobs.work, Every(0.05), id="job")
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda waiter: waiter.wait("job"), [desk, cluster.client]))
    assert [(run.outcome, run.node) for run in runs] == [("succeeded", "worker")] * 2


@pytest.mark.parametrize(("overlap", "runs"), [("skip", 1), ("queue", 2)])
@pytest.mark.on_mysql_too(slow=True)
def test_overlap_holds_across_nodes(cluster, overlap, runs):
    nodes = [cluster.thread(name) for name in "abc"]
    nodes[0].add(jobs.hold, OnDemand(), id="job", overlap=overlap)
    nodes[0].run_now("job")
    cluster.seen("start", "job")
    for node in nodes:
        node.run_now("job")
    cluster.ledger.release("job")
    cluster.reaches("job", "waiting")
    starts, ends = cluster.ledger.find("start"), cluster.ledger.find("end")
    assert len(starts) == runs
    assert all(end.at <= start.at for end, start in zip(ends, starts[1:], strict=False))


def test_runs_that_may_overlap_spread_over_nodes_each_within_its_own_limit(cluster):
    for name in "abc":
        cluster.thread(name, concurrency=1)
    cluster.client.add(jobs.hold, Every(0.05, times=4), id="job", overlap="allow", catch_up="all")
    assert sorted(start.node for start in cluster.seen("start", count=3)) == ["a", "b", "c"]
    cluster.ledger.release("job")
    cluster.reaches("job", "done")
    assert len({start.key for start in cluster.ledger.find("start")}) == 4


@pytest.mark.on_mysql_too(slow=True)
def test_nodes_that_all_add_one_task_run_each_occurrence_once(cluster):
    nodes = [cluster.thread(None) for _ in range(3)]
    every_second = Cron("* * * * * *", "UTC")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: node.add(jobs.work, every_second, id="cron"), nodes))
        list(pool.map(lambda node: node.add(jobs.work, Every(0.1), id="fast"), nodes))
    cluster.seen("end", "fast", count=10)
    cluster.seen("end", "cron")
    starts = cluster.ledger.find("start")
    assert len({(start.task, start.due) for start in starts}) == len(starts)
    assert [task.id for task in cluster.client.tasks()] == ["cron", "fast"]
    assert len({node.name for node in nodes[0].nodes()}) == 3


def test_nodes_show_their_check_ins(cluster):
    cluster.thread("first", lease=1)
    cluster.thread("second")
    first, second = cluster.client.nodes()
    assert (first.name, second.name) == ("first", "second")
    until(lambda: cluster.client.nodes()[0].last_seen > first.last_seen)


def test_a_node_leaves_a_task_whose_code_it_lacks_to_the_others(cluster, tmp_path):
    assert "next_release" not in sys.modules
    (release := tmp_path / "release").mkdir()
    (release / "next_release.py").write_text(
        "from tests.cluster.jobs import work\nasync def feature(ctx): await work(ctx)"
    )
    client, old = cluster.client, cluster.thread("old", lease=2)
    client.add("next_release:feature", Once(), id="new-once", priority=1)
    client.add("next_release:feature", Every(0.05), id="new-every", priority=1)
    client.add(jobs.work, Once(), id="known")
    assert client.wait("known").node == "old"
    assert old.get("new-once").status == "missing"
    cluster.reaches("new-once", "missing")

    new = cluster.process("new", path=str(release))
    assert client.wait("new-once").node == "new"
    cluster.seen("end", "new-every", count=3)
    cluster.stop(new)
    assert {run.node for run in client.history("new-every")} == {"new"}
    assert old.get("new-every").status == "missing"
