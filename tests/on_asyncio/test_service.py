"""`actors run` with its tasks on asyncio."""

import re

import httpx
import pytest

from tests.service.helpers import AT_ONCE, HOURLY, task

A = "schedules/schedule_a.py"


def for_asyncio(label, schedule=AT_ONCE):
    body = f"import asyncio; await asyncio.sleep(0.001); print({label!r}, 'on asyncio')"
    return task("A", body, schedule)


@pytest.mark.parametrize(
    ("arguments", "config", "variables"),
    [
        (["--loop", "asyncio"], "", {}),
        ([], 'loop = "asyncio"', {}),
        ([], "", {"ACTORS_LOOP": "asyncio"}),
        (["--loop", "AsyncIO"], 'loop = "trio"', {}),
    ],
    ids=["flag", "file", "variable", "flag over file"],
)
def test_the_loop_is_chosen_like_any_setting(site, arguments, config, variables):
    site.write("actors.toml", f"# The settings.\n{config}")
    site.write(A, for_asyncio("ran"))
    assert "ran on asyncio" in site.actors("run", "--once", *arguments, **variables)


def test_an_unknown_loop_is_refused_with_the_choices(site):
    site.write(A, for_asyncio("ran"))
    assert "asyncio" in site.actors("run", "--loop", "uvloop", status=2)
    site.write("actors.toml", 'loop = "uvloop"')
    for command in ("check", "run"):
        assert re.search(
            "loop.*asyncio.*uvloop|loop.*uvloop.*asyncio", site.actors(command, status=1)
        )


def test_a_changed_file_is_reloaded(site):
    site.write("actors.toml", 'loop = "asyncio"')
    site.write(A, for_asyncio("old", 'Every("0.1s")'))
    service = site.start()
    service.wait_for("old on asyncio")
    site.write(A, for_asyncio("new", 'Every("0.1s")'))
    service.wait_for("new on asyncio")
    (site.path / A).unlink()
    service.wait_for("A retired")
    assert "failed" not in service.stop()


def test_the_dashboard_is_served_and_steers(site):
    site.write(A, for_asyncio("asked for", HOURLY))
    service = site.start(
        "--loop", "asyncio", "--web", "127.0.0.1:0", ACTORS_TOKEN="long-enough-secret"
    )
    [url] = re.findall(r"http://127.0.0.1:\d+", service.wait_for("http://"))
    service.wait_for("ready")
    headers = {"Authorization": "Bearer long-enough-secret"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False) as client:
        assert [each["id"] for each in client.get("/api/tasks").json()["items"]] == ["A"]
        with client.stream("GET", "/api/events") as events:
            lines = events.iter_lines()
            client.post("/api/tasks/A/run-now").raise_for_status()
            assert any("succeeded" in line for line in lines)
            assert "asked for on asyncio" in service.stop()  # an open stream does not hold it up
