"""What a reading of the files has found: the tasks to declare, and the mistakes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from actors import TaskSpec
from actors._service.crontab_ids import Line, kept_ids
from actors._service.problems import Problem, place
from actors._service.stored import StoredTask


@attrs.frozen
class Declaration:
    """A task to declare, and where it is written."""

    id: str
    spec: TaskSpec
    path: Path
    # Finding the line is slow, so it is put off until there is a problem to report.
    find_line: Callable[[], int | None] = lambda: None

    def problem(self, message: str) -> Problem:
        return Problem(self.path, message, self.find_line())

    def renamed(self, task_id: str) -> "Declaration":
        options: dict[str, Any] = {**self.spec.options, "id": task_id}
        spec = TaskSpec(self.spec.task, self.spec.schedule, **options)
        return attrs.evolve(self, id=task_id, spec=spec)


@attrs.frozen
class Plan:
    """The tasks that the files declare, and the mistakes that were found in those files."""

    declarations: list[Declaration] = attrs.Factory(list)
    problems: list[Problem] = attrs.Factory(list)
    unread_modules: set[str] = attrs.Factory(set)
    """Task files that have never imported successfully. Only the store knows their tasks."""
    held_ids: set[str] = attrs.Factory(set)
    """The ids of the tasks that cannot be declared now. The store keeps them as they are."""
    warnings: list[Problem] = attrs.Factory(list)
    incomplete: bool = False
    """Whether a mistake may hide any task, so that none can be retired."""
    crontab_lines: dict[Path, list[Line]] = attrs.Factory(dict)
    modules: dict[str, Path] = attrs.Factory(dict)
    """The file of each module that has been imported from the folder."""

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
        """Return a plan in which each crontab line has the id that its task has in the store."""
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
    """Remembers which file declares each id, so that a duplicate cannot take the id over."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = dict(paths)

    def drop_duplicates(self, plan: Plan) -> Plan:
        """Return a plan in which each later use of an id is a problem instead of a task."""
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
