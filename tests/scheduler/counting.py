"""Measuring a scheduler's store by counting, which a busy machine does not disturb."""

import contextlib
from types import SimpleNamespace

import pytest

from actors._db.tables import CONTENT


@contextlib.contextmanager
def counting_work(scheduler):
    """Count the writing transactions and, in memory, the steps of SQLite's machine."""
    database, work = scheduler._store.database, SimpleNamespace(transactions=0, steps=0)
    real_write, connection = type(database).write, None

    def count_step():
        work.steps += 1

    def write(self, change, **options):
        work.transactions += self is database
        return real_write(self, change, **options)

    if not database.durable:
        connection = database._session.connection
        connection.set_progress_handler(count_step, 100)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(type(database), "write", write)
            yield work
    finally:
        if connection:
            connection.set_progress_handler(None, 0)


async def rows_left(scheduler):
    """How many rows each table has, apart from the empty tables and that of the groups."""

    def count(session):
        names = [table.name for table in CONTENT if table.name != "actors_groups"]
        return {name: session.fetch(f"SELECT count(*) FROM {name}")[0][0] for name in names}

    return {name: rows for name, rows in (await scheduler._read(count)).items() if rows}
