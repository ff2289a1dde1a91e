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
        self._deadlines: dict[int, float] = {}  # by file descriptor
        self._running = False

    @contextlib.contextmanager
    def watching(
        self, connection: psycopg.Connection[Any], seconds: float | None
    ) -> Iterator[None]:
        if seconds is None:
            yield
            return
        # A descriptor of its own, since libpq may close its one and the number be used again.
        descriptor = os.dup(connection.fileno())
        with self._lock:
            self._deadlines[descriptor] = deadline = time.monotonic() + seconds
            if not self._running:
                self._running = True
                threading.Thread(target=self._watch, name="actors watchdog", daemon=True).start()
        try:
            yield
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise psycopg.OperationalError(f"no answer within {seconds:.0f} s") from None
            raise
        finally:
            with self._lock:
                del self._deadlines[descriptor]
                os.close(descriptor)

    def _watch(self) -> None:
        while True:
            time.sleep(1)
            with self._lock:
                if not self._deadlines:
                    self._running = False
                    return
                for descriptor, deadline in self._deadlines.items():
                    if time.monotonic() > deadline:
                        with (
                            contextlib.suppress(OSError),
                            socket.socket(fileno=os.dup(descriptor)) as link,
                        ):
                            link.shutdown(socket.SHUT_RDWR)


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.reset)
