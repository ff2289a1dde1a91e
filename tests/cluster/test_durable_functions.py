"""Durable functions on nodes that are killed and frozen."""

from tests.cluster import jobs
from tests.cluster.harness import SHORT_LEASE


def start_order(cluster, **options):
    victim = cluster.process("victim", lease=SHORT_LEASE)
    handle = cluster.client.using(id="order", **options).submit(jobs.order)
    cluster.seen("ship")
    return victim, handle


def test_only_the_step_in_flight_repeats_after_a_kill_and_with_its_key(cluster):
    victim, handle = start_order(cluster)
    victim.kill()
    cluster.ledger.release("order")
    cluster.thread("heir")
    assert handle.result(40) == ["victim", "heir"]
    (charge,), (first, again) = cluster.ledger.find("charge"), cluster.ledger.find("ship")
    assert charge.key != first.key == again.key


def test_a_node_that_has_lost_its_lease_saves_no_step(cluster):
    victim, handle = start_order(cluster)
    victim.freeze()
    cluster.thread("heir")
    cluster.seen("ship", node="heir")
    cluster.ledger.release("order", "victim")
    victim.thaw()
    cluster.stop(victim)
    cluster.ledger.release("order")
    assert handle.result(40) == ["victim", "heir"]


def test_the_undo_of_a_lost_run_is_found_by_a_replay(cluster):
    victim, _ = start_order(cluster, rerun=False)
    victim.kill()
    cluster.thread("heir")
    assert [entry.label for entry in cluster.seen("end")] == ["refund"]
    assert [len(cluster.ledger.find(name)) for name in ("charge", "ship")] == [1, 1]
