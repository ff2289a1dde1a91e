import attrs
import pytest

from actors import Every, Once, OnDemand, UnknownTask
from actors._model.row import Hold, StopReason
from actors._model.rules.add import Add, add_quietly
from actors._model.rules.edit import Declare, Reschedule
from tests.rules.helpers import (
    MINUTELY,
    PACKING,
    addition,
    applied,
    at,
    dues,
    next_time,
    other_job,
    queued,
    retrying,
    row,
    running,
    transaction,
)

OVER = Every(60, end=at(-1))


def added(*rows, paused=(), **options):
    return applied(Add([addition(**options)]), *rows, paused=paused).get("a")


@pytest.mark.parametrize(
    ("schedule", "first"),
    [(Once(), 0), (Once(after=5), 5), (Once(at(-9)), -9), (Every(7), 7), (OnDemand(), None)],
)
def test_a_new_task_gets_its_first_time(schedule, first):
    assert next_time(added(schedule=schedule)) == first


@pytest.mark.parametrize(
    ("old", "options", "expected"),
    [
        (MINUTELY, {}, 3),
        (MINUTELY, {"schedule": Every(7)}, 7),
        (MINUTELY, {"schedule": Every(7), "if_exists": "keep"}, 3),
        (Once(after=5), {"schedule": Once(after=5)}, 5),
    ],
)
def test_adding_again_moves_only_a_schedule_that_is_new_or_counts_from_the_call(
    old, options, expected
):
    assert next_time(added(row("a", old, due=3), **options)) == expected


@pytest.mark.parametrize(
    ("old", "options", "holds"),
    [
        (None, {"enabled": False}, {Hold.DISABLED}),
        (None, {"group": "g", "paused": ["g"]}, {Hold.GROUP_PAUSED}),
        (row(holds=[Hold.PAUSED, Hold.RETIRED]), {}, {Hold.PAUSED}),
        (row(holds=[Hold.RETIRED]), {"if_exists": "keep"}, set()),
        (row(holds=[Hold.DISABLED], enabled=False), {}, set()),
        (row(enabled=False), {"enabled": False}, set()),  # it has been resumed since
        (row(holds=[Hold.GROUP_PAUSED], group="g"), {"paused": ["g"]}, set()),
    ],
)
def test_the_holds_after_an_add(old, options, holds):
    assert added(*filter(None, [old]), **options).holds == holds


def test_one_refusal_adds_nothing():
    tx = transaction()
    with pytest.raises(ValueError, match="never fires"):
        Add([addition("a"), addition("b", OVER)]).apply(tx)
    assert tx.drafts == {}


def test_a_default_id_does_not_replace_other_code():
    with pytest.raises(ValueError, match="already names other code"):
        applied(Add([addition(None)]), row("job", task=other_job))


def test_a_follow_up_is_never_refused():
    tx = transaction(row("job", task=other_job))
    add_quietly(tx, [addition(None, OVER)])
    [new] = tx.drafts.values()
    assert (new.id[:4], new.next_at) == ("job-", None)


@pytest.mark.parametrize("occurrence", [running(), retrying()])
def test_a_started_occurrence_keeps_its_data_unless_the_code_changes(occurrence):
    old = row("a", MINUTELY, occurrence, data={"amount": 10})
    new = added(old, data={"amount": 20})
    assert PACKING.unpack(new.data) == {"amount": 20}
    assert PACKING.unpack(new.occurrences[0].pinned.data) == {"amount": 10}
    assert added(old, data={"amount": 20}, task=other_job).occurrences[0].pinned is None


@pytest.mark.parametrize(
    ("occurrence", "superseded"),
    [(queued(), []), (retrying(), []), (running(), [True]), (queued(manual=True), [False])],
)
def test_a_moved_one_shot_keeps_only_what_runs_or_was_asked_for(occurrence, superseded):
    new = added(row("a", Once(), occurrence, due=None), schedule=Once(after=3))
    assert ([each.superseded for each in new.occurrences], next_time(new)) == (superseded, 3)


def test_a_removed_task_starts_afresh_behind_its_last_run():
    run = running(ending=StopReason.REMOVED)
    new = added(row("a", MINUTELY, run, holds=[Hold.REMOVED], fields={"failures": 2}))
    assert (new.holds, new.failures, dues(new)) == (set(), 0, [-60])


@pytest.mark.parametrize(("spare", "retired"), [((), ["b", "c"]), (["b"], ["c"]), (None, [])])
def test_declaring_retires_the_other_tasks_of_the_app(spare, retired):
    def of_app(app, task_id):
        task = row(task_id)
        task.definition = attrs.evolve(task.definition, app=app)
        return task

    rows = [of_app("shop", "a"), of_app("shop", "b"), of_app("shop", "c"), of_app("blog", "d")]
    tx = applied(Declare([addition("a")], "shop", spare), *rows, row("e"))
    assert [each.id for each in tx.drafts.values() if Hold.RETIRED in each.holds] == retired


def test_rescheduling():
    assert next_time(applied(Reschedule("a", Every(7)), row()).get("a")) == 7
    assert applied(Reschedule("a", MINUTELY), row()).drafts == {}
    with pytest.raises(UnknownTask):
        applied(Reschedule("a", Every(7)), row(holds=[Hold.REMOVED]))
