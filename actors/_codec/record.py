"""A row as the plain values that a database keeps."""

import contextlib
import operator
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from actors._codec.definition import dump_definition, load_definition
from actors._codec.schedule import Unreadable, dump_schedule, load_schedule
from actors._model.enums import Outcome
from actors._model.row import NO_HOLDS, Hold, Occurrence, Row
from actors._tasks.code import UNREADABLE
from actors._tasks.definition import define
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


class Progress(msgspec.Struct, omit_defaults=True, gc=False):
    """The last fields of a `Row`. Their names, and those of an `Occurrence`, are the format."""

    anchor: datetime
    next_at: datetime | None = None
    occurrences: tuple[Occurrence, ...] = ()
    holds: frozenset[Hold] = NO_HOLDS
    numbered: int = 0
    failures: int = 0
    losses: int = 0
    last_run: datetime | None = None
    last_outcome: Outcome | None = None
    gave_up: bool = False
    finished_at: datetime | None = None


CONTENT = Record._fields[:7]
MOVING = Record._fields[6:11]
"""All that an ordinary claim or finish changes."""


def micros(moment: datetime) -> int:
    return (moment - EPOCH) // TICK


def moment(micros: int) -> datetime:
    return EPOCH + timedelta(0, 0, micros)


def to_record(row: Row) -> Record:
    definition = row.definition
    code = definition.code.name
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
        code,
        f"{row.id}\n{code}".lower(),
    )


def moving_part(row: Row) -> tuple[str, str, int | None, int | None, int]:
    finished_at = row.finished_at
    return (
        _encode(Progress(*_progress_of(row))).decode(),
        REMOVED if row.holds and row.removed else str(row.phase),
        None if finished_at else micros(row.available_at),
        micros(finished_at) if finished_at and not row.definition.lasting else None,
        row.failures,
    )


def from_record(record: Sequence[Any]) -> Row:
    """The row, from the first seven fields of a record. A damaged one comes back as `missing`."""
    task_id, order, definition, schedule, data, state, progress = record[:7]
    try:
        if type(task_id) is not str or type(order) is not int:
            raise TypeError("its id or its number is damaged")
        moving = astuple(_load_progress(progress))
        if moving[0] == EARLIEST:
            raise ValueError("its progress is damaged")
        definition, schedule = load_definition(definition), load_schedule(schedule)
    except Exception as error:
        return _salvage(record, f"{type(error).__name__}: {error}")
    return Row(task_id, order, definition, schedule, data, state, *moving)


def _load_progress(text: str) -> Progress:
    progress = _decode(text)
    times = [progress.anchor, progress.next_at, progress.last_run, progress.finished_at]
    for each in progress.occurrences:
        times += each.scheduled_for, each.available_at, each.started_at
    for time in times:
        if time and not time.tzinfo:
            raise ValueError("one of its times has no zone")
    return progress


def _salvage(record: Sequence[Any], reason: str) -> Row:
    """All that can be read of a record, so that adding the task again keeps that much."""
    task_id, order, stored_definition, schedule, data, state, stored_progress = record[:7]
    # No sound row is anchored at EARLIEST, so this stays unreadable if it is written back.
    definition, progress = _UNKNOWN, Progress(EARLIEST, EARLIEST)
    with contextlib.suppress(Exception):
        definition = load_definition(stored_definition)
    with contextlib.suppress(Exception):
        progress = _load_progress(stored_progress)
    # Without its times, no schedule must read the same: adding it again has to set them.
    unreadable = Unreadable("" if progress.anchor == EARLIEST else schedule, reason)
    order = order if type(order) is int else 0
    return Row(str(task_id), order, definition, unreadable, data, state, *astuple(progress))


_UNKNOWN = define(UNREADABLE, {}, schedule=True, data=True)
_progress_of = operator.attrgetter(*Progress.__struct_fields__)
# The hooks are for subclasses of datetime, which libraries that freeze time put in its place.
_encode = msgspec.json.Encoder(enc_hook=lambda time: time.isoformat(), order="deterministic").encode
_decode = msgspec.json.Decoder(
    Progress, dec_hook=lambda _, text: datetime.fromisoformat(text)
).decode
