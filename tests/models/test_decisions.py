"""The two decisions that need no store: which runs make a set, and whether a limit has room."""

import itertools

import msgspec
from hypothesis import given, settings, strategies as st

from actors._engine.counts import MARGIN, MAX_GROUPS, STEPS, Allowance, Counts
from actors._engine.matching import Mark, Match, match

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)

runs = st.dictionaries(
    st.tuples(st.integers(0, 12), st.sampled_from("abc")),
    st.sampled_from([None, None, "failed"]),
    min_size=1,
    max_size=8,
)


def marks_of(ended):
    return [Mark(due, task_id, cause) for (due, task_id), cause in ended.items()]


@seeded
@given(runs)
def test_without_within_a_set_is_the_runs_of_one_time(ended):
    for own in (marks := marks_of(ended)):
        found = match(marks, {}, 3, own, 0)
        if all((own.due, each) in ended for each in "abc"):
            failed = any(ended[own.due, each] for each in "abc")
            assert found == Match(dict.fromkeys("abc", own.due), "failed" if failed else None)
        else:
            assert found is None


@seeded
@given(runs, st.integers(1, 4))
def test_a_set_is_close_together_and_does_not_depend_on_the_order_of_the_runs(ended, within):
    for own in (marks := marks_of(ended)):
        found = match(marks, {}, 3, own, within)
        assert found == match(marks[::-1], {}, 3, own, within)
        if found:
            assert (found.times.keys(), found.times[own.upstream]) == (set("abc"), own.due)
            assert max(found.times.values()) - min(found.times.values()) <= within
            assert bool(found.cause) == any(ended[due, each] for each, due in found.times.items())


@seeded
@given(st.sets(st.integers(0, 20)), st.sets(st.integers(0, 20)), st.integers(0, 5))
def test_two_runs_pair_up_if_each_is_the_nearest_to_the_other(first, second, within):
    def nearest(times, due):
        return min(sorted(times), key=lambda time: abs(time - due))

    expected = {
        (a, b)
        for a, b in itertools.product(first, second)
        if abs(a - b) <= within and (nearest(first, b), nearest(second, a)) == (a, b)
    }
    marks = [Mark(due, "a", None) for due in first] + [Mark(due, "b", None) for due in second]
    for task_id in "ab":
        found = [match(marks, {}, 2, own, within) for own in marks if own.upstream == task_id]
        assert {(each.times["a"], each.times["b"]) for each in found if each} == expected


def test_an_absent_task_completes_a_set_unless_it_has_a_run_in_it():
    a, b, absent = Mark(5, "a", None), Mark(5, "b", None), {"b": "it was removed"}
    assert match([a], {}, 2, a, 0) is None
    assert match([a], absent, 2, a, 0) == Match({"a": 5}, "it was removed")
    assert match([a, b], absent, 2, a, 0) == Match({"a": 5, "b": 5}, None)


rates = st.builds(Allowance, st.none(), st.integers(1, 6), st.sampled_from([1.0, 10.0, 60.0]))
gaps = st.lists(st.sampled_from([0, 0.01, 0.2, 1, 1.03, 7, 61]), min_size=20, max_size=80)


def stored(counts, now):
    counts.forget_old(now)
    return msgspec.json.decode(msgspec.json.encode(counts), type=Counts)


def room_by_counting(starts, allowances, now, stretch):
    return min(
        max(0, each.starts - sum(start > now - each.span * stretch for start in starts))
        for each in allowances
    )


@seeded
@given(st.lists(rates, min_size=1, max_size=3), gaps)
def test_a_rate_is_never_exceeded_and_opens_when_it_says(allowances, gaps):
    counts, starts = Counts(), []
    for now in itertools.accumulate(gaps, initial=1.8e9):
        room, opens_at = counts.room(allowances, now), counts.opens_at(allowances, now)
        assert room <= room_by_counting(starts, allowances, now, 1.02)
        assert room >= room_by_counting(starts, allowances, now, MARGIN + 1 / STEPS + 0.001)
        if room:
            counts.start(allowances, now)
            starts.append(now)
        else:
            assert counts.room(allowances, opens_at) > 0
            assert counts.room(allowances, opens_at - 0.001) == 0
        counts = stored(counts, now)


def test_a_short_rate_beside_a_long_one_keeps_its_count_small_and_both_true():
    allowances = [Allowance(None, 5, 1.0), Allowance(None, 1200, 3600.0)]
    counts, starts, largest = Counts(), [], 0
    for now in (1.8e9 + tick * 1.7 for tick in range(2600)):
        if counts.room(allowances, now):
            counts.start(allowances, now)
            starts.append(now)
        counts.forget_old(now)
        largest = max(largest, len(counts.starts))
    assert len(starts) > 1400
    assert all(late - early > 3600 for early, late in zip(starts, starts[1200:], strict=False))
    assert largest < 4 * MAX_GROUPS


def test_each_allowance_judges_one_count_by_its_own_numbers():
    one, three, counts = [Allowance(1, None, 0)], [Allowance(3, None, 0)], Counts()
    for _ in range(2):
        counts.start(three, 0)
    assert [counts.room(each, 0) for each in (one, three, one + three)] == [0, 1, 0]
    assert (counts.opens_at(one, 0), counts.starts) == (None, [])
