"""The rules for declaring tasks, and for edits, which outlast a declaration."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from actors._db.tables import TaskRow
from actors._engine import adding, jobs, linking, retiring
from actors._engine.adding import Add, Start
from actors._engine.holds import Hold
from actors._engine.settling import fill_derived_columns
from actors._engine.transaction import TaskChange, Transaction
from actors._schedules import After, Once, Schedule
from actors._schedules.once import AtStart
from actors._schedules.triggers import mail_triggers
from actors._tasks.code import ANY_CODE
from actors._tasks.definition import Definition, define
from actors._tasks.packing import Packed
from actors._tasks.policies import Overlap
from actors._tasks.spec import Addition, check_limit_keys, counts_from_call


class Declare(Add, frozen=True):
    """Set the app's tasks, and retire its others.

    Returns the ids that cannot be retired yet, because another node still declares them.
    """

    app: str
    spare: Collection[str] | None = ()  # The ids not to retire. With `None`, nothing is retired.

    def apply(self, tx: Transaction) -> Collection[str] | None:
        pairs = [(addition, _surviving_edits(tx, addition)) for addition in self.additions]
        adding.add(tx, [_with_edits(tx, addition, edited) for addition, edited in pairs])
        for addition, edited in pairs:
            if edited:
                _record_edits(tx, addition, edited)
        declared = {*self.ids(), *(self.spare or ())}
        retiring.note_declared(tx, self.app, declared, is_whole=self.spare is not None)
        if self.spare is None:
            return None
        tx.write()
        sql = f"SELECT id FROM actors_tasks WHERE app = ? AND (holds & {Hold.GONE}) = 0"
        stale = {id for (id,) in tx.session.fetch(sql, self.app)} - declared
        return retiring.Retire(self.app, stale).apply(tx)


class Reschedule(TaskChange, frozen=True):
    schedule: Schedule
    start: Start | Exception | None = None

    def apply(self, tx: Transaction) -> None:
        task = tx.require(self.task_id)
        if _reschedule(tx, task, self.schedule, self.start):
            stored = tx.packing.unpack_definition(task.definition)
            given = attrs.evolve(stored, given=stored.given | {"schedule"})
            task.definition = tx.definitions.pack(given)
        if task.edited:  # Unlike an edit, a reschedule is undone by the next declaration.
            edited = [name for name in task.edited.split() if name != "schedule"]
            _record_edits(tx, _declaration_of(tx, task), edited)


class DataEdit(NamedTuple):
    values: Packed
    is_whole: bool  # If false, the values are merged into the task's data.
    removed: Collection[str]


class Edit(TaskChange, frozen=True):
    schedule: Schedule | None
    options: Mapping[str, Any]  # Already validated. `None` clears an option.
    data: DataEdit | None
    start: Start | Exception | None = None

    def apply(self, tx: Transaction) -> None:
        task = tx.require(self.task_id)
        new, names = self._applied_to(tx, task)
        declaration, earlier = _declaration_of(tx, task), (task.edited or "").split()
        _replace(tx, task, new, reschedules=self.schedule is not None)
        if new.definition.app is not None:
            named = dict.fromkeys([*earlier, *names])
            _record_edits(tx, declaration, [n for n in named if not _same(tx, declaration, new, n)])

    def _applied_to(self, tx: Transaction, task: TaskRow) -> tuple[Addition, list[str]]:
        """The task as edited, and the names of what is edited."""
        old = tx.definition(task)
        if old.problem:
            raise ValueError(f"{task.id!r} cannot be edited by this version: {old.problem}")
        code = old.code
        blank = define(code if code.is_command else ANY_CODE, {}, schedule=True, data=False).options
        options = {n: getattr(blank, n) if v is None else v for n, v in self.options.items()}
        names = [*options, *["data"] * bool(self.data), *["schedule"] * bool(self.schedule)]
        definition = _with_options(old, options, names)
        data = tx.definitions.data_of(task)
        if self.data is not None:
            values, is_whole, removed = self.data
            data = values if is_whole else tx.packing.overlay(data, values, removed)
        if self.data or "limit" in options:
            code.check_data(unpacked := tx.packing.unpack(data))
            check_limit_keys(definition, unpacked)
        schedule = self.schedule or tx.schedule(task)
        return Addition(
            task.id, definition, schedule, data, start=self.start, actor=task.actor
        ), names


class Copy(Edit, frozen=True, kw_only=True):
    """Add an edited copy of the task under another id. Returns whether that id was free."""

    new_id: str

    def ids(self) -> Collection[str]:
        return (self.task_id, self.new_id)

    def apply(self, tx: Transaction) -> bool:  # type: ignore[override]
        task = tx.require(self.task_id)
        if (existing := tx.peek(self.new_id)) and not existing.holds & Hold.REMOVED:
            return False
        new, _ = self._applied_to(tx, task)
        # A service fires `AtStart` only for the tasks in its files.
        if isinstance(new.schedule, AtStart):
            new = attrs.evolve(new, schedule=Once())
        called = None if task.actor == task.id else task.actor
        own = attrs.evolve(
            new.definition, app=None, given=new.definition.given | {"schedule", "data"}
        )
        adding.add(tx, [attrs.evolve(new, id=self.new_id, definition=own, actor=called)])
        return True


class Reset(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        task = tx.require(self.task_id)
        if task.app is None:
            raise ValueError(
                f"{task.id!r} is not declared, so there is nothing to reset it to: add it again"
            )
        if task.edited:
            reschedules = "schedule" in task.edited.split()
            _replace(tx, task, _declaration_of(tx, task), reschedules=reschedules)


def _reschedule(
    tx: Transaction,
    task: TaskRow,
    schedule: Schedule,
    start: Start | Exception | None,
    *,
    catch_up: bool = False,
) -> bool:
    """Return whether the schedule has changed."""
    definition = tx.definition(task)
    if definition.options.overlap is Overlap.ALLOW and mail_triggers(schedule):
        raise ValueError(f"{task.id!r} has overlap='allow', and so takes no stored mail")
    if not counts_from_call(schedule) and adding.has_schedule(tx, task, schedule):
        return False
    addition = Addition(task.id, definition, schedule, task.data, start=start)
    job = jobs.own_job(tx, task)
    if job and not job.attempt and type(schedule) is type(tx.schedule(task)) is Once:
        # A call that is merely postponed keeps its job, because its handle follows that job.
        task.anchor, first = adding.start_of(tx, addition, allow_expired=False)
        job.scheduled_for = job.due_at = tx.now if first is None else first
        jobs.dequeue(job)
        tx.leave_actor(job)
        task.schedule = tx.packing.pack_schedule(schedule)
        return True
    missed = adding.missed_time(tx, task, definition) if catch_up else None
    adding.leave_schedule(tx, task)
    task.schedule = tx.packing.pack_schedule(schedule)
    fill_derived_columns(tx, task, definition, schedule)
    adding.enter_schedule(tx, task, addition, missed)
    if type(schedule) is After:
        linking.link(tx, {task.id: None})
    return True


def _replace(tx: Transaction, task: TaskRow, new: Addition, *, reschedules: bool) -> None:
    """Change the task from its next job on, and without bringing a retired task back."""
    retired = task.holds & Hold.RETIRED
    for job in tx.jobs(task):
        if job.attempt:
            job.data = job.data if job.pinned else tx.definitions.data_of(task)
            job.pinned, job.definition = True, job.definition or task.definition
    adding.add(tx, [attrs.evolve(new, schedule=tx.schedule(task), actor=task.actor)])
    if reschedules:
        _reschedule(tx, task, new.schedule, new.start, catch_up=True)
    task.holds |= retired


def _declaration_of(tx: Transaction, task: TaskRow) -> Addition:
    """Return the task as its app declared it, without edits."""
    if not task.edited:
        return Addition(
            task.id, tx.definition(task), tx.schedule(task), tx.definitions.data_of(task)
        )
    definition = tx.packing.unpack_definition(task.declared_definition)
    schedule = tx.packing.unpack_schedule(task.declared_schedule)
    return Addition(task.id, definition, schedule, task.declared_data)


def _surviving_edits(tx: Transaction, new: Addition) -> list[str]:
    """Return the edited fields that survive this declaration, because it does not change them."""
    task = tx.peek(new.id)
    if (
        task is None
        or task.holds & Hold.REMOVED
        or not task.edited
        or adding.keeps_existing(tx, task, new)
    ):
        return []
    old = _declaration_of(tx, task)
    edited = [name for name in task.edited.split() if _same(tx, old, new, name)]
    fits = "data" in edited and adding.accepts_data(tx, new.definition.code, task.data)
    return [name for name in edited if name != "data" or fits]


def _with_edits(tx: Transaction, new: Addition, edited: list[str]) -> Addition:
    if not edited:
        return new
    task = tx.require(new.id)
    current = tx.definition(task).options
    options = {name: getattr(current, name) for name in edited if name not in ("schedule", "data")}
    return attrs.evolve(
        new,
        definition=_with_options(new.definition, options, edited),
        schedule=tx.schedule(task) if "schedule" in edited else new.schedule,
        data=task.data if "data" in edited else new.data,
    )


def _record_edits(tx: Transaction, declaration: Addition, edited: list[str]) -> None:
    task, packing = tx.require(declaration.id), tx.packing
    task.edited = " ".join(sorted(edited)) or None
    task.declared_definition = packing.pack_definition(declaration.definition) if edited else None
    task.declared_schedule = packing.pack_schedule(declaration.schedule) if edited else None
    task.declared_data = declaration.data if edited else None


def _same(tx: Transaction, one: Addition, other: Addition, name: str) -> bool:
    if name == "schedule":
        return tx.packing.same(one.schedule, other.schedule)
    if name == "data":
        return tx.packing.unpack(one.data) == tx.packing.unpack(other.data)
    return tx.packing.same_option(one.definition, other.definition, name)


def _with_options(
    definition: Definition, options: Mapping[str, Any], names: Iterable[str]
) -> Definition:
    changed = attrs.evolve(definition.options, **options)
    return attrs.evolve(definition, options=changed, given=definition.given.union(names))
