"""Database connections that threads share, and that no fork inherits."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeVar

MAX_IDLE = 6
"""A node has one writer, one thread for its lease and up to four readers."""

FORK_TIMEOUT = 5
"""Seconds that a fork waits for calls under way in other threads."""


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Pool(Generic[C]):
    """A pool of connections, all of which are closed before a fork.

    Forgetting them in the child would not do: SQLite's record of the file locks that the process
    holds is inherited too, and a child that trusts it can corrupt the database.
    """

    def __init__(
        self, connect: Callable[[], C], recover: Callable[[C], bool] = lambda _: False
    ) -> None:
        self._connect = connect
        self._recover = recover
        self._idle: list[C] = []
        self._closed = False
        self._reset()
        _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    @contextlib.contextmanager
    def connection(self) -> Iterator[C]:
        """Lend a connection.

        After an error it is closed, unless `recover` makes it usable again.
        """
        with self._lock:
            while self._forking:
                self._changed.wait()
            self._in_use += 1
            connection = self._idle.pop() if self._idle else None
        healthy = False
        try:
            connection = connection or self._connect()
            yield connection
            healthy = True
        except BaseException:
            healthy = connection is not None and self._recover(connection)
            raise
        finally:
            with self._lock:
                if connection and healthy and not self._closed and len(self._idle) < MAX_IDLE:
                    self._idle.append(connection)
                elif connection:
                    connection.close()
                self._in_use -= 1
                if self._forking:
                    self._changed.notify_all()

    def drop_idle(self) -> None:
        with self._changed:
            _close_all(self._idle)

    def open(self) -> None:
        self._closed = False

    def close(self) -> None:
        """From now on, each connection is closed after one use."""
        self._closed = True
        self.drop_idle()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._in_use = self._forking = 0
        self.write_lock = threading.Lock()
        """Threads queue on this to write to SQLite, whose own waiting is by polling."""

    def _before_fork(self) -> None:
        with self._changed:
            self._forking += 1
            self._changed.wait_for(lambda: not self._in_use, FORK_TIMEOUT)
            _close_all(self._idle)

    def _after_fork(self) -> None:
        with self._changed:
            self._forking = max(0, self._forking - 1)
            self._changed.notify_all()


def _close_all(connections: list[Any]) -> None:
    while connections:
        connections.pop().close()


_pools: weakref.WeakSet[Pool[Any]] = weakref.WeakSet()


def _for_each_pool(action: Callable[[Pool[Any]], None]) -> Callable[[], None]:
    def act() -> None:
        for pool in list(_pools):
            action(pool)

    return act


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_for_each_pool(Pool._before_fork),
        after_in_parent=_for_each_pool(Pool._after_fork),
        after_in_child=_for_each_pool(Pool._reset),
    )
