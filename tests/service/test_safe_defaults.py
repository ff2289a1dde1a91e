"""A mistake in a file stops only what it concerns, and retires nothing."""

import pytest

from tests.service.helpers import AT_ONCE, HOURLY, NOW, task


def table(name, keys=NOW):
    return f'[tasks.{name}]\ncommand = "true"\n{keys}\n'


def test_a_file_with_nothing_in_it_retires_nothing_and_one_with_a_comment_does(site):
    files = {
        "actors.toml": table("a", 'every = "1h"'),
        "tab": "@daily true",
        "schedules/schedule_b.py": task("B", schedule=HOURLY),
    }
    for name, text in files.items():
        site.write(name, text)
    service = site.start("--crontab", "tab")
    service.wait_for("ready: 3 tasks")
    for name in files:
        site.write(name, "\n")
        assert name in service.wait_for("this file is empty")
    assert set(site.statuses().values()) == {"waiting"}
    for name in files:
        site.write(name, "# No tasks.")
    service.wait_for_all("a retired", "B retired", "reloaded: no tasks\n")
    assert set(site.statuses().values()) == {"retired"}
    assert "this file is empty" in site.actors("convert", "-", status=1)


def test_at_a_start_the_valid_tasks_run_and_the_others_stay(site):
    site.write("actors.toml", 'crontab = "tab"\n' + table("old", 'cron = "@daily"') + table("gone"))
    site.write("tab", "0 3 * * * echo\n@daily date")
    site.actors("run", "--once")
    site.write("tab", "0 33 * * * echo\n@reboot pwd")
    config = 'crontab = "tab"\ngrace = "soon"\n' + table("old", 'cron = "61 * * * *"')
    site.write("actors.toml", config + table("new"))
    site.write("schedules/schedule_b.py", task("B", schedule=AT_ONCE))
    log = site.actors("run", "--once", status=1)
    for text in ("tab:1: bad cron", "tasks.old.cron", "grace", "new succeeded", "B succeeded"):
        assert text in log
    assert (log.count(" succeeded"), log.count("retired")) == (3, 0)

    # Now each mistake is known to concern one stored task, so what was taken out can retire.
    site.write("actors.toml", config.replace("soon", "1s") + table("new"))
    site.actors("run", "--once", status=1)
    retired = [name.split("-")[0] for name, is_ in site.statuses().items() if is_ == "retired"]
    assert retired == ["date", "gone"]


def test_no_task_is_declared_without_a_setting_that_was_meant_for_it(site):
    config = (
        table("a", 'cron = "@daily"\nonly = "days"') + '[calendars.days]\ndays_of_week = "mon"\n'
    )
    config = f'crontab = "tab"\n[defaults]\ntz = "Asia/Tokyo"\n{config}'
    site.write("actors.toml", config)
    site.write("tab", "CRON_TZ=Asia/Tokyo\n@daily true")
    service = site.start()
    service.wait_for("ready")
    before = site.json("list")
    site.write("tab", "CRON_TZ=Tokyo\n@daily true")
    service.wait_for("tab:1")
    for right, wrong, said in [
        ("Asia/", "Asai/", "defaults.tz"),
        ("defaults", "default", "Did you mean 'defaults'"),
        ("mon", "mnd", "calendars.days"),
        ("[tasks.a]", "[tasks.b]\nretry = -1", "tasks.b.retry"),
        ("[defaults]", 'keep = "long"\n[defaults]', "actors.toml: keep:"),
    ]:
        site.write("actors.toml", config.replace(right, wrong))
        service.wait_for_all(said, "reloaded")
    assert site.json("list") == before


@pytest.mark.parametrize(
    "config", ["", 'stor = "sqlite:///b.db"', table("a") + 'store = "sqlite:///b.db"']
)
def test_the_service_does_not_start_on_a_store_that_may_be_the_wrong_one(site, config):
    site.write("actors.toml", config)
    assert "actors.toml" in site.actors("run", "--once", status=1)
    assert not (site.path / "actors.db").exists()


def test_check_warns_of_failures_that_nobody_would_hear_of(site):
    commands = {
        "piped": 'command = "ls | sort"\nalert_on_output = true',
        "safe": 'command = "ls | sort"\nshell = "bash -o pipefail"',
        "quoted": "command = \"ls '|' || ls\"",
    }
    config = "".join(f"[tasks.{name}]\n{keys}\nevery = 60\n" for name, keys in commands.items())
    site.write("actors.toml", config)
    said = site.actors("check")
    assert "the task 'piped': only the last program of a pipe" in said
    assert "no alerts are set" in said
    assert "2 warnings" in said
    assert "1 warning" in site.actors("check", ACTORS_ALERTS="json://localhost")


def test_the_commands_show_an_edit_a_described_command_and_the_due_time(site):
    site.write("actors.toml", '[tasks.a]\ncommand = "echo hi"\ndescription = "Greets"\nevery = 600')
    site.actors("run", "--once")
    site.actors("edit", "a", "--every", "2h")
    site.actors("run-now", "a", "--for", "2020-01-31T02:00Z")
    site.actors("run", "--once")
    assert "the task 'a' is edited" in site.actors("check")
    assert "waiting, edited" in site.actors("list")
    assert ["command", "echo", "hi"] in map(str.split, site.actors("show", "a").splitlines())
    assert "2020-01-31 02:00" in site.actors("history", TZ="UTC")


def test_a_mistake_alerts_at_once_and_only_once_over_a_restart(site, hook):
    top = f'alerts = ["{hook.url}"]\n'
    site.write("actors.toml", top + table("a", 'cron = "@daily"'))
    service = site.start()
    service.wait_for("ready")
    site.write("actors.toml", top + table("a", 'cron = "61 * * * *"'))
    hook.wait_for(1)
    service.stop()
    site.actors("run", "--once", status=1)
    assert hook.titles == ["the app default has a mistake"]
    assert "tasks.a.cron" in hook.alerts[0]["message"]


def test_the_command_pauses_groups_for_a_while(site):
    site.write("actors.toml", table("a", 'every = "1h"\ngroup = "x"') + table("b", 'every = "1h"'))
    site.actors("run", "--once")
    assert "the groups default, x for 2h" in site.actors("pause", "--all", "--for", "2h")
    assert "which is paused until" in site.json("show", "b")["waiting_for"]
    site.actors("resume", "--group", "x")
    assert site.statuses() == {"a": "waiting", "b": "paused"}
    assert "give one of" in site.actors("pause", "a", "--all", status=2)
