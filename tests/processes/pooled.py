"""Tasks for the pool. Each process has its own copy of these globals."""

import asyncio
import concurrent.futures
import ctypes
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import anyio

import actors

set_ups, runs, ballast = [], [], []
may_print = threading.Event()

pooled = actors.task(process="pool")


def set_up():
    set_ups.append(None)


def set_up_slowly():
    time.sleep(0.6)


@pooled
def identify(seconds=0) -> tuple[int, int, int]:
    runs.append(None)
    time.sleep(seconds)
    return os.getpid(), len(runs), len(set_ups)


@pooled
def misbehave(how):
    match how:
        case "hang":
            time.sleep(1000)
        case "segfault":
            ctypes.string_at(0)
        case "oom":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            os._exit(3)
        case "grow":
            ballast.append(b"x" * 200_000_000)
        case "raise":
            raise KeyError("meant")


@pooled
def leave_printers(fifo):
    """Its thread and its subprocess print during the next run."""
    print("first", end="")
    subprocess.Popen(["sh", "-c", 'read _ < "$0"; echo subprocess; echo > "$0"', fifo])
    threading.Thread(target=lambda: may_print.wait() and print("thread"), name="left").start()


@pooled
def let_them_print(fifo):
    [thread] = [each for each in threading.enumerate() if each.name == "left"]
    may_print.set()
    thread.join()
    with open(fifo, "w") as gate:
        print(file=gate)
    with open(fifo) as gate:
        gate.read()
    print("second", file=sys.stderr)


@pooled
async def leave_or_await_a_printer(printers=[]):  # noqa: B006
    async def late():
        await may_go.wait()
        print("left behind")

    if printers:
        printers[1].set()
        await printers[0]
    else:
        may_go = asyncio.Event()
        printers += asyncio.create_task(late()), may_go
    print("own")


@pooled
def meddle_with_stdout(how):
    match how:
        case "swap":
            sys.stdout = io.StringIO()
            sys.stdout = sys.__stdout__
        case "wrap":
            sys.stdout = io.TextIOWrapper(sys.stdout.buffer)
        case "detach":
            sys.stdout = io.TextIOWrapper(sys.stdout.detach())
    print(how)
    if how == "close":
        sys.stdout.close()
    if how == "leave":
        sys.stdout = io.StringIO()


@pooled
def leave_subprocess() -> int:
    subprocess.Popen(["sleep", "100"])
    return os.getpid()


@pooled
def fan_out(method) -> list[int]:
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        return list(pool.map(abs, [-1, -2]))


@pooled
async def report_and_wait(ctx):
    ctx.progress(1, 2)
    print("halfway")
    await anyio.sleep_forever()


@pooled
async def flow(ctx) -> list[int]:
    first = await ctx.step(os.getpid)
    await ctx.sleep(0.01)
    return [first, await ctx.call(Tally.at("t").add, 2), await ctx.call(Tally.at("t").add, 3)]


class Tally(actors.Task):
    process = "pool"
    total: int = actors.stored(default=0)

    def add(self, amount: int) -> int:
        self.total += amount
        return self.total
