"""Copying the store of a cluster that has died."""

import contextlib

import actors
from actors import Limit, Once
from tests.cluster import jobs
from tests.cluster.harness import SHORT_LEASE, Cluster, outcomes, until


def test_the_run_of_a_killed_node_starts_again_in_the_copy_under_its_key(cluster, tmp_path):
    node = cluster.process("old", lease=SHORT_LEASE).up()
    cluster.client.add(jobs.hold, Once(), id="held", limit=Limit("one", concurrency=1))
    cluster.seen("start", "held")
    node.kill()
    target = f"sqlite:///{tmp_path / 'copy.db'}"

    def copied():
        with contextlib.suppress(actors.StoreError):  # until its lease has ended
            return actors.copy_store(cluster.url, target)
        return None

    until(copied)
    with contextlib.closing(Cluster(target, tmp_path)) as moved:
        moved.thread("new")
        first, second = moved.seen("start", "held", count=2)
        moved.ledger.release("held")
        moved.reaches("held", "done")
        assert first.key == second.key
        assert outcomes(moved.client, "held") == [("lost", "old"), ("succeeded", "new")]
