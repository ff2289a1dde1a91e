import pytest

from actors import Once
from actors._model.rules.dispatch import Capacity, Dispatch
from actors._model.rules.start import Reindex
from tests.rules.helpers import MINUTELY, dues, queued, row, running, transaction


def shot(task_id, due=0, order=1, **options):
    return row(task_id, Once(), due=due, fields={"order": order}, **options)


def dispatched(tx, capacity, **options):
    """The dispatch when all its steps are applied, and the ids that it has started, in order."""
    dispatch = Dispatch(tx, capacity, **options)
    for step in dispatch.steps(list(tx.stored)):
        step.apply(tx)
    return dispatch, "".join(notice[1].id for notice in tx.notices if notice[0] == "started")


@pytest.mark.parametrize(
    ("capacity", "started", "left_over", "passed_over"),
    [
        (Capacity(9), "dcba", False, []),
        (Capacity(4), "dcba", False, []),
        (Capacity(2), "dc", True, []),
        (Capacity(0), "", True, []),
        (Capacity(2, {"g": 1}), "db", True, []),
        (Capacity(2, {"g": 0}), "ba", False, []),
        (Capacity(3, busy={"c"}), "dba", False, ["c"]),
    ],
)
def test_tokens_go_by_priority_then_time_then_order(capacity, started, left_over, passed_over):
    tx = transaction(
        shot("a", -1, order=2),
        shot("b", -1, order=1),
        shot("c", -2, order=3, group="g"),
        shot("d", 0, order=4, group="g", priority=1),
        shot("e", 1, priority=9),
    )
    dispatch, ids = dispatched(tx, capacity)
    assert (ids, dispatch.left_over, dispatch.passed_over) == (started, left_over, passed_over)


def test_a_schedule_moves_on_without_a_token():
    tx = transaction(row(due=0))
    dispatched(tx, Capacity(0))
    assert (dues(tx.get("a")), tx.get("a").running) == ([0], [])


@pytest.mark.parametrize(("overlap", "started"), [("allow", "aa"), ("queue", "a")])
def test_a_task_takes_several_tokens_only_if_its_runs_may_overlap(overlap, started):
    tx = transaction(row("a", MINUTELY, queued(-120), queued(-60), overlap=overlap))
    assert dispatched(tx, Capacity(9))[1] == started


def test_a_claim_that_starts_nothing_leaves_its_token_to_the_next():
    tx = transaction(shot("a", -9, max_late=1), shot("b"))
    assert dispatched(tx, Capacity(1))[1] == "b"


def test_a_new_row_keeps_its_token_for_the_next_transaction():
    tx = transaction(shot("a"), shot("b"))
    tx.create(shot("n", priority=1))
    dispatch, ids = dispatched(tx, Capacity(2))
    assert (ids, dispatch.left_over) == ("a", True)


def test_what_the_node_cannot_run_is_left_untouched():
    tx = transaction(row("a", due=0), shot("b"))
    dispatched(tx, Capacity(9), cannot_run=lambda task: task.id == "a")
    assert list(tx.drafts) == ["b"]


@pytest.mark.parametrize(
    "task", [shot("a", 1), shot("a", group="full"), row("a", MINUTELY, running())]
)
def test_a_row_that_should_not_have_been_pulled_is_written_back(task):
    dispatch = Dispatch(transaction(task), Capacity(9, {"full": 0}))
    assert list(dispatch.steps(["a"])) == [Reindex("a")]
