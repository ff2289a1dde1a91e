"""Bringing a store of format 1 or 2 to the current format.

The old tables are renamed, which shuts older processes out, and their rows are converted in one
transaction. On MySQL the renaming commits, so an upgrade that is killed is finished by the next.
"""

import contextlib
import logging
from collections.abc import Iterator

from actors._db.database import META, Database
from actors._db.session import Session, index_statements
from actors._db.tables import (
    ATTEMPTS,
    FORMAT,
    GROUPS,
    JOBS,
    NODES,
    TABLES,
    TASKS,
    GroupRow,
    NodeRow,
)
from actors._engine.settling import settle
from actors._engine.store import Store
from actors._engine.transaction import NodeView, Transaction
from actors._errors import StoreError
from actors._model.times import SECOND, micros
from actors._tasks.names import without_imports
from actors._upgrade import entries, tasks
from actors._upgrade.copying import Progress
from actors._upgrade.old_format import OLD_TABLES
from actors._upgrade.old_tables import OldTables

WORTH_A_WARNING = 20_000
"""An upgrade of this many rows takes so long that its progress is logged as a warning."""

logger = logging.getLogger("actors")


class OldNodeAlive(StoreError):
    """The store cannot be upgraded while a node of an older version runs on it."""


def upgrade(database: Database, progress: Progress | None = None) -> bool:
    """Upgrade the store, and return whether there was anything to do."""

    def work(session: Session) -> bool:
        if (found := database.stored_format(session)) in (0, FORMAT):
            return False
        is_backed_up = False
        if not session.has_table(OLD_TABLES["actors_tasks"]):
            _require_no_node(database, session, found, "actors_nodes")
            is_backed_up = database.back_up(found)
            session.rename_tables(OLD_TABLES)
        # On a server, a node may have checked in just before the renaming.
        _require_no_node(database, session, found, OLD_TABLES["actors_nodes"])
        _add_meta_primary_key(database, session, found)
        session.create_tables(TABLES)
        session.begin()
        with contextlib.nullcontext() if database.on_server else _without_indexes(session):
            _convert(database, session, found, progress or _ProgressLog(database))
        session.execute(f"UPDATE actors_meta SET format = {FORMAT}")
        if is_backed_up:
            _drop_old(session)
        return True

    return without_imports(lambda: database.change_schema(work))


def drop_old_tables(database: Database) -> bool:
    """Drop the tables that an upgrade leaves on a server. Return whether there were any."""
    return database.change_schema(_drop_old)


def _drop_old(session: Session) -> bool:
    names = list(filter(session.has_table, OLD_TABLES.values()))
    for name in names:
        session.execute(f"DROP TABLE {name}")
    return bool(names)


def _add_meta_primary_key(database: Database, session: Session, found: int) -> None:
    """PostgreSQL changes a table that is published for replication only if it has a key."""
    if not database.on_server:  # SQLite cannot add a key to a table.
        session.execute("DROP TABLE actors_meta")
        session.execute(f"CREATE TABLE {META}")
        session.execute(f"INSERT INTO actors_meta VALUES ({found}, 0)")
    elif found == 1:  # A store that has gone back to format 1 has the key already.
        session.execute("ALTER TABLE actors_meta DROP CONSTRAINT IF EXISTS actors_meta_pkey")
        session.execute("ALTER TABLE actors_meta ADD PRIMARY KEY (format)")


@contextlib.contextmanager
def _without_indexes(session: Session) -> Iterator[None]:
    """SQLite's cache is small, so filling a large index row by row would write each page often."""
    large = (TASKS, JOBS, ATTEMPTS)
    for table in large:
        for index in table.indexes:
            session.execute(f"DROP INDEX {table.name}_{index.name}")
    yield
    for table in large:
        for statement in index_statements(table):
            session.execute(statement)


def _require_no_node(database: Database, session: Session, found: int, table: str) -> None:
    now = micros(database.now())
    live = session.fetch(f"SELECT name, expires_at FROM {table} WHERE expires_at > ?", now)
    if live := [(str(name), until) for name, until in live if type(until) is int]:
        left = (max(until for _, until in live) - now) / SECOND
        raise OldNodeAlive(
            f"{database.name} has format {found}, and cannot be upgraded while a node of an older "
            f"version runs on it: {', '.join(sorted(name for name, _ in live))}. Stop that first. "
            f"If it was killed, its lease ends in {left:.0f} s"
        )


def _convert(database: Database, session: Session, found: int, progress: Progress) -> None:
    tables = OldTables(session, has_rowid=not database.on_server)
    store = Store(database, database.now)
    done, total, now = 0, tables.size(), micros(database.now())
    paused = session.fetch("SELECT name FROM actors_old_paused_groups")
    groups = {str(name): GroupRow(str(name), pause=1) for (name,) in paused}
    session.insert(GROUPS, list(groups.values()))
    _convert_nodes(session)
    for count in entries.convert_history(session, tables, found):
        progress(done := done + count, total)
    for page in tables.tasks():
        tx = Transaction(store, session, NodeView())
        tx.groups = groups
        for record in page:
            tasks.convert(tx, tables, record)
            settle(tx, tx.visited[record.id])
        tx.write()
        progress(done := done + len(page), total)
    for kind, convert in entries.CONVERTERS.items():
        for page in tables.entries(kind):
            convert(session, page, now)
            progress(done := done + len(page), total)
    progress(total, total)


def _convert_nodes(session: Session) -> None:
    sql = "SELECT identity, name, started_at, last_seen, expires_at FROM actors_old_nodes"
    sound = (row for row in session.fetch(sql) if all(type(each) is int for each in row[2:]))
    session.insert(NODES, [NodeRow(str(row[0]), str(row[1]), *row[2:]) for row in sound])


class _ProgressLog:
    """Logs every tenth of an upgrade whose caller does not show the progress itself."""

    def __init__(self, database: Database) -> None:
        self._name = database.name
        self._shown = -1

    def __call__(self, done: int, total: int) -> None:
        if (percent := 10 * done // total * 10 if total else 100) > self._shown:
            self._shown = percent
            level = logging.WARNING if total >= WORTH_A_WARNING else logging.INFO
            logger.log(level, "upgrading %s to format %d: %d%%", self._name, FORMAT, percent)
