"""Rows in a dict and a clock, for programs of many transactions. Times are seconds from T0."""

import hypothesis

from actors import Outcome
from actors._model.entries import is_entry
from actors._model.parking import best_parked
from actors._model.rules import limits
from actors._model.rules.add import Add
from actors._model.rules.close import close
from actors._model.rules.control import Cancel
from actors._model.rules.dispatch import Capacity, Dispatch
from actors._model.rules.finish import Effects, Finish
from actors._model.rules.joins import propagate
from actors._model.rules.start import Claim
from actors._model.transaction import NodeView, Transaction
from tests.rules.helpers import PACKING, addition
from tests.scheduler.helpers import at, offset

seeded = hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=60)

KEEP = 10_000


class Reading:
    """Like a SQL store, it hands over only the rows that are asked for."""

    busy = ()

    def __init__(self, bench):
        self.bench, self.rows, self.asked = bench, {}, set()

    def load(self, ids):
        self.asked.update(ids)
        self.rows |= {each: self.bench.rows[each] for each in ids if each in self.bench.rows}
        return at(self.bench.now)

    def parked(self, queues):
        return best_parked(self.bench.rows.values(), queues)


class Run:
    def __init__(self, bench, claim, occurrence, inputs):
        self.bench, self.claim, self.occurrence, self.inputs = bench, claim, occurrence, inputs
        self.task_id, self.started_at = claim.task_id, bench.now
        self.due = offset(occurrence.scheduled_for)

    def end(self, outcome=Outcome.SUCCEEDED, *, delay=None, result=None, letters=()):
        """The change that reports it."""
        self.bench.running.remove(self)
        effects = Effects(False, None, (), result, letters)
        effects = effects if outcome is Outcome.SUCCEEDED else None
        now = at(self.bench.now)
        return Finish(self.task_id, self.claim.lease, outcome, now, effects=effects, delay=delay)


class Bench:
    def __init__(self):
        self.rows, self.now = {}, 0
        self.started, self.running, self.dropped = [], [], []

    def add(self, task_id, schedule, **options):
        self.commit(Add([addition(task_id, schedule, **options)]))

    def has(self, task_id):
        return task_id in self.rows and not self.rows[task_id].removed

    def commit(self, *changes, tokens=None):
        """One transaction, which also pulls if it has `tokens`. Return the runs that it starts."""
        reading, before = Reading(self), len(self.started)
        view = NodeView(PACKING, identity="node")
        tx = Transaction(at(self.now), view, reading.rows, source=reading)
        tx.find_parked = reading.parked
        for change in changes:
            tx.prefetch(change.ids())
            self._apply(tx, change)
        if tokens is None:
            limits.wake(tx)
        else:
            tx.prefetch(due := self._due())
            for step in Dispatch(tx, Capacity(tokens)).steps(due):
                self._apply(tx, step)
        close(tx)
        assert not (tx.drafts.keys() & self.rows.keys()) - reading.asked, "written but not read"
        self.rows |= tx.drafts
        for row_id in tx.deleted:
            self.rows.pop(row_id, None)
        self.dropped += tx.dropped
        return self.started[before:]

    def _apply(self, tx, change):
        result = change.apply(tx)
        propagate(tx)
        if type(change) is Claim and result is not None:
            self.started.append(run := Run(self, change, result, tx.inputs.get(change.lease)))
            self.running.append(run)

    def _due(self):
        return [row.id for row in self.rows.values() if row.available_at <= at(self.now)]

    def pull(self):
        """Start all that can start."""
        before = len(self.started)
        for _ in range(50):
            if not self._due():
                return self.started[before:]
            self.commit(tokens=100)
        raise AssertionError(f"a node would spin on {self._due()}")

    def wait(self, seconds):
        """As a node with free tokens does, which wakes at each time that a row names."""
        until = self.now + seconds
        self.pull()
        while self.now < until:
            times = (offset(row.available_at) for row in self.rows.values())
            self.now = min(until, min(times, default=until))
            self.pull()

    def prune(self):
        """Let `keep` pass."""
        self.wait(KEEP)
        self.rows = {
            row.id: row
            for row in self.rows.values()
            if row.definition.lasting or not row.finished_at
        }

    def check_nothing_is_left(self, order=sorted):
        for task_id in order(each for each in self.rows if not is_entry(each)):
            self.commit(Cancel(task_id))
        self.commit(*[run.end(Outcome.CANCELLED) for run in list(self.running)])
        self.prune()
        assert not self.rows, list(self.rows)
