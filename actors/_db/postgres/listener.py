"""The connection on which a node watches what others do on the server."""

import contextlib
import json
import math
import socket
import threading
import time
from collections.abc import Collection

import psycopg

from actors._db.callers.connector import Connector
from actors._db.clock import ServerClock
from actors._db.postgres.connection import open_session
from actors._db.postgres.exchange import CHANNEL
from actors._db.postgres.session import END_STALLED, PostgresSession
from actors._db.session import Session
from actors._forks import reset_after_fork

END_STALLED_EVERY = 2
HANG_UP_TIMEOUT = 0.2


class Listener:
    """Hears other nodes' notices at once, and polls for the changes that come without one."""

    def __init__(self, connector: Connector, sender: str, clock: ServerClock) -> None:
        self._connector = connector
        self._sender = sender
        self._clock = clock
        self._session: PostgresSession | None = None
        # A duplicate of the session's socket, with which another thread ends a wait.
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()
        self._socket_lock = threading.Lock()
        self._closed = self._hanging_up = False
        self._snapshot: str | None = None
        self._polled_at = self._ended_stalled_at = -math.inf
        reset_after_fork(self, Listener._leave_to_parent)

    def open(self) -> None:
        self._closed = False

    def close(self) -> None:
        self._closed = True
        self.hang_up()

    def hang_up(self) -> None:
        """End any wait that is under way, and close the connection. The next wait reconnects."""
        self._hanging_up = True
        with self._socket_lock, contextlib.suppress(OSError):
            if self._socket is not None and self._lock.locked():
                self._socket.shutdown(socket.SHUT_RD)
        # If this times out, `changes` is connecting and will disconnect by itself.
        if self._lock.acquire(timeout=HANG_UP_TIMEOUT):
            self._disconnect()
            self._lock.release()

    def changes(self, timeout: float) -> Collection[str] | None:
        with self._lock:
            try:
                return () if self._closed else self._listen(timeout)
            except BaseException as error:
                expected = self._hanging_up and isinstance(error, psycopg.Error)
                self._disconnect()
                if expected:
                    return ()
                raise
            finally:
                if self._hanging_up:
                    self._disconnect()

    def _listen(self, timeout: float) -> Collection[str] | None:
        if (session := self._session) is None:
            session = self._session = open_session(self._connector)
            self._socket = socket.socket(fileno=socket.dup(session.connection.fileno()))
            # A pooler would hand the listening connection, and all notices, on to its other users.
            if not session.pooled:
                session.execute(f"LISTEN {CHANNEL}")
            self._snapshot, self._polled_at = None, -math.inf
        self._end_stalled(session)
        while not self._hanging_up and (left := self._polled_at + timeout - time.monotonic()) > 0:
            self._end_stalled(session)
            notices = list(session.connection.notifies(timeout=min(left, 0.5), stop_after=1))
            notices += session.connection.notifies(timeout=0) if notices else ()
            news = [_ids(notice.payload, self._sender) for notice in notices]
            if None in news:
                return None
            if ids := {task_id for ids in news for task_id in ids or ()}:
                return ids
        self._polled_at = time.monotonic()
        self._clock.sample(session)
        # The snapshot changes with every commit on the server, and reading it touches no table.
        [(snapshot,)] = session.fetch("SELECT pg_current_snapshot()::text")
        seen, self._snapshot = self._snapshot, snapshot
        return () if seen == self._snapshot else None

    def _end_stalled(self, session: Session) -> None:
        if time.monotonic() - self._ended_stalled_at > END_STALLED_EVERY:
            self._ended_stalled_at = time.monotonic()
            with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
                session.execute(END_STALLED)

    def _disconnect(self) -> None:
        with self._socket_lock:
            if self._socket is not None:
                self._socket.close()
        if self._session is not None:
            self._session.close()
        self._session, self._socket, self._hanging_up = None, None, False

    def _leave_to_parent(self) -> None:
        """After a fork, abandon the session: closing it would end it for the parent too."""
        if self._session is not None:
            _inherited.append(self._session)
        self._session, self._lock, self._socket_lock = None, threading.Lock(), threading.Lock()
        self._disconnect()


_inherited: list[PostgresSession] = []
"""Sessions inherited in a fork. They are kept, since psycopg warns if an open one is collected."""


def _ids(payload: str, own: str) -> list[str] | None:
    """Return the task ids in another process's notice, or `None` if any task may have changed."""
    try:
        sender, ids = json.loads(payload)
        if sender == own:
            return []
        return list(ids) if "".join(ids).isprintable() else None
    except (ValueError, TypeError):  # The notice lists no ids, or another program uses the channel.
        return None
