import functools
import gc
import inspect
import os
import signal
from collections import Counter

import anyio
import pytest

from tests import mysql as mysql_servers
from tests.installed import require
from tests.loops import run_on_asyncio, run_on_asyncio_in_virtual_time, run_on_trio_in_virtual_time
from tests.postgres import find_programs, running_server

ON_MYSQL = {
    "mysql": {"test_addressed.py", "test_bulk.py"},
    "mariadb": {
        "test_addressed.py",
        "test_after.py",
        "test_bulk.py",
        "test_durable_children.py",
        "test_durable_steps.py",
        "test_limits.py",
        "test_results.py",
        "test_steering.py",
        "test_stored_mail.py",
    },
}
"""The files of `scheduler` that run there. With `MYSQL_STORES=all`, all do."""

ON_BOTH_LOOPS = {"scheduler", "processes"}
"""The folders whose async tests run on asyncio too. Other tests ask for it with `both_loops`."""

ON_ASYNCIO_WITH_SQLITE = {
    "test_crashes.py",
    "test_durable_steps.py",
    "test_shutdown.py",
    "test_threads.py",
}
"""The rest run on asyncio with the store in memory only. With `ASYNCIO_STORES=all`, on all."""


def pytest_sessionstart():
    # A background job ignores Ctrl+C, and so would the tests and the programs that they start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # anyio imports a backend at first use, which in a task would be slow, and hold up its loop.
    for backend in anyio.get_all_backends():
        anyio.run(anyio.sleep, 0, backend=backend)


def pytest_collection_finish():
    """Full collections would otherwise scan every test and module, thousands of times."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable():
    """Tests log lone surrogates, which a worker cannot send to the main process."""
    return _escaped((yield))


def _escaped(value):
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    return type(value)(map(_escaped, value)) if type(value) in (list, tuple) else value


def pytest_terminal_summary(terminalreporter):
    """A line for each reason to skip. pytest's has one for each test, so thousands on a laptop."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} skipped: {reason.removeprefix('Skipped: ')}", yellow=True)


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    usual = inspect.iscoroutinefunction(test.obj) and test.path.parent.name in ON_BOTH_LOOPS
    if usual or test.get_closest_marker("both_loops"):
        metafunc.parametrize("loop", [pytest.param("trio", id=pytest.HIDDEN_PARAM), "asyncio"])


@pytest.fixture(autouse=True)
def loop():
    """The name of the loop that the test and its tasks run on."""
    return "trio"


def parameter(item, name):
    return item.callspec.params.get(name) if hasattr(item, "callspec") else None


def is_wanted(item):
    store, file = parameter(item, "store"), item.path.name
    on_asyncio = parameter(item, "loop") == "asyncio"
    if on_asyncio and item.get_closest_marker("trio_only"):
        return False
    if store == "memory" and item.get_closest_marker("durable"):
        return False
    if (kind := store or parameter(item, "url")) in mysql_servers.KINDS:
        everywhere = os.environ.get("MYSQL_STORES") == "all"
        chosen = item.path.parent.name == "scheduler" and (everywhere or file in ON_MYSQL[kind])
        return not on_asyncio and chosen
    if on_asyncio and os.environ.get("ASYNCIO_STORES") != "all":
        return store in (None, "memory") or (store == "sqlite" and file in ON_ASYNCIO_WITH_SQLITE)
    return True


def as_plain_test(test, run):
    """So that pytest-trio leaves it alone."""
    return functools.wraps(test)(lambda **fixtures: run(functools.partial(test, **fixtures)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Async tests run in virtual time, unless they are marked `real_time`."""
    items[:] = filter(is_wanted, items)
    for item in items:
        if not inspect.iscoroutinefunction(item.obj):
            continue
        virtual = not item.get_closest_marker("real_time")
        if parameter(item, "loop") == "asyncio":
            run = run_on_asyncio_in_virtual_time if virtual else run_on_asyncio
            item.obj = as_plain_test(item.obj, run)
        elif virtual:
            item.add_marker(pytest.mark.trio(run=run_on_trio_in_virtual_time))


@pytest.fixture(scope="session")
def postgres():
    require(find_programs(), "PostgreSQL")
    with running_server() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    require(mysql_servers.find_server("mysql"), "MySQL")
    with mysql_servers.running_server("mysql") as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    require(mysql_servers.find_server("mariadb"), "MariaDB")
    with mysql_servers.running_server("mariadb") as server:
        yield server


def new_store(kind, request):
    if kind == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path') / 'tasks.db'}"
    return None if kind == "memory" else request.getfixturevalue(kind).new_store()


@pytest.fixture(params=["memory", "sqlite", "postgres", *mysql_servers.KINDS])
def store(request):
    """What to pass as `store=`. A test that takes it runs on every kind of store."""
    return new_store(request.param, request)


@pytest.fixture(params=["sqlite", "postgres", *mysql_servers.KINDS])
def url(request):
    """The URL of an empty durable store."""
    return new_store(request.param, request)
