"""The fault test behind a pooler, and through failovers. `make deployments` runs this file."""

import contextlib

import psycopg
import pytest

from tests.cluster.harness import Cluster, until
from tests.cluster.proxy import Proxy
from tests.cluster.test_faults import (
    test_no_occurrence_is_lost_and_each_has_one_success,  # noqa: F401
)
from tests.installed import require
from tests.postgres import find_pooler, running_pooler, running_server
from tests.stores.databases import execute


class Pooled:
    def __init__(self, server, port):
        self._server, self._url = server, server.url(port=port)

    def restart(self):
        """After a failed login, PgBouncer turns its clients away for `server_login_retry`."""
        self._server.restart()
        until(self._answers)

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            return execute(self._url, "SELECT 1")
        return None


class Pair:
    """A primary and its synchronous standby."""

    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        standby.follow(primary)

    def restart(self):
        """The primary crashes, the standby is promoted, and the first comes back as its standby."""
        self.primary.stop()
        self.standby.promote()
        self.primary, self.standby = self.standby, self.primary
        self.standby.follow(self.primary)


class Proxies:
    """One for each server, which go wrong together."""

    def __init__(self, ports):
        self.each = [Proxy(port) for port in ports]

    def cut_at_commit(self, *arguments):
        first, second = [proxy.cut_at_commit(*arguments) for proxy in self.each]
        second.sprung = first.sprung
        return first

    def __getattr__(self, name):
        return lambda *arguments: [getattr(proxy, name)(*arguments) for proxy in self.each]


class ClusterOnPair(Cluster):
    def __init__(self, pair, folder):
        self._server, self._ports = pair.primary, [pair.primary.port, pair.standby.port]
        super().__init__(self.url_via(None), folder)

    def proxy(self):
        return self._stack.enter_context(contextlib.closing(Proxies(self._ports)))

    def url_via(self, proxy):
        first, second = [each.port for each in proxy.each] if proxy else self._ports
        return self._server.url(port=f"{first},127.0.0.1:{second}")


@contextlib.contextmanager
def behind_a_pooler(server, folder):
    require(find_pooler(), "pgbouncer")
    with running_pooler(server, pool_size=20) as port:
        yield Pooled(server, port), Cluster(server.url(port=port), folder)


@contextlib.contextmanager
def with_a_standby(server, folder):
    with running_server() as standby:
        pair = Pair(server, standby)
        yield pair, ClusterOnPair(pair, folder)


@pytest.fixture(params=[behind_a_pooler, with_a_standby])
def deployment(request, tmp_path):
    with (
        running_server() as first,
        request.param(first, tmp_path) as (server, cluster),
        contextlib.closing(cluster),
    ):
        yield server, cluster


@pytest.fixture
def server(deployment):
    return deployment[0]


@pytest.fixture
def cluster(deployment):
    return deployment[1]
