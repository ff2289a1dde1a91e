"""The context variables whose values travel with an add to its runs."""

import functools
import json
import sys
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any, TypeAlias

from actors._codec.packing import DURABLE
from actors._tasks.names import find

Variables: TypeAlias = Iterable[ContextVar[Any] | str]

CARRIED = "carried"
"""The job header that holds the carried values. All other headers belong to tracing."""


class Carry:
    """Captures context variables at an add, and restores them for its runs.

    A variable is identified by its `name`, so processes may import it from different modules.
    """

    def __init__(self, given: Variables = (), option: str = "carry") -> None:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise TypeError(f"{option} must be a list of context variables, not {given!r}")
        self.variables: dict[str, ContextVar[Any]] = {}
        for each in given:
            variable = find(each) if isinstance(each, str) else each
            if not isinstance(variable, ContextVar):
                raise TypeError(f"{option} takes a ContextVar or its import name, not {each!r}")
            if self.variables.setdefault(variable.name, variable) is not variable:
                raise ValueError(f"{option} has two variables named {variable.name!r}")

    def capture(self) -> dict[str, str] | None:
        """The header for the values that the calling code has set."""
        if not self.variables:
            return None
        values = {name: each.get(_UNSET) for name, each in self.variables.items()}
        text = DURABLE.pack(
            {n: value for n, value in values.items() if value is not _UNSET}, "carry"
        )
        return {CARRIED: str(text)} if text else None

    def restore(self, headers: str) -> None:
        if not self.variables:
            return
        for name, value in DURABLE.unpack(json.loads(headers).get(CARRIED)).items():
            if variable := self.variables.get(name):
                variable.set(value)

    @functools.cached_property
    def import_names(self) -> Mapping[str, str]:
        """Where a task's process can import each variable from, or "" if no module has it.

        `sys.modules` is in the order in which imports finished, so the first module that holds a
        variable is the one that created it.
        """
        names = dict.fromkeys(self.variables, "")
        modules = sys.modules.copy() if names else {}
        main = sys.modules["__main__"]
        for module_name, module in sorted(modules.items(), key=lambda each: each[1] is main):
            for key, value in list(getattr(module, "__dict__", {}).items()):
                if type(value) is ContextVar and self.variables.get(value.name) is value:
                    holder = "__main__" if module is main else module_name
                    names[value.name] = names[value.name] or f"{holder}:{key}"
        return names


_UNSET = object()
