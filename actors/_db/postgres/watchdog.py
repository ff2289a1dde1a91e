"""A time limit for calls to a server that has gone silent, which libpq lacks."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import psycopg


class _Watchdog:
    """Shuts the socket of a call that is overdue, which makes the call fail."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[int, float] = {}  # The keys are file descriptors.
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()

    @contextlib.contextmanager
    def watching(self, connection: psycopg.Connection[Any], seconds: float) -> Iterator[None]:
        # Duplicate the descriptor, since libpq may close its own and the number may be reused.
        # On Windows a socket is no file, so `os.dup` and `os.close` would not do.
        descriptor = socket.dup(connection.fileno())
        with self._lock:
            self._deadlines[descriptor] = deadline = time.monotonic() + seconds
            if self._thread is None:
                self._stop = threading.Event()
                self._thread = threading.Thread(
                    target=self._watch, args=[self._stop], name="actors watchdog", daemon=True
                )
                self._thread.start()
        try:
            yield
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise psycopg.OperationalError(f"no answer within {seconds:.0f} s") from None
            raise
        finally:
            with self._lock:
                del self._deadlines[descriptor]
                socket.close(descriptor)

    def stop_if_idle(self) -> None:
        """End the thread now if no call is being watched. The next call starts another."""
        with self._lock:
            if self._deadlines or (thread := self._thread) is None:
                return
            self._thread = None
            self._stop.set()
        thread.join()

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(1):
            with self._lock:
                if stop.is_set():
                    return
                if not self._deadlines:
                    self._thread = None
                    return
                for descriptor, deadline in self._deadlines.items():
                    if time.monotonic() > deadline:
                        with (
                            contextlib.suppress(OSError),
                            socket.socket(fileno=socket.dup(descriptor)) as link,
                        ):
                            link.shutdown(socket.SHUT_RDWR)


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.reset)
