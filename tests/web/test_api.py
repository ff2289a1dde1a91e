from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from actors import (
    After,
    Command,
    DailyAt,
    Every,
    Group,
    Limit,
    Once,
    OnDemand,
    OnMail,
    Retry,
    TaskSpec,
)
from tests.web.jobs import fail, hang, succeed
from tests.web.site import AWKWARD_IDS, open_site, path_of


def ids(items):
    return [item["id"] for item in items]


def test_a_task_has_its_options_data_and_next_times(store):
    with open_site(store=store) as site:
        data = {"price": Decimal("1.50"), "sizes": (1, 2)}
        schedule = DailyAt("02:30", "UTC")
        site.scheduler.add(succeed, schedule, id="a", data=data, timeout="90s", retry=Retry(2))
        task = site.json("/api/tasks/a")
    assert task["schedule"] == str(schedule)
    assert (task["status"], task["timeout"], task["retry"]["retries"]) == ("waiting", 90, 2)
    assert task["data"] == {"price": "1.50", "sizes": [1, 2]}
    first, second, *_ = map(datetime.fromisoformat, task["next_times"])
    assert first == datetime.fromisoformat(task["next_run"]) == second - timedelta(days=1)


def test_tasks_with_limits_or_without_times_are_shown(store):
    with open_site(store=store) as site:
        site.scheduler.add(fail, OnMail(), id="a", limit=Limit("api", rate="1/h"))
        site.scheduler.add(succeed, After("a"), id="b")
        site.scheduler.wait("a", site.scheduler.run_now("a"))
        first, second = site.json("/api/tasks")["items"]
        assert site.json("/api/tasks/b")["next_times"] == []
        assert site.json("/api/overview")
    assert (first["schedule"], first["limit"][0]["rate"]) == ("on mail", "1/h")
    assert (second["schedule"], second["waiting_for"]) == ("after 'a'", "'a'")


def test_any_data_in_memory_is_shown(site):
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    data = {"nan": float("nan"), "odd": Unprintable(), "loop": loop, "long": list(range(9999))}
    site.scheduler.add(succeed, OnDemand(), id="a", data=data)
    shown = site.json("/api/tasks/a")["data"]
    assert (shown["nan"], shown["odd"], shown["loop"]) == ("nan", "<Unprintable>", ["[...]"])
    assert shown["long"][-1] == "[...]"


def test_the_list_pages_to_its_end(store):
    with open_site(store=store) as site:
        site.scheduler.add_many(TaskSpec(succeed, OnDemand(), id=id) for id in "abc")
        first = site.json("/api/tasks", limit=2)
        second = site.json("/api/tasks", limit=2, cursor=first["next"])
    assert (ids(first["items"]), ids(second["items"]), second["next"]) == (["a", "b"], ["c"], None)


def test_the_list_is_filtered(site):
    site.run(fail, "broken")
    site.scheduler.add(succeed, Every("1h"), id="held", enabled=False)
    site.scheduler.add(succeed, Every("1h"), id="mailer", group="mail")
    for filters, expected in [
        ({"failing": "true"}, ["broken"]),
        ({"status": "paused"}, ["held"]),
        ({"group": "mail"}, ["mailer"]),
        ({"search": "ROK"}, ["broken"]),
        ({"search": ""}, ["broken", "held", "mailer"]),
    ]:
        assert ids(site.json("/api/tasks", **filters)["items"]) == expected


def test_the_list_follows_a_task_s_last_outcomes(site):
    site.run(fail, "a")
    assert site.json("/api/tasks")["items"][0]["outcomes"] == ["failed"]
    site.scheduler.add(succeed, Once(), id="a")
    site.wait_for("a", "succeeded")
    assert site.json("/api/tasks")["items"][0]["outcomes"] == ["succeeded", "failed"]


def test_runs_have_their_traceback_and_output(site):
    site.run(fail, "broken")
    site.run(Command("echo hello"), "greet")
    first = site.json("/api/runs", limit=1)
    [failure] = site.json("/api/runs", cursor=first["next"])["items"]
    assert first["items"][0]["output"].strip() == "hello"
    assert "raise RuntimeError(message)" in failure["traceback"]
    assert site.json("/api/runs", outcome="failed")["items"] == [failure]
    assert site.json("/api/runs", task_id="broken")["items"] == [failure]


def test_a_task_is_steered(site):
    def after(action):
        answer = site.http.post(f"/api/tasks/a/{action}").json()
        assert answer.pop("key") if action == "run-now" else "key" not in answer
        assert answer == {"ok": True}
        return site.scheduler.get("a").status

    site.scheduler.add(hang, Every("1h"), id="a")
    assert (after("pause"), after("resume")) == ("paused", "waiting")
    after("run-now")
    site.wait_for("a", "started")
    after("interrupt")
    site.wait_for("a", "cancelled")
    assert site.http.delete("/api/tasks/a").status_code == 200
    assert site.scheduler.tasks() == []


def test_a_group_is_paused_and_resumed(site):
    site.scheduler.add(succeed, Every("1h"), id="a", group="eu/west")
    site.http.post("/api/groups/eu%2Fwest/pause")
    assert site.scheduler.get("a").status == "paused"
    assert [group["paused"] for group in site.json("/api/groups")["items"]] == [True]
    site.http.post("/api/groups/eu%2Fwest/resume")
    assert site.scheduler.get("a").status == "waiting"


def test_a_declared_task_is_not_removed():
    with open_site(tasks=[TaskSpec(succeed, Every("1h"), id="a")]) as site:
        response = site.http.delete("/api/tasks/a")
        assert len(site.scheduler.tasks()) == 1
    assert response.status_code == 409
    assert "pause it instead" in response.json()["error"]


def test_any_id_can_be_named(site):
    site.scheduler.add_many(TaskSpec(succeed, Every("1h"), id=id) for id in ["a", *AWKWARD_IDS])
    for id in AWKWARD_IDS:
        assert site.json("/api/tasks/-", name=id)["id"] == id
        if id != "..":  # which every client takes out of a path
            site.http.post(f"{path_of(id)}/pause")
            task = site.json(path_of(id))
            assert (task["id"], task["status"]) == (id, "paused")
    assert site.scheduler.get("a").status == "waiting"


def test_the_overview_has_what_fails_runs_and_comes():
    with open_site(groups=[Group("strict", max_restarts=0)]) as site:
        site.run(fail, "broken")
        site.run(fail, "stopped", group="strict")
        site.start(hang, "busy")
        site.scheduler.add(succeed, Once(after="10m"), id="soon")
        overview = site.json("/api/overview", range="1h")
    assert ids(overview["trouble"]) == ["stopped"]
    [group] = overview["errors"]
    assert (group["count"], group["message"]) == (2, "RuntimeError: out of paper")
    assert (ids(overview["running"]), overview["next"][0]["id"]) == (["busy"], "soon")
    assert sum(span["runs"]["failed"] for span in overview["activity"]["spans"]) == 2
    lanes = {lane["id"]: lane for lane in overview["timeline"]["lanes"]}
    assert [run["outcome"] for run in lanes["broken"]["runs"]] == ["failed"]
    assert datetime.fromisoformat(lanes["busy"]["running_since"]) < datetime.now(UTC)
    assert len(lanes["soon"]["coming"]) == 1


def test_the_overview_shows_a_change_at_once(site):
    site.scheduler.add(succeed, Every("1h"), id="a")
    for _ in range(2):  # from the second on, an answer is kept for a while
        assert site.json("/api/overview")["counts"]["paused"] == 0
    site.http.post("/api/tasks/a/pause")
    assert site.json("/api/overview")["counts"]["paused"] == 1


def test_a_crowded_timeline_fills_each_lane_from_the_task_s_own_history(site):
    site.run(succeed, "early")
    site.json("/api/overview")
    site.scheduler.add_many(TaskSpec(succeed, Once(), id=f"crowd-{n:03}") for n in range(200))
    site.wait_for("crowd-199", "succeeded")
    site.http.post("/api/tasks/early/pause")  # so that the overview is read afresh
    timeline = site.json("/api/overview")["timeline"]
    assert (len(timeline["lanes"]), timeline["more"]) == (10, True)
    assert [len(lane["runs"]) for lane in timeline["lanes"] if lane["id"] == "early"] == [1]


@pytest.mark.parametrize(
    ("request_line", "status", "cause"),
    [
        ("GET /api/tasks/nope", 404, "'nope'"),
        ("DELETE /api/tasks/nope", 404, "'nope'"),
        ("POST /api/tasks/nope/pause", 404, "'nope'"),
        ("GET /api/runs?task_id=nope", 404, "'nope'"),
        ("POST /api/tasks/a/explode", 404, "pause, resume, run-now, interrupt"),
        ("GET /api/nothing", 404, "GET /api/nothing"),
        ("GET /static/%2E%2E/_app.py", 404, "no file"),
        ("GET /api/tasks/a/pause", 405, "POST"),
        ("PUT /api/tasks", 405, "PUT /api/tasks"),
        ("PUT /api/tasks/b", 405, "PUT /api/tasks/b"),
        ("GET /api/tasks?limit=0", 400, "limit"),
        ("GET /api/tasks?limit=1001", 400, "1 to 1000"),
        ("GET /api/tasks?limit=ten", 400, "'ten'"),
        ("GET /api/tasks?status=sleepy", 400, "'sleepy'"),
        ("GET /api/tasks?failing=yes", 400, "true or false"),
        ("GET /api/tasks?staus=paused", 400, "'staus'"),
        ("GET /api/tasks?search=%00", 400, "search"),
        ("GET /api/tasks/%00", 400, "id"),
        ("GET /api/runs?cursor=x", 400, "cursor"),
        ("GET /api/runs?since=yesterday", 400, "'yesterday'"),
        ("GET /api/overview?range=1y", 400, "'1y'"),
    ],
)
def test_a_bad_request_is_told_why(site, request_line, status, cause):
    site.scheduler.add(succeed, Every("1h"), id="a")
    response = site.http.request(*request_line.split())
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert [(task.id, task.status) for task in site.scheduler.tasks()] == [("a", "waiting")]
