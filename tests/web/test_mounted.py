"""The dashboard inside FastAPI under uvicorn, beside the real service or with its own scheduler."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import anyio
import httpx
import pytest

import actors
from actors.web import create_app
from tests.web import jobs
from tests.web.site import PATIENCE, client

APP = """
from actors.web import create_app
from fastapi import FastAPI

app = FastAPI()
role = lambda request: request.cookies.get("role")
app.mount("/admin/jobs", create_app("sqlite:///jobs.db", authorize=role, editable=True))
"""

TASK = """
import actors

@actors.task(schedule=actors.OnDemand())
def job():
    raise ValueError("old")
"""


@contextlib.contextmanager
def running(folder, *arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_mounted_in_fastapi_with_no_scheduler(tmp_path):
    (tmp_path / "shop.py").write_text(APP)
    (tmp_path / "actors.toml").write_text('store = "sqlite:///jobs.db"\nlease = 2\nnode = "one"')
    (tmp_path / "schedules").mkdir()
    (file := tmp_path / "schedules" / "schedule_job.py").write_text(TASK)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}/admin/jobs"
        server = running(tmp_path, "uvicorn", "shop:app", "--fd", str(fd), pass_fds=[fd])
        server = stack.enter_context(server)
        service = stack.enter_context(running(tmp_path, "actors", "run"))
        http = stack.enter_context(client(url, cookies={"role": "admin"}))
        (task,) = eventually(lambda: http.get("/api/tasks").json()["items"])
        path = f"/api/tasks/{task['id']}"

        for page in ("/", "/healthz", "/metrics", "/api/overview", "/api/groups", "/api/limits"):
            assert http.get(page).status_code == 200
        assert http.patch(path, json={"priority": 3}).status_code == 200
        assert http.post(f"{path}/pause", headers={"Origin": "http://a.test"}).status_code == 403
        with client(url) as stranger, client(url, cookies={"role": "read"}) as reader:
            assert stranger.get(path).status_code == 403
            assert reader.get(path).json()["priority"] == 3
            assert reader.post(f"{path}/pause").status_code == 403

        file.write_text(TASK.replace("import actors", "import absent").replace("old", "new"))
        (problem,) = eventually(lambda: http.get("/api/status").json()["problems"])
        assert (problem["node"], "absent" in problem["text"]) == ("one", True)
        events = stack.enter_context(http.stream("GET", "/api/events")).iter_lines()
        http.post(f"{path}/run-now")
        ending = next(json.loads(line[5:]) for line in events if line.startswith("data:"))
        assert ending["kind"] == "failed"
        assert 'raise ValueError("old")' in http.get(path).json()["last_error"]["traceback"]

        service.kill()
        store = f"sqlite:///{tmp_path}/jobs.db"
        with actors.background(store=store, node="two", lease=2, standby=True) as survivor:
            eventually(lambda: "dead" in [node.state for node in survivor.nodes()])
            nodes = http.get("/api/nodes?dead=true").json()["items"]
        assert {node["name"]: node["state"] for node in nodes} == {"two": "alive", "one": "dead"}
        assert http.get("/api/status").json()["problems"] == []

        os.kill(server.pid, signal.SIGTERM)  # the stream of events is still open
        server.wait(PATIENCE)


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_scheduler_is_a_source_on_either_loop(loop):
    async def authorize(request):
        return "read"

    async def main():
        async with actors.open_scheduler() as scheduler:
            transport = httpx.ASGITransport(create_app(scheduler, "secret", authorize))
            async with httpx.AsyncClient(transport=transport, base_url="http://shop") as http:
                await scheduler.add(jobs.fail, actors.OnDemand(), id="job")
                assert (await http.post("/api/tasks/job/run-now")).status_code == 403
                http.headers["Authorization"] = "Bearer secret"
                key = (await http.post("/api/tasks/job/run-now")).json()["key"]
                await scheduler.wait("job", key)
                for page in ("tree", "status", "overview", "groups", "nodes"):
                    assert (await http.get(f"/api/{page}")).status_code == 200
                return (await http.get("/metrics")).text

    assert 'actors_runs_total{group="default",outcome="failed"} 1' in anyio.run(main, backend=loop)


def test_it_is_not_made_without_a_way_to_keep_people_out():
    with pytest.raises(ValueError, match=r"token=\.\.\. or authorize="):
        create_app("sqlite:///jobs.db")
