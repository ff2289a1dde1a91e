"""Editing, adding and running tasks through the routes, and what they tell of trouble."""

import logging
import threading
import unicodedata
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

import actors
from actors import After, Command, Cron, DailyAt, Every, Group, Limit, Once, OnDemand, TaskSpec
from tests.web import jobs
from tests.web.site import client, open_site

release = threading.Event()
in_memory = pytest.mark.parametrize("store", ["memory"], indirect=True)


def report(region="north"): ...


def hang():
    release.wait(30)


async def fail_then_snooze(ctx):
    if ctx.attempt == 1:
        raise RuntimeError("the cause")
    raise actors.Snooze("1h")


@pytest.fixture
def site(store):
    retry = actors.Retry(1, on=OSError)
    tasks = [TaskSpec(report, DailyAt("02:00", "Europe/Berlin"), retry=retry)]
    groups = [Group("pair", strategy="one_for_all", max_restarts=0)]
    release.clear()
    options = {"store": store, "tasks": tasks, "groups": groups}
    with open_site(editable=True, token="admin", read_token="reader", **options) as site:
        yield site
        release.set()


def post(site, path, **body):
    response = site.http.post(path, json=body)
    assert response.is_success, response.text
    return response.json()


def ids(site, **filters):
    return [task["id"] for task in site.json("/api/tasks", **filters)["items"]]


def test_an_edit_is_previewed_logged_told_from_the_declaration_and_reset(site, caplog):
    caplog.set_level(logging.INFO, "actors.web")
    preview = post(site, "/api/schedule-preview", id="report", cron="0 3 * * *")
    edits = {"cron": "0 3 * * *", "retry": {"retries": 4}, "data": {"region": "south"}}
    assert site.http.patch("/api/tasks/report", json=edits).status_code == 200
    task = site.json("/api/tasks/report")
    assert {name: task[name] for name in preview} == preview
    assert task["schedule_keys"] == {"cron": "0 3 * * *", "tz": "Europe/Berlin"}
    assert (task["retry"]["retries"], task["retry"]["on"]) == (4, ["OSError"])
    assert task["declared"]["schedule"] == "every day at 02:00 (Europe/Berlin)"
    assert "edit cron, retry, data of 'report', from 127.0.0.1, with the token" in caplog.messages
    post(site, "/api/tasks/report/reset")
    task = site.json("/api/tasks/report")
    assert (task["declared"], task["data"]) == ({}, {})
    assert site.http.patch("/api/tasks/report", json=task["schedule_keys"]).status_code == 200
    assert site.scheduler.get("report").edited == ()


@in_memory
def test_a_schedule_of_like_parts_can_be_edited_again(site):
    keys = {"daily_at": ["02:00", "14:00"], "tz": "Asia/Tokyo", "on_mail": True}
    assert site.http.patch("/api/tasks/report", json=keys).status_code == 200
    assert site.json("/api/tasks/report")["schedule_keys"] == keys
    for unlike in [Cron("0 1 * * *", "Asia/Tokyo"), Every("7h")]:
        site.scheduler.edit("report", Cron("0 2 * * *", "UTC") | unlike)
        assert site.json("/api/tasks/report")["schedule_keys"] is None


@in_memory
def test_bad_bodies_and_names_of_code_are_refused(site):
    before = site.scheduler.tasks()
    for keys, cause in [
        ({"task": "os:getcwd"}, "task: no route names code"),
        ({"on_give_up": None}, "on_give_up: no route"),
        ({"retry": {"retries": 1, "on": "OSError"}}, "retry.on: no route"),
        ({"priorty": 1}, "Did you mean 'priority'"),
        ({"cron": 5}, "cron: "),
        ({"data": {"colour": "red"}}, "no such parameter"),
    ]:
        for response in (
            site.http.patch("/api/tasks/report", json=keys),
            site.http.post("/api/tasks", json={"id": "new", "like": "report", **keys}),
        ):
            assert (response.status_code, cause in response.text) == (400, True), response.text
    for request in [
        {"json": {"when": 1}},
        {"params": {"when": 1}},
        {"json": []},
        {"json": {"data": 1}},
        {"content": "{"},
    ]:
        assert site.http.post("/api/tasks/report/run-now", **request).status_code == 400
    assert site.scheduler.tasks() == before


def test_a_new_task_runs_the_command_of_another_whose_env_is_not_shown(site):
    command = Command('test "$KEY" = "$(printf hunt%s er2)" && echo fine', env={"KEY": "hunter2"})
    site.scheduler.add(command, OnDemand(), id="first")
    new = {"id": "second", "like": "first", "once": True}
    assert site.http.post("/api/tasks", json=new).status_code == 201
    site.wait_for("second", "succeeded")
    assert site.json("/api/tasks/second/output") == {"output": "fine\n"}
    assert site.http.post("/api/tasks", json=new).status_code == 409
    assert "hunter2" not in site.http.get("/api/tasks/second").text
    assert ids(site, search="\tECHO fine") == ["first", "second"]


@in_memory
def test_a_reader_only_looks(site):
    with client(site.url, headers={"Authorization": "Bearer reader"}) as reader:
        assert reader.get("/api/status").json()["role"] == "read"
        assert reader.post("/api/tasks/report/pause").status_code == 403
        assert reader.patch("/api/tasks/report", json={"priority": 1}).status_code == 403


def test_editing_has_to_be_turned_on():
    with open_site(tasks=[TaskSpec(report, Every("1h"))]) as site:
        for response in (
            site.http.patch("/api/tasks/report", json={"priority": 1}),
            site.http.post("/api/tasks", json={"id": "new", "like": "report"}),
            site.http.post("/api/tasks/report/reset"),
            site.http.post("/api/tasks/report/backfill"),
            site.http.post("/api/tasks/report/run-now", json={"data": {}}),
        ):
            assert (response.status_code, "--editable" in response.text) == (403, True)
        assert post(site, "/api/tasks/report/run-now")["key"]


def test_run_now_retries_and_the_cause_outlasts_a_snooze(site):
    site.run(fail_then_snooze, "flaky", retry=actors.Retry(3, "5m"))
    assert post(site, "/api/tasks/flaky/run-now")["retried"]
    site.wait_for("flaky", "snoozed")
    error = site.json("/api/tasks/flaky")["last_error"]
    assert (error["error"], error["since"]) == ("RuntimeError: the cause", error["at"])
    assert post(site, "/api/retry-now?search=report")["retried"] == 0
    assert post(site, "/api/retry-now?search=flaky")["retried"] == 1


def test_failures_are_found_counted_retried_and_cancelled_together(site):
    for name in "ab":
        site.scheduler.add(jobs.fail, Once(), id=name)
        site.wait_for(name, "gave_up")
    [group] = site.json("/api/errors")["items"]
    assert (group["count"], group["example"]) == (2, "b")
    query = f"task={group['task']}&error={group['error']}"
    assert site.json("/api/stats", error=group["error"])["tasks"]["failed"] == 2
    assert ids(site, error="100%") == []
    [job] = site.json("/api/tasks/a/jobs")["items"]
    assert len(site.json("/api/runs", task_id="a", key=job["key"])["items"]) == 1
    for vague in ("", f"task={group['task']}&error="):
        assert site.http.post(f"/api/cancel-all?{vague}").status_code == 400
    with client(site.url, headers={"Authorization": "Bearer reader"}) as reader:
        assert reader.post(f"/api/cancel-all?{query}").status_code == 403
    assert post(site, f"/api/retry-all?{query}&dry_run=true") == {"count": 2}
    assert post(site, f"/api/retry-all?{query}")["retried"] == 2
    assert post(site, f"/api/cancel-all?{query}")["cancelled"] == 2
    assert ids(site) == ["report"]


BERLIN = ZoneInfo("Europe/Berlin")
ONE, TWO = ({"url": f"pg://u:{n}@h", "price": Decimal(n)} for n in "12")
MASKED = "pg://u:***@h"


@pytest.mark.parametrize(
    ("old", "sent", "new"),
    [
        ([ONE, TWO], [{"url": MASKED, "price": "2"}], [TWO]),
        ([ONE], [{"url": MASKED, "price": "3"}], [ONE | {"price": Decimal(3)}]),
        ([ONE, TWO], [{"url": MASKED, "price": "3"}], "hidden password"),
        ([ONE["url"], TWO["url"]], [MASKED], "several ways"),
        (ONE, {"address": MASKED}, "hidden password"),
        ((Decimal(1), Decimal(2)), ["2", 3, "4"], (Decimal(2), Decimal(3), Decimal(4))),
        (1.0, 2, 2.0),
        (1, True, True),
        (
            datetime(2030, 1, 1, tzinfo=BERLIN),
            "2030-07-01T00:00+01:00",
            datetime(2030, 7, 1, tzinfo=BERLIN),
        ),
        (datetime(2030, 1, 1, tzinfo=UTC), "2030-02-01", datetime(2030, 2, 1, tzinfo=UTC)),
        (Decimal(1), "much", "cannot be read"),
    ],
)
@in_memory
def test_an_edited_value_keeps_its_type_or_is_refused(site, old, sent, new):
    site.scheduler.add(jobs.succeed, OnDemand(), id="a", data={"value": old, "other": ONE})
    data = site.json("/api/tasks/a")["data"] | {"value": sent}
    response = site.http.patch("/api/tasks/a", json={"data": data})
    if isinstance(new, str):
        assert (response.status_code, new in response.text) == (400, True)
    expected = {"value": old if isinstance(new, str) else new, "other": ONE}
    assert repr(site.scheduler.get("a").data) == repr(expected)


@in_memory
def test_waiting_letters_are_listed_and_dropped(site):
    site.scheduler.post("report", {"urgent": True})
    [letter] = site.json("/api/tasks/report/mail")["items"]
    assert letter["message"] == {"urgent": True}
    assert post(site, "/api/tasks/report/clear-mail", number=letter["number"])["dropped"] == 1


@pytest.mark.parametrize("store", ["memory", "postgres"], indirect=True)
def test_a_running_task_is_paused_skipped_limited_and_asked_to_stop(site):
    site.start(hang, "hung", limit=Limit("db", concurrency=1))
    answer = post(site, "/api/tasks/hung/run-now")
    assert (answer["key"], "running already" in answer["note"]) == (None, True)
    assert [r["outcome"] for r in site.json("/api/runs", dropped="true")["items"]] == ["skipped"]
    (use,) = site.json("/api/limits")["items"]
    assert (use["name"], use["running"], use["concurrency"]) == ("db", 1, 1)
    post(site, "/api/tasks/hung/pause")
    assert ids(site, status="paused") == ["hung"]
    assert site.http.post("/api/tasks/hung/interrupt", json={"run": "earlier"}).status_code == 409
    task = site.json("/api/tasks/hung")
    assert (task["paused"], task["stopping"]) == (True, False)
    assert post(site, "/api/tasks/hung/interrupt", run=task["run"])["stopped"] is False
    assert site.json("/api/tasks/hung")["stopping"]


def test_what_needs_attention(site):
    site.scheduler.add(report, OnDemand(), id="late", overdue_after=0.001)
    site.scheduler.add(report, Every("1h"), id="sibling", group="pair")
    site.run(jobs.fail, "culprit", group="pair")
    overview = site.json("/api/overview")
    assert overview["attention"] == 3
    blamed = {task["id"]: task["suspended_by"] for task in overview["trouble"]}
    assert blamed == {"culprit": None, "sibling": "culprit", "late": None}
    assert site.json("/api/tasks", attention="true", limit=2)["next"] == "late"
    assert ids(site, attention="true", cursor="late") == ["sibling"]
    assert ids(site, overdue="true") == ["late"]
    groups = {each["name"]: each["suspended"] for each in site.json("/api/groups")["items"]}
    assert groups == {"default": 0, "pair": 2}


def test_a_pipeline_and_its_runs_by_date(site):
    site.scheduler.add(report, Cron("0 2 * * *", "UTC"), id="extract")
    site.scheduler.add(jobs.fail, After("extract"), id="load")
    site.scheduler.add(report, After("load"), id="mail")
    day = {"start": "2020-05-01T00:00Z", "end": "2020-05-02T00:00Z"}
    assert len(post(site, "/api/tasks/extract/backfill", **day)["keys"]) == 1
    site.wait_for("load", "gave_up")

    def steps(**span):
        found = site.json("/api/tasks/load/pipeline", **span)["steps"]
        return [(step["id"], step["after"], step["state"]) for step in found]

    assert steps(since=day["start"], until=day["end"]) == [
        ("extract", [], "succeeded"),
        ("load", ["extract"], "failed"),
        ("mail", ["load"], "skipped"),
    ]
    assert {state for *_, state in steps(until=day["start"])} == {None}
    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    (run,) = site.json("/api/runs", task_id="load", until=soon)["items"]
    assert run["late"] > 0
    assert site.json("/api/runs", task_id="load", until=day["end"])["items"] == []


def test_every_group_is_listed_and_accents_are_found(store):
    with open_site(store=store) as site:
        site.scheduler.add_many(TaskSpec(report, Once(after="1h")) for _ in range(10))
        decomposed = unicodedata.normalize("NFD", "résumé")
        site.scheduler.add(report, Once(after="2h"), id=decomposed, group="later")
        assert [each["name"] for each in site.json("/api/groups")["items"]] == ["default", "later"]
        assert site.http.post("/api/groups/latter/pause").status_code == 404
        assert ids(site, search="RÉSUMÉ") == ids(site, search=decomposed) == [decomposed]


def test_the_tree_has_restarts_first(site):
    site.scheduler.add_many(TaskSpec(report, Every("1m"), id=f"{n}") for n in range(60))
    site.run(jobs.fail, "crashing")
    groups = next(each for each in site.json("/api/tree")["children"] if each["name"] == "groups")
    group = next(each for each in groups["children"] if each["name"] == "default")
    assert [group["children"][0][name] for name in ("restarts", "name")] == [1, "crashing"]
