"""The table of tasks: its columns, and rows on their way in and out.

A group's pause is stored once, in `actors_paused_groups`. Its tasks get their hold as they are
read, and lose it as they are written.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from msgspec.structs import replace

from actors._codec.definition import dump_definition
from actors._codec.lane import lane_of
from actors._codec.record import (
    CONTENT,
    MOVING,
    REMOVED,
    Record,
    from_record,
    micros,
    moving_part,
    to_record,
)
from actors._model.enums import Status
from actors._model.parking import place_of
from actors._model.routing import ENTRY_GROUP, Routing
from actors._model.row import Hold, Row, with_group_paused
from actors._values import FOREVER
from actors.stores._contract import Lacking
from actors.stores._sql.session import Query, Session, firsts

NEVER = micros(FOREVER)
"""The `available_at` of a task that is paused, running or waits for `run_now`."""

TIMED = f"available_at <> {NEVER}"
"""SQLite uses a partial index only for a query that repeats its condition."""

HIDDEN = "hidden"
"""The phase of a removed row that has no run left, which keeps it out of the search for runs."""

SUSPENDED = """phase IN ('suspended', 'running', 'retired') AND progress LIKE '%"suspended"%'"""

CONTENT_COLUMNS = ", ".join(CONTENT)
TASKS = f"SELECT {CONTENT_COLUMNS} FROM actors_tasks"

DISPATCH = ("lane", "advance_at", "manual_at", "parked")
COLUMNS = (*Record._fields, *DISPATCH)

_PENDING = (Status.WAITING.value, Status.QUEUED.value, Status.RETRYING.value)


def paused_groups(session: Session) -> frozenset[str]:
    return firsts(session.fetch("SELECT name FROM actors_paused_groups"))


def select(
    session: Session, query: Query, order: str = "", limit: int | None = None, lock: str = ""
) -> list[Any]:
    return session.select("actors_tasks", CONTENT_COLUMNS, query, order, limit, lock)


def load_rows(records: Iterable[Sequence[Any]], paused: Set[str]) -> list[Row]:
    rows = list(map(from_record, records))
    for row in rows if paused else ():
        if row.group in paused:
            row.holds |= {Hold.GROUP_PAUSED}
    return rows


def in_group(query: Query, group: str | None) -> Query:
    if group not in (None, "default"):  # the index leaves out the group that most tasks are in
        query.also("task_group <> 'default'")
    return query.compare("task_group", "=", group)


def lacked(query: Query, lacking: Lacking) -> str:
    """The condition that `lacking` covers a row which waits for a run."""
    terms = [
        lacking.code and query.among("code", lacking.code),
        lacking.ids and query.among("id", lacking.ids),
        lacking._lanes and query.among_numbers("coalesce(lane, 0)", lacking._lanes),
    ]
    return f"({' OR '.join(term for term in terms if isinstance(term, str)) or 'FALSE'})"


def runnable(query: Query, lacking: Lacking) -> Query:
    return query if lacking == Lacking() else query.also(f"NOT {lacked(query, lacking)}")


def routed(query: Query, routing: Routing) -> Query:
    if routing.only is not None:
        query.also(query.among("task_group", [*routing.only, ENTRY_GROUP]))
    if routing.excepted:
        query.also(f"NOT {query.among('task_group', routing.excepted)}")
    return query


def settled_part(row: Row) -> object:
    """All that an ordinary claim or finish leaves as it is."""
    return row.order, dump_definition(row.definition), row.schedule, row.data, row.state


def save(
    session: Session, rows: Iterable[Row], settled: Mapping[str, object], paused: Set[str]
) -> None:
    """`settled` has the `settled_part` of each row that exists, as it was read."""
    new, edited, moved = [], [], []
    for row in rows:
        if paused and row.group in paused:
            row = without_group_pause(row)
        if (old := settled.get(row.id)) is None:
            new.append(all_columns(row))
        elif settled_part(row) == old:
            moved.append(moving_columns(row))
        else:
            edited.append(all_columns(row))
    if new:
        session.insert("actors_tasks", COLUMNS, sorted(new))
    if edited:
        session.update_tasks(COLUMNS[1:], edited)
    if moved:
        session.update_tasks((*MOVING, *DISPATCH), moved)


def without_group_pause(row: Row) -> Row:
    return replace(row, holds=row.holds - {Hold.GROUP_PAUSED})


def all_columns(row: Row) -> tuple[Any, ...]:
    record = to_record(row)
    if record.phase == REMOVED and not row.occurrences:
        record = record._replace(phase=HIDDEN)
    return (*record, *_dispatch_part(row, record.phase, record.available_at))


def moving_columns(row: Row) -> tuple[Any, ...]:
    moving = moving_part(row)
    if moving[1] == REMOVED and not row.occurrences:
        moving = (moving[0], HIDDEN, *moving[2:])
    return (row.id, *moving, *_dispatch_part(row, moving[1], moving[2]))


def _dispatch_part(row: Row, phase: str, available_at: int | None) -> tuple[object, ...]:
    """Each is null where it can be, which keeps the row out of that column's index."""
    if available_at is None or (available_at == NEVER and phase not in _PENDING):
        return None, None, None, row.extras.parked and _place_in_queue(row)
    advance_at, manual_at = row.advance_at, FOREVER
    if row.occurrences and any(each.manual for each in row.occurrences):
        manual_at = with_group_paused(row).ready_at  # when it could start, were its group paused
    return (
        lane_of(row),
        None if advance_at is FOREVER else micros(advance_at),
        None if manual_at is FOREVER else micros(manual_at),
        row.extras.parked and _place_in_queue(row),
    )


def _place_in_queue(row: Row) -> str:
    """Text that sorts by queue, and within one by rank."""
    assert row.extras.parked is not None
    rank, since, order, _ = place_of(row)
    numbers = "".join(f"{number + 2**63:016x}" for number in (rank, micros(since), order))
    return f"{row.extras.parked.queue} {numbers}"
