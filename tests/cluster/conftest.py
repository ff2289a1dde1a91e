import contextlib
import os

import pytest

from tests.cluster.harness import Cluster
from tests.mysql import KINDS


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("on_mysql_too")
    if marker and "database" in metafunc.fixturenames:
        wanted = os.environ.get("MYSQL_STORES") == "all" or not marker.kwargs.get("slow")
        others = KINDS if wanted else ()
        metafunc.parametrize(
            "database", [pytest.param("postgres", id=pytest.HIDDEN_PARAM), *others]
        )


@pytest.fixture
def database():
    """The kind of server."""
    return "postgres"


@pytest.fixture
def server(database, request):
    """If a test stops it, it runs again afterwards."""
    yield (server := request.getfixturevalue(database))
    if not server.running:
        server.start()


@pytest.fixture
def cluster(server, tmp_path):
    with contextlib.closing(Cluster(server.new_store(), tmp_path)) as cluster:
        yield cluster
