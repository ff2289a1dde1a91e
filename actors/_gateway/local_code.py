"""Finding the code of stored tasks in this process, and remembering what is not there."""

import contextlib
import importlib
import logging
import time
from collections.abc import Callable, Collection, Container, Mapping
from enum import Enum, auto
from typing import NamedTuple

import attrs

from actors._codec.definition import has_unknown_option, with_local_code
from actors._codec.lane import lane_of
from actors._codec.progress import convert_pinned
from actors._codec.record import unreadable_part
from actors._codec.schedule import Unreadable, lacks_a_class, load_schedule
from actors._gateway.user_calls import Requests
from actors._model.entries import ENTRY_CODE
from actors._model.row import Row
from actors._tasks.code import code_of
from actors._tasks.definition import Definition
from actors._tasks.packing import Packing
from actors._values import EARLIEST, FOREVER
from actors.stores._contract import Lacking

RETRY_IMPORTS_AFTER = 30
"""Seconds."""

MAX_WARNINGS = 1000

logger = logging.getLogger("actors")


class Extent(Enum):
    """Which tasks a problem keeps from running."""

    TASK = auto()
    LANE = auto()
    CODE = auto()


class Problem(NamedTuple):
    text: str
    extent: Extent


class LocalCode:
    """`on_recovery` is called when something that was lacking turns out to be there."""

    def __init__(
        self, packing: Packing, on_recovery: Callable[[], object], *, by_lane: bool
    ) -> None:
        self.lacking = Lacking()
        self._packing = packing
        self._on_recovery = on_recovery
        self._by_lane = by_lane  # whether the store leaves out lacking lanes
        self._warned: set[str] = set()
        self._tried_at = time.monotonic()

    def attach(
        self, rows: Collection[Row], requests: Requests, pulled: Container[str] | None = None
    ) -> None:
        """Give rows that have just been read their code, and note those that cannot run here.

        In a transaction, only `pulled` rows are warned of: the others may be about to be mended.
        """
        # Looked up anew each time, so that a module that was reloaded takes effect.
        found: dict[Definition, Definition | Problem] = {}
        unrunnable, lacks, recovered = [], self.lacking != Lacking(), False
        local: Definition | Problem | None
        for row in rows:
            stored = row.definition
            if stored.problem or type(row.schedule) is Unreadable or row.anchor is EARLIEST:
                local = _why_unreadable(row)
            elif (local := found.get(stored)) is None:
                local = found[stored] = _find(stored)
            if isinstance(local, Problem):
                unrunnable.append((row, local))
                continue
            recovered = recovered or (lacks and self.lacking.covers(row))
            row.definition = local
            if "data" not in local.given and (defaults := local.code.defaults):
                self._give_default_data(row, defaults.data)
            for occurrence in row.occurrences:
                if occurrence.pinned is not None:
                    row.occurrences = convert_pinned(row.occurrences, _local_if_possible)
                    break
        requests.check()
        if unrunnable:
            self._note(unrunnable, pulled or ())
        for row, problem in () if requests.import_under_way else unrunnable:
            if (pulled is None or row.id in pulled) and row.available_at < FOREVER:
                self._warn(problem.text)
        if recovered:
            self._on_recovery()

    def note_missing(self, ids: Collection[str]) -> None:
        """Of due tasks that have only a name for code, as an alert whose class is unusable has."""
        if ids:
            self.lacking = attrs.evolve(self.lacking, ids={*self.lacking.ids, *ids})

    def forget(self) -> None:
        """Code has changed, so what was missing may be there now."""
        self.lacking, self._tried_at = Lacking(), time.monotonic()
        importlib.invalidate_caches()
        load_schedule.cache_clear()

    @property
    def retry_is_due(self) -> bool:
        return self.lacking != Lacking() and time.monotonic() > self._tried_at + RETRY_IMPORTS_AFTER

    def _note(self, unrunnable: list[tuple[Row, Problem]], pulled: Container[str]) -> None:
        code, ids, lanes = set(), set(), set()
        for row, (_, extent) in unrunnable:
            if extent is Extent.CODE:
                code.add(row.definition.code.name)
            elif extent is Extent.LANE:
                lanes.add(lane_of(row))
            # A row that has been pulled must never be pulled again, whatever its columns say.
            if (
                row.id in pulled
                or extent is Extent.TASK
                or (extent is Extent.LANE and not self._by_lane)
            ):
                ids.add(row.id)
        old = self.lacking
        if not (code <= old.code and ids <= old.ids and lanes <= old._lanes):
            # A new value, because other threads are reading the old one.
            self.lacking = Lacking(old.code | code, old.ids | ids, old._lanes | lanes)

    def _give_default_data(self, row: Row, data: Mapping[str, object]) -> None:
        try:
            row.data = self._packing.pack_data(data, row.definition.code)
        except (ValueError, TypeError) as error:
            self._warn(f"the task {row.id!r} keeps its stored data: {error}")

    def _warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(text)
            logger.warning("%s", text)


def _find(stored: Definition) -> Definition | Problem:
    name = stored.code.name
    if stored.code == ENTRY_CODE or (stored.code.target is not None and not stored.code.is_command):
        return stored
    try:
        code_of(stored.code.target or name)
    except (ValueError, TypeError) as error:
        return Problem(f"the tasks of {name} cannot run on this node: {error}", Extent.CODE)
    try:
        return with_local_code(stored)
    except (ValueError, TypeError) as error:  # its other tasks may be sound
        return Problem(f"a task of {name} cannot run on this node: {error}", Extent.LANE)


def _local_if_possible(stored: Definition) -> Definition:
    with contextlib.suppress(ValueError, TypeError):
        return stored if stored.problem else with_local_code(stored)
    return stored


def _why_unreadable(row: Row) -> Problem:
    shared = has_unknown_option(row.definition) or lacks_a_class(row.schedule)
    text = f"the task {row.id!r} cannot be read: {unreadable_part(row)}"
    return Problem(text, Extent.LANE if shared else Extent.TASK)
