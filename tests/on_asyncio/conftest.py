import asyncio
import functools

import pytest
import uvloop

from tests.loops import run_on_asyncio
from tests.scheduler.conftest import no_hidden_faults  # noqa: F401
from tests.service.conftest import site  # noqa: F401

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture(params=LOOPS)
def run(request):
    """Like `asyncio.run`, on each kind of loop."""
    new_loop = LOOPS[request.param]
    return lambda function, *args: run_on_asyncio(functools.partial(function, *args), new_loop)
