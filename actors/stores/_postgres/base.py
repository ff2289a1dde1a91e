"""What a store on PostgreSQL does on any connection, its own or a caller's. It needs no driver."""

import json
import os
import zlib
from collections.abc import Collection
from datetime import datetime

from actors._model.transaction import Selection
from actors.stores._postgres.pulling import PLANNER_SETTINGS, PostgresPulling
from actors.stores._postgres.schema import SCHEMA
from actors.stores._sql.clock import ServerClock
from actors.stores._sql.session import Session
from actors.stores._sql.store import SqlStore

CHANNEL = "actors"
MAX_NOTICE_BYTES = 7000  # the server's limit is 8000 bytes

MIGRATION_LOCK = int.from_bytes(b"actors")

STORE_KEY = "'actors_tasks'::regclass::oid::int"
"""The first half of an advisory lock's key, so that stores in one database share no lock."""

PULL_LOCK = f"{STORE_KEY}, -1"
"""Every pull shares it, so that a pause can wait for those that began before it."""


class BasePostgresStore(SqlStore):
    LOCK = "FOR UPDATE"
    PULLING = PostgresPulling
    BEFORE_PULL = f"{PLANNER_SETTINGS}SELECT pg_advisory_xact_lock_shared({PULL_LOCK}); "

    def __init__(self, name: str) -> None:
        super().__init__(name, SCHEMA)
        self._clock = ServerClock("SELECT extract(epoch FROM clock_timestamp())::float8")
        self._sender = os.urandom(8).hex()  # to know its own notices

    def now(self) -> datetime:
        return self._clock.now()

    def _announce(self, session: Session, news: Collection[str] | None) -> None:
        if news is not None and not news:
            return
        notice = json.dumps([self._sender, None if news is None else list(news)])
        if len(notice) > MAX_NOTICE_BYTES:
            notice = json.dumps([self._sender, None])
        query = session.query()
        session.execute(f"SELECT pg_notify('{CHANNEL}', {query.value(notice)})", query)


def lock_selections(session: Session, selections: Collection[Selection]) -> None:
    # On an empty store there is no row to queue at, and every node would do the work in vain.
    for app in sorted(each.app for each in selections if each.app):
        key = zlib.crc32(app.encode()) >> 1
        session.execute(f"SELECT pg_advisory_xact_lock({STORE_KEY}, {key})")
    if groups := {each.group for each in selections if each.group}:
        query = session.query()
        paused = f"SELECT 1 FROM actors_paused_groups WHERE {query.among('name', groups)}"
        session.execute(f"{paused} ORDER BY name FOR UPDATE", query)
