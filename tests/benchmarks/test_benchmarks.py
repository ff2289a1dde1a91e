"""Our side of the workloads still runs. What it measures is no business of a test."""

from tests.benchmarks import report
from tests.benchmarks.catalog import catalog
from tests.benchmarks.rounds import measure

TASKS = 20


def test_our_side_runs_at_a_tiny_scale():
    workloads = [catalog()[name][-1] for name in ("burst", "register", "sqlite")]

    results = [
        measure(workload, rounds=1, scale=TASKS / workload.size, only_ours=True)
        for workload in workloads
    ]

    table = report.markdown(results)
    assert all(result.title in table for result in results)
