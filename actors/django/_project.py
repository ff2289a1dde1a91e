"""What `manage.py actors` takes from the project: its settings and its apps' tasks."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from django.apps import apps
from django.utils.module_loading import module_has_submodule

from actors._service.folder.defined import defined_in
from actors._service.plan import Declaration, Plan
from actors._service.problems import Problem
from actors._service.project import Project
from actors._service.reading import Reading
from actors._service.watching import Watched
from actors._tasks.spec import TaskSpec, prepare
from actors.django import _settings
from actors.django._connections import FreshConnections


class DjangoProject(Project):
    def store(self) -> Any:
        return _settings.store()

    def options(self, from_file: dict[str, Any]) -> dict[str, Any]:
        defaults = {"loop": "asyncio", "setup": "django:setup"}
        options = defaults | from_file | _settings.imported_options()
        options.pop("tasks", None)  # `AppsSource` declares these together with the apps' tasks.
        middleware = [FreshConnections(), *options.get("middleware", ())]
        return options | {"store": self.store(), "middleware": middleware}

    def source(self) -> "AppsSource":
        return AppsSource()


class AppsSource:
    """The tasks of the settings and the apps. They are read once, as Django reloads no app."""

    def __init__(self) -> None:
        self._plan = Plan(list(_declared_in_settings()))
        for module in _task_modules():
            self._add_tasks_of(module)

    def read(self, reading: Reading) -> Plan:
        return self._plan

    def watched(self) -> Watched:
        return Watched()

    def _add_tasks_of(self, module: ModuleType) -> None:
        path = Path(module.__file__ or module.__name__)
        for each in defined_in(module):
            try:
                if each.is_scheduled:
                    self._plan.declarations.append(
                        Declaration(each.id, TaskSpec(each.task), path, each.line)
                    )
            except (TypeError, ValueError) as error:
                message = f"the task {each.id!r}: {error}"
                self._plan.problems.append(Problem(path, message, each.line()))
                self._plan.held_ids.add(each.id)


def _task_modules() -> Iterator[ModuleType]:
    """Yield each app's `tasks` module and, if it is a package, its imported submodules."""
    for app in apps.get_app_configs():
        if module_has_submodule(app.module, "tasks"):
            package = importlib.import_module(f"{app.name}.tasks")
            yield package
            for name, module in sorted(sys.modules.copy().items()):
                if name.startswith(f"{package.__name__}."):
                    yield module


def _declared_in_settings() -> Iterator[Declaration]:
    for task in _settings.options().get("tasks") or ():
        spec = task if isinstance(task, TaskSpec) else TaskSpec(task)
        addition = prepare(spec.task, spec.schedule, spec.options.copy(), declared=True)
        yield Declaration(addition.id, spec, Path("settings.ACTORS"))
