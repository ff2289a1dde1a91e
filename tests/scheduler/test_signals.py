"""Real processes, stopped as a terminal or a service manager stops them."""

import contextlib
import signal
import subprocess
import sys

import pytest

import actors
from actors import Once, TaskSpec

PRELUDE = """
import signal, threading, time, trio, actors
from actors import Once, TaskSpec

def say(text):
    print(text, flush=True)

def report(event):
    if event.kind != "started":
        say(event.kind)

@trio.lowlevel.enable_ki_protection  # or Ctrl+C may land here, and end this run
async def polite(ctx):
    say("running")
    while not ctx.stopping:
        await trio.sleep(0.002)
    say("stopping")

@trio.lowlevel.enable_ki_protection
async def stubborn(ctx):
    await polite(ctx)
    await trio.sleep_forever()

def stuck(ctx):
    say("running")
    while not ctx.stopping:
        time.sleep(0.002)
    say("stopping")
    threading.Event().wait()

async def busy(ctx):
    say("running")
    while True:
        pass

def run(task):
    actors.run(TaskSpec(task, Once()), on_event=report, grace="1h")

async def serve(task):
    async with actors.open_scheduler(tasks=[TaskSpec(task, Once())], on_event=report, grace="1h"):
        await trio.sleep_forever()

def block(task):
    trio.run(serve, task)

def background(task):
    with actors.background(on_event=report, grace="1h") as scheduler:
        scheduler.add(task, Once())
        while True:
            time.sleep(0.01)

try:
    {call}
except KeyboardInterrupt:
    say("KeyboardInterrupt")
"""


@contextlib.contextmanager
def program(call):
    command = [sys.executable, "-W", "error", "-c", PRELUDE.format(call=call)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def signal_after(process, line, number):
    assert process.stdout.readline() == f"{line}\n"
    process.send_signal(number)


def last_words(process):
    words = process.stdout.read().splitlines()
    assert process.wait() == 0, words
    return words


@pytest.mark.parametrize(
    ("entry", "number", "ending"),
    [
        ("run", signal.SIGTERM, []),
        ("block", signal.SIGINT, ["KeyboardInterrupt"]),
        ("background", signal.SIGINT, ["KeyboardInterrupt"]),
    ],
)
def test_a_signal_lets_the_run_finish(entry, number, ending):
    with program(f"{entry}(polite)") as process:
        signal_after(process, "running", number)
        assert last_words(process) == ["stopping", "succeeded", *ending]


@pytest.mark.parametrize(
    ("call", "number", "ending"),
    [
        ("run(stuck)", signal.SIGINT, []),
        ("block(stubborn)", signal.SIGINT, ["KeyboardInterrupt"]),
        ("background(stubborn)", signal.SIGINT, ["KeyboardInterrupt"]),
    ],
)
def test_a_second_signal_cancels_what_still_runs(call, number, ending):
    with program(call) as process:
        signal_after(process, "running", number)
        signal_after(process, "stopping", number)
        assert last_words(process) == ["cancelled", *ending]


async def quits(ctx):
    await ctx.scheduler.stop()


def test_run_returns_when_a_task_calls_stop_and_puts_the_handlers_back(store):
    events, handler = [], signal.getsignal(signal.SIGTERM)
    actors.run(TaskSpec(quits, Once()), store=store, on_event=events.append)
    assert [event.kind for event in events] == ["started", "succeeded"]
    assert signal.getsignal(signal.SIGTERM) == handler


def test_ctrl_c_gets_through_to_a_task_that_never_yields():
    with program("block(busy)") as process:
        signal_after(process, "running", signal.SIGINT)
        assert process.stdout.readline() == "cancelled\n"
        assert process.stdout.readline() == "KeyboardInterrupt\n"
