"""Importing what tasks refer to by name, which `declare` would otherwise import on the loop."""

import functools
from typing import Any

import attrs

from actors import TaskSpec
from actors._service.declaring import Plan
from actors._service.reading import Import, Reading
from actors._tasks.code import defaults_of
from actors._tasks.names import find


class StillImporting(Exception):
    """Not a `ValueError`, since it is no mistake in the file that has the name."""

    def __init__(self, module: str) -> None:
        super().__init__(f"{module} is still importing")


class ImportNames:
    """Remembers slow imports, and their failures, from one reading to the next."""

    def __init__(self) -> None:
        self._imports: dict[str, Import] = {}
        self._slow: dict[str, Import] = {}  # by module
        self._reading: Reading | None = None

    def get(self, reading: Reading, name: str) -> Any:
        """What `name` names. Raises `ValueError` or `StillImporting`."""
        self._begin(reading)
        module = name.partition(":")[0].strip()
        if name not in self._imports and module not in self._slow:
            self._imports[name] = started = reading.run(name, functools.partial(find, name))
            if started.late:
                self._slow[module] = started
        if module in self._slow:
            reading.pending.add(self._slow[module])
            raise StillImporting(module)
        if error := self._imports[name].error:
            raise ValueError(str(error))
        return self._imports[name].result

    def hold_back(self, reading: Reading, plan: Plan) -> Plan:
        """Take out the tasks whose names cannot be imported now. They stay as they were."""
        declarations, problems, held = [], list(plan.problems), set(plan.held_ids)
        for declaration in plan.declarations:
            try:
                self._import_code(reading, declaration.spec)
            except (ValueError, StillImporting) as error:
                problems.append(declaration.problem(f"the task {declaration.id!r}: {error}"))
                held.add(declaration.id)
            else:
                declarations.append(declaration)
        return attrs.evolve(plan, declarations=declarations, problems=problems, held_ids=held)

    def _import_code(self, reading: Reading, spec: TaskSpec) -> None:
        task = self.get(reading, spec.task) if isinstance(spec.task, str) else spec.task
        alert = spec.options.get("on_give_up", getattr(defaults_of(task), "on_give_up", None))
        if isinstance(alert, str):
            self.get(reading, alert)

    def _begin(self, reading: Reading) -> None:
        if reading is self._reading:
            return
        self._reading = reading
        self._slow = {module: slow for module, slow in self._slow.items() if not slow.done}
        slow_imports = set(self._slow.values())
        # The rest are looked up again, since their modules may have been reloaded.
        self._imports = {
            name: each
            for name, each in self._imports.items()
            if each in slow_imports or (each.late and each.error and not reading.edited)
        }
