"""`After`, against a table of how each run has ended."""

import functools
import json

import pytest
from hypothesis import given, strategies as st

from actors import After, Every, Once, OnDemand, OnMail, Outcome
from actors._model.rules import mail
from actors._model.rules.control import Cancel, Interrupt, Pause, Resume
from actors._model.rules.edit import Reschedule
from actors._model.rules.extra_runs import RetryNow, RunNow
from tests.rules.bench import Bench, seeded
from tests.scheduler.helpers import at


def run_once(bench, task_id, due=None, result="1"):
    """Without a `result` it is given up. The runs of other tasks that start are left running."""
    bench.commit(RunNow(task_id, None if due is None else at(due)))
    [run] = [run for run in bench.pull() if run.task_id == task_id]
    bench.commit(run.end(result=result) if result else run.end(Outcome.FAILED))


def finish_all(bench):
    """Return the time and the results of each run."""
    seen = []
    while bench.pull() or bench.running:
        run = bench.running[0]
        seen.append((run.due, run.inputs and run.inputs.results))
        bench.commit(run.end(result="0"))
    return seen


endings = st.tuples(st.sampled_from("abc"), st.integers(-3, -1), st.sampled_from([1, 1, 1, 0]))


@seeded
@given(st.sets(st.sampled_from("abc"), min_size=1), st.booleans(), st.lists(endings, min_size=15))
def test_it_fires_for_each_ending_that_completes_a_set(ids, always, program):
    bench, ended = Bench(), {}
    for task_id in "abc":
        bench.add(task_id, OnDemand(), keep_result=True)
    bench.add("last", After(*sorted(ids), always=always))
    for number, (task_id, due, succeeds) in enumerate(program):
        ended[task_id, due] = str(number) if succeeds else None
        run_once(bench, task_id, due, ended[task_id, due])
        results = {each: ended[each, due] for each in ids if (each, due) in ended}
        fires = task_id in ids and results.keys() == ids and (always or all(results.values()))
        assert finish_all(bench) == ([(due, results)] if fires else [])
        if task_id in ids and not (succeeds or always):
            assert at(due) in [record.scheduled_for for record in bench.dropped]
    bench.check_nothing_is_left()


RUNS = [(task_id, night) for task_id in "abc" for night in range(3)]


@seeded
@given(st.permutations(RUNS), st.tuples(*[st.integers(0, 5)] * len(RUNS)), st.integers(1, 5))
def test_runs_within_reach_of_each_other_fire_once_in_whatever_order(order, delays, within):
    dues = {run: 11 * run[1] - 100 + delay for run, delay in zip(RUNS, delays, strict=True)}
    bench, expected, seen = Bench(), [], []
    for task_id in "abc":
        bench.add(task_id, OnDemand(), keep_result=True)
    bench.add("last", After(*"abc", within=within))
    for run in order:
        run_once(bench, run[0], dues[run], str(dues[run]))
        seen += finish_all(bench)
    for night in range(3):
        times = {task_id: dues[task_id, night] for task_id in "abc"}
        if (latest := max(times.values())) - min(times.values()) <= within:
            expected.append((latest, {task_id: str(due) for task_id, due in times.items()}))
    assert sorted(seen) == expected
    bench.check_nothing_is_left()


@seeded
@given(st.permutations("abcd"), st.sets(st.sampled_from("abcd")), st.integers(0, 4), st.booleans())
def test_after_one_shots_it_fires_once_whenever_it_was_added(order, failing, added_at, always):
    bench = Bench()
    for task_id in order:
        bench.add(task_id, Once(), keep_result=True)
    results = {each: None if each in failing else json.dumps(each) for each in order}
    steps = [
        functools.partial(bench.commit, run.end(Outcome.FAILED))
        if run.task_id in failing
        else functools.partial(bench.commit, run.end(result=results[run.task_id]))
        for run in bench.pull()
    ]
    steps.insert(added_at, lambda: bench.add("last", After(*order, always=always)))
    for step in steps:
        assert bench.pull() == []
        step()
    if failing and not always:
        assert bench.rows["last"].phase == "failed"
        for task_id in sorted(failing):
            assert bench.pull() == []
            [run] = bench.commit(RetryNow(task_id), tokens=1)
            bench.commit(run.end(result=json.dumps(task_id)))
            results[task_id] = json.dumps(task_id)
    assert finish_all(bench) == [(0, results)]
    bench.prune()
    assert bench.rows == {}


IDS = "abcde"
ids = st.sampled_from(IDS)
schedules = st.one_of(
    st.sampled_from([Once(), Once(after=5), Every(3, times=3), Every(4, times=6), OnDemand()]),
    *[st.tuples(st.integers(1, 15), st.sampled_from([0, 2]), st.booleans())] * 2,
)
steps = st.one_of(
    st.tuples(st.just("add"), ids, schedules),
    st.tuples(st.just("steer"), ids, st.sampled_from([Cancel, Interrupt, Pause, Resume, RetryNow])),
    st.tuples(st.just("run_now"), ids, st.integers(0, 8)),
    st.tuples(st.just("end"), st.integers(0, 4), st.booleans()),
    st.tuples(st.just("end"), st.integers(0, 4), st.just(True)),
    st.tuples(st.just("wait"), st.sampled_from([0, 1, 4])),
)


def add(bench, task_id, schedule):
    """A tuple stands for `After`, with a bit for each earlier id."""
    if isinstance(schedule, tuple):
        bits, within, always = schedule
        earlier = IDS[: IDS.index(task_id)]
        named = [each for n, each in enumerate(earlier) if bits >> n & 1 and bench.has(each)]
        schedule = After(*named, within=within, always=always)
    bench.add(task_id, schedule, keep_result=True)


@seeded
@given(st.tuples(*[schedules] * len(IDS)), st.lists(steps, min_size=25), st.booleans())
def test_whatever_is_done_to_a_graph_no_entry_outlasts_it(first, program, downstream_first):
    bench = Bench()
    for task_id, schedule in zip(IDS, first, strict=True):
        add(bench, task_id, schedule)
    for verb, *args in program:
        match verb, args:
            case "add", (task_id, schedule):
                add(bench, task_id, schedule)
            case "steer", (task_id, change) if bench.has(task_id):
                bench.commit(change(task_id))
            case "run_now", (task_id, due) if bench.has(task_id):
                bench.commit(RunNow(task_id, at(due)), tokens=1)
            case "end", (index, succeeds) if bench.running:
                run = bench.running[index % len(bench.running)]
                bench.commit(run.end(result="1") if succeeds else run.end(Outcome.FAILED), tokens=2)
            case "wait", (seconds,):
                bench.wait(seconds)
    if downstream_first:
        bench.commit(Cancel(IDS[-1]))
        bench.prune()
    bench.check_nothing_is_left(functools.partial(sorted, reverse=downstream_first))


@pytest.mark.parametrize("change", [Cancel("last"), Reschedule("last", OnDemand())])
def test_the_results_for_queued_firings_go_with_the_schedule(change):
    bench = Bench()
    bench.add("a", OnDemand(), keep_result=True)
    bench.add("last", After("a"))
    for due in range(-60, 0):
        run_once(bench, "a", due)
    bench.commit(change)
    bench.check_nothing_is_left()


def test_a_join_goes_with_a_one_shot_that_only_its_follower_has_kept():
    bench = Bench()
    bench.add("a", After())
    bench.add("b", OnDemand())
    bench.add("last", After("a", "b"))
    finish_all(bench)
    bench.commit(Cancel("last"), Cancel("b"))
    bench.prune()
    assert bench.rows == {}


def test_a_firing_keeps_its_result_when_that_one_shot_is_added_again():
    bench = Bench()
    bench.add("a", Once(), keep_result=True)
    bench.add("last", After("a"))
    [run] = bench.pull()
    bench.commit(run.end(result="1"))
    bench.add("a", Once(after=100), keep_result=True)
    assert finish_all(bench) == [(0, {"a": "1"})]


def test_pruning_loses_no_result_of_a_skipped_one_shot_that_follows_after_all():
    bench = Bench()
    for task_id in "ab":
        bench.add(task_id, Once(), keep_result=True)
    bench.add("last", After("a", "b"))
    a, b = bench.pull()
    bench.commit(a.end(result="1"), b.end(Outcome.FAILED), Pause("last"))
    run_once(bench, "b", result="2")
    bench.prune()
    bench.commit(Resume("last"))
    assert finish_all(bench) == [(0, {"a": "1", "b": "2"})]


def test_a_task_that_is_a_one_shot_once_more_has_a_new_result():
    bench = Bench()
    for schedule in (Once(), OnDemand(), Once()):
        bench.add("a", schedule)
        bench.add("last", After("a"), keep_result=True)
        finish_all(bench)
    assert [run.task_id for run in bench.started] == ["a", "last"] * 2


def test_each_inbox_of_a_heap_of_mail_hands_on_its_own_result(monkeypatch):
    monkeypatch.setattr(mail, "MAX_INBOX", 1)
    bench = Bench()
    bench.add("a", OnMail(), keep_result=True)
    bench.add("last", After("a"))
    bench.commit(*[mail.Post("a", letter) for letter in "123"])
    for _ in range(3):
        bench.now += 1
        [run] = [run for run in bench.pull() if run.task_id == "a"]
        bench.commit(run.end(result=run.inputs.inbox[0]))
    assert [results["a"] for _, results in finish_all(bench)] == ["1", "2", "3"]
