"""Receiving signals without passing the handlers on to the child of a fork.

With our handlers, a worker of `multiprocessing` would ignore the TERM that is meant to end it.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Iterator

import trio

from actors._loops.bridge import host_loop

_received: list[int] = []
_forking = threading.local()


@contextlib.contextmanager
def receiving(*numbers: int) -> Iterator[AsyncIterator[int]]:
    with _waking_the_host(), trio.open_signal_receiver(*numbers) as signals:
        _received.extend(numbers)
        try:
            yield signals
        finally:
            del _received[-len(numbers) :]


@contextlib.contextmanager
def _waking_the_host() -> Iterator[None]:
    """Have signals wake the asyncio host, which sets a wakeup fd only for its own handlers.

    Without one, the loop sleeps through a signal that arrives just before it waits, or that is
    delivered to another thread.
    """
    with contextlib.ExitStack() as stack:
        if (loop := host_loop()) is not None:
            reader, writer = map(stack.enter_context, socket.socketpair())
            writer.setblocking(False)
            if (existing := signal.set_wakeup_fd(writer.fileno())) != -1:
                signal.set_wakeup_fd(existing)  # uvloop and the Windows loop set their own.
            else:
                stack.callback(signal.set_wakeup_fd, -1)
                loop.add_reader(reader, reader.recv, 4096)
                stack.callback(loop.remove_reader, reader)
        yield


def _block() -> None:
    """Block our signals during a fork, or one that reached the child too early would be lost."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _received)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _reset() -> None:
    if _received:
        signal.set_wakeup_fd(-1)
    while _received:
        interrupt = (number := _received.pop()) == signal.SIGINT
        signal.signal(number, signal.default_int_handler if interrupt else signal.SIG_DFL)
    _unblock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_reset)
