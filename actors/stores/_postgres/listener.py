"""The connection on which a node watches what others do on the server."""

import contextlib
import json
import math
import threading
import time
from collections.abc import Collection

import psycopg

from actors.stores._postgres.clock import ServerClock
from actors.stores._postgres.connection import Address
from actors.stores._postgres.session import END_STALLED, PostgresSession
from actors.stores._sql.session import Session

CHANNEL = "actors"
MAX_NOTICE_BYTES = 7000  # the server's limit is 8000 bytes
END_STALLED_EVERY = 2


def announce(session: Session, sender: str, ids: Collection[str] | None) -> None:
    notice = json.dumps([sender, None if ids is None else list(ids)])
    if len(notice) > MAX_NOTICE_BYTES:
        notice = json.dumps([sender, None])
    query = session.query()
    session.execute(f"SELECT pg_notify('{CHANNEL}', {query.value(notice)})", query)


class Listener:
    """Hears other nodes' notices at once, and polls for the changes that come without one."""

    def __init__(self, address: Address, sender: str, clock: ServerClock) -> None:
        self._address = address
        self._sender = sender
        self._clock = clock
        self._session: PostgresSession | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._snapshot: str | None = None
        self._polled_at = self._ended_stalled_at = -math.inf

    def open(self) -> None:
        self._closed = False

    def close(self) -> None:
        self._closed = True
        if self._lock.acquire(blocking=False):  # or the thread that has it hangs up
            self._hang_up()
            self._lock.release()

    def changes(self, timeout: float) -> Collection[str] | None:
        with self._lock:
            try:
                return () if self._closed else self._listen(timeout)
            except BaseException:
                self._hang_up()
                raise
            finally:
                if self._closed:
                    self._hang_up()

    def _listen(self, timeout: float) -> Collection[str] | None:
        if (session := self._session) is None:
            session = self._session = self._address.connect()
            # A pooler would hand the listening connection, and all notices, on to its other users.
            if not session.pooled:
                session.execute(f"LISTEN {CHANNEL}")
            self._snapshot, self._polled_at = None, -math.inf
        self._end_stalled(session)
        while not self._closed and (left := self._polled_at + timeout - time.monotonic()) > 0:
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
        # It changes with every commit on the server, and reading it touches no table.
        [(snapshot,)] = session.fetch("SELECT pg_current_snapshot()::text")
        seen, self._snapshot = self._snapshot, snapshot
        return () if seen == self._snapshot else None

    def _end_stalled(self, session: Session) -> None:
        if time.monotonic() - self._ended_stalled_at > END_STALLED_EVERY:
            self._ended_stalled_at = time.monotonic()
            with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
                session.execute(END_STALLED)

    def _hang_up(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None


def _ids(payload: str, own: str) -> list[str] | None:
    try:
        sender, ids = json.loads(payload)
        if sender == own:
            return []
        return list(ids) if "".join(ids).isprintable() else None
    except (ValueError, TypeError):  # no list of ids, or somebody else's use of the channel
        return None
