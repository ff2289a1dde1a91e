"""What a copy moves: the records of the SQL stores, so that nothing need be decoded on the way."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from actors.stores._sql.history import RUN_COLUMNS
from actors.stores._sql.session import Session
from actors.stores._sql.tasks import COLUMNS

Records = Sequence[Sequence[Any]]

PAGE_ROWS = 1000
PAGE_SIZE = 4 * 2**20
"""Characters in a page's long columns, past which it takes no further row."""


class Table(NamedTuple):
    name: str
    key: str
    columns: Sequence[str]
    long_columns: Sequence[str]


TASKS = Table("actors_tasks", "id", COLUMNS, ("data", "state", "progress", "schedule"))
# A run's number is the database's to give. Its order is kept.
RUNS = Table("actors_runs", "number", (*RUN_COLUMNS, "expired"), ("error", "traceback", "output"))


def count(session: Session, table: Table) -> int:
    return int(session.fetch(f"SELECT count(*) FROM {table.name}")[0][0])


def page_after(session: Session, table: Table, after: object) -> tuple[Records, object]:
    """The next records in the order of their keys, and the last of those keys."""
    key, query = table.key, session.query().compare(table.key, ">", after)
    length = " + ".join(f"coalesce(length({column}), 0)" for column in table.long_columns)
    rest = f"FROM {table.name} {query.where} ORDER BY {key}"
    rows, room = 0, PAGE_SIZE
    for (size,) in session.fetch(f"SELECT {length} {rest} LIMIT {PAGE_ROWS}", query):
        rows += 1
        if (room := room - size) < 0:
            break
    found = session.fetch(f"SELECT {key}, {', '.join(table.columns)} {rest} LIMIT {rows}", query)
    return [tuple(each[1:]) for each in found], found[-1][0] if found else after


def records_in(session: Session, table: Table) -> Iterator[Sequence[Any]]:
    page, after = page_after(session, table, None)
    while page:
        yield from page
        page, after = page_after(session, table, after)


def tasks_by_id(session: Session, ids: Sequence[str]) -> dict[str, Sequence[Any]]:
    query = session.query()
    sql = f"SELECT {', '.join(TASKS.columns)} FROM {TASKS.name} WHERE {query.among('id', ids)}"
    return {each[0]: tuple(each) for each in session.fetch(sql, query)}
