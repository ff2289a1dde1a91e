"""pytest-asyncio sets a fixture up in one task, and tears it down in another."""

import subprocess
import sys

import pytest

from tests.programs import environment

TESTS = """
import asyncio, threading
import pytest, pytest_asyncio
from actors import Every, Once, open_scheduler
from actors.testing import VirtualClock

pytestmark = pytest.mark.asyncio(loop_scope="{scope}")
events = []

@pytest.fixture(scope="{scope}")
def clock():
    return VirtualClock("2030-01-01T00:00Z")

@pytest_asyncio.fixture(scope="{scope}", loop_scope="{scope}")
async def scheduler(clock, tmp_path_factory):
    store = f"sqlite:///{{tmp_path_factory.mktemp('store')}}/tasks.db"
    async with open_scheduler(clock=clock, store=store, on_event=events.append) as scheduler:
        yield scheduler
    assert events[-1].kind == "succeeded"
    assert threading.enumerate() == [threading.main_thread()]

async def nap():
    await asyncio.sleep(0.01)

@pytest.mark.parametrize("name", ["first", "second"])
async def test_time_advances(scheduler, clock, name):
    await scheduler.add(nap, Every("1h"), id=name)
    await clock.advance("3h")
    assert [run.outcome for run in await scheduler.history(name)] == ["succeeded"] * 3

@pytest.mark.xfail(raises=ZeroDivisionError, strict=True)
async def test_a_run_that_a_failing_test_leaves_is_finished(scheduler):
    async with scheduler.events() as stream:
        await scheduler.add(nap, Once())
        await anext(stream)
    1 / 0
"""


@pytest.mark.parametrize("scope", ["function", "module"])
def test_a_fixture_holds_the_scheduler(tmp_path, scope):
    (tmp_path / "test_shop.py").write_text(TESTS.format(scope=scope))
    (tmp_path / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function")
    plugin = ["--disable-plugin-autoload", "-p", "pytest_asyncio.plugin"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-W", "error", "--basetemp", "tmp", *plugin],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "2 passed, 1 xfailed" in done.stdout
