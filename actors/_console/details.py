"""What there is to tell of a task beside its `TaskInfo`."""

from datetime import datetime
from typing import Any

import attrs

from actors._db.tables import State, TaskRow
from actors._engine.holds import Hold
from actors._engine.jobs import key_of_job
from actors._engine.steering import run_name
from actors._engine.views import TaskView
from actors._model.times import optional_moment
from actors._tasks.packing import Packing


@attrs.frozen(kw_only=True)
class Details:
    paused: bool  # also while a run goes on
    group_paused: bool
    run: str | None  # names the attempt under way
    stopping: bool  # that has been told to end
    next_attempt: str | None  # the key of a job that waits for one
    gave_up: bool
    failing_since: datetime | None
    suspended_by: str | None
    in_pipeline: bool


def details_of(task: TaskView, *, group_paused: bool) -> Details:
    row, run = task.row, next(iter(task.running), None)
    waiting = (
        job for job in task.jobs if job.attempt and job.state != State.RUNNING and not job.awaits
    )
    return Details(
        paused=not task.finished
        and bool(group_paused or row.holds & (Hold.PAUSED | Hold.DISABLED)),
        group_paused=group_paused,
        run=None if run is None else run_name(run),
        stopping=run is not None and run.stopping is not None,
        next_attempt=next(map(key_of_job, waiting), None),
        gave_up=row.given_up is not None and row.last_run is not None,
        failing_since=optional_moment(row.failing_since),
        suspended_by=row.suspended_by,
        in_pipeline=row.join_id is not None or row.followed,
    )


def declared_values(task: TaskRow, packing: Packing) -> dict[str, Any]:
    """What the declaration says of each thing that has been edited, as a `TaskInfo` would."""
    if not task.edited:
        return {}
    options = packing.unpack_definition(task.declared_definition).options
    values = attrs.asdict(options, recurse=False) | {
        "on_give_up": options.on_give_up and options.on_give_up.name,
        "schedule": packing.unpack_schedule(task.declared_schedule),
        "data": packing.unpack(task.declared_data),
    }
    return {name: values.get(name) for name in task.edited.split()}
