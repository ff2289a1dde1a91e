"""Declaring the tasks of several files, so that a mistake in one holds up no other."""

import contextlib
import graphlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import attrs

from actors import After, Scheduler, Status, TaskSpec, UnknownTask
from actors._service.crontab.ids import Line, kept_ids
from actors._service.problems import Problem, place
from actors._service.stored import StoredTask, stored_tasks
from actors._tasks.code import code_of
from actors._tasks.spec import unimported_names
from actors._values import suggestion

logger = logging.getLogger("actors.service")


@attrs.frozen
class Declaration:
    """A task to declare, and where it is written."""

    id: str
    spec: TaskSpec
    path: Path
    find_line: Callable[[], int | None] = lambda: None  # slow, so called only to report a problem

    def problem(self, message: str) -> Problem:
        return Problem(self.path, message, self.find_line())

    def renamed(self, task_id: str) -> "Declaration":
        options: dict[str, Any] = {**self.spec.options, "id": task_id}
        spec = TaskSpec(self.spec.task, self.spec.schedule, **options)
        return attrs.evolve(self, id=task_id, spec=spec)


@attrs.frozen
class Plan:
    """What the files say."""

    declarations: list[Declaration] = attrs.Factory(list)
    problems: list[Problem] = attrs.Factory(list)
    unread_modules: set[str] = attrs.Factory(set)
    """Task files that have never imported successfully. Only the store knows their tasks."""
    held_ids: set[str] = attrs.Factory(set)
    """Tasks that cannot be declared now, and stay as they are."""
    warnings: list[Problem] = attrs.Factory(list)
    incomplete: bool = False
    """Whether a mistake may hide any task, so that none can be retired."""
    crontab_lines: dict[Path, list[Line]] = attrs.Factory(dict)
    modules: dict[str, Path] = attrs.Factory(dict)
    """Those of the folder that have been imported."""

    @property
    def ids(self) -> set[str]:
        """The id of every task in the files, whether or not it can be declared now."""
        return {each.id for each in self.declarations} | self.held_ids

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(
            self.declarations + other.declarations,
            self.problems + other.problems,
            self.unread_modules | other.unread_modules,
            self.held_ids | other.held_ids,
            self.warnings + other.warnings,
            self.incomplete or other.incomplete,
            self.crontab_lines | other.crontab_lines,
            self.modules | other.modules,
        )

    def with_ids_of(self, stored: Sequence[StoredTask]) -> "Plan":
        """The plan in which each line of a crontab has the id that its job has in the store."""
        plan = self
        for path, lines in self.crontab_lines.items():
            others = {each.id for each in plan.declarations if each.path != path}
            others |= plan.held_ids - {line.id for line in lines}
            ids = kept_ids(lines, stored, others)
            renamed = [line._replace(id=ids.get(line.id, line.id)) for line in lines]
            plan = attrs.evolve(
                plan,
                declarations=[
                    each.renamed(ids.get(each.id, each.id)) if each.path == path else each
                    for each in plan.declarations
                ],
                held_ids={ids.get(each, each) for each in plan.held_ids},
                crontab_lines=plan.crontab_lines | {path: renamed},
            )
        return plan


class Owners:
    """Which file each id belongs to. A second task with that id does not take it over."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = dict(paths)

    def drop_duplicates(self, plan: Plan) -> Plan:
        kept: dict[str, Declaration] = {}
        problems = list(plan.problems)
        # A file with a mistake keeps the ids that it cannot declare now.
        faulty = {problem.path for problem in plan.problems}
        held = {
            task_id: path
            for task_id, path in self._paths.items()
            if path in faulty and (plan.incomplete or task_id in plan.held_ids)
        }
        owners_first = sorted(plan.declarations, key=lambda d: self._paths.get(d.id) != d.path)
        for declaration in owners_first:
            if first := kept.get(declaration.id):
                other = place(first.path, first.find_line())
            elif held.get(declaration.id, declaration.path) != declaration.path:
                other = place(held[declaration.id])
            else:
                kept[declaration.id] = declaration
                continue
            message = f"the id {declaration.id!r} is taken by {other}: give each its own id"
            problems.append(declaration.problem(message))
        self._paths = held | {each.id: each.path for each in kept.values()}
        declarations = [each for each in plan.declarations if kept.get(each.id) is each]
        return attrs.evolve(plan, declarations=declarations, problems=problems)


async def declare(
    scheduler: Scheduler, plan: Plan, also: Sequence[TaskSpec], before: Set[str]
) -> list[Problem]:
    """Return the problems of the tasks that were refused. Those stay as they were.

    `also` has the program's own tasks, and `before` the ids that the last plan declared.
    """
    declarations, problems = _upstream_first(plan.declarations)
    ids = plan.ids
    for declaration, error in await _declare_what_fits(scheduler, declarations, also):
        why = await _unknown_upstream(scheduler, declaration, ids) or error
        problems.append(declaration.problem(f"the task {declaration.id!r}: {why}"))
    if plan.incomplete or ((problems or plan.held_ids) and await _lacks_any(scheduler, ids)):
        await scheduler.declare(also, spare=None)
        return problems
    kept = ids | await _tasks_of(scheduler, plan.unread_modules)
    retired_before = await _ids(scheduler, Status.RETIRED)
    await scheduler.declare(also, spare=kept)
    # A task whose run is under way shows as retired only when that has ended.
    running = (before - kept) & await _ids(scheduler, Status.RUNNING)
    for task_id in sorted(running | (await _ids(scheduler, Status.RETIRED) - retired_before)):
        logger.info("%s retired, since no file declares it any more", task_id)
    return problems


def undeclared_upstreams(plan: Plan) -> list[tuple[Declaration, str]]:
    """Each task that comes after an id which no file declares, together with that id."""
    ids = plan.ids
    return [
        (each, task_id)
        for each in plan.declarations
        for task_id in _upstream_ids(each.spec)
        if task_id not in ids
    ]


def _upstream_first(declarations: list[Declaration]) -> tuple[list[Declaration], list[Problem]]:
    """Sort the tasks so that each follows those that it comes after. Cycles become problems."""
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
        with contextlib.suppress(TypeError, ValueError):  # declaring it reports that
            defaults = code_of(spec.task, imports=True).defaults
            schedule = defaults.schedule if defaults else None
    return schedule.ids if isinstance(schedule, After) else ()


async def _unknown_upstream(
    scheduler: Scheduler, declaration: Declaration, ids: Collection[str]
) -> str | None:
    for task_id in _upstream_ids(declaration.spec):
        try:
            await scheduler.get(task_id)
        except UnknownTask:
            if task_id in ids:
                return f"it comes after {task_id!r}, which could not be declared"
            advice = suggestion(task_id, [each for each in ids if each != declaration.id])
            return f"it comes after {task_id!r}, but no task has that id.{advice}"
    return None


async def _declare_what_fits(
    scheduler: Scheduler, declarations: list[Declaration], also: Sequence[TaskSpec]
) -> list[tuple[Declaration, Exception]]:
    """A declaration is all or nothing, so halve it until each refusal has one cause."""
    try:
        await scheduler.declare([*also, *(each.spec for each in declarations)], spare=None)
    except (TypeError, ValueError) as error:
        if len(declarations) <= 1:
            return [(each, error) for each in declarations]
        half = len(declarations) // 2
        also = [spec for spec in also if not _upstream_ids(spec)]  # they may follow either half
        first = await _declare_what_fits(scheduler, declarations[:half], also)
        return first + await _declare_what_fits(scheduler, declarations[half:], also)
    return []


async def _lacks_any(scheduler: Scheduler, ids: Set[str]) -> bool:
    """A task that could not be declared and is new to the store may be an old one, renamed."""
    stored = await stored_tasks(scheduler, scheduler._node.settings.app)
    return not ids <= {task.id for task in stored if not task.retired}


async def _tasks_of(scheduler: Scheduler, modules: set[str]) -> set[str]:
    return {
        task.id
        for module in modules
        for task in await scheduler.tasks(search=f"{module}:")
        if task.task.startswith(f"{module}:")
    }


async def _ids(scheduler: Scheduler, status: Status) -> set[str]:
    return {task.id for task in await scheduler.tasks(status=status)}
