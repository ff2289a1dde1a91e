"""What there is to tell of a task beside its `TaskInfo`."""

from datetime import datetime
from typing import Any

import attrs

from actors._model.row import PAUSES, Hold, Row
from actors._model.rules.control import run_name
from actors._schedules import After
from actors._tasks.packing import Packing


@attrs.frozen(kw_only=True)
class Details:
    paused: bool  # also while a run goes on
    group_paused: bool
    run: str | None  # names the attempt under way
    stopping: bool  # that has been told to end
    next_attempt: str | None  # the key of an occurrence that waits for one
    gave_up: bool
    failing_since: datetime | None
    suspended_by: str | None
    in_pipeline: bool


def details_of(row: Row) -> Details:
    run = next(iter(row.running), None)
    waiting = (each for each in row.own_occurrences if each.attempt and not each.lease)
    return Details(
        paused=is_paused(row),
        group_paused=Hold.GROUP_PAUSED in row.holds,
        run=None if run is None else run_name(row, run),
        stopping=run is not None and run.ending is not None,
        next_attempt=next(map(row._key, waiting), None),
        gave_up=row.extras.given_up is not None,
        failing_since=row.extras.failing_since,
        suspended_by=row.extras.suspended_by,
        in_pipeline=type(row.schedule) is After or bool(row.extras.links),
    )


def is_paused(row: Row) -> bool:
    return row.finished_at is None and not row.holds.isdisjoint(PAUSES)


def declared_values(row: Row, packing: Packing) -> dict[str, Any]:
    """What the declaration says of each thing that has been edited, as a `TaskInfo` would."""
    if (declared := row.extras.declared) is None:
        return {}
    definition, schedule = packing.unpack_task(declared.task)
    options = definition.options
    values = attrs.asdict(options, recurse=False) | {
        "on_give_up": options.on_give_up and options.on_give_up.name,
        "schedule": schedule,
        "data": packing.unpack(declared.data),
    }
    return {name: values.get(name) for name in declared.edited}
