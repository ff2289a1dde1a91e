"""The rules for declaring tasks, and for edits, which outlast a declaration."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import attrs
from msgspec.structs import replace

from actors._model.row import Declared, Hold, Pinned, Row
from actors._model.rules.add import Add, reschedule, takes
from actors._model.rules.holds import place
from actors._model.transaction import Selection, TaskChange, Transaction
from actors._schedules import Schedule
from actors._tasks.code import ANY_CODE
from actors._tasks.definition import FOLLOWED, Definition, define
from actors._tasks.packing import Packed
from actors._tasks.spec import Addition, check_limit_keys


class Declare(Add, frozen=True):
    """These are the app's tasks now. Those that it declared earlier and no longer does retire."""

    app: str
    spare: Collection[str] | None = ()  # ids not to retire; None spares them all

    def selection(self) -> Selection:
        return Selection(app=self.app)

    def apply(self, tx: Transaction) -> None:
        edits = [_lasting_edits(tx, addition) for addition in self.additions]
        pairs = list(zip(self.additions, edits, strict=True))
        Add([_with_edits(tx, addition, edited) for addition, edited in pairs]).apply(tx)
        for addition, edited in pairs:
            if edited:
                _note_edits(tx, addition, edited)
        if self.spare is not None:
            current = {*self.ids(), *self.spare}
            for row in tx.select(self.selection()):
                if row.id not in current:
                    place(tx, row, Hold.RETIRED)


class Reschedule(TaskChange, frozen=True):
    schedule: Schedule

    def apply(self, tx: Transaction) -> None:
        reschedule(tx, tx.require(self.task_id), self.schedule)
        if declared := tx.require(self.task_id).extras.declared:  # it does not outlast a restart
            edited = tuple(name for name in declared.edited if name != "schedule")
            tx.edit(tx.require(self.task_id))._set(
                declared=replace(declared, edited=edited) if edited else None
            )


class Edit(TaskChange, frozen=True):
    schedule: Schedule | None
    options: Mapping[str, Any]  # checked, and `None` where one is cleared
    data: tuple[Packed] | None

    def apply(self, tx: Transaction) -> None:
        row = tx.require(self.task_id)
        definition, data, names = self._applied_to(tx, row)
        declaration = _declaration_of(tx, row)
        earlier = row.extras.declared.edited if row.extras.declared else ()
        _replace(
            tx,
            row,
            _addition(row, definition, self.schedule or row.schedule, data),
            bool(self.schedule),
        )
        if definition.app is not None:
            edited = _addition(row, definition, tx.require(row.id).schedule, data)
            named = dict.fromkeys([*earlier, *names])
            _note_edits(
                tx, declaration, [n for n in named if not _same(tx, declaration, edited, n)]
            )

    def _applied_to(self, tx: Transaction, row: Row) -> tuple[Definition, Packed, list[str]]:
        """The task's new definition and data, and the names of what is edited."""
        if problem := row.definition.problem:
            raise ValueError(f"{row.id!r} cannot be edited by this version: {problem}")
        code = row.definition.code
        blank = define(code if code.is_command else ANY_CODE, {}, schedule=True, data=False).options
        options = {n: getattr(blank, n) if v is None else v for n, v in self.options.items()}
        names = [*options, *["data"] * bool(self.data), *["schedule"] * bool(self.schedule)]
        definition = _with_options(row.definition, options, names)
        data = self.data[0] if self.data else row.data
        if self.data or "limit" in options:
            code.check_data(unpacked := tx.node.packing.unpack(data))
            check_limit_keys(definition, unpacked)
        return definition, data, names


class Copy(Edit, frozen=True):
    """Add the edited task under another id. It returns whether that was free."""

    new_id: str

    def ids(self) -> Collection[str]:
        return (self.task_id, self.new_id)

    def apply(self, tx: Transaction) -> bool:  # type: ignore[override]
        row = tx.require(self.task_id)
        if (existing := tx.get(self.new_id)) and not existing.removed:
            return False
        definition, data, _ = self._applied_to(tx, row)
        given = definition.given - {FOLLOWED} | {"schedule", "data"}
        own = attrs.evolve(definition, app=None, given=given)
        copy = _addition(row, own, self.schedule or row.schedule, data)
        Add([attrs.evolve(copy, id=self.new_id)]).apply(tx)
        return True


class Reset(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        row = tx.require(self.task_id)
        if row.definition.app is None:
            raise ValueError(
                f"{row.id!r} is not declared, so there is nothing to reset it to: add it again"
            )
        if (declared := row.extras.declared) is not None:
            _replace(tx, row, _declaration_of(tx, row), "schedule" in declared.edited)


def _replace(tx: Transaction, row: Row, new: Addition, reschedules: bool) -> None:
    """From the next occurrence on, and without bringing a retired task back."""
    row, retired = tx.edit(row), Hold.RETIRED in row.holds
    as_started = Pinned(row.data, row.group, row.definition)
    row.occurrences = tuple(
        replace(each, pinned=_pinned(each.pinned, as_started)) if each.attempt else each
        for each in row.occurrences
    )
    Add([attrs.evolve(new, schedule=row.schedule)]).apply(tx)
    if reschedules:
        reschedule(tx, row, new.schedule, makes_up=True)
        row.definition = attrs.evolve(row.definition, given=new.definition.given)
    if retired:
        place(tx, row, Hold.RETIRED)


def _pinned(pinned: Pinned | None, as_started: Pinned) -> Pinned:
    if pinned is None:
        return as_started
    return replace(pinned, definition=pinned.definition or as_started.definition)


def _declaration_of(tx: Transaction, row: Row) -> Addition:
    if (declared := row.extras.declared) is None:
        return _addition(row, row.definition, row.schedule, row.data)
    return _addition(row, *tx.node.packing.unpack_task(declared.task), declared.data)


def _lasting_edits(tx: Transaction, new: Addition) -> list[str]:
    """Those of things that the declaration has not changed since."""
    row = tx.get(new.id)
    if row is None or row.removed or row.extras.declared is None or new.keeps_existing:
        return []
    old = _declaration_of(tx, row)
    edited = [name for name in row.extras.declared.edited if _same(tx, old, new, name)]
    fits = "data" in edited and takes(tx, new.definition.code, row.data)
    return [name for name in edited if name != "data" or fits]


def _with_edits(tx: Transaction, new: Addition, edited: list[str]) -> Addition:
    if not edited:
        return new
    row = tx.require(new.id)
    options = {
        n: getattr(row.definition.options, n) for n in edited if n not in ("schedule", "data")
    }
    return attrs.evolve(
        new,
        definition=_with_options(new.definition, options, edited),
        schedule=row.schedule if "schedule" in edited else new.schedule,
        data=row.data if "data" in edited else new.data,
    )


def _note_edits(tx: Transaction, declaration: Addition, edited: list[str]) -> None:
    task = tx.node.packing.pack_task(declaration.definition, declaration.schedule)
    declared = Declared(tuple(sorted(edited)), task, declaration.data) if edited else None
    tx.edit(tx.require(declaration.id))._set(declared=declared)


def _same(tx: Transaction, one: Addition, other: Addition, name: str) -> bool:
    packing = tx.node.packing
    if name == "schedule":
        return packing.same(one.schedule, other.schedule)
    if name == "data":
        return packing.unpack(one.data) == packing.unpack(other.data)
    return packing.same_option(one.definition, other.definition, name)


def _with_options(
    definition: Definition, options: Mapping[str, Any], names: Iterable[str]
) -> Definition:
    changed = attrs.evolve(definition.options, **options)
    return attrs.evolve(definition, options=changed, given=definition.given.union(names))


def _addition(row: Row, definition: Definition, schedule: Schedule, data: Packed) -> Addition:
    return Addition(row.id, definition, schedule, data)
