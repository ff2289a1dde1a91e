"""A job's saved steps as users see them."""

import json

from actors._codec.typed import load_result
from actors._db.session import Session
from actors._db.tables import CHILDREN, STEPS, StepKind, StepRow
from actors._engine import history
from actors._engine.views import TaskView
from actors._model.reports import StepRecord
from actors._model.times import moment, optional_moment
from actors._tasks.keys import JobId

CHILDREN_NAMED = 10


def latest_job(session: Session, task: TaskView) -> JobId:
    started = [job for job in task.jobs if job.attempt]
    run = started[0] if started else history.last_run(session, task.row.id)
    return JobId(task.row.id, (run and run.added) or 0, (run and run.number) or 0)


def of_job(session: Session, which: JobId) -> list[StepRecord]:
    return [
        _record(session, step) for step in sorted(session.get(STEPS, [which]), key=STEPS.key_of)
    ]


def _record(session: Session, step: StepRow) -> StepRecord:
    result = step.result and load_result(step.result)
    error = step.error and json.loads(step.error)["text"]
    if step.kind == StepKind.MAP and step.finished_at and not error:
        children = sorted(session.get(CHILDREN, [STEPS.key_of(step)]), key=CHILDREN.key_of)
        result = [load_result(child.result or "null") for child in children]
    name = step.name.partition(":")[2].rpartition(".")[2]
    if step.kind in (StepKind.SLEEP, StepKind.RECEIVE):
        name = step.name or step.kind
        timed_out = step.kind == StepKind.RECEIVE and step.finished_at and step.result is None
        error = "TimeoutError: no letter came in time" if timed_out else None
    times = moment(step.started_at), optional_moment(step.finished_at)
    where = "task_id = ? AND added = ? AND number = ? AND position = ?"
    first = step.children and session.select(
        CHILDREN, where, *STEPS.key_of(step), order="item", limit=CHILDREN_NAMED
    )
    due_at = None if step.finished_at else optional_moment(step.due_at)
    ids = tuple(child.child_id for child in first or ())
    return StepRecord(name, step.kind, *times, result, error, due_at, ids)
