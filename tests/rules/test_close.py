import pytest

from actors import Once, OnDemand
from actors._model.row import Hold, StopReason
from actors._model.rules.close import Summary, close
from actors._values import EARLIEST, FOREVER
from tests.rules.helpers import MINUTELY, at, queued, retrying, row, running, transaction


def closed(*drafts, stored=(), **options):
    tx = transaction(*stored, **options)
    for each in drafts:
        tx.edit(each)
    return tx, close(tx)


@pytest.mark.parametrize(
    ("task", "finished_at"),
    [
        (row("a", Once(), due=None), at(0)),
        (row("a", Once(), due=None, fields={"finished_at": at(-9)}), at(-9)),
        (row("a", Once(), due=5, fields={"finished_at": at(-9)}), None),
        (row("a", Once(), retrying(), due=None), None),
        (row("a", OnDemand(), due=None), None),
    ],
)
def test_a_task_is_finished_when_it_will_never_run_again(task, finished_at):
    assert closed(task)[0].get("a").finished_at == finished_at


@pytest.mark.parametrize(
    ("task", "written", "deleted"),
    [
        (row(holds=[Hold.REMOVED]), [], ["a"]),
        (row("a", MINUTELY, running(ending=StopReason.REMOVED), holds=[Hold.REMOVED]), ["a"], []),
        (row(fields={"anchor": EARLIEST}), [], []),  # its progress could not be read
        (row(fields={"anchor": EARLIEST}, holds=[Hold.REMOVED]), [], ["a"]),
    ],
)
def test_what_is_written_and_deleted(task, written, deleted):
    tx, _ = closed(task)
    assert (list(tx.drafts), list(tx.deleted)) == (written, deleted)


@pytest.mark.parametrize(
    ("task", "holds"),
    [
        (row(group="paused"), {Hold.GROUP_PAUSED}),
        (row(holds=[Hold.GROUP_PAUSED, Hold.PAUSED]), {Hold.PAUSED}),
        (row("a", Once(), due=None, holds=[Hold.SUSPENDED]), set()),
    ],
)
def test_the_holds_follow_the_group_and_the_end(task, holds):
    assert closed(task, paused=["paused"])[0].get("a").holds == holds


@pytest.mark.parametrize(
    ("drafts", "wake_at", "ready"),
    [
        ([row("a", Once(), due=0)], FOREVER, 1),
        ([row("a", Once(), due=9), row("b", Once(), due=7), row("c", due=8)], at(7), 0),
        ([row("a", MINUTELY, queued())], at(60), 1),
        ([row("a", MINUTELY, retrying(again=5))], at(5), 0),
        ([row("a", MINUTELY, running())], at(60), 0),
        ([row(due=0, holds=[Hold.PAUSED])], FOREVER, 0),
    ],
)
def test_the_summary_for_the_timer_and_the_limiter(drafts, wake_at, ready):
    assert closed(*drafts)[1] == Summary(wake_at, ready, 0)


def test_the_summary_counts_the_changed_rows_that_were_ready():
    stored = [row("a", due=0), row("b", due=1), row("unchanged", due=0)]
    assert closed(row("a"), row("b"), stored=stored)[1].were_ready == 1
