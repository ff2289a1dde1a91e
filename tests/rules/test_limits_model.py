"""Limits, against counting the runs that have started."""

from datetime import timedelta

from hypothesis import given, strategies as st

from actors import Limit, Once, Outcome
from actors._model.rules.control import Cancel, Interrupt, Pause, Resume
from actors._model.rules.limits import RECHECK_BEHIND_ANOTHER
from tests.rules.bench import Bench, seeded
from tests.rules.helpers import PACKING

SPAN, STARTS = 10, 3
LIMITS = [
    Limit("db", concurrency=1),
    Limit("db", concurrency=2),
    Limit("tenant", concurrency=1, per="tenant"),
    Limit("api", rate=f"{STARTS}/{SPAN}s"),
]
ENDINGS = [
    (Outcome.SUCCEEDED, None),
    (Outcome.FAILED, None),
    (Outcome.FAILED, timedelta(seconds=2)),
    (Outcome.SNOOZED, timedelta(seconds=1)),
    (Outcome.LOST, None),
    (Outcome.CANCELLED, None),
]

ids = st.sampled_from("abcdefgh")
some_limits = st.lists(st.sampled_from(LIMITS), min_size=1, unique_by=lambda limit: limit.name)
adding = st.tuples(st.just("add"), ids, some_limits, st.integers(0, 1))
steps = st.one_of(
    adding,
    st.tuples(st.just("steer"), ids, st.sampled_from([Cancel, Interrupt, Pause, Resume])),
    st.tuples(st.just("end"), st.integers(0, 3), st.sampled_from(ENDINGS), st.booleans()),
    st.tuples(st.just("pull"), st.integers(0, 3)),
    st.tuples(st.just("wait"), st.sampled_from([0.1, 1, 6])),
)


def counts_of(row, occurrence):
    data = PACKING.unpack(((occurrence and occurrence.pinned) or row).data)
    return {(each.name, data.get(each.per)): each for each in row.definition.options.limit}


class Counted(Bench):
    """It checks each start against the runs before it."""

    def _apply(self, tx, change):
        before = len(self.started)
        super()._apply(tx, change)
        for run in self.started[before:]:
            run.counts = counts_of(tx.get(run.task_id), run.occurrence)
            assert self.fits(run.counts, but=run)

    def fits(self, counts, but=None):
        for count, limit in counts.items():
            others = [run for run in self.started if run is not but and count in run.counts]
            if limit.rate and sum(run.started_at >= self.now - SPAN for run in others) >= STARTS:
                return False
            if limit.concurrency and len({*others} & {*self.running}) >= limit.concurrency:
                return False
        return True

    def step(self, verb, *args):
        match verb, args:
            case "add", (task_id, limit, tenant):
                self.add(task_id, Once(), limit=limit, data={"tenant": tenant})
            case "steer", (task_id, change) if self.has(task_id):
                self.commit(change(task_id))
            case "end", (index, (outcome, delay), pulls) if self.running:
                finish = self.running[index % len(self.running)].end(outcome, delay=delay)
                self.commit(finish, tokens=1 if pulls else None)
            case "pull", (tokens,):
                self.commit(tokens=tokens)
            case "wait", (seconds,):
                self.wait(seconds)


def play(program):
    bench = Counted()
    for step in program:
        bench.step(*step)
    return bench


programs = st.builds(list.__add__, st.lists(adding, min_size=5), st.lists(steps, min_size=20))


@seeded
@given(programs)
def test_no_limit_is_exceeded_and_no_task_that_fits_is_left_waiting(program):
    bench = play(program)
    while True:
        bench.wait(10 * RECHECK_BEHIND_ANOTHER)
        for row in bench.rows.values():
            if row.extras.parked:
                assert not bench.fits(counts_of(row, row.next_up))
        if not bench.running:
            break
        bench.commit(bench.running[0].end())
    assert all(row.finished_at or row.holds for row in bench.rows.values())
    bench.check_nothing_is_left()


@seeded
@given(programs)
def test_no_count_is_left_once_its_tasks_are_cancelled(program):
    play(program).check_nothing_is_left()
