"""Deferring Ctrl+C on asyncio, so that it raises between the loop's callbacks.

Anywhere else, a KeyboardInterrupt could leave a step of trio half done, or drop the callback that
schedules the next step. The scheduler could then never be closed.
"""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Defer Ctrl+C within the block. A handler that never raises, such as a server's, is kept."""
    handler: Any = signal.getsignal(signal.SIGINT)
    main_task = _main_task_of(handler)
    may_raise = handler is signal.default_int_handler or main_task is not None
    if not may_raise or threading.current_thread() is not threading.main_thread():
        yield
        return
    loop, pending = asyncio.get_running_loop(), False

    def on_signal(*_: object) -> None:
        nonlocal pending
        if loop.is_running() and not pending:
            pending = True
            loop.call_soon_threadsafe(deliver_pending)
        else:  # The loop is not getting to the first signal, as when a task blocks it.
            deliver_pending()
            deliver()

    def deliver_pending() -> None:
        nonlocal pending
        if pending:
            pending = False
            deliver()

    def deliver() -> None:
        try:
            handler(signal.SIGINT, None)
        except KeyboardInterrupt:
            restore()
            raise

    def restore(*_: object) -> None:
        if main_task is not None:
            main_task.remove_done_callback(restore)
        if signal.getsignal(signal.SIGINT) is on_signal:
            signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, on_signal)
    # `asyncio.run` removes its handler at the end, but only if that is still installed.
    if main_task is not None:
        main_task.add_done_callback(restore)
    try:
        yield
    finally:
        restore()


def _main_task_of(handler: object) -> asyncio.Task[Any] | None:
    """Return the task that `asyncio.run` cancels at the first Ctrl+C, if this is its handler."""
    task = getattr(handler, "keywords", {}).get("main_task")
    return task if isinstance(task, asyncio.Task) else None
