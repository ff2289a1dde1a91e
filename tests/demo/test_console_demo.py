import random
import re
import signal

import pytest
from click.testing import CliRunner

from actors._clock import VirtualClock
from demo.__main__ import main, run_demo
from tests.programs import running

NOON = "2030-01-01T12:00Z"


@pytest.mark.parametrize("luck", [0.0, 0.999], ids=["always failing", "never failing"])
async def test_the_first_seconds_show_a_wait_a_skip_and_a_retry(luck, monkeypatch, capsys):
    monkeypatch.setattr(random, "random", lambda: luck)
    await run_demo(3, clock=VirtualClock(NOON))
    before_stop = capsys.readouterr().out.partition("Stopping")[0]
    assert re.search(r"Heartbeat +started +waited 0\.6 s for capacity", before_stop)
    assert re.search(r"Report +skipped +overlap", before_stop)
    assert re.search(r"Upload +retried +next attempt in \d\.\d s", before_stop)


async def test_a_pipeline_is_held_back_by_a_limit_and_ends(capsys):
    await run_demo(12, clock=VirtualClock(NOON))
    steps = [
        r"Extract +succeeded",
        r"Users +held +waiting for the limit 'api'",
        r"Users +started +after 'Extract'",
        r"Publish +started +after 'Orders' and 'Users'",
    ]
    assert re.search(".*".join(steps), capsys.readouterr().out, re.DOTALL)


async def test_a_flow_goes_on_from_the_step_that_failed(capsys):
    await run_demo(15, clock=VirtualClock(NOON))
    seen = re.findall(r"Checkout +(?:step +)?([a-z]+)", capsys.readouterr().out)
    seen = [word for word in seen if word not in ("started", "restarted")]
    assert seen == ["reserve", "charge", "ship", "failed", "retried", "ship", "succeeded"]


async def test_a_stop_at_nearly_any_moment_finds_a_task_to_finish(capsys):
    moments = [0.05 + 0.37 * step for step in range(40)]
    shown = 0
    for seconds in moments:
        await run_demo(seconds, clock=VirtualClock(NOON))
        output = capsys.readouterr().out
        assert "cancelled" not in output.partition("Summary")[0]
        shown += "within the grace period" in output
    assert shown >= 0.9 * len(moments)


async def test_the_backup_runs_at_night(capsys):
    await run_demo(1.5, clock=VirtualClock("2030-01-01T02:29:59.2+01:00"))
    assert re.search(r"Backup +succeeded", capsys.readouterr().out)


def test_ctrl_c_lets_the_running_task_finish():
    with running("demo") as demo:
        demo.wait_for("for capacity")
        demo.process.send_signal(signal.SIGINT)
        output = demo.finish()
    assert re.search(r"Stopping.*Report +succeeded[^\n]*grace period.*Summary", output, re.DOTALL)
    assert "\x1b" not in output


def test_a_second_signal_cancels_at_once():
    with running("demo") as demo:
        demo.wait_for("started")
        demo.process.send_signal(signal.SIGTERM)
        demo.wait_for("Stopping")
        demo.process.send_signal(signal.SIGINT)
        assert re.search(r"Report +cancelled.*Summary", demo.finish(), re.DOTALL)


def test_seconds_stops_it_like_a_first_ctrl_c():
    with running("demo", "--seconds", 0.2) as demo:
        demo.wait_for("Stopping")
        demo.process.send_signal(signal.SIGINT)
        assert "Cancelling" in demo.finish()


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "soon"])
def test_bad_seconds_are_refused(seconds):
    result = CliRunner().invoke(main, ["--seconds", seconds])
    assert result.exit_code == 2
    assert "--seconds" in result.output
