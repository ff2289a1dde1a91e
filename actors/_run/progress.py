"""Passing on what runs give to `ctx.progress`, and what they print, however often they do."""

import contextlib
import json
import numbers
import os
import threading
import time
from collections.abc import Callable

import trio

from actors._model.failure import storable
from actors._run.output import Output
from actors._tasks.context import Context

MAX_TEXT_LENGTH = 1000
PIPE_PAUSE = 0.1

Reported = tuple[float, float | None, str | None]
Send = Callable[[Reported | None, str | None], object]


async def pass_on(ctx: Context, output: Output | None, send: Send, pause: float) -> None:
    """Send the latest at once, and then nothing more for `pause` seconds."""
    progress, text = ctx._progress, output.text if output else None
    send(None if progress is None else _storable(ctx), text)
    await trio.sleep(pause)
    ctx._progress_watched = False
    if ctx._progress is not progress or (output and output.text != text):
        ctx._ask_for_report()


def write_to_pipe(descriptor: int, ctx: Context) -> None:
    """In a task's own process. From a thread, because the task may never yield to the loop."""

    def keep_writing() -> None:
        sent = None
        with contextlib.suppress(OSError), open(descriptor, "w", encoding="ascii") as pipe:
            while True:
                if ctx._progress is not sent:
                    sent = ctx._progress
                    print(json.dumps(_storable(ctx)), file=pipe, flush=True)
                time.sleep(PIPE_PAUSE)

    threading.Thread(target=keep_writing, name="actors progress", daemon=True).start()


async def read_from_pipe(descriptor: int, ctx: Context) -> None:
    unfinished = b""
    with contextlib.closing(trio.lowlevel.FdStream(os.dup(descriptor))) as pipe:
        async for chunk in pipe:
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            if lines:
                ctx.progress(*json.loads(lines[-1]))


def _storable(ctx: Context) -> Reported:
    assert ctx._progress is not None
    done, total, text = ctx._progress
    return (
        _plain(done),
        None if total is None else _plain(total),
        None if text is None else storable(text, MAX_TEXT_LENGTH),
    )


def _plain(amount: float) -> float:
    return int(amount) if isinstance(amount, numbers.Integral) else float(amount)
