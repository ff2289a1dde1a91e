"""Programs that host a scheduler on asyncio: `python -m tests.on_asyncio.hosts HOST TASK GRACE`."""

import asyncio
import contextlib
import signal
import sys
import threading
import time
import warnings

import actors
from actors import Once, TaskSpec


def say_when_idle(text):
    """So that the signal which the test answers with does not land in the task."""
    asyncio.get_running_loop().call_later(0.05, print, text)


def report(event):
    if event.kind != "started":
        print("event:", event.kind)


async def until_stopping(ctx):
    say_when_idle("task: running")
    while not ctx.stopping:
        await asyncio.sleep(0.002)


async def polite(ctx):
    await until_stopping(ctx)
    print("task: stopping")


async def stubborn(ctx):
    await until_stopping(ctx)
    say_when_idle("task: stopping")
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        print("task: cleaned up")


async def blocking(ctx):
    """In the grace period, Ctrl+C is pressed twice more while it keeps the loop from turning."""
    signal.raise_signal(signal.SIGINT)
    await until_stopping(ctx)
    for _ in range(2):
        signal.raise_signal(signal.SIGINT)
    threading.Event().wait()


def block_until_stopping(ctx):
    while not ctx.stopping:
        time.sleep(0.002)
    print("task: stopping")


def stuck(ctx):
    print("task: running")
    block_until_stopping(ctx)
    threading.Event().wait()


def signalling(ctx):
    """A signal that this thread takes does not interrupt the wait of the loop's thread."""
    print("task: running")
    time.sleep(0.2)  # for the loop to begin that wait
    signal.raise_signal(signal.SIGTERM)
    block_until_stopping(ctx)


def asyncio_run(task, **options):
    async def main():
        # With no handler of its own, asyncio misses a Ctrl+C that comes just as it begins to wait.
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, print)
        async with actors.open_scheduler(tasks=[task], **options):
            await asyncio.Event().wait()

    asyncio.run(main())


def actors_run(task, **options):
    actors.run(task, loop="asyncio", **options)


def background(task, **options):
    with actors.background(tasks=[task], loop="asyncio", **options):
        while True:
            time.sleep(0.01)


def uvicorn_run(task, **options):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.routing import Route

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with actors.open_scheduler(tasks=[task], **options):
            yield

    async def hang(request):
        print("answering")
        await asyncio.Event().wait()

    uvicorn.run(Starlette(routes=[Route("/hang", hang)], lifespan=lifespan), port=0)


if __name__ == "__main__":
    warnings.simplefilter("error")
    host, task, grace = sys.argv[1:]
    try:
        globals()[host](TaskSpec(globals()[task], Once()), on_event=report, grace=grace)
    except KeyboardInterrupt:
        print("host: KeyboardInterrupt")
