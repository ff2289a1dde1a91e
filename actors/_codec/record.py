"""A row as the plain values that a database keeps."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import attrs

from actors._codec.definition import dump_definition, load_definition
from actors._codec.progress import dump_progress, load_progress
from actors._codec.schedule import Unreadable, dump_schedule, read_schedule
from actors._model.row import Row
from actors._model.search import search_text
from actors._values import EARLIEST, TICK

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
REMOVED = "removed"


class Record(NamedTuple):
    """The first seven fields are the row. The rest follow from them, and are there to search by.

    Times are microseconds since 1970 in UTC.
    """

    id: str
    added: int
    definition: str
    schedule: str
    data: str | None
    state: str | None
    progress: str
    phase: str  # Row.phase, or "removed"
    available_at: int | None  # None once the task has finished
    prunable_at: int | None  # when it finished, unless it has to stay
    failures: int
    priority: int
    task_group: str
    app: str | None
    code: str
    search: str


CONTENT = Record._fields[:7]
MOVING = Record._fields[6:11]
"""All that an ordinary claim or finish changes."""


def micros(moment: datetime) -> int:
    return (moment - EPOCH) // TICK


def moment(micros: int) -> datetime:
    return EPOCH + timedelta(0, 0, micros)


def to_record(row: Row) -> Record:
    definition = row.definition
    return Record(
        row.id,
        row.order,
        dump_definition(definition),
        dump_schedule(row.schedule),
        row.data,
        row.state,
        *moving_part(row),
        row.priority,
        row.group,
        definition.app,
        definition.code.name,
        search_text(row),
    )


def moving_part(row: Row) -> tuple[str, str, int | None, int | None, int]:
    finished_at = row.finished_at
    return (
        dump_progress(row),
        REMOVED if row.holds and row.removed else str(row.phase),
        None if finished_at else micros(row.available_at),
        micros(finished_at) if finished_at and not row.definition.lasting else None,
        row.failures,
    )


def from_record(record: Sequence[Any]) -> Row:
    """The row, from the first seven fields of a record. A damaged one comes back as `missing`."""
    task_id, order, stored_definition, stored_schedule, data, state, progress = record[:7]
    definition = load_definition(str(stored_definition))
    schedule = read_schedule(stored_schedule)
    if type(task_id) is not str:
        problem = "its id is damaged"
        definition = attrs.evolve(definition, source=dump_definition(definition), problem=problem)
    order = order if type(order) is int else 0
    return Row(str(task_id), order, definition, schedule, data, state, *load_progress(progress))


def unreadable_part(row: Row) -> str | None:
    """Why this process cannot make full sense of a row that it has read."""
    if row.anchor is EARLIEST:
        return "its progress is damaged, or from a later version"
    return row.schedule.reason if type(row.schedule) is Unreadable else row.definition.problem
