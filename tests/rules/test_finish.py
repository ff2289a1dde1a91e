from datetime import timedelta

import pytest

from actors import Once, Outcome
from actors._model.row import Hold, Lease, StopReason
from actors._model.rules.finish import MAX_LOSSES, Effects, Fault, Finish, Suspension
from tests.rules.helpers import (
    LEASE,
    MINUTELY,
    PACKING,
    addition,
    applied,
    at,
    offset,
    other_job,
    row,
    running,
    told,
    transaction,
)
from tests.scheduler.helpers import steady

EFFECTS = Effects(True, "the state", [addition("next", Once())])


def finish(outcome, delay=None, **fields):
    delay = None if delay is None else timedelta(seconds=delay)
    return Finish("a", LEASE, Outcome(outcome), at(0), delay=delay, **fields)


def busy(ending=None, **options):
    return row("a", MINUTELY, running(ending=ending), **options)


@pytest.mark.parametrize(
    ("task", "result", "events", "again"),
    [
        (busy(), finish("succeeded"), ["succeeded"], []),
        (busy(), finish("failed"), ["failed", "gave_up"], []),
        (busy(), finish("failed", 5), ["failed", "retried"], [(5, 1)]),
        (busy(), finish("failed", 0), ["failed", "retried"], [(0, 1)]),
        (busy(), finish("snoozed", 5), ["snoozed"], [(5, 0)]),
        (busy(), finish("lost"), ["lost"], [(-60, 0)]),
        (busy(), finish("cancelled"), ["cancelled"], [(-60, 0)]),
        (busy(rerun=False), finish("lost"), ["lost", "gave_up"], []),
        (busy(StopReason.INTERRUPTED), finish("cancelled"), ["cancelled"], []),
        (busy(StopReason.INTERRUPTED), finish("failed", 5), ["failed"], []),
    ],
)
def test_what_follows_a_run(task, result, events, again):
    """`again` has the time of the next attempt, and the retries that are spent."""
    tx = applied(result, task)
    after = tx.get("a")
    assert [(offset(each.available_at), each.retries) for each in after.occurrences] == again
    assert (told(tx), after.running, after.gave_up) == (events, [], "gave_up" in events)
    assert [(run.outcome, run.node) for run in tx.runs] == [(result.outcome, "web")]
    assert tx.last_runs == ([] if again else tx.runs)


@pytest.mark.parametrize(
    ("outcome", "counts"),
    [("succeeded", (0, 0)), ("failed", (3, 0)), ("cancelled", (2, 0)), ("lost", (2, 3))],
)
def test_failures_and_losses_in_a_row(outcome, counts):
    after = applied(finish(outcome), busy(fields={"failures": 2, "losses": 2})).get("a")
    assert (after.failures, after.losses) == counts


def test_a_result_counts_only_under_its_lease():
    tx = transaction(row("a", MINUTELY, running(lease=Lease("another node", 1, "web"))))
    assert finish("succeeded", effects=EFFECTS).apply(tx) is False
    assert (tx.drafts, tx.runs, tx.notices) == ({}, [], [])


@pytest.mark.parametrize(("ending", "state"), [(None, "the state"), (StopReason.REMOVED, None)])
def test_a_success_adds_its_follow_ups_and_saves_the_state_of_its_own_task(ending, state):
    tx = applied(finish("succeeded", effects=EFFECTS), busy(ending))
    assert (tx.get("a").state, list(tx.drafts)) == (state, ["a", "next"])


def test_giving_up_alerts_once_also_with_a_suspension():
    result = finish("failed", fault=Fault("it broke"), suspension=Suspension("too often"))
    task, alert = applied(result, busy(on_give_up=other_job)).drafts.values()
    assert task.holds == {Hold.SUSPENDED}
    assert PACKING.unpack(alert.data) == {"task_id": "a", "error": "it broke"}


@pytest.mark.parametrize(("losses", "holds"), [(2, set()), (1, {Hold.SUSPENDED})])
def test_too_many_losses_suspend(losses, holds):
    tx = applied(finish("lost"), busy(fields={"losses": MAX_LOSSES - losses}))
    assert tx.get("a").holds == holds


def test_a_verdict_on_a_group_reaches_the_tasks_from_its_order_on():
    others = [row(str(n), group="g", fields={"order": n}) for n in (4, 5, 6)]
    result = finish("failed", suspension=Suspension("too often", "g", 5))
    tx = applied(result, busy(group="g"), *others, row("b", fields={"order": 7}))
    assert [each.id for each in tx.drafts.values() if each.holds] == ["a", "5", "6"]


@pytest.mark.parametrize(("retry", "then"), [(0, "gave_up"), (steady(1), "retried")])
def test_a_success_that_cannot_be_stored_is_a_failure_with_the_reason(retry, then):
    result = finish("succeeded", effects=EFFECTS).fallback(OSError("too large"))
    tx = applied(result, busy(retry=retry))
    assert (told(tx), list(tx.drafts), tx.get("a").state) == (["failed", then], ["a"], None)
    assert "too large" in tx.runs[0].error


def test_the_last_resort_has_no_alert_and_no_fallback():
    result = finish("failed").fallback(OSError("too large"))
    assert list(applied(result, busy(on_give_up=other_job)).drafts) == ["a"]
    assert result.fallback(OSError()) is None
