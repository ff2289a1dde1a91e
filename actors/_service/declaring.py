"""Declaring the tasks of several files, so that a mistake in one holds up no other."""

import contextlib
import graphlib
import logging
from collections.abc import Collection, Sequence, Set

from actors import After, Scheduler, Status, TaskSpec, UnknownTask
from actors._service.plan import Declaration, Plan
from actors._service.problems import Problem
from actors._service.stored import stored_tasks
from actors._tasks.code import code_of
from actors._tasks.spec import unimported_names
from actors._values import suggestion

logger = logging.getLogger("actors.service")


async def declare(
    scheduler: Scheduler, plan: Plan, also: Sequence[TaskSpec], before: Set[str]
) -> list[Problem]:
    """Declare the plan's tasks, retire those that have left the files, and return the problems.

    A task that the store refuses stays as it was. `also` has the embedding program's own tasks, and
    `before` has the ids that the previous plan declared.
    """
    declarations, problems = _upstream_first(plan.declarations)
    ids = plan.ids
    for declaration, error in await _declare_accepted(scheduler, declarations, also):
        why = await _unknown_upstream(scheduler, declaration, ids) or error
        problems.append(declaration.problem(f"the task {declaration.id!r}: {why}"))
    # Retire nothing while a mistake may be hiding a task that is still wanted.
    if plan.incomplete or ((problems or plan.held_ids) and await _store_lacks_any(scheduler, ids)):
        await scheduler.declare(also, spare=None)
        return problems
    kept = ids | await _tasks_of(scheduler, plan.unread_modules)
    retired_before = await _ids_with_status(scheduler, Status.RETIRED)
    await scheduler.declare(also, spare=kept)
    # A task whose run is under way shows as retired only when that has ended.
    running = (before - kept) & await _ids_with_status(scheduler, Status.RUNNING)
    for task_id in sorted(
        running | (await _ids_with_status(scheduler, Status.RETIRED) - retired_before)
    ):
        logger.info("%s retired, since no file declares it any more", task_id)
    return problems


def undeclared_upstreams(plan: Plan) -> list[tuple[Declaration, str]]:
    """Return each task that comes after an id which no file declares, together with that id."""
    ids = plan.ids
    return [
        (each, task_id)
        for each in plan.declarations
        for task_id in _upstream_ids(each.spec)
        if task_id not in ids
    ]


def _upstream_first(declarations: list[Declaration]) -> tuple[list[Declaration], list[Problem]]:
    """Sort the tasks so that each follows its upstream tasks. Cycles become problems."""
    left, problems = {each.id: each for each in declarations}, list[Problem]()
    graph = {each.id: ids for each in declarations if (ids := _upstream_ids(each.spec))}
    while True:
        try:
            order = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = " after ".join(map(repr, reversed(error.args[1])))
            for task_id in error.args[1][1:]:
                del graph[task_id]
                message = f"the task {task_id!r}: it would wait in a cycle: {cycle}"
                problems.append(left.pop(task_id).problem(message))
        else:
            followers = [left.pop(task_id) for task_id in order if task_id in graph]
            return [*left.values(), *followers], problems


def _upstream_ids(spec: TaskSpec) -> tuple[str, ...]:
    schedule = spec.schedule
    if schedule is None and not unimported_names(spec.task, {}):
        with contextlib.suppress(TypeError, ValueError):  # Declaring the task reports this mistake.
            defaults = code_of(spec.task, imports=True).defaults
            schedule = defaults.schedule if defaults else None
    return schedule.ids if isinstance(schedule, After) else ()


async def _unknown_upstream(
    scheduler: Scheduler, declaration: Declaration, ids: Collection[str]
) -> str | None:
    """Return an explanation if the task comes after one that the store does not have."""
    for task_id in _upstream_ids(declaration.spec):
        try:
            await scheduler.get(task_id)
        except UnknownTask:
            if task_id in ids:
                return f"it comes after {task_id!r}, which could not be declared"
            advice = suggestion(task_id, [each for each in ids if each != declaration.id])
            return f"it comes after {task_id!r}, but no task has that id.{advice}"
    return None


async def _declare_accepted(
    scheduler: Scheduler, declarations: list[Declaration], also: Sequence[TaskSpec]
) -> list[tuple[Declaration, Exception]]:
    """Declare all the tasks that the store accepts, and return the others with their errors.

    `Scheduler.declare` is all or nothing, so a refused list is halved until the culprit is alone.
    """
    try:
        await scheduler.declare([*also, *(each.spec for each in declarations)], spare=None)
    except (TypeError, ValueError) as error:
        if len(declarations) <= 1:
            return [(each, error) for each in declarations]
        half = len(declarations) // 2
        # Leave out the program's followers, whose upstream tasks may be in the other half.
        also = [spec for spec in also if not _upstream_ids(spec)]
        first = await _declare_accepted(scheduler, declarations[:half], also)
        return first + await _declare_accepted(scheduler, declarations[half:], also)
    return []


async def _store_lacks_any(scheduler: Scheduler, ids: Set[str]) -> bool:
    """Return whether the store lacks any of these tasks.

    A new task that could not be declared may be an old one under a new id, which must then stay.
    """
    stored = await stored_tasks(scheduler, scheduler._node.settings.app)
    return not ids <= {task.id for task in stored if not task.retired}


async def _tasks_of(scheduler: Scheduler, modules: set[str]) -> set[str]:
    """Return the ids of the stored tasks whose code is in one of these modules."""
    return {
        task.id
        for module in modules
        for task in await scheduler.tasks(search=f"{module}:")
        if task.task.startswith(f"{module}:")
    }


async def _ids_with_status(scheduler: Scheduler, status: Status) -> set[str]:
    return {task.id for task in await scheduler.tasks(status=status)}
