"""A user's crontab: run as it is, checked, and converted."""

import tomllib

import pytest
from click.testing import CliRunner

from actors._service.cli import main

CRONTAB = r"""
# The year
MAILTO=ops
GREETING = " hello $ "
@reboot date +\%Y > year
  SHELL='/bin/bash'
@reboot cat > letter; echo "[$GREETING] ${BASH_VERSION:+bash}" >> letter%Joe,%%100\% done
CRON_TZ=Asia/Tokyo
30	2 * * mon-fri	cd /tmp && /bin/ls "a b" # part of the command
"""


@pytest.fixture
def convert(tmp_path):
    def convert(text, status=0):
        (tmp_path / "tab").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = CliRunner().invoke(main, ["convert", str(tmp_path / "tab")])
        assert result.exit_code == status, result.output
        return result.stderr if status else tomllib.loads(result.stdout)

    return convert


def test_a_crontab_runs_as_it_is_and_so_does_its_conversion(site, monkeypatch):
    (home := site.path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    site.write("tab", CRONTAB)

    def run(*arguments):
        log = site.actors("run", "--once", *arguments, HOME=str(home))
        assert site.read("home/year").strip().isdecimal()
        assert site.read("home/letter") == "Joe,\n\n100% done\n[ hello $ ] bash\n"
        for file in home.iterdir():
            file.unlink()
        return log

    assert "tab:3: MAILTO is not honoured: to hear of failures, set alerts" in run("--crontab=tab")
    site.write("actors.toml", CliRunner().invoke(main, ["convert", str(site.path / "tab")]).stdout)
    assert "retired" not in run()


def test_a_crontab_is_followed_but_not_into_a_mistake(site):
    site.write("tab", "@reboot true\n@daily ls\n")
    service = site.start("--crontab", "tab")
    service.wait_for("succeeded")
    site.write("tab", "@reboot true\n61 * * * * ls\n")
    service.wait_for("tab:2: bad cron expression")
    site.write("tab", "@hourly ls\n@daily date\n@reboot true\n")
    service.wait_for("reloaded: 3 tasks\n")
    log = service.stop()
    assert log.count(" started") == 1
    assert "retired" not in log


def test_variables_hold_for_the_lines_below_them(convert):
    file = convert(CRONTAB)
    year, _, listing = file["tasks"].values()
    assert year == {"command": "date +%Y > year", "at_start": True} | {
        "shell": "/bin/sh",
        "env": {"SHELL": "/bin/sh"},
    }
    assert listing["command"] == 'cd /tmp && /bin/ls "a b" # part of the command'
    assert (listing["cron"], listing["tz"]) == ("30 2 * * mon-fri", "Asia/Tokyo")
    assert (file["defaults"]["overlap"], file["defaults"]["catch_up"]) == ("allow", "skip")
    assert [name.partition("-")[0] for name in file["tasks"]] == ["date", "cat", "ls"]
    assert convert(b"\xef\xbb\xbf# \xe9\r\n" + CRONTAB.replace("\n", "\r\n").encode()) == file


def test_ids_stay_when_lines_move(convert):
    lines = ["@daily a", "@hourly a", "@hourly a", "@daily b%x", "@daily b%y"]
    tasks = convert("\n".join(lines))["tasks"]
    assert len(tasks) == 5
    assert convert("\n".join(["@daily c", *reversed(lines)]))["tasks"].items() > tasks.items()


def test_a_job_whose_day_never_comes_is_kept(convert):
    assert [*convert("0 0 30 2 * ls")["tasks"].values()] == [{"command": "ls", "on_demand": True}]


def test_each_mistake_has_its_line(convert):
    mistakes = {
        "17 * * * * root cd / && run-parts x": "'root' is the user column",
        "@daily": "there is no command",
        "@dayly ls": "Did you mean '@daily'?",
        "* * * * * * ls": "more than the five time fields",
        "export A=1": "without export",
        "CRON_TZ=Berlin": "unknown time zone",
        "ls -l": "neither NAME=value nor a job",
    }
    said = convert("\n".join(mistakes), status=1).splitlines()
    for number, (line, words) in enumerate(zip(said, mistakes.values(), strict=True), 1):
        assert f"tab:{number}: " in line
        assert words in line
