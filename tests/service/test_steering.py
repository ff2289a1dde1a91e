"""The subcommands that look at a store and change it."""

import contextlib
import os
import pty
import re
import subprocess
from datetime import UTC, datetime

from actors import OnDemand, connect
from actors.testing import run_due
from tests.service.helpers import ACTORS, AT_ONCE, HOURLY, task


def test_a_pause_holds_a_task_also_over_a_restart(site, url):
    def let_time_pass():
        site.actors("run-now", "Marker")
        service.wait_for("Marker succeeded")
        for _ in range(3):
            service.wait_for("Clock succeeded")

    site.env["ACTORS_STORE"] = url
    site.write("actors.toml", "poll = 0.05")
    tasks = task("Held") + task("Clock") + task("Marker", schedule=HOURLY)
    site.write("schedules/schedule_a.py", tasks)
    service = site.start()
    service.wait_for("Held succeeded")
    assert site.actors("pause", "Held") == "Paused Held.\n"
    paused_at = datetime.now(UTC)
    let_time_pass()
    service.stop()
    service = site.start()
    let_time_pass()
    assert datetime.fromisoformat(site.json("history", "Held")[0]["scheduled_for"]) < paused_at
    site.actors("resume", "Held")
    service.wait_for("Held succeeded")


def test_a_run_is_asked_for_seen_and_interrupted(site):
    site.write("schedules/schedule_a.py", task("A", "await trio.sleep_forever()", HOURLY))
    service = site.start("--node", "north")
    service.wait_for("ready")
    assert site.actors("interrupt", "A") == "A is not running.\n"
    site.actors("run-now", "A")
    service.wait_for("A started")
    assert re.search("running since .* on north", site.actors("show", "A"))
    assert re.search(r"A +running .* in \d+ min", site.actors("list"))
    assert re.search("north +alive", site.actors("nodes"))
    assert [node["name"] for node in site.json("nodes")] == ["north"]
    assert "no run is added" in site.actors("run-now", "A")
    assert site.actors("interrupt", "A") == "Interrupted A.\n"
    service.wait_for("A cancelled")
    assert [run["outcome"] for run in site.json("history", "A")] == ["cancelled"]
    assert site.statuses() == {"A": "waiting"}


def test_failures_are_listed_and_then_retried_or_cancelled_after_a_question(site):
    def answer(text, *arguments):
        command = [ACTORS, *arguments, "--store", url]
        return subprocess.run(command, input=text, text=True, capture_output=True).stdout

    with connect(url := f"sqlite:///{site.path}/actors.db") as client:
        for text in "1%", "2%", "x":
            client.submit("ipaddress:ip_address", address=text)
        run_due(client)
    assert re.search("3 +ipaddress:ip_address .* ValueError: ", site.actors("errors"))
    assert site.json("errors", "--since", "2099-01-01T00:00Z") == []
    assert len(site.json("list", "--error", "%", "--since", "1h")) == 2
    assert "at least one filter" in site.actors("cancel-all", "--yes", status=2)
    assert answer("n\n", "cancel-all", "--failing").startswith("Cancel 3 jobs? [y/N]")
    assert answer("y\n", "retry-all", "--error", "%").endswith("Retried 2 jobs.\n")
    assert site.actors("cancel-all", "--status", "failed", "-y") == "Cancelled 1 job.\n"
    assert site.actors("retry-all", "--failing") == "No job matches.\n"
    assert list(site.statuses().values()) == ["queued", "queued"]


def test_show_has_the_progress_of_a_run(site):
    body = "ctx.progress(1200.5, 30_000, 'rows'); await trio.sleep_forever()"
    site.write("schedules/schedule_a.py", task("A", body, AT_ONCE))
    site.start().wait_for("A started")
    while not site.json("show", "A")["progress"]:
        pass
    assert re.search("progress +1,200.5 of 30,000: rows", site.actors("show", "A"))


def test_run_now_does_not_deny_the_run_that_it_adds_to_a_one_shot(site):
    site.write("schedules/schedule_a.py", task("A", "await trio.sleep_forever()", "Once()"))
    service = site.start()
    service.wait_for("A started")
    assert site.actors("run-now", "A") == "Asked for a run of A.\n"
    site.actors("interrupt", "A")
    service.wait_for("A started")


def test_remove_refuses_only_a_task_that_is_declared(site):
    site.write("schedules/schedule_a.py", task("Kept", schedule=HOURLY) + task("Retired"))
    site.actors("run", "--once")
    site.write("schedules/schedule_a.py", task("Kept", schedule=HOURLY))
    site.actors("run", "--once")
    with connect(f"sqlite:///{site.path}/actors.db") as client:
        client.add("shop:send", OnDemand(), id="added")
    assert "actors pause Kept" in site.actors("remove", "Kept", status=1)
    assert "Did you mean 'added'?" in site.actors("remove", "addedd", status=1)
    site.actors("remove", "added")
    site.actors("remove", "Retired")
    assert list(site.statuses()) == ["Kept"]


def test_a_service_with_only_a_store_runs_what_others_add_and_retires_nothing(site):
    site.write("shop.py", "def send(): print('sent')")
    site.python("""
        import actors

        declared = actors.TaskSpec("shop:send", actors.OnDemand(), id="declared")
        with actors.background(store="sqlite:///actors.db", tasks=[declared], standby=True) as app:
            app.add("shop:send", actors.Once(), id="added")
    """)
    assert "sent" in site.actors("run", "--once")
    assert site.statuses() == {"added": "done", "declared": "waiting"}


def test_tables_give_times_as_people_read_them_and_can_be_filtered(site):
    site.write(
        "schedules/schedule_a.py",
        task("Soon", schedule='Every("4m20s")') + task("Bad", "1 / 0", AT_ONCE, group="odd"),
    )
    site.actors("run", "--once", status=1)
    header, bad, soon = (re.split("  +", row) for row in site.actors("list").splitlines())
    assert header == ["ID", "STATUS", "SCHEDULE", "NEXT RUN", "LAST RUN", "OUTCOME"]
    assert (soon[3:], bad[-1]) == (["in 4 min", "-", "-"], "failed")
    assert [each["id"] for each in site.json("list", "--group=odd")] == ["Bad"]
    assert re.search("Bad .* failed +ZeroDivisionError", site.actors("history"))
    assert site.actors("history", "--outcome=succeeded") == "No runs.\n"
    assert 'schedule_a.py", line 13, in run' in site.actors("show", "Bad")


def on_a_terminal(site, *arguments, columns=200):
    ours, theirs = pty.openpty()
    env = site.env | {"TERM": "xterm", "COLUMNS": str(columns), "NO_COLOR": ""}
    with subprocess.Popen(
        [ACTORS, *arguments], cwd=site.path, env=env, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal says that it has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_terminal_shows_users_text_and_does_not_obey_it(site):
    body = "ctx.log.info('\\x1b[2J'); raise ValueError('[/b] :smile: \\x1b[2J')"
    site.write("schedules/schedule_a.py", task("A", body, AT_ONCE, id="[red]a"))
    for arguments in [("run", "--once"), ("history",), ("show", "[red]a")]:
        shown = on_a_terminal(site, *arguments)
        assert "[red]a" in shown
        assert "[/b] :smile: \\x1b[2J" in shown
        assert "\x1b[2J" not in shown
        assert "\x1b[0m" in shown  # our own colours


def test_a_narrow_terminal_breaks_neither_ids_nor_words(site):
    site.write("schedules/schedule_a.py", task("ATaskWithQuiteALongName", schedule=AT_ONCE))
    site.actors("run", "--once")
    words = on_a_terminal(site, "list", columns=50).split()
    assert {"ATaskWithQuiteALongName", "starting"} <= set(words)


def test_listing_imports_nothing_that_only_a_service_needs(site):
    site.write("schedules/schedule_a.py", task("A"))
    site.actors("run", "--once")
    imported = re.findall(r"\| +(\S+)$", site.actors("list", PYTHONPROFILEIMPORTTIME="1"), re.M)
    assert "sqlite3" in imported
    assert not {"trio", "watchfiles", "holidays"} & set(imported)


def test_an_edit_outlasts_a_restart_until_it_is_reset(site):
    site.write("actors.toml", '[tasks.a]\ncommand = "true"\ncron = "0 2 * * *"\ntz = "Asia/Tokyo"')
    site.actors("run", "--once")
    said = site.actors("edit", "a", "--cron", "30 3 * * *", "--timeout", "10m", "--priority", "2")
    assert "03:30" in said
    assert "Asia/Tokyo" in said
    site.actors("edit", "a", "--clear", "priority")
    assert "timeout must be" in site.actors("edit", "a", "--timeout", "soon", status=1)
    site.actors("run", "--once")
    task = site.json("show", "a")
    assert (task["edited"], task["timeout"], task["priority"]) == (["schedule", "timeout"], 600, 0)
    assert site.actors("reset", "a") == "Reset schedule, timeout of a.\n"
