import pytest

from actors import Once, Schedule
from actors._model.row import Hold, StopReason
from actors._model.rules.start import Advance, Claim
from tests.rules.helpers import (
    LEASE,
    MINUTELY,
    applied,
    at,
    dues,
    next_time,
    other_job,
    queued,
    retrying,
    row,
    running,
    told,
    transaction,
)

CLAIM = Claim("a", LEASE, "default")


class Broken(Schedule):
    def next_after(self, instant):
        raise OSError("no calendar")


@pytest.mark.parametrize(
    ("overlap", "under_way", "expected", "events"),
    [
        ("skip", [], [0], []),
        ("skip", [running()], [-60], ["skipped"]),
        ("skip", [retrying()], [-60], ["skipped"]),
        ("skip", [running(ending=StopReason.INTERRUPTED)], [-60, 0], []),
        ("queue", [running()], [-60, 0], []),
        ("queue", [running(-120), queued()], [-120, -60], ["skipped"]),
        ("allow", [running(-120), running()], [-120, -60, 0], []),
    ],
)
def test_overlap(overlap, under_way, expected, events):
    tx = applied(Advance("a"), row("a", MINUTELY, *under_way, due=0, overlap=overlap))
    assert (dues(tx.get("a")), told(tx), next_time(tx.get("a"))) == (expected, events, 60)


@pytest.mark.parametrize(
    ("options", "expected", "events"),
    [
        ({"catch_up": "once"}, [0], []),
        ({"catch_up": "all"}, [-180, -120, -60, 0], []),
        ({"catch_up": "skip"}, [0], ["missed"]),
        ({"catch_up": "all", "max_late": 60}, [-60, 0], ["missed", "missed"]),
    ],
)
def test_catching_up(options, expected, events):
    tx = applied(Advance("a"), row(due=-180, **options))
    assert (dues(tx.get("a")), told(tx), next_time(tx.get("a"))) == (expected, events, 60)


@pytest.mark.parametrize(("due", "expected"), [(-60, [-60]), (-61, []), (-4000, [-4000])])
def test_skip_misses_a_stale_one_shot_unless_it_was_added_for_the_past(due, expected):
    tx = applied(Advance("a"), row("a", Once(at(due)), due=due, catch_up="skip"))
    assert dues(tx.get("a")) == expected


@pytest.mark.parametrize("task", [row(due=1), row(due=0, holds=[Hold.PAUSED]), row("other", due=0)])
def test_what_is_not_due_is_not_advanced(task):
    assert applied(Advance("a"), task).drafts == {}


def test_a_schedule_that_raises_suspends_its_task_and_alerts():
    tx = applied(Advance("a"), row("a", Broken(), due=0, on_give_up=other_job))
    assert (tx.get("a").holds, told(tx)) == ({Hold.SUSPENDED}, ["suspended"])
    assert [each.group for each in tx.drafts.values()] == ["default", "alerts"]


@pytest.mark.parametrize(
    ("task", "due", "attempt"),
    [
        (row("a", Once(), due=-1), -1, 1),
        (row(due=0), 0, 1),
        (row("a", MINUTELY, retrying(again=0)), -60, 2),
        (row("a", MINUTELY, queued(manual=True), holds=[Hold.PAUSED]), -60, 1),
    ],
)
def test_a_claim_starts_one_run_however_often_it_is_applied(task, due, attempt):
    tx = transaction(task)
    run = CLAIM.apply(tx)
    assert (run.scheduled_for, run.attempt, run.started_at) == (at(due), attempt, at(0))
    assert (run.lease, told(tx)) == (LEASE, ["started"])
    assert CLAIM.apply(tx) == run
    assert tx.get("a").occurrences == (run,)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (row("a", Once(), due=1), {}),
        (row("a", Once(), due=0), {"start_cutoff": at(-1)}),
        (row("a", Once(), due=0), {"paused": ["default"]}),
        (row("a", Once(), due=0, group="g"), {}),
        (row("a", Once(), due=-9, max_late=8), {}),
        (row(due=0), {"paused": ["default"]}),
        (row(due=0, group="g"), {}),
        (row("a", MINUTELY, retrying(again=1)), {}),
        (row("a", MINUTELY, queued(), holds=[Hold.PAUSED]), {}),
    ],
)
def test_a_claim_that_starts_nothing(task, options):
    tx = applied(CLAIM, task, **options)
    assert tx.get("a").running == []
