"""Finding the code of stored tasks in this process, and remembering what is not there."""

import importlib
import logging
import time
from collections.abc import Iterable

from actors._codec.definition import with_local_code
from actors._codec.schedule import Unreadable, load_schedule
from actors._model.packing import Packing
from actors._model.row import Row
from actors._tasks.code import code_of
from actors._tasks.definition import Definition
from actors._values import FOREVER
from actors.stores._contract import Lacking

RETRY_IMPORTS_AFTER = 30
"""Seconds."""

logger = logging.getLogger("actors")


class LocalCode:
    def __init__(self, packing: Packing) -> None:
        self.lacking = Lacking()
        self.misfiled: set[str] = set()
        """Tasks that are stored with another group or priority than their class has here."""
        self._packing = packing
        self._reasons: dict[str, str] = {}
        self._reported: set[str] = set()
        self._tried_at = time.monotonic()

    def attach(self, rows: Iterable[Row], *, noted: bool) -> None:
        """Give rows that have just been read their code. One that stays without cannot run here.

        What is amiss with a row is `noted`, unless it is in the middle of being changed.
        """
        # Looked up anew each time, so that a module that was reloaded takes effect.
        found: dict[Definition, Definition | str] = {}
        unfit, fit = set(), set()
        local: Definition | str | None
        for row in rows:
            stored, local = row.definition, None
            if type(row.schedule) is Unreadable:
                local = f"the task {row.id!r} cannot be read: {row.schedule.reason}"
            elif stored.code.target is None and (local := found.get(stored)) is None:
                local = found[stored] = self._find(stored)
            if type(local) is Definition:
                self._give_code(row, local, noted)
            elif type(local) is str:
                self._report(row, local, noted)
                if stored.code.name not in self.lacking.code:
                    unfit.add(row.id)
                    continue
            if row.id in self.lacking.ids:
                fit.add(row.id)
        if fit - unfit or not unfit <= self.lacking.ids:
            # A new value, because other threads are reading the old one.
            self.lacking = Lacking(self.lacking.code, (self.lacking.ids - fit) | unfit)

    def forget(self) -> None:
        """Code has changed, so what was missing may be there now."""
        self.lacking, self._tried_at = Lacking(), time.monotonic()
        importlib.invalidate_caches()
        load_schedule.cache_clear()

    def forget_in_time(self) -> bool:
        due = self.lacking != Lacking() and time.monotonic() > self._tried_at + RETRY_IMPORTS_AFTER
        if due:
            self.forget()
        return due

    def _find(self, stored: Definition) -> Definition | str:
        """The definition with its code, or what is wrong."""
        name = stored.code.name
        if name not in self.lacking.code:
            try:
                code_of(name)
            except (ValueError, TypeError) as error:
                self._reasons[name] = str(error)
                self.lacking = Lacking(self.lacking.code | {name}, self.lacking.ids)
            else:
                try:
                    return with_local_code(stored)
                except (ValueError, TypeError) as error:  # its other tasks may be sound
                    return f"a task of {name} cannot run on this node: {error}"
        return f"the tasks of {name} cannot run on this node: {self._reasons[name]}"

    def _give_code(self, row: Row, local: Definition, noted: bool) -> None:
        filed, row.definition = row.definition.options, local
        if not local.code.is_class:  # a function has no options or data of its own
            return
        if noted and (row.group, row.priority) != (filed.group, filed.priority):
            self.misfiled.add(row.id)
        if "data" not in local.given:
            try:
                row.data = self._packing.pack(local.code.target.data, "data")
            except (ValueError, TypeError) as error:
                self._report(row, f"the task {row.id!r} keeps its stored data: {error}", noted)

    def _report(self, row: Row, problem: str, noted: bool) -> None:
        if noted and row.available_at < FOREVER and problem not in self._reported:
            self._reported.add(problem)
            logger.warning("%s", problem)
