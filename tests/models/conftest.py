"""Random programs against simple models. `MODEL_SEEDS=500` runs that many on every store."""

import os
import random

import pytest

from tests.conftest import new_store
from tests.scheduler.conftest import no_hidden_faults  # noqa: F401
from tests.scheduler.helpers import Lab

SEEDS = {"memory": 3, "sqlite": 0, "postgres": 1}
"""How many run by default. The store in memory has the statements of SQLite."""


def pytest_generate_tests(metafunc):
    if "rng" in metafunc.fixturenames:
        cases = [
            (kind, seed)
            for kind, usual in SEEDS.items()
            for seed in range(int(os.environ.get("MODEL_SEEDS", usual)))
        ]
        metafunc.parametrize(("kind", "seed"), cases)


@pytest.fixture
def rng(seed):
    return random.Random(seed)


@pytest.fixture
def lab(request, kind):
    return Lab(new_store(kind, request))
