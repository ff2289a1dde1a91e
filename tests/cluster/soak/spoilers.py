"""Ways to spoil a real round's evidence, each of which one of the checks must notice."""

import copy
from datetime import timedelta

import attrs
import pytest

from tests.cluster.soak.checks import attempt_in, attempt_of, check
from tests.cluster.soak.workload import NARROW, RATE, A, B


def run_of(evidence, prefix):
    return next(run for run in evidence.successes if run.task_id.startswith(prefix))


def start_of(evidence, prefix):
    return next(start for start in evidence.noted("start") if start.task.startswith(prefix))


def lose_a_success(evidence):
    evidence.runs.remove(run_of(evidence, "every"))


def succeed_twice(evidence):
    evidence.runs.append(attrs.evolve(run_of(evidence, "once"), attempt=9))


def add_an_occurrence(evidence):
    run = run_of(evidence, "every")
    evidence.runs.append(attrs.evolve(run, scheduled_for=run.scheduled_for + timedelta(days=1)))


def drop_the_ends(evidence):
    evidence.entries = evidence.noted("start")


def start_again(evidence, **changes):
    evidence.entries.append(start_of(evidence, "once")._replace(**changes))


def start_after_the_success(evidence):
    start = start_of(evidence, "once")
    run = next(run for run in evidence.runs if run.task_id == start.task)
    evidence.runs.append(attrs.evolve(run, attempt=9, node=start.node, outcome="lost"))
    start_again(evidence, attempt=9)


def fail(evidence):
    evidence.runs.append(attrs.evolve(run_of(evidence, "once"), outcome="failed"))


def put_all_under(evidence, limit):
    evidence.workload.limited[limit] = set(evidence.workload.expected)


def put_all_on_one_node(evidence):
    evidence.runs = [attrs.evolve(run, node="one") for run in evidence.runs]
    evidence.entries = [entry._replace(node="one") for entry in evidence.entries]


def join_too_soon(evidence, kind):
    task_id = evidence.workload.followed[start_of(evidence, f"after-{kind}").task][-1]
    # Each run moves to a node of its own, where its being late exceeds no concurrency.
    evidence.runs = [
        attrs.evolve(run, node=str(attempt_of(run))) if run.task_id == task_id else run
        for run in evidence.runs
    ]
    evidence.entries = [
        each._replace(at=each.at + 1000, node=str(attempt_in(each)))
        if each.task == task_id
        else each
        for each in evidence.entries
    ]


def lose_a_letter(evidence):
    evidence.letters["sender-0"] += 1


def double_a_letter(evidence):
    evidence.states["pong"]["got"] += 1


def double_a_call(evidence):
    evidence.tally["sender-0"][-1][1] += 1


def put_all_on_one_actor(evidence):
    evidence.workload.calls["Account/0"] = set(evidence.workload.expected)


def make_money(evidence):
    evidence.accounts["Account/0"]["balance"] += 1


SPOILERS = [
    ("lost", lose_a_success),
    ("succeeded twice", succeed_twice),
    ("succeeded too often", add_an_occurrence),
    ("succeeded without running", drop_the_ends),
    ("started twice", start_again),
    ("changed its key", lambda evidence: start_again(evidence, key="other")),
    ("started early", lambda evidence: start_again(evidence, attempt=9, at=0)),
    ("started, but not in the history", lambda evidence: start_again(evidence, attempt=9)),
    ("started after its success", start_after_the_success),
    ("failed", fail),
    ("over the limit a", lambda evidence: put_all_under(evidence, A)),
    ("over the limit b", lambda evidence: put_all_under(evidence, B)),
    ("over the rate", lambda evidence: put_all_under(evidence, RATE)),
    ("over the group's", lambda evidence: put_all_under(evidence, NARROW)),
    ("over the node's", put_all_on_one_node),
    ("started before what it follows", lambda evidence: join_too_soon(evidence, "once")),
    ("started before what it follows", lambda evidence: join_too_soon(evidence, "every")),
    ("mail", lose_a_letter),
    ("mail", double_a_letter),
    ("calls have come", double_a_call),
    ("two calls at once", put_all_on_one_actor),
    ("out of order", lambda evidence: evidence.accounts["Account/0"]["paid"].reverse()),
    ("wrong balance", make_money),
]


def assert_that_each_check_can_fail(evidence):
    for verdict, spoil in SPOILERS:
        spoil(spoilt := copy.deepcopy(evidence))
        with pytest.raises(AssertionError, match=f"^{verdict}"):
            check(spoilt)
