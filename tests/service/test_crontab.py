"""A user's crontab: run as it is, checked, and converted."""

import os
import subprocess
import tomllib

import pytest
from click.testing import CliRunner

from actors._service.cli import main
from tests.service.helpers import ACTORS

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
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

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

    assert "tab:3: the address in MAILTO is not used" in run("--crontab=tab")
    site.write("actors.toml", CliRunner().invoke(main, ["convert", str(site.path / "tab")]).stdout)
    assert "retired" not in site.actors("run", "--once", HOME=str(home))
    run("--store=sqlite:///new.db")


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
    assert year == {"command": "date +%Y > year", "at_boot": True, "env": {"SHELL": "/bin/sh"}}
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
        "17 * * * * root cd / && run-parts x": "'root' seems to be a user column",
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


def test_output_alerts_unless_mailto_is_empty_and_background_work_goes_on(convert):
    file = convert('@daily loud\nMAILTO=""\n@daily quiet &')
    assert [keys.get("alert_on_output") for keys in file["tasks"].values()] == [True, None]
    assert file["defaults"]["leave_running"] is True


def test_a_step_beyond_its_field_fires_at_the_first_value_as_under_cron(convert):
    tasks = convert("0 */48 * * * a\n5-50/90,7 0 */45 * * b")["tasks"]
    assert [keys["cron"] for keys in tasks.values()] == ["0 */24 * * *", "5-50/60,7 0 */31 * *"]


def test_a_user_column_names_each_jobs_user(convert):
    file = convert("17 * * * * root cd / && ls\n@daily\tnobody\tls")
    first, second = (file["defaults"] | keys for keys in file["tasks"].values())
    assert (first["user"], first["command"]) == ("root", "cd / && ls")
    assert (first["cwd"], first["env"]["HOME"]) == (os.path.expanduser("~root"),) * 2
    assert (second["user"], second["env"]["LOGNAME"]) == ("nobody", "nobody")
    assert os.path.isdir(second["cwd"])
    said = convert("@daily root ls\n@daily deploy-bot ls", status=1)
    assert "tab:2: there is no user 'deploy-bot'" in said


def test_a_word_that_may_be_a_user_of_another_machine_is_pointed_out(site):
    site.write("tab", "@daily deploy-bot /bin/ls")
    assert "'deploy-bot' is taken for a program" in site.actors("check", "--crontab=tab")


def test_a_job_keeps_its_id_and_its_pause_among_lines_with_the_same_command(site):
    def declare(*times):
        site.write("tab", "".join(f"0 {hour} 1 1 * ls\n" for hour in times))
        site.actors("run", "--once", "--crontab=tab")
        tasks = [each for each in site.json("list") if each["status"] != "retired"]
        return {each["id"]: (each["status"], each["schedule"]) for each in tasks}

    [first] = declare(3)
    site.actors("pause", first)
    three = declare(1, 3, 3)
    assert [name for name, (status, _) in three.items() if status == "paused"] == [first]
    assert "03:00" in three[first][1]
    assert tomllib.loads(site.actors("convert", "tab"))["tasks"].keys() == three.keys()
    assert declare(3) == {first: three[first]}
    # The ids that two lines get in a new store stay too, when one is left and its time changes.
    site.env["ACTORS_STORE"] = "sqlite:///new.db"
    [second] = (name for name, (_, times) in declare(1, 3).items() if "03:00" in times)
    declare(3)
    assert [*declare(4)] == [second]


def test_reboot_is_once_for_each_boot_and_at_start_once_for_each_start(site):
    site.write("tab", f"HOME={site.path}\n@reboot echo >> boots")
    config = 'crontab = "tab"\n[tasks.a]\ncommand = "echo >> starts"\nat_start = true'
    site.write("actors.toml", config)
    site.actors("run", "--once")
    site.actors("run", "--once")
    assert (site.read("boots"), site.read("starts")) == ("\n", "\n\n")
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run(["env", *container, "true"], capture_output=True).returncode:
        pytest.skip("the rest needs the right to start a container")
    subprocess.run([*container, ACTORS, "run", "--once"], cwd=site.path, env=site.env, check=True)
    assert site.read("boots") == "\n\n"
