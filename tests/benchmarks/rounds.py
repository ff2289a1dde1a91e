"""Measuring the contenders of a workload in turn."""

from tests.benchmarks.contenders import OUR_SIDE, OURS
from tests.benchmarks.processes import Failed, call
from tests.benchmarks.results import Comparison, Result


def measure(workload, *, rounds, scale, only_ours):
    size = workload.scaled_size(scale)
    rounds = min(rounds, workload.rounds or rounds)
    contenders = [each for each in workload.measures if each in OUR_SIDE or not only_ours]
    pythons = {contender: contender.python() for contender in contenders}
    taken = {contender: [] for contender in contenders}
    with workload.setup(size) as keywords:
        for number in range(rounds):
            # Each round begins with another contender, so that none always follows the same one.
            first = number % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                function, python = workload.measures[contender], pythons[contender]
                taken[contender].append(call(function, python=python, size=size, **keywords))
    _check_agreement(taken)
    comparisons = [_compare(figure, taken) for figure in workload.figures]
    return Result(workload.title_at(scale), comparisons)


def _compare(figure, taken):
    peers = {who: runs for who, runs in taken.items() if who not in OUR_SIDE}
    sides = {OURS: taken[figure.of], **peers}
    samples = {who: [run[figure.key] for run in runs] for who, runs in sides.items()}
    return Comparison(figure, samples)


def _check_agreement(taken):
    ours = taken[OURS][0].get("answers")
    for contender, runs in taken.items():
        if any(run.get("answers") != ours for run in runs):
            raise Failed(f"the answers of {contender.name} differ from our first ones")
