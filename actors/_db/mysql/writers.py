"""The table of writers, which makes up for MySQL's lack of NOTIFY and of `pg_xact_status`.

Each connection that writes has a row of its own, so that none waits for another. Its transactions
put random numbers there: one that tells this commit from the last, and one if tasks have changed.
"""

import secrets

from actors._db.session import Session

NOW = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"

TABLE = """actors_writers (
    writer BIGINT NOT NULL PRIMARY KEY,
    sender BIGINT NOT NULL,
    last_commit BIGINT NOT NULL,
    last_change BIGINT NOT NULL,
    written_at BIGINT NOT NULL
)"""

KEPT_FOR = 120
"""Seconds for which the row of a connection outlasts its last write."""

CALLER = "CONNECTION_ID()"
"""The key in this table for a caller's connection. The store's own have random negative keys."""


def random_number() -> int:
    return secrets.randbits(62) + 1


def sign(session: Session, writer: int | str, sender: int, *, changed: bool) -> int:
    """Stamp the writer's row. Return the number that `last_commit` will give if this commits."""
    number = random_number()
    change = number if changed else 0
    session.execute(
        f"INSERT INTO actors_writers VALUES ({writer}, {sender}, {number}, {change}, {NOW}) "
        f"ON DUPLICATE KEY UPDATE last_commit = {number}, written_at = {NOW}"
        + (f", last_change = {number}" if changed else "")
    )
    return number


def last_commit(session: Session, writer: int) -> int | None:
    """Return the number of the writer's last commit, after waiting for its open transaction."""
    found = session.fetch(
        "SELECT last_commit FROM actors_writers WHERE writer = ? FOR UPDATE", writer
    )
    return int(found[0][0]) if found else None


def digest(session: Session, sender: int) -> object:
    """Return a value that changes whenever a process other than `sender` changes tasks."""
    return session.fetch(
        "SELECT (SELECT revision FROM actors_meta), BIT_XOR(last_change) "
        f"FROM actors_writers WHERE sender <> {sender}"
    )


def forget_old(session: Session) -> None:
    session.begin()
    old = f"written_at < {NOW} - {KEPT_FOR * 1_000_000}"
    found = session.fetch(f"SELECT writer FROM actors_writers WHERE {old} FOR UPDATE SKIP LOCKED")
    for (writer,) in found:
        session.execute("DELETE FROM actors_writers WHERE writer = ?", writer)
    if found:  # A node may not have seen their changes yet.
        session.execute("UPDATE actors_meta SET revision = revision + 1")
