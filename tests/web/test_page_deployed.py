"""The page in Chromium, beside other nodes, behind a proxy, and while things around it fail."""

import contextlib
import json
import os
import pty
import re
import subprocess
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

import actors
from actors import Command, Cron, Once, OnDemand
from actors.web import create_app
from tests.cluster.harness import Cluster
from tests.conftest import new_store
from tests.programs import running
from tests.service import helpers as service
from tests.web.browsing import button, field, region, title, toast, under_uvicorn, visit
from tests.web.jobs import succeed
from tests.web.site import client, open_site


@pytest.fixture
def cluster(request, tmp_path):
    url = new_store(getattr(request, "param", "postgres"), request)
    with contextlib.closing(Cluster(url, tmp_path)) as cluster:
        yield cluster


@pytest.mark.parametrize("cluster", ["sqlite", "postgres"], indirect=True)
def test_a_killed_node_is_listed_as_dead_and_its_run_needs_attention(page, cluster):
    options = json.dumps({"node": "doomed", "store": cluster.url, "lease": 2})
    doomed = cluster.program("doomed", "node", cluster.folder, options).up()
    cluster.client.add("tests.cluster.jobs:hold", Once(), id="cut-off", rerun=False)
    cluster.reaches("cut-off", "running")
    with open_site(store=cluster.url, node="survivor", lease=2) as site:
        visit(page, site, "nodes")
        expect(page.get_by_role("row", name="doomed")).to_contain_text("alive")
        doomed.kill()
        cluster.reaches("cut-off", "failed")
        page.reload()
        expect(page.get_by_role("row", name="doomed")).to_contain_text("dead")
        expect(page.get_by_role("row", name="survivor")).to_contain_text("alive")
        visit(page, site, "overview")
        expect(region(page, "Needs attention")).to_contain_text("cut-off")


def test_a_run_on_another_node_is_watched_and_interrupted(page, cluster):
    with open_site(store=cluster.url, standby=True) as site:
        there = cluster.thread("there")
        there.add(Command("echo from afar; exec sleep 60"), Once(), id="far")
        visit(page, site, "task?id=far")
        expect(title(page)).to_contain_text("on there")
        expect(page.get_by_role("group", name="Live output")).to_have_text("from afar")
        button(page, "Interrupt far").click()
        button(page, "Interrupt").click()
        expect(page.get_by_role("button", name="cancelled")).to_be_visible()
        assert there.load().in_use == 0


def test_the_page_outlasts_an_outage_of_the_store(page, cluster, caplog):
    proxy = cluster.proxy()
    cluster.client.add(succeed, OnDemand(), id="before")
    with open_site(store=cluster.url_via(proxy)) as site:
        visit(page, site, "tasks")
        expect(page.get_by_role("link", name="before")).to_be_visible()
        proxy.cut()
        expect(page.get_by_role("alert")).to_contain_text("unhealthy")
        expect(page.get_by_role("link", name="before")).to_be_visible()
        cluster.client.add(succeed, OnDemand(), id="meanwhile")
        proxy.mend()
        expect(page.get_by_role("link", name="meanwhile")).to_be_visible()
        expect(page.locator("#alarm")).to_be_empty()


def reverse_proxy(prefix, upstream):
    """As nginx does by default, it strips the prefix, rewrites Host, and answers 502 in HTML."""

    async def forward(request):
        client = httpx.AsyncClient(base_url=upstream, trust_env=False, verify=False, timeout=None)
        headers = [pair for pair in request.headers.raw if pair[0] != b"host"]
        path = f"/{request.path_params['path']}?{request.url.query}"
        asked = client.build_request(
            request.method, path, headers=headers, content=await request.body()
        )
        try:
            answer = await client.send(asked, stream=True)
        except httpx.TransportError:
            await client.aclose()
            return Response("<h1>Bad Gateway</h1>", 502)

        async def body():
            async with contextlib.aclosing(client):
                with contextlib.suppress(httpx.TransportError):
                    async for chunk in answer.aiter_raw():
                        yield chunk

        return StreamingResponse(body(), answer.status_code, answer.headers)

    return Starlette(routes=[Route(prefix + "/{path:path}", forward, methods=["GET", "POST"])])


def test_behind_a_proxy_it_reconnects_and_asks_for_a_changed_token(page):
    with contextlib.ExitStack() as first_server:
        upstream = first_server.enter_context(open_site(token="old")).url
        port = httpx.URL(upstream).port
        with under_uvicorn(reverse_proxy("/ops/jobs", upstream)) as url:
            page.goto(f"{url}/ops/jobs/#/tasks")
            page.get_by_label("Token").fill("old")
            page.keyboard.press("Enter")
            expect(page.get_by_text("Live", exact=True)).to_be_visible()
            first_server.close()
            expect(page.get_by_role("alert")).to_contain_text("Connection lost")
            with open_site(token="old", port=port) as site:
                site.scheduler.add(succeed, OnDemand(), id="a/b")
                button(page, "Pause a/b").click()
                expect(button(page, "Resume a/b")).to_be_visible()
                expect(page.locator("#alarm")).to_be_empty()
            with open_site(token="new", port=port):
                expect(page.get_by_label("Token")).to_be_visible()
                page.close()


def test_it_manages_from_inside_fastapi_with_no_scheduler_there(page, tmp_path):
    store = f"sqlite:///{tmp_path / 'tasks.db'}"
    app = FastAPI()
    dashboard = create_app(
        store, authorize=lambda request: request.cookies.get("role"), editable=True
    )
    app.mount("/admin/jobs", dashboard)
    with (
        actors.background(store=store, node="worker", poll=0.1) as worker,
        under_uvicorn(app) as url,
    ):
        worker.add(succeed, Cron("0 2 * * *", "UTC"), id="a")
        page.goto(f"{url}/admin/jobs")
        expect(title(page)).to_have_text("No access")
        page.context.add_cookies([{"name": "role", "value": "admin", "url": url}])
        site = SimpleNamespace(url=f"{url}/admin/jobs")
        for view, text in [
            ("overview", "on all nodes"),
            ("groups", "default"),
            ("nodes", "worker"),
        ]:
            visit(page, site, view)
            expect(page.get_by_role("main")).to_contain_text(text)
        expect(page.get_by_role("link", name="Tree")).to_be_hidden()

        visit(page, site, "task?id=a")
        button(page, "Edit a").click()
        field(page, "Priority").fill("7")
        button(page, "Save").click()
        expect(toast(page)).to_have_text("Saved a")
        assert worker.get("a").priority == 7
        worker.run_now("a")
        expect(page.get_by_role("button", name="succeeded")).to_be_visible()
        page.close()


def test_a_task_file_that_fails_to_import_shows_until_it_is_mended(page, tmp_path):
    good = service.task("Report", "raise ValueError('as it was')", service.HOURLY)
    with contextlib.ExitStack() as exits:
        folder = service.Site(tmp_path, exits)
        folder.write("schedules/schedule_report.py", good)
        line = folder.start("--web", "127.0.0.1:0", "--no-token").wait_for("http://")
        site = SimpleNamespace(url=re.search(r"http://[\d.:]+", line)[0])
        visit(page, site, "task?id=Report")
        folder.write("schedules/schedule_report.py", "import no_such_module\n" + "# new\n" * 9)
        expect(page.get_by_role("alert")).to_contain_text("no_such_module")
        expect(page.get_by_role("alert")).to_contain_text("last good version")
        button(page, "Run now Report").click()
        expect(page.get_by_role("group", name="Traceback")).to_contain_text("raise ValueError")
        folder.write("schedules/schedule_report.py", good)
        expect(page.locator("#alarm")).to_be_empty()


def test_the_link_on_a_terminal_signs_in_with_one_click(page, tmp_path):
    (tmp_path / "actors.toml").write_text('[tasks.backup]\ncommand = "true"\nevery = "1h"')
    ours, theirs = pty.openpty()
    command = [service.ACTORS, "run", "--web", "127.0.0.1:0"]
    with open(ours) as terminal, subprocess.Popen(command, cwd=tmp_path, stderr=theirs) as process:
        try:
            os.close(theirs)
            link = next(line for line in terminal if "#token=" in line).split()[-1]
            page.goto(link.partition("#")[0])
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
            page.goto(link)  # In the same tab, only the hash changes.
            expect(page.get_by_text("Live", exact=True)).to_be_visible()
            expect(page.get_by_role("link", name="backup").first).to_be_visible()
            assert "token" not in page.url
        finally:
            page.close()
            process.kill()


def test_the_demos_link_signs_in_with_one_click(page):
    with running("demo", "--web", "--port", 0) as demo:
        page.goto(demo.wait_for("The dashboard is at").split()[-1])
        expect(page.get_by_role("link", name="Heartbeat").first).to_be_visible()
        page.close()


def test_a_reader_is_told_where_a_mistake_is_but_not_what_it_says(tmp_path):
    with contextlib.ExitStack() as exits:
        folder = service.Site(tmp_path, exits)
        folder.write("tab", "0 3 * * MYSQL_PWD=SECRET mysqldump")
        tokens = {"ACTORS_TOKEN": "admin", "ACTORS_READ_TOKEN": "reader"}
        running_service = folder.start("--crontab=tab", "--web=127.0.0.1:0", **tokens)
        running_service.wait_for("ready")
        with client(re.search(r"http://[\d.:]+", running_service.output)[0]) as http:
            admin, reader = (
                http.get("/api/status", headers={"Authorization": f"Bearer {token}"}).text
                for token in tokens.values()
            )
    assert "SECRET" in admin
    assert "SECRET" not in reader
    assert "tab:1: " in reader
