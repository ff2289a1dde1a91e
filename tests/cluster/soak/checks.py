"""What must hold after a round: the store's history against the ledger and the workload."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass

from actors import RunRecord
from tests.cluster.ledger import Entry
from tests.cluster.soak.workload import (
    CONCURRENCY,
    NARROW,
    RATE,
    STARTS_PER_SECOND,
    TO_RETRY,
    A,
    B,
    Workload,
)


@dataclass
class Evidence:
    workload: Workload
    runs: list[RunRecord]  # but for those of the receivers, the tally and the flows' children
    entries: list[Entry]
    states: dict  # of the receivers
    letters: dict  # how many each sender has sent
    bounces: int  # how many letters ping and pong are each to have got
    tally: dict  # the numbers that the senders' calls have brought
    accounts: dict  # their states

    @property
    def successes(self):
        return [run for run in self.runs if run.outcome == "succeeded"]

    @property
    def live_entries(self):
        """A run that was lost may have gone on, in a frozen node, after another took its place."""
        live = {attempt_of(run) for run in self.runs if run.outcome != "lost"}
        return [entry for entry in self.entries if attempt_in(entry) in live]

    def noted(self, kind):
        return [entry for entry in self.entries if entry.kind == kind]


def check(evidence):
    check_successes(evidence)
    check_starts(evidence)
    check_limits(evidence)
    check_nodes_limits(evidence)
    check_rate(evidence)
    check_joins(evidence)
    check_mail(evidence)
    check_calls(evidence)


def check_successes(evidence):
    successes, expected = evidence.successes, Counter(evidence.workload.expected)
    none(repeated(attempt_of(run)[:2] for run in successes), "succeeded twice")
    counted = Counter(run.task_id for run in successes)
    none(expected - counted, "lost")
    none(counted - expected, "succeeded too often")
    ends = set(map(attempt_in, evidence.noted("end")))
    none(set(map(attempt_of, successes)) - ends, "succeeded without running to the end")


def check_starts(evidence):
    starts = evidence.noted("start")
    none(repeated((start.key, start.attempt) for start in starts), "started twice as one attempt")
    keys = {(start.task, start.due, start.key) for start in starts}
    none(repeated((task, due) for task, due, _ in keys), "changed its key")
    none([start for start in starts if start.at < start.due], "started early")
    recorded = set(map(attempt_of, evidence.runs))
    none(set(map(attempt_in, starts)) - recorded, "started, but not in the history")
    winners = {(task, due): number for task, due, number, _ in map(attempt_of, evidence.successes)}
    late = [start for start in starts if start.attempt > winners[start.task, start.due]]
    none(late, "started after its success")
    failed = [run for run in evidence.runs if run.outcome == "failed"]
    none([run for run in failed if not run.task_id.startswith(TO_RETRY)], "failed")


def check_limits(evidence):
    entries = evidence.live_entries
    for limit in A, B:
        own = [entry for entry in entries if entry.task in evidence.workload.limited[limit]]
        none(starts_beyond(limit.concurrency, own), f"over the limit {limit.name}")


def check_nodes_limits(evidence):
    by_node = defaultdict(list)
    for entry in evidence.entries:
        by_node[entry.node].append(entry)
    for entries in by_node.values():
        none(starts_beyond(CONCURRENCY, entries), "over the node's concurrency")
        narrow = [entry for entry in entries if entry.task in evidence.workload.limited[NARROW]]
        none(starts_beyond(NARROW.concurrency, narrow), "over the group's concurrency")


def check_rate(evidence):
    tasks = evidence.workload.limited[RATE]
    times = sorted(run.started_at.timestamp() for run in evidence.runs if run.task_id in tasks)
    spans = zip(times, times[STARTS_PER_SECOND:], strict=False)
    none([(first, last) for first, last in spans if last - first <= 1], "over the rate")


def check_joins(evidence):
    workload, winners = evidence.workload, set(map(attempt_of, evidence.successes))
    ends = {(e.task, e.due): e.at for e in evidence.noted("end") if attempt_in(e) in winners}
    only_ends = {task_id: at for (task_id, _), at in ends.items()}

    def end_before(start, task_id):
        return ends[task_id, start.due] if start.task in workload.endless else only_ends[task_id]

    early = [
        (start, task_id)
        for start in evidence.noted("start")
        for task_id in workload.followed.get(start.task, ())
        if start.at <= end_before(start, task_id)
    ]
    none(early, "started before what it follows had ended")


def check_mail(evidence):
    counter = {sender: [[0, count]] for sender, count in evidence.letters.items()}
    bounced = {"got": evidence.bounces}
    expected = {"counter": counter, "ping": bounced, "pong": bounced}
    assert evidence.states == expected, f"mail has come to {evidence.states}, not to {expected}"


def check_calls(evidence):
    sent = {sender: [[0, count]] for sender, count in evidence.letters.items()}
    assert evidence.tally == sent, f"calls have come to {evidence.tally}, not to {sent}"
    entries = evidence.live_entries
    for actor, expected in evidence.workload.accounts.items():
        own = [entry for entry in entries if entry.task in evidence.workload.calls[actor]]
        none(starts_beyond(1, own), f"two calls at once on {actor}")
        state = evidence.accounts[actor]
        assert state["paid"] == expected["paid"], f"out of order: {actor} has paid {state['paid']}"
        assert state["balance"] == expected["balance"], f"wrong balance: {actor} has {state}"


def none(culprits, verdict):
    assert not culprits, f"{verdict}: {len(culprits)}, such as {list(culprits)[:5]}"


def repeated(values):
    return [value for value, times in Counter(values).items() if times > 1]


def starts_beyond(most, entries):
    entries = sorted(entries, key=lambda entry: entry.at)
    at_once = itertools.accumulate(1 if entry.kind == "start" else -1 for entry in entries)
    return [entry for entry, count in zip(entries, at_once, strict=True) if count > most]


def attempt_of(run):
    return run.task_id, run.scheduled_for.timestamp(), run.attempt, run.node


def attempt_in(entry):
    return entry.task, entry.due, entry.attempt, entry.node
