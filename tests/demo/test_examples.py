import http.client
import json
import signal
from datetime import UTC, datetime

import attrs
import pytest
import trio

from actors import Once, open_scheduler
from actors._clock import VirtualClock
from demo.reminders import Export, remind
from demo.stand_ins import FLAKY_DEVICE
from tests.programs import Program, running

FAR_OFF = "2999-01-01T00:00Z"


@attrs.frozen
class StandIns:
    program: Program
    device_port: str
    upload_url: str


@pytest.fixture(scope="module")
def stand_ins():
    with running("demo.stand_ins") as program:
        device_port = program.wait_for("demo.poller").split()[-1]
        yield StandIns(program, device_port, program.wait_for("demo.reminders").split()[-1])


def test_the_poller_reads_500_devices_and_reconnects_to_one_that_hangs_up(stand_ins):
    with running("demo.poller", "127.0.0.1", stand_ins.device_port, "--every", 0.5) as poller:
        # It hangs up after each answer, so a second backoff follows a poll that succeeded.
        backoffs = [poller.wait_for("backs off").split() for _ in range(2)]
        while len({line.split()[0] for line in poller.output.splitlines()}) < 500:
            poller.wait_for("reads")
        poller.process.send_signal(signal.SIGTERM)
        poller.finish()
    for device, _, _, _, delay, *_ in backoffs:
        assert device == FLAKY_DEVICE
        assert float(delay) < 0.7, "the success in between starts the backoff afresh"


def test_reminders_are_scheduled_moved_and_cancelled_over_http(stand_ins, tmp_path):
    def request(method, path, **body):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            connection.request(method, path, json.dumps(body) if body else None)
            return connection.getresponse().status
        finally:
            connection.close()

    with running("demo.reminders", stand_ins.upload_url, "--port", 0, "--folder", tmp_path) as app:
        port = int(app.wait_for("Serving").rpartition(":")[2])
        now = datetime.now(UTC).isoformat()
        assert request("PUT", "/tea", text="make tea", at=FAR_OFF) == 204
        assert request("PUT", "/bins", text="take the bins out", at=FAR_OFF) == 204
        assert request("DELETE", "/bins") == 204
        assert request("DELETE", "/bins") == request("PATCH", "/bins", at=now) == 404
        assert request("DELETE", "/Export") == 404
        assert request("PUT", "/naive", text="no offset", at="2999-01-01T00:00") == 400
        assert request("PUT", "/empty") == request("PUT", "/mute", at=now) == 400
        assert request("PATCH", "/tea", at=now) == 204
        app.wait_for("Reminder: make tea")
        app.process.send_signal(signal.SIGTERM)
        assert app.finish().count("Reminder:") == 1


async def pass_a_night(folder, upload_url):
    async with open_scheduler(
        tasks=[Export],
        shared={"folder": folder, "upload_url": upload_url},
        clock=VirtualClock("2030-01-01T00:00Z"),
    ) as scheduler:
        await scheduler.add(remind, Once(FAR_OFF), id="r", data={"text": "tea"}, group="reminders")
        await trio.sleep(12 * 3600)
        return [(run.task_id.partition("-")[0], run.outcome) for run in await scheduler.history()]


async def test_the_nightly_export_is_followed_by_its_upload(stand_ins, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    runs = await pass_a_night(tmp_path, stand_ins.upload_url)
    assert runs == [("Upload", "succeeded"), ("Export", "succeeded")]
    assert stand_ins.program.wait_for("Received").endswith('2030-01-01.json: {"r": "tea"}\n')


async def test_an_upload_that_fails_for_good_alerts(stand_ins, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "*")
    runs = await pass_a_night(tmp_path, f"{stand_ins.upload_url}-elsewhere")
    assert runs == [("alert", "succeeded"), *[("Upload", "failed")] * 6, ("Export", "succeeded")]
    assert "gave up: HTTPError: HTTP Error 503" in capsys.readouterr().out


async def test_an_export_that_fails_for_good_alerts_and_uploads_nothing(stand_ins, tmp_path):
    runs = await pass_a_night(tmp_path / "absent", stand_ins.upload_url)
    assert runs == [("alert", "succeeded"), *[("Export", "failed")] * 3]
