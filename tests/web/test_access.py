import logging
import stat
from pathlib import Path

import httpx
import pytest

from actors import Command, Every, OnDemand, TaskSpec, open_scheduler
from actors.web import Dashboard, open_app
from tests.web.jobs import fail, succeed
from tests.web.site import client, open_site

READS = ["tasks", "tasks/a", "runs", "nodes", "groups", "tree", "overview", "status", "events"]
PRIVATE = [
    *(f"GET /api/{name}" for name in READS),
    "GET /metrics",
    "POST /api/tasks/a/pause",
    "POST /api/groups/default/pause",
    "DELETE /api/tasks/a",
]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"host": "0.0.0.0", "token": False}, ValueError, "needs a token"),
        ({"host": "", "token": False}, ValueError, "needs a token"),
        ({"host": "localhost.example", "token": False}, ValueError, "needs a token"),
        ({"host": "0.0.0.0", "token": ""}, ValueError, "token must be"),
        ({"token": False, "read_token": "look"}, ValueError, "read_token"),
        ({"token": b"secret"}, TypeError, "token must be"),
        ({"port": 70000}, ValueError, "70000"),
        ({"port": "80"}, TypeError, "'80'"),
        ({"host": None}, TypeError, "host"),
    ],
)
def test_bad_options_are_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        Dashboard(**options)


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Basic secret", b"Bearer \xff"])
def test_nothing_is_told_or_changed_without_the_token(authorization):
    headers = {"Authorization": authorization} if authorization else {}
    with open_site(token="secret") as site, client(site.url, headers=headers) as stranger:
        site.scheduler.add(succeed, Every("1h"), id="a")
        statuses = {line: stranger.request(*line.split()).status_code for line in PRIVATE}
        assert statuses == dict.fromkeys(PRIVATE, 401)
        assert site.json("/api/tasks/a")["status"] == "waiting"
        assert stranger.get("/").status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:80", 200), ("[::1]:80", 200), ("site.example", 403), ("127.0.0.1.example", 403)],
)
def test_without_a_token_the_host_must_be_loopback(site, host, status):
    assert site.http.get("/api/tasks", headers={"Host": host}).status_code == status


def test_with_a_token_any_host_will_do():
    with open_site(token="secret") as site:
        assert site.http.get("/api/tasks", headers={"Host": "site.example"}).status_code == 200


async def test_a_mounted_app_without_a_token_serves_loopback_clients_alone():
    async with open_scheduler() as scheduler, open_app(scheduler, token=False) as app:
        in_process = httpx.ASGITransport(app, client=("192.0.2.1", 1234))
        async with httpx.AsyncClient(transport=in_process) as http:
            assert (await http.get("http://localhost/api/tasks")).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:9", "Host": "localhost:9"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_a_change_must_come_from_the_same_origin(site, headers, status):
    site.scheduler.add(succeed, Every("1h"), id="a")
    assert site.http.post("/api/tasks/a/pause", headers=headers).status_code == status
    assert (site.scheduler.get("a").status == "paused") == (status == 200)


@pytest.mark.parametrize("path", ["/", "/api/tasks", "/nothing"])
def test_every_answer_has_the_content_security_policy(site, path):
    policy = site.http.get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_passwords_in_connection_strings_are_masked(site):
    url = "postgresql://shop:hunter2@db/shop"
    site.scheduler.add(Command(f"pg_dump {url}"), OnDemand(), id="dump")
    with site.stream() as events:
        site.run(fail, "a", data={"message": f"{url} or host=db password=hunter2"})
        shown = [next(events), next(events)]
    shown += map(site.json, ["/api/tasks", "/api/tasks/a", "/api/runs", "/api/overview"])
    assert "hunter2" not in str(shown)
    assert "postgresql://shop:***@db/shop" in str(shown)


async def test_without_a_token_one_is_made_and_kept_in_a_private_file(caplog):
    caplog.set_level(logging.INFO)
    async with open_scheduler() as scheduler, open_app(scheduler) as app:
        file = Path(caplog.messages[-1].partition(" is in ")[2])
        token = file.read_text().strip()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
            assert (await http.get(url := "http://localhost/api/tasks")).status_code == 401
            assert (await http.get(url, headers={"Authorization": f"Bearer {token}"})).is_success
    assert token not in caplog.text
    assert not file.exists()


def test_a_reader_cannot_get_at_the_text_of_a_command():
    command = Command("echo -pSECRET > /dev/null; (", shell="bash")
    tasks = [
        TaskSpec(command, Every("1h", immediately=True), id="failing", on_give_up=command),
        TaskSpec(Command('"$(echo SECRET)"'), Every("1h"), id="edited"),
        TaskSpec(command, Every("1h"), id="described", description="Dumps the shop"),
    ]
    with (
        open_site(token="admin", read_token="reader", tasks=tasks) as site,
        client(site.url, headers={"Authorization": "Bearer reader"}) as reader,
    ):
        site.wait_for("failing", "gave_up")
        site.scheduler.edit("edited", description='Runs "$(echo SECRET)"')
        paths = ["tasks", "runs", "overview", "tree", "tasks/failing/output"]
        paths += [f"tasks/{name}" for name in ("failing", "edited", "described")]
        answers = {path: reader.get(f"/api/{path}").raise_for_status().text for path in paths}
        assert [path for path, text in answers.items() if "SECRET" in text] == []
        assert "Dumps the shop" in answers["tasks/described"]

        def found(http, search, **more):
            page = http.get("/api/tasks", params={"search": search, **more}).json()
            return [each["id"] for each in page["items"]]

        assert found(reader, "psecr") == found(reader, "psecr", attention="true") == []
        assert found(reader, "EDIT") == ["edited"]
        assert "failing" in found(site.http, "psecr")
        assert "SECRET" in site.json("/api/tasks/failing")["description"]
