"""Tasks added beforehand and drained by two processes: count / (last body - first body)."""

from tests.benchmarks import tally
from tests.benchmarks.crew import run_together
from tests.benchmarks.filling import fill
from tests.benchmarks.server import EMPTY, SETTLE, execute

PROCESSES = 2


def drain_ours(node, size, url, body=tally.body):
    execute(url, *EMPTY)
    fill(url, range(size), due=True, body=body)
    execute(url, *SETTLE)
    return drain_filled(node, size, url)


def drain_filled(node, size, url):
    from actors import connect

    figures = drain(node, size, url)
    with connect(url) as client:
        tally.expect("successes in the history", client.stats().runs["succeeded"], size)
    return figures


def drain(worker, size, url):
    """Each `worker` returns the numbers and the times of its tally."""
    shares = run_together(*[worker] * PROCESSES, size=size, url=url)
    tally.check(size, ran=[number for numbers, _ in shares for number in numbers])
    times = [ran_at for _, share in shares for ran_at in share]
    tally.expect("more than one run to time", len(times) > 1, True)
    return {
        "rate": size / (max(times) - min(times)),
        "share": 100 * max(len(numbers) for numbers, _ in shares) / size,
    }
