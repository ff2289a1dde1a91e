import pytest

from actors import Once, UnknownTask
from actors._model.row import Hold, StopReason
from actors._model.rules.control import (
    Cancel,
    Interrupt,
    Pause,
    PauseGroup,
    Resume,
    ResumeGroup,
)
from actors._model.rules.extra_runs import RunNow
from tests.rules.helpers import (
    MINUTELY,
    applied,
    at,
    dues,
    next_time,
    queued,
    retrying,
    row,
    running,
    told,
    transaction,
)


@pytest.mark.parametrize("change", [Interrupt, Pause, Resume])
@pytest.mark.parametrize("task", [row("other"), row(holds=[Hold.REMOVED])])
def test_a_task_that_is_gone_is_unknown(change, task):
    with pytest.raises(UnknownTask):
        applied(change("a"), task)


def test_cancel_ends_what_runs_and_drops_the_rest():
    tx = transaction(row("a", MINUTELY, running(), queued(0)))
    assert [Cancel("a").apply(tx), Cancel("a").apply(tx)] == [True, False]
    assert tx.get("a").occurrences == (running(ending=StopReason.REMOVED),)


@pytest.mark.parametrize(
    ("task", "left", "due", "events"),
    [
        (row("a", MINUTELY, running(), queued(0)), [StopReason.INTERRUPTED, None], 60, []),
        (row("a", MINUTELY, running(ending=StopReason.REMOVED)), [StopReason.REMOVED], 60, []),
        (row("a", MINUTELY, retrying(), queued(0)), [None], 60, ["cancelled"]),
        (row("a", Once(), due=0), [], None, ["cancelled"]),
        (row("a", Once(), due=1), [], 1, []),
        (row(due=0), [], 0, []),
    ],
)
def test_interrupt(task, left, due, events):
    tx = applied(Interrupt("a"), task)
    assert [each.ending for each in tx.get("a").occurrences] == left
    assert (next_time(tx.get("a")), told(tx)) == (due, events)


def test_pause_writes_only_a_task_that_is_not_paused():
    assert applied(Pause("a"), row()).get("a").holds == {Hold.PAUSED}
    assert applied(Pause("a"), row(holds=[Hold.PAUSED])).drafts == {}


@pytest.mark.parametrize(
    ("task", "paused", "holds", "due"),
    [
        (row(due=-120, holds=[Hold.PAUSED, Hold.DISABLED, Hold.SUSPENDED]), [], set(), 0),
        (row("a", Once(), due=-120, holds=[Hold.PAUSED]), [], set(), -120),
        (row(due=-120, holds=[Hold.PAUSED, Hold.RETIRED]), [], {Hold.RETIRED}, -120),
        (row(holds=[Hold.PAUSED]), ["default"], {Hold.GROUP_PAUSED}, 60),
    ],
)
def test_resume_drops_what_fell_due_but_not_a_one_shot(task, paused, holds, due):
    after = applied(Resume("a"), task, paused=paused).get("a")
    assert (after.holds, next_time(after)) == (holds, due)


def test_run_now_passes_a_pause_but_not_a_run_or_a_retirement():
    after = applied(RunNow("a"), row(holds=[Hold.PAUSED])).get("a")
    assert (dues(after), after.ready_at, next_time(after)) == ([0], at(0), 60)
    assert told(applied(RunNow("a"), row("a", MINUTELY, running()))) == ["skipped"]
    with pytest.raises(ValueError, match="retired"):
        applied(RunNow("a"), row(holds=[Hold.RETIRED]))


def test_pausing_a_group_writes_only_its_unfinished_tasks():
    done = row("done", Once(), due=None, group="g", fields={"finished_at": at(-1)})
    tx = applied(PauseGroup("g"), row("a", group="g"), row("b"), done, paused=["h"])
    assert {each.id: each.holds for each in tx.drafts.values()} == {"a": {Hold.GROUP_PAUSED}}
    assert tx.paused_groups == {"g", "h"}


@pytest.mark.parametrize(
    ("due", "is_a_part", "done"), [(-120, False, True), (-120, True, False), (60, True, True)]
)
def test_a_group_stays_paused_while_parts_of_it_still_change(due, is_a_part, done):
    change = ResumeGroup("g", at(0))
    task = row(due=due, group="g", holds=[Hold.GROUP_PAUSED])
    tx = transaction(task, paused=["g"], truncated=[change.selection()] * is_a_part)
    assert (change.apply(tx), "g" not in tx.paused_groups) == (done, done)
    assert (tx.get("a").holds, next_time(tx.get("a"))) == (set(), max(due, 0))


def test_resuming_a_group_lifts_a_suspension_and_leaves_a_pause():
    task = row(group="g", holds=[Hold.GROUP_PAUSED, Hold.SUSPENDED, Hold.PAUSED])
    assert applied(ResumeGroup("g", at(0)), task).get("a").holds == {Hold.PAUSED}
