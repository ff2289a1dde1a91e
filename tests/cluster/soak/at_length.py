"""The soak on each durable store. `make soak` runs this file.

A seed fixes the series of faults and the tasks, but not the timing of the processes.
"""

import contextlib
import os
import random

import pytest

from tests.cluster.harness import Cluster
from tests.cluster.soak.rounds import Soak

USUAL_FAULTS = {"sqlite": 300, "postgres": 1000, "mysql": 300, "mariadb": 300}
FAULTS_PER_ROUND = 100

STORES = os.environ.get("SOAK_STORES", "").lower().replace(",", " ").split() or list(USUAL_FAULTS)
FAULTS = int(os.environ.get("SOAK_FAULTS") or 0)
SEED = int(os.environ.get("SOAK_SEED") or random.randrange(10**6))

if not set(STORES) <= set(USUAL_FAULTS):
    raise ValueError(f"SOAK_STORES has {STORES}, but the stores are {list(USUAL_FAULTS)}")


@pytest.mark.timeout(0)
@pytest.mark.parametrize("kind", STORES)
def test_soak(kind, request, tmp_path, capsys):
    def report(text):
        with capsys.disabled():
            print(f"\n{kind}: {text}", end="", flush=True)

    server = None if kind == "sqlite" else request.getfixturevalue(kind)
    url = server.new_store() if server else f"sqlite:///{tmp_path / 'tasks.db'}"
    if server:
        request.addfinalizer(lambda: (tmp_path / "server.log").write_text(server.log))
    report(f"SOAK_SEED={SEED}, with the ledger and the logs in {tmp_path}")
    with contextlib.closing(Cluster(url, tmp_path)) as cluster:
        soak = Soak(cluster, server, SEED)
        series = soak.faults.series(FAULTS or USUAL_FAULTS[kind])
        for first in range(0, len(series), FAULTS_PER_ROUND):
            soak.run_round(series[first : first + FAULTS_PER_ROUND])
            report(soak.summary())
        soak.stop()
