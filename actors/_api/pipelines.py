"""The tasks that `After` connects, and how each has fared."""

import graphlib
from collections.abc import Callable, Collection, Mapping

import attrs

from actors._api.describing import Describer
from actors._db.session import Session
from actors._db.tables import State
from actors._engine import history
from actors._engine.history import HistoryFilter
from actors._engine.jobs import key_of_job
from actors._engine.views import TaskView
from actors._model.enums import Status
from actors._model.reports import Pipeline, PipelineStep
from actors._model.times import moment
from actors._schedules import After

MAX_STEPS = 100


Load = Callable[[Collection[str]], Mapping[str, TaskView]]


def pipeline_of(
    session: Session, first: TaskView, load: Load, describer: Describer, due: tuple[int, int]
) -> Pipeline:
    """Each step is shown with its latest job that was due in the span `due`."""
    tasks, more = _connected(session, first, load)
    graph = {id: [up for up in _upstreams(each) if up in tasks] for id, each in tasks.items()}
    order = graphlib.TopologicalSorter(graph).static_order()
    steps = (PipelineStep(id, graph[id], describer.status(tasks[id])) for id in order)
    return Pipeline([_with_latest(session, step, tasks[step.id], due) for step in steps], more)


def _upstreams(task: TaskView) -> tuple[str, ...]:
    return task.schedule.ids if type(task.schedule) is After else ()


def _connected(session: Session, first: TaskView, load: Load) -> tuple[dict[str, TaskView], bool]:
    tasks, asked, edge, more = {first.row.id: first}, {first.row.id}, [first], False
    while edge:
        sql = f"SELECT follower FROM actors_dependencies WHERE upstream IN ? LIMIT {10 * MAX_STEPS}"
        near = {id for (id,) in session.fetch(sql, [task.row.id for task in edge])}
        near = near.union(*(_upstreams(task)[:MAX_STEPS] for task in edge)) - asked
        ids = sorted(near)[: MAX_STEPS - len(asked)]
        more |= len(ids) < len(near)
        asked.update(ids)
        edge = [task for task in load(ids).values() if not task.removed]
        tasks |= {task.row.id: task for task in edge}
    return tasks, more


def _with_latest(
    session: Session, step: PipelineStep, task: TaskView, due: tuple[int, int]
) -> PipelineStep:
    for job in task.jobs:
        if job.added == task.row.added and due[0] <= job.scheduled_for < due[1]:
            waiting = Status.RETRYING if job.attempt else Status.QUEUED
            state = Status.RUNNING if job.state == State.RUNNING else waiting
            if state is not Status.QUEUED or step.status is not Status.WAITING:
                return attrs.evolve(
                    step, state=state, scheduled_for=moment(job.scheduled_for), key=key_of_job(job)
                )
    for run in history.page(session, HistoryFilter(step.id, dropped=True, due=due, limit=1)):
        return attrs.evolve(
            step, state=run.outcome, scheduled_for=run.scheduled_for, error=run.error, key=run.key
        )
    return step
