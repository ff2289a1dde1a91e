"""Tasks that follow others, limits, mail and extra runs, from the file and the command."""

import re

import pytest

from actors import connect
from tests.service.helpers import AT_ONCE, NOW, task

NIGHTLY = """
    poll = 0.05
    [tasks.nightly]
    command = 'echo "$ACTORS_VERSION"; test ! -e broken'
    daily_at = "02:00"
    tz = "Asia/Tokyo"
    [tasks.report]
    command = "true"
    after = "nightly"
"""


def follower(name, *ids):
    return "from actors import After\n" + task(name, schedule=f"After(*{ids})")


def succeeded(site):
    return [run["task_id"] for run in reversed(site.json("history", "--outcome=succeeded"))]


def test_tasks_follow_those_of_other_files_and_a_broken_one_stops_no_other(site):
    site.write("schedules/schedule_a.py", follower("Last", "middle") + follower("Egg", "hen"))
    site.write("schedules/schedule_b.py", follower("Typo", "Frist") + follower("Late", "Typo"))
    site.write("schedules/schedule_c.py", task("First", schedule=AT_ONCE))
    site.write("shop.py", follower("Named", "Last"))
    site.write(
        "actors.toml",
        """
        tasks.named = { task = "shop:Named" }
        tasks.hen = { command = "true", after = ["Egg"] }
        tasks.middle = { command = "true", after = ["First"], within = "1h", always = true }
        """,
    )
    checked = site.actors("check", status=1)
    assert re.search(r"schedule_a.py:\d+: the task 'Egg': .* cycle: .*'Egg' after 'hen'", checked)
    assert re.search(r"actors.toml: the task 'hen': .* cycle", checked)
    assert re.search(r"schedule_b.py:\d+: the task 'Typo': .* Did you mean 'First'\?", checked)
    assert "after 'Typo', which could not be declared" in checked
    assert "after 'First', due within 1 hour, however they end" in checked
    assert "4 tasks, 4 problems" in checked
    site.actors("run", "--once", status=1)
    assert succeeded(site) == ["First", "middle", "Last", "named"]


def test_a_reload_that_makes_a_cycle_keeps_the_pipeline_and_adds_the_rest(site):
    site.write("schedules/schedule_a.py", task("A") + follower("B", "A"))
    service = site.start()
    service.wait_for("B succeeded")
    site.write("schedules/schedule_a.py", follower("A", "B") + follower("B", "A") + task("C"))
    service.wait_for("cycle")
    for _ in range(2):  # the first may be for a time that was set before the reload
        service.wait_for("A started")
    service.wait_for_all("B succeeded", "C succeeded")


def test_show_lists_the_steps_of_a_job_that_waits(site):
    body = "import os; await ctx.step(os.getcwd); await ctx.receive('approval')"
    site.write("schedules/schedule_a.py", task("A", body, AT_ONCE))
    site.actors("run", "--once")
    steps = site.actors("show", "A").partition("Steps:")[2]
    assert [line.split()[0] for line in steps.strip().splitlines()] == ["step", "receive"]
    assert "approval: not finished" in steps


def test_show_tells_of_limits_mail_and_what_was_dropped(site):
    site.write(
        "actors.toml",
        f"""
        defaults.limit = {{ name = "api", rate = "1/h" }}
        tasks.later = {{ command = "true", after = "bad", limit = false }}
        [tasks.digest]
        task = "os:getpid"
        cron = "@yearly"
        on_mail = {{ quiet = "1h" }}
        keep_result = true
        [tasks.bad]
        command = "false"
        priority = 1
        {NOW}
        [tasks.held]
        command = "true"
        data = {{ shop = 7 }}
        limit = [{{ name = "api", rate = "1/h" }}, {{ name = "db", concurrency = 2, per = "shop" }}]
        {NOW}
        """,
    )
    site.actors("run", "--once", status=1)
    with connect(f"sqlite:///{site.path}/actors.db") as client:
        client.post("digest", "hello")
    held = site.actors("show", "held")
    assert re.search("waiting for +the limit 'api'", held)
    assert re.search("limit +db: 2 at once, for each shop", held)
    assert re.search("mail +1 letter waiting.*on mail", site.actors("show", "digest"), re.DOTALL)
    assert re.search("skipped .*: 'bad' was given up", site.actors("show", "later"))
    assert re.search("later .* skipped +'bad'", site.actors("history", "--dropped"))
    assert re.search("later +waiting +after 'bad' +-", site.actors("list"))
    tasks = {each["id"]: each for each in site.json("list")}
    assert tasks["later"]["limit"] == []
    assert tasks["digest"]["keep_result"]
    assert tasks["digest"]["limit"] == [
        {"name": "api", "concurrency": None, "rate": "1/h", "per": None}
    ]


def test_a_node_runs_only_its_groups(site):
    tasks = (task(name, schedule=AT_ONCE, group=name.lower()) for name in "ABC")
    site.write("schedules/schedule_a.py", "".join(tasks))
    site.write("actors.toml", 'except_groups = ["c"]')
    site.actors("run", "--once", "--only-groups", "b, x")
    assert succeeded(site) == ["B"]
    site.actors("run", "--once")
    assert succeeded(site) == ["B", "A"]
    assert "in both" in site.actors("run", "--only-groups=c", status=1)
    assert "needs a name" in site.actors("run", "--only-groups=,", status=2)


def test_run_now_waits_and_retry_now_repairs(site):
    site.write("actors.toml", NIGHTLY)
    service = site.start()
    service.wait_for("ready")
    assert "\n1.10\n" in site.actors("run-now", "nightly", "--data=version=1.10", "--wait")
    assert "nothing to retry" in site.actors("retry-now", "nightly", status=1)
    site.write("broken", "")
    failed = site.actors("run-now", "nightly", "--for=2020-05-05T02:00", "--wait", status=1)
    assert "nightly failed" in failed
    (site.path / "broken").unlink()
    site.actors("retry-now", "nightly")
    for _ in range(2):
        service.wait_for("report succeeded")
    assert site.json("history", "report")[0]["scheduled_for"] == "2020-05-04T17:00:00+00:00"


def test_data_is_json_unless_the_task_has_text_there(site):
    site.write("shop.py", "def show(**data): print(sorted(data.items()))")
    site.write("actors.toml", 'tasks.a = {task = "shop:show", on_demand = true, data = {zip = ""}}')
    site.actors("run", "--once")
    assert "KEY=VALUE" in site.actors("run-now", "a", "--data=n", status=2)
    site.actors("run-now", "a", "--data=n=5", "--data=zip=10115", "--data=q=a=b")
    assert "[('n', 5), ('q', 'a=b'), ('zip', '10115')]" in site.actors("run", "--once")


def test_a_backfill_takes_whole_days_in_the_zone_of_the_schedule(site):
    site.write("actors.toml", NIGHTLY)
    site.actors("run", "--once")
    assert "3 runs of nightly" in site.actors("backfill", "nightly", "2020-05-05", "2020-05-07")
    hour = ["2020-05-05T05:00Z", "2020-05-05T06:00Z"]
    assert "has no time from" in site.actors("backfill", "nightly", *hour, status=1)
    assert "start of its pipeline" in site.actors("backfill", "report", *hour, status=1)
    assert "ISO 8601" in site.actors("backfill", "nightly", "5/5/2020", "today", status=2)
    site.actors("run", "--once")
    days = [run["scheduled_for"][:13] for run in site.json("history", "report")]
    assert days == ["2020-05-06T17", "2020-05-05T17", "2020-05-04T17"]


def test_check_only_warns_of_an_unknown_id_that_the_store_may_have(site):
    site.write("actors.toml", '[tasks.load]\ncommand = "true"\nafter = "extract"')
    assert "no task has that id" in site.actors("check", status=1)  # there is no store yet

    site.python("""
        from actors import Command, OnDemand, connect

        with connect("sqlite:///actors.db") as client:
            client.add(Command("true"), OnDemand(), id="extract")
    """)
    checked = site.actors("check")
    assert "warning: actors.toml: the task 'load': it comes after 'extract', which no" in checked
    assert "1 task, no problems, 2 warnings" in checked
    site.actors("run", "--once")
    assert site.statuses().keys() == {"extract", "load"}


@pytest.mark.parametrize(
    ("second", "within", "refused"),
    [
        ("30 2 * * *", "", True),
        ("30 2 * * *", "29m", True),
        ("30 2 * * *", "30m", False),
        ("0 2 29 2 *", "", False),
    ],
)
def test_check_refuses_a_task_after_two_whose_times_never_match(site, second, within, refused):
    site.write(
        "actors.toml",
        f"""
        [tasks]
        a = {{ command = "true", cron = "0 2 * * *" }}
        b = {{ command = "true", cron = "{second}" }}
        c = {{ command = "true", after = "b" }}
        report = {{ command = "true", after = ["a", "c"]{within and f', within = "{within}"'} }}
        """,
    )
    said = site.actors("check", status=int(refused))
    assert ("'report' would never run: 'a' and 'c' are never due" in said) == refused
