"""Real processes on asyncio, stopped as a terminal or a service manager stops them."""

import asyncio
import re
import signal
import socket
from signal import SIGINT, SIGTERM

import pytest

from actors import Once, open_scheduler
from tests.on_asyncio.hosts import until_stopping
from tests.programs import running


def hosting(host, task, grace="1h"):
    return running("tests.on_asyncio.hosts", host, task, grace)


def signal_after(program, text, number):
    program.wait_for(text)
    program.process.send_signal(number)


def story(output):
    """What the task, `on_event` and the host have said since the task began."""
    return re.findall(r"(?:task|event|host): (.*)", output)[1:]


@pytest.mark.parametrize(
    ("host", "number", "ending"),
    [
        ("asyncio_run", SIGINT, ["KeyboardInterrupt"]),
        ("actors_run", SIGTERM, []),
        ("actors_run", SIGINT, []),
        ("background", SIGINT, ["KeyboardInterrupt"]),
        ("uvicorn_run", SIGINT, []),
    ],
)
def test_a_signal_lets_the_run_finish(host, number, ending):
    with hosting(host, "polite") as program:
        signal_after(program, "task: running", number)
        assert story(program.finish()) == ["stopping", "succeeded", *ending]


@pytest.mark.parametrize(
    ("host", "task", "number", "ending"),
    [
        ("asyncio_run", "stubborn", SIGINT, ["cleaned up", "cancelled", "KeyboardInterrupt"]),
        ("asyncio_run", "stuck", SIGINT, ["cancelled", "KeyboardInterrupt"]),
        ("actors_run", "stubborn", SIGTERM, ["cleaned up", "cancelled"]),
        ("actors_run", "stuck", SIGINT, ["cancelled"]),
        ("background", "stubborn", SIGINT, ["cleaned up", "cancelled", "KeyboardInterrupt"]),
    ],
)
def test_a_second_signal_cancels_what_still_runs(host, task, number, ending):
    with hosting(host, task) as program:
        signal_after(program, "task: running", number)
        signal_after(program, "task: stopping", number)
        assert story(program.finish()) == ["stopping", *ending]


def test_a_signal_wakes_an_idle_loop():
    with hosting("actors_run", "signalling") as program:
        assert story(program.finish()) == ["stopping", "succeeded"]


def test_ctrl_c_gets_through_to_a_task_that_never_yields():
    with hosting("asyncio_run", "blocking") as program:
        output = program.finish()
    assert re.findall(r"(?:event|host): (.*)", output) == ["cancelled", "KeyboardInterrupt"]


def test_uvicorn_waits_out_the_grace_period_in_spite_of_a_second_ctrl_c():
    with hosting("uvicorn_run", "stubborn", grace="1s") as program:
        signal_after(program, "task: running", SIGINT)
        signal_after(program, "task: stopping", SIGINT)
        assert story(program.finish()) == ["stopping", "cleaned up", "cancelled"]
    assert "Application shutdown complete" in program.output


def test_when_a_second_ctrl_c_makes_uvicorn_skip_the_lifespan_the_run_is_still_recorded():
    with hosting("uvicorn_run", "polite") as program:
        [port] = re.findall(r"127.0.0.1:(\d+)", program.wait_for("running on"))
        if "task: running" not in program.output:
            program.wait_for("task: running")
        with socket.create_connection(("127.0.0.1", int(port))) as request:
            request.sendall(b"GET /hang HTTP/1.1\r\nHost: localhost\r\n\r\n")
            signal_after(program, "answering", SIGINT)
            signal_after(program, "Waiting for connections to close", SIGINT)
            program.wait_for("event: cancelled")
            rest = program.process.stdout.read()
        assert program.process.wait() == 0, rest
    assert story(program.output + rest) == ["cancelled"]


def test_a_second_ctrl_c_waits_for_the_end_of_the_schedulers_step():
    heard = []

    def press_ctrl_c(event):
        if event.kind in ("started", "succeeded"):
            signal.raise_signal(SIGINT)
        heard.append(event.kind)

    async def main():
        async with open_scheduler(on_event=press_ctrl_c) as scheduler:
            await scheduler.add(until_stopping, Once())
            await asyncio.Event().wait()

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    assert heard == ["started", "succeeded"]
    assert signal.getsignal(SIGINT) is signal.default_int_handler
