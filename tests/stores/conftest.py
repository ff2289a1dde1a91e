import pytest

from actors.stores._sqlite import file
from tests.scheduler.conftest import lab, no_hidden_faults  # noqa: F401


@pytest.fixture
def store(url):
    """So `lab` runs a test on each durable store."""
    return url


@pytest.fixture
def path(tmp_path):
    """The file of the SQLite store."""
    return tmp_path / "tasks.db"


@pytest.fixture
def impatient(monkeypatch):
    """The store gives up on a lock soon, so that a test need not hold one for long."""
    monkeypatch.setattr(file, "BUSY_TIMEOUT", 0.1)
