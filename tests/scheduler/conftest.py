import pytest

from tests.scheduler.helpers import Lab
from tests.scheduler.targets import hook, inbox, new_hook  # noqa: F401

MEANT = ("was crashed by a test", "Boom", "SystemExit")


@pytest.fixture
def lab(request, store, loop):
    """Runs the test on every kind of store."""
    return Lab(store, virtual=not request.node.get_closest_marker("real_time"), loop=loop)


@pytest.fixture
def memory_lab(loop):
    """For what only the store in memory does, or what would be slow on the others."""
    return Lab(None, loop=loop)


@pytest.fixture(autouse=True)
def no_hidden_faults(caplog):
    """Supervision would repair a bug in an actor, and the test would pass in spite of it."""
    yield
    faults = [
        record.getMessage()
        for record in caplog.get_records("call")
        if record.name == "actors.core" or record.getMessage().startswith("a rule failed")
    ]
    assert [fault for fault in faults if not any(text in fault for text in MEANT)] == []
