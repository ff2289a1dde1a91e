import contextlib

import pytest

from tests.scheduler.targets import hook, new_hook  # noqa: F401
from tests.service.helpers import Site


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as exits:
        yield Site(tmp_path, exits)
