import inspect
import os

import pytest
import trio
import trio.testing

from tests.installed import require
from tests.postgres import find_programs, running_server
from tests.stores.example import example_store_class

ON_THE_EXAMPLE_STORE = {
    "test_catch_up.py",
    "test_crashes.py",
    "test_follow_ups.py",
    "test_overlap.py",
    "test_retries.py",
    "test_steering.py",
}
"""The files that run on the example store of the docs too. With `EXAMPLE_STORE=all`, all do."""


def run_in_virtual_time(test, *, clock, instruments):
    return trio.run(test, clock=clock or trio.testing.MockClock(autojump_threshold=0))


def is_wanted(item):
    store = item.callspec.params.get("store") if hasattr(item, "callspec") else None
    everywhere = os.environ.get("EXAMPLE_STORE") == "all"
    return store != "example" or everywhere or item.path.name in ON_THE_EXAMPLE_STORE


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Async tests run in virtual time, unless they are marked `real_time`."""
    items[:] = filter(is_wanted, items)
    for item in items:
        if inspect.iscoroutinefunction(item.obj) and not item.get_closest_marker("real_time"):
            item.add_marker(pytest.mark.trio(run=run_in_virtual_time))


@pytest.fixture(scope="session")
def postgres():
    require(find_programs(), "PostgreSQL")
    with running_server() as server:
        yield server


def new_store(kind, request):
    if kind == "example":
        return example_store_class()(request.getfixturevalue("tmp_path") / "tasks.json")
    if kind == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path') / 'tasks.db'}"
    return request.getfixturevalue("postgres").new_store() if kind == "postgres" else None


@pytest.fixture(params=["memory", "sqlite", "postgres", "example"])
def store(request):
    """What to pass as `store=`. A test that takes it runs on every kind of store."""
    return new_store(request.param, request)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """The URL of an empty durable store."""
    return new_store(request.param, request)
