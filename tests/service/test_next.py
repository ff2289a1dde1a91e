import json
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import entry_points

import pytest
from click.testing import CliRunner


def actors(*arguments):
    (script,) = entry_points(group="console_scripts", name="actors")
    return CliRunner().invoke(script.load(), arguments, catch_exceptions=False)


def test_it_explains_lists_and_marks_a_moved_time():
    result = actors("next", "30 2 * * *", "--tz=Europe/Berlin", "--after=2026-03-28", "--count=3")
    assert result.stdout.splitlines() == [
        "every day at 02:30 (Europe/Berlin)",
        "Sat 2026-03-28 02:30:00 CET    2026-03-28 01:30:00 UTC",
        "Sun 2026-03-29 03:00:00 CEST   2026-03-29 01:00:00 UTC   moved from 02:30:00 by a clock change",  # noqa: E501
        "Mon 2026-03-30 02:30:00 CEST   2026-03-30 00:30:00 UTC",
    ]


@pytest.mark.parametrize("after", ["2026-03-29", "2026-10-25"])
def test_a_time_that_stays_is_not_marked(after):
    result = actors("next", "@hourly", "--tz=Europe/Berlin", f"--after={after}")
    assert len(result.stdout.splitlines()) == 6
    assert "moved" not in result.stdout


def test_json_is_an_array_of_instants():
    result = actors(
        "next",
        "0 0 9 1 1 ? 2030,2031",
        "--quartz",
        "--tz=Asia/Tokyo",
        "--after=2026-01-01",
        "--json",
    )
    assert json.loads(result.stdout) == ["2030-01-01T00:00:00+00:00", "2031-01-01T00:00:00+00:00"]


def test_it_starts_now_in_the_machines_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    before = datetime.now(UTC)
    first = datetime.fromisoformat(json.loads(actors("next", "@hourly", "--json").stdout)[0])
    assert first.minute == 30
    assert 0 < (first - before).total_seconds() < 3660


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["61 * * * *"], 2, "minute field takes 0-59, not '61'"),
        (["0 0 12 * * ? 2030"], 2, "--quartz"),
        (["0", "9", "a.txt", "b.txt"], 2, "in quotes"),
        (["@daily", "--tz=Europe/Berln"], 2, "Did you mean 'Europe/Berlin'"),
        (["@daily", "--after=soon"], 2, "--after must be ISO 8601"),
        (["@daily", "--after=2026-01-01"], 2, "--after is naive"),
        (["@daily", "--count=0"], 2, "--count"),
        ([], 2, "EXPRESSION"),
        (["0 0 30 2 *"], 1, "never fires"),
    ],
)
def test_bad_input_gets_a_message(arguments, status, message):
    result = actors("next", *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_an_unknown_subcommand_is_refused_with_a_hint():
    assert "No such command 'nxt'. Did you mean 'next'?" in actors("nxt").stderr


def test_it_runs_as_a_module():
    assert "next" in subprocess.check_output([sys.executable, "-m", "actors", "-h"], text=True)
