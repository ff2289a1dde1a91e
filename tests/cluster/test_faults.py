"""The soak in short: each fault strikes once. `make soak` runs it at length."""

import contextlib

import pytest

from tests.cluster.harness import Cluster
from tests.cluster.soak.rounds import Soak
from tests.cluster.soak.spoilers import assert_that_each_check_can_fail

pytestmark = pytest.mark.timeout(180)


@pytest.mark.on_mysql_too(slow=True)
def test_no_occurrence_is_lost_and_each_has_one_success(server, cluster):
    soak = Soak(cluster, server, seed=1, briefly=True)
    soak.run_round(soak.faults.kinds)
    soak.stop()


def test_on_sqlite_too(tmp_path):
    with contextlib.closing(Cluster(f"sqlite:///{tmp_path / 'tasks.db'}", tmp_path)) as cluster:
        soak = Soak(cluster, None, seed=1, briefly=True)
        evidence = soak.run_round(soak.faults.kinds)
        soak.stop()
    assert_that_each_check_can_fail(evidence)
