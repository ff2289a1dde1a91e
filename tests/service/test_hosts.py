"""Warnings, and hosts and task files that are not as a service would like them."""

import os

from tests.service.helpers import AT_ONCE, NOW, task


def test_check_warns_of_what_is_hardly_meant(site):
    site.write("actors.db", "")
    (site.path / "actors.db").chmod(0o644)
    site.write(
        "actors.toml",
        """
        [groups.nightly]
        [tasks]
        a = { command = "true", every = "1m", cwd = "gone", group = "nigthly" }
        b = { command = "D=$(date -d now) pg_dumb x", cron = "@daily", spread = "5 min" }
        c = { command = "true", every = "1 hour", env = { PATH = "$HOME/bin", KEY = "a$bc" } }
        d = { command = "cd /tmp && ./made-later", every = "2 days" }
        """,
    )
    said = site.actors("check")
    for words in [
        "gone is not a folder that exists",
        "Did you mean 'nightly'?",
        "the program pg_dumb is not found",
        "tasks.c.env: $HOME in the value of PATH is not expanded",
        "actors.db: other users can read this file",
        "spread over 5 minutes",
        "command:pg_dumb",
        "no alerts are set",
        "4 tasks, no problems, 7 warnings",
    ]:
        assert words in said


def test_a_failure_is_logged_and_shown_whatever_the_logging_and_the_terminal(site):
    site.write(
        "schedules/schedule_a.py",
        "import logging.config\nlogging.config.dictConfig({'version': 1, 'root': {}})\n"
        "logging.root.handlers.clear()\n" + task("A", "1 / 0", AT_ONCE),
    )
    site.write(
        "actors.toml",
        """
        [defaults]
        env = { WHO = "ops" }
        on_give_up = { command = "echo $WHO > paged" }
        [tasks.tokyo]
        command = "true"
        daily_at = "09:00"
        tz = "Asia/Tokyo"
        [tasks.tick]
        command = "echo ✓ done; false"
        """
        + NOW,
    )
    assert site.actors("run", "--once", status=1).count("A failed") == 1
    assert site.read("paged") == "ops\n"
    assert r"\u2713 done" in site.actors("show", "tick", PYTHONIOENCODING="latin-1")
    assert "09:00:00 JST" in site.actors("show", "tokyo", TZ="UTC")


def test_files_are_followed_under_a_name_that_is_not_utf_8(site):
    site.path /= os.fsdecode(b"caf\xe9")
    site.write("schedules/schedule_a.py", task("A", schedule=AT_ONCE))
    service = site.start()
    service.wait_for("A succeeded")
    site.write("schedules/schedule_a.py", task("B", schedule=AT_ONCE))
    service.wait_for("B succeeded")
    assert "Traceback" not in service.stop()


def test_check_refuses_the_alerts_that_run_would(site):
    site.write("actors.toml", "# No tasks.")
    said = site.actors("check", status=1, ACTORS_ALERTS="nonsense://secret")
    assert "URL 1 of alerts (nonsense://...) is not one that Apprise can send to" in said


def test_the_list_says_which_tasks_are_overdue(site):
    site.write(
        "actors.toml",
        """
        [tasks]
        late = { command = "true", every = "1h", overdue_after = 0.001 }
        timely = { command = "true", every = "1h", overdue_after = "2h" }
        """,
    )
    site.actors("run", "--once")
    _, late, timely = site.actors("list").splitlines()
    assert "waiting, overdue" in late
    assert "overdue" not in timely
