"""A cluster with no faults."""

from collections import Counter

import pytest

from actors import Every, Once, TaskSpec
from tests.cluster import jobs
from tests.cluster.harness import Cluster, until


@pytest.mark.timeout(240)
@pytest.mark.on_mysql_too(slow=True)
def test_every_occurrence_runs_exactly_once_and_all_nodes_take_part(cluster):
    nodes = [cluster.process(name, concurrency=50) for name in "abc"]
    expected = {f"once-{n}": 1 for n in range(10_000)} | {f"every-{n}": 5 for n in range(100)}
    never_dropped = {"overlap": "allow", "catch_up": "all"}
    specs = [
        TaskSpec(jobs.work, Once(), id=task_id)
        if times == 1
        else TaskSpec(jobs.work, Every(0.5, times=times), id=task_id, **never_dropped)
        for task_id, times in expected.items()
    ]
    for node in nodes:
        node.up()

    cluster.client.add_many(specs)
    until(lambda: cluster.client.stats().tasks["done"] == len(expected), patience=200)
    cluster.stop(*nodes)

    starts = cluster.ledger.find("start")
    assert Counter(start.task for start in starts) == expected
    assert len({(start.task, start.due) for start in starts}) == len(starts)
    assert {start.node for start in starts} == set("abc")
    assert all(start.at >= start.due for start in starts)
    assert Counter((run.task_id, run.node, run.outcome) for run in all_runs(cluster)) == Counter(
        (end.task, end.node, "succeeded") for end in cluster.ledger.find("end")
    )
    assert cluster.client.nodes() == []


def all_runs(cluster):
    return cluster.client.history(limit=None)


@pytest.mark.timeout(120)
@pytest.mark.on_mysql_too(slow=True)
def test_ten_nodes_start_at_once_on_an_empty_database(server, tmp_path):
    cluster = Cluster(server.url(server.new_database()), tmp_path)
    try:
        go, declared = tmp_path / "go", [f"task-{n}" for n in range(20)]
        nodes = [cluster.process(f"n{n}", wait_for=str(go), declares=declared) for n in range(10)]
        for node in nodes:
            node.wait_for("is loaded")
        go.touch()
        for node in nodes:
            node.up()
        assert len(cluster.client.nodes()) == 10
        cluster.seen("end", count=len(declared))
        cluster.stop(*nodes)
        assert sorted(start.task for start in cluster.ledger.find("start")) == sorted(declared)
    finally:
        cluster.close()
