"""Reporting a run's `ctx.progress` and its output, at a limited rate."""

import numbers
from collections.abc import Callable

import trio

from actors._model.failure import storable
from actors._run.output import Output
from actors._tasks.context import Context

MAX_TEXT_LENGTH = 1000

Reported = tuple[float, float | None, str | None]
Send = Callable[[Reported | None, str | None], object]


async def pass_on(ctx: Context, output: Output | None, send: Send, pause: float) -> None:
    """Send the latest progress and output now, and nothing more for `pause` seconds."""
    progress, text = ctx._progress, output.text if output else None
    send(None if progress is None else storable_progress(ctx), text)
    await trio.sleep(pause)
    ctx._progress_watched = False
    if ctx._progress is not progress or (output and output.text != text):
        ctx._ask_for_report()


def storable_progress(ctx: Context) -> Reported:
    assert ctx._progress is not None
    done, total, text = ctx._progress
    return (
        _plain(done),
        None if total is None else _plain(total),
        None if text is None else storable(text, MAX_TEXT_LENGTH),
    )


def _plain(amount: float) -> float:
    return int(amount) if isinstance(amount, numbers.Integral) else float(amount)
