import asyncio
import inspect

import pytest
import uvloop

from tests.scheduler.conftest import no_hidden_faults  # noqa: F401

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture(params=LOOPS)
def run(request):
    """Like `asyncio.run`, on each kind of loop. Whatever the loop would only log fails the test."""
    complaints = []

    def run(function, *args):
        assert inspect.iscoroutinefunction(function)
        with asyncio.Runner(loop_factory=LOOPS[request.param]) as runner:
            runner.get_loop().set_exception_handler(lambda _, context: complaints.append(context))
            return runner.run(function(*args))

    yield run
    assert complaints == []
