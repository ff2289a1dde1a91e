"""The tasks that `After` connects, and how each has fared."""

import graphlib
from collections.abc import Callable, Collection, Mapping

import attrs

from actors._api.describing import Describer, job_info
from actors._db.session import Session
from actors._db.tables import JOBS
from actors._engine import history
from actors._engine.history import HistoryFilter
from actors._engine.views import TaskView
from actors._model.enums import Status
from actors._model.reports import Pipeline, PipelineStep
from actors._model.times import ALWAYS, NEVER, optional_moment, span
from actors._schedules import After
from actors._tasks.keys import JobId

MAX_STEPS = 100


Load = Callable[[Collection[str]], Mapping[str, TaskView]]


def pipeline_of(
    session: Session, first: TaskView, load: Load, describer: Describer, due: tuple[int, int]
) -> Pipeline:
    """Describe the pipeline around `first`, as of its last due time within the span `due`."""
    tasks, more = _connected(session, first, load)
    graph = {id: [up for up in _upstreams(each) if up in tasks] for id, each in tasks.items()}
    repeating = [id for id, task in tasks.items() if not task.row.one_shot]
    # A later step may have had a run of its own, for a time that is none of the pipeline's.
    starts = [id for id in repeating if not graph[id]]
    shown = _last_due(session, starts, due) or _last_due(session, repeating, due)
    if shown is not None:
        afters = (each.schedule for each in tasks.values() if type(each.schedule) is After)
        reach = max((span(each.within) for each in afters), default=0)
        due = shown - reach, shown + reach + 1
    steps = [
        _with_job(
            session,
            PipelineStep(id, graph[id], describer.status(tasks[id])),
            tasks[id],
            due if id in repeating else (ALWAYS, NEVER),
        )
        for id in graphlib.TopologicalSorter(graph).static_order()
    ]
    return Pipeline(steps, more, optional_moment(shown))


def _last_due(session: Session, ids: list[str], due: tuple[int, int]) -> int | None:
    where = "task_id IN ? AND scheduled_for >= ? AND scheduled_for < ?"
    sql = f"SELECT max(scheduled_for) FROM actors_jobs WHERE {where} AND attempt > 0 UNION ALL "
    sql += f"SELECT max(scheduled_for) FROM actors_attempts WHERE {where}"
    return max(filter(None, (at for (at,) in session.fetch(sql, *(ids, *due) * 2))), default=None)


def _upstreams(task: TaskView) -> tuple[str, ...]:
    return task.schedule.ids if type(task.schedule) is After else ()


def _connected(session: Session, first: TaskView, load: Load) -> tuple[dict[str, TaskView], bool]:
    """Return the tasks connected to `first`, up to `MAX_STEPS`, and whether there are more."""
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


def _with_job(
    session: Session, step: PipelineStep, task: TaskView, due: tuple[int, int]
) -> PipelineStep:
    """Add the step's job: an unfinished one if possible, else a failed one, else the last run."""
    where = "task_id = ? AND added = ? AND scheduled_for >= ? AND scheduled_for < ?"
    jobs = session.select(JOBS, where, step.id, task.row.added, *due, order="stage", limit=1)
    job = job_info(jobs[0], NEVER) if jobs else None
    if job is not None and job.status is not Status.FAILED:
        state = step.status if task.row.one_shot and not job.attempt else job.status
        return attrs.evolve(
            step, state=state, scheduled_for=job.scheduled_for, key=job.key, can_retry=job.can_retry
        )
    which = JobId(step.id, jobs[0].added, jobs[0].number) if job and job.can_retry else None
    wanted = HistoryFilter(step.id, which, dropped=True, due_since=due[0], due_until=due[1])
    for run in history.page(session, wanted._replace(limit=1)):
        return attrs.evolve(
            step,
            state=run.outcome,
            scheduled_for=run.scheduled_for,
            error=run.error,
            key=run.key,
            can_retry=which is not None,
        )
    return step
