"""Starting and stopping, and clients that behave badly."""

import contextlib
import signal
import socket
import time

import httpx
import pytest

import actors.testing
from actors import ActorsError, Once, TaskSpec, open_scheduler
from actors.web import Dashboard, _server, open_app
from tests.programs import running
from tests.web.jobs import fail, succeed
from tests.web.site import client, open_site

GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /api/tasks/a/pause HTTP/1.1\r\nHost: localhost\r\n"
BAD_REQUESTS = {
    "not HTTP": b"\x16\x03\x01\x00\xff\r\n\r\n",
    "no host": b"GET / HTTP/1.1\r\n\r\n",
    "bad path": b"GET /\xff%ff HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "bad h2c": GET + b"Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: \xff!\r\n\r\n",
    "bad HTTP/2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 100,
    "websocket": GET + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    "huge header": GET + b"Padding: " + b"x" * 200_000,
    "bad chunk": POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    "half a body": POST + b"Content-Length: 100\r\n\r\nhalf",
}


def read_to_the_end(connection):
    with contextlib.suppress(ConnectionError):
        while connection.recv(65536):
            pass


@contextlib.contextmanager
def stalled_reader(site):
    """A subscriber that has been sent far more than the sockets between can hold."""
    with site.connect() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"200" in connection.recv(100)
        data = {"message": "x" * 90_000}
        site.scheduler.add_many(TaskSpec(fail, Once(), id=str(n), data=data) for n in range(60))
        site.wait_for("59", "gave_up")
        yield connection


@pytest.mark.parametrize("request_bytes", BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_malformed_request_ends_only_its_own_connection(site, request_bytes):
    with site.stream() as events, site.connect() as connection:
        with contextlib.suppress(OSError):  # it may have hung up already
            connection.sendall(request_bytes)
            connection.shutdown(socket.SHUT_WR)
        read_to_the_end(connection)
        site.run(succeed, "after")
        assert next(events)["task_id"] == "after"


def test_an_oversized_body_is_refused(site):
    response = site.http.post("/api/groups/default/pause", content=b"x" * 65_537)
    assert (response.status_code, response.json()) == (
        413,
        {"error": "the body is over 65536 bytes"},
    )
    assert site.scheduler.groups() == []


def test_a_client_that_stops_reading_holds_up_neither_runs_nor_shutdown(site):
    with stalled_reader(site):
        site.run(succeed, "after")
        assert site.json("/healthz") == {"ok": True}
        began = time.monotonic()
        site.scheduler.stop()
        assert time.monotonic() - began < 4  # the tree would give a plug-in longer


def test_a_client_that_stops_reading_loses_its_place(monkeypatch):
    monkeypatch.setattr(_server, "WRITE_TIMEOUT", 0.2)
    monkeypatch.setattr(_server, "MAX_CONNECTIONS", 1)
    with open_site() as site, stalled_reader(site):
        while True:
            with contextlib.suppress(httpx.TransportError):
                assert site.json("/healthz") == {"ok": True}
                break


def test_connections_past_the_limit_are_closed(monkeypatch):
    monkeypatch.setattr(_server, "MAX_CONNECTIONS", 1)
    with open_site() as site, site.stream(), pytest.raises(httpx.TransportError):
        site.http.get("/healthz")


def test_a_port_in_use_is_a_clear_error(site):
    port = httpx.URL(site.url).port
    with pytest.raises(ActorsError, match=f"port {port} is already in use"), open_site(port=port):
        pass


@pytest.mark.real_time
async def test_a_dashboard_that_crashes_comes_back_on_its_port():
    dashboard = Dashboard(port=0)
    async with (
        open_scheduler(plugins=[dashboard]) as scheduler,
        httpx.AsyncClient(base_url=dashboard.url, trust_env=False) as http,
    ):
        http.headers["Authorization"] = f"Bearer {dashboard.token}"
        await actors.testing.crash(scheduler, "Dashboard")
        tree = None
        while tree is None:
            with contextlib.suppress(httpx.TransportError):
                tree = (await http.get("/api/tree")).json()
    [plugins] = (actor for actor in tree["children"] if actor["name"] == "plugins")
    assert [(each["name"], each["restarts"]) for each in plugins["children"]] == [("Dashboard", 1)]


async def test_an_error_leaves_the_block_of_open_app_as_itself():
    async with open_scheduler() as scheduler:
        with pytest.raises(KeyError):
            async with open_app(scheduler):
                raise KeyError


def test_the_demo_serves_the_dashboard():
    with running("demo", "--web", "--port", 0) as demo:
        url, token = demo.wait_for("The dashboard is at").split()[-1].split("#token=")
        with client(url, headers={"Authorization": f"Bearer {token}"}) as http:
            assert http.get("/api/tasks/Backup").json()["status"] == "waiting"
        demo.process.send_signal(signal.SIGINT)
        demo.wait_for("Stopping")
        demo.process.send_signal(signal.SIGINT)
        demo.finish()
