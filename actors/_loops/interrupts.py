"""Having Ctrl+C raise between the loop's callbacks.

Elsewhere, a KeyboardInterrupt leaves a step of trio's half done, or drops the callback that makes
the next one. Then the scheduler could never be closed.
"""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """A handler that raises nothing, such as a server's, is left alone."""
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
        else:  # the loop is not getting to it, as when a task blocks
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
    if main_task is not None:  # the runner then removes its handler, but only if it finds it
        main_task.add_done_callback(restore)
    try:
        yield
    finally:
        restore()


def _main_task_of(handler: object) -> asyncio.Task[Any] | None:
    """The handler of `asyncio.run` cancels this at the first Ctrl+C, and raises at the next."""
    task = getattr(handler, "keywords", {}).get("main_task")
    return task if isinstance(task, asyncio.Task) else None
