import importlib
import sys

import pytest

from actors._codec.schedule import load_schedule
from actors._db.sqlite import file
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


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """Changes the module `shop`, as the next process would find it. `None` removes it."""

    def deploy(source):
        file = tmp_path / "shop.py"
        file.unlink() if source is None else file.write_text(source)
        sys.modules.pop("shop", None)
        importlib.invalidate_caches()
        load_schedule.cache_clear()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield deploy
    sys.modules.pop("shop", None)
