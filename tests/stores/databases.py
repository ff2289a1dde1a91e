"""Tampering with a store of either kind, and measuring what a node asks of it."""

import contextlib
import sqlite3

import psycopg
from msgspec.structs import astuple

from actors._db.postgres.session import PostgresSession
from actors._db.sqlite.statements import SqliteSession
from tests.stores.helpers import sql


def is_sqlite(url):
    return url.startswith("sqlite")


def execute(url, statement):
    if is_sqlite(url):
        return sql(url.removeprefix("sqlite:///"), statement)
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def add_trigger(url, name, event, condition, action):
    """`event` is such as `INSERT ON actors_tasks`."""
    trigger = f"CREATE TRIGGER {name} AFTER {event} FOR EACH ROW WHEN ({condition})"
    if is_sqlite(url):
        execute(url, f"{trigger} BEGIN {action}; END")
    else:
        body = f"$$ BEGIN {action}; RETURN NULL; END $$ LANGUAGE plpgsql"
        function = f"CREATE FUNCTION {name}() RETURNS trigger AS {body}"
        execute(url, f"{function}; {trigger} EXECUTE FUNCTION {name}()")


@contextlib.contextmanager
def refusing(url, event, condition):
    """The database refuses such writes, saying "not wanted here"."""
    action = "SELECT RAISE(ABORT, 'not wanted here')"
    add_trigger(
        url, "refusal", event, condition, action if is_sqlite(url) else "RAISE 'not wanted here'"
    )
    yield
    execute(url, "DROP TRIGGER refusal" if is_sqlite(url) else "DROP FUNCTION refusal CASCADE")


class Writes:
    """Has the database note each row that is inserted, updated or deleted, check-ins aside."""

    KEYS = (
        ("actors_tasks", "id"),
        ("actors_jobs", "task_id"),
        ("actors_attempts", "task_id"),
        ("actors_groups", "name"),
    )

    def __init__(self, url):
        self._url = url
        execute(url, "CREATE TABLE written (place TEXT, name TEXT)")
        for table, key in self.KEYS:
            for verb, row in [("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD")]:
                action = f"INSERT INTO written VALUES ('{table}', {row}.{key})"
                add_trigger(url, f"{table}_{verb}", f"{verb} ON {table}", "TRUE", action)

    def take(self):
        """The table and key of each since the last call."""
        return sorted(execute(self._url, "DELETE FROM written RETURNING place, name"))


class Reads:
    """Counts what the stores of this process fetch, on connections that are opened from now on."""

    STEPS_PER_CALL = 100

    def __init__(self, monkeypatch):
        self.reset()
        # SQLite sends all the rows of a query as one value, so they are counted once decoded.
        monkeypatch.setattr(SqliteSession, "rows", self._counting(SqliteSession.rows, astuple))
        for session in (SqliteSession, PostgresSession):
            monkeypatch.setattr(session, "fetch", self._counting(session.fetch))
        monkeypatch.setattr(sqlite3, "connect", self._stepping(sqlite3.connect))

    def reset(self):
        self.rows = self.characters = 0
        self.steps = 0  # of SQLite's virtual machine, which show the rows that it passes over

    def _counting(self, fetch, values=tuple):
        def counted(*arguments, **options):
            rows = fetch(*arguments, **options)
            self.rows += len(rows)
            self.characters += sum(
                len(each) for row in rows for each in values(row) if type(each) is str
            )
            return rows

        return counted

    def _stepping(self, connect):
        def connected(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_progress_handler(self._step, self.STEPS_PER_CALL)
            return connection

        return connected

    def _step(self):
        self.steps += self.STEPS_PER_CALL
