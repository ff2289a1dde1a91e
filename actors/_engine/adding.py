"""The rules for adding and rescheduling tasks."""

import contextlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

import attrs

from actors._codec.schedule import Unreadable
from actors._db.tables import JobRow, Stage, State, TaskRow
from actors._engine import jobs, linking
from actors._engine.carry import CARRIED
from actors._engine.firing import STALE, resumed_at, timetable_of, without_spread
from actors._engine.holds import Hold, add_hold, remove_holds
from actors._engine.settling import fill_derived_columns
from actors._engine.transaction import Change, Transaction, next_serial
from actors._model.times import micros, moment, optional_micros
from actors._schedules import After, Once, OnDemand, Schedule
from actors._schedules.built_in import is_built_in
from actors._schedules.search import latest
from actors._schedules.triggers import mail_triggers
from actors._tasks.code import UNREADABLE, Code
from actors._tasks.definition import Definition
from actors._tasks.keys import JobId
from actors._tasks.names import find
from actors._tasks.packing import Packed
from actors._tasks.policies import CatchUp, IfExists, Overlap
from actors._tasks.spec import Addition, prepare_actor, unique_id
from actors._values import instant

Start = tuple[datetime, datetime | None]
"""The instant from which a schedule counts, and its first time."""


class Add(Change, frozen=True):
    """Add or replace tasks. If one of them is refused, none is added."""

    additions: Sequence[Addition]

    def ids(self) -> Collection[str]:
        return [addition.id for addition in self.additions]

    def called_actors(self) -> Collection[str]:
        return [addition.actor for addition in self.additions if addition.actor]

    def apply(self, tx: Transaction) -> object:
        add(tx, self.additions)
        return None


class Submit(Add, frozen=True):
    """Add one call. Returns the job that the call's handle follows, and whether that job is new."""

    def apply(self, tx: Transaction) -> tuple[JobId, bool]:
        [call] = self.additions
        old = _existing(tx, call.id)
        added = old is None or old.added == call.added or not keeps_existing(tx, old, call)
        add(tx, self.additions)
        task = tx.require(call.id)
        if not task.one_shot:
            raise ValueError(f"a call runs once, but {task.id!r} would repeat: use add")
        return JobId(task.id, task.added, task.own or 0), added


def add(tx: Transaction, additions: Sequence[Addition]) -> None:
    if calls := {each.actor: each for each in additions if each.actor}:
        _lock_actors(tx, calls)
    for addition in additions:
        _check_replaceable(tx, addition)
        _put_task(tx, addition)
    _link_followers(tx, additions)


def _lock_actors(tx: Transaction, calls: Mapping[str, Addition]) -> None:
    """Lock the addressed actors that are being called.

    A client of a database server leaves an existing actor unlocked. Otherwise steady callers would
    pass the lock from one to the next, and no node would ever get it.
    """
    ids = [actor for actor in calls if not tx.has_locked(actor)]
    if ids and tx.node.wait_for_locks and tx.store.database.on_server:
        for row in tx.session.rows(TaskRow, "actors_tasks WHERE id IN ?", ids):
            wanted = prepare_actor(row.id, calls[row.id].definition.code)
            if not (row.holds & Hold.REMOVED or _is_outdated(tx, row, wanted)):
                tx.unlocked_actors[row.id] = row
    tx.lock(calls.keys() - tx.unlocked_actors.keys())


def add_from_run(tx: Transaction, additions: Iterable[Addition]) -> list[TaskRow]:
    """Add the tasks that a run has asked for, and return those that are new.

    No caller is waiting who could be given an error, so an id that is taken gets a suffix.
    """
    placed = []
    for addition in additions:
        if (existing := _existing(tx, addition.id)) and _conflict(tx, existing, addition):
            addition = attrs.evolve(addition, id=unique_id(addition.id))
        _put_task(tx, addition, allow_expired=True)  # The schedule was checked when the run asked.
        placed.append(addition)
    _link_followers(tx, placed)
    return [task for each in placed if (task := tx.require(each.id)).added == each.added]


def _link_followers(tx: Transaction, additions: Iterable[Addition]) -> None:
    if followers := [each for each in additions if type(each.schedule) is After]:
        linking.link(tx, {each.id: each.headers for each in followers})


def first_time(schedule: Schedule, task_id: str, now: datetime) -> datetime | None:
    first = schedule._anchored(now, task_id)._first(now)
    return None if first is None else instant(first, "the result of next_after")


def check_fires(schedule: Schedule, task_id: str, start: Start) -> None:
    if start[1] is None and not (isinstance(schedule, OnDemand | After) or mail_triggers(schedule)):
        when = start[0].isoformat()
        raise ValueError(f"{schedule!r} never fires after {when}, so {task_id!r} cannot run")


def start_ahead(schedule: Schedule, task_id: str, now: datetime) -> Start | Exception:
    """Compute a schedule's first time, which may run a user's code, before the transaction.

    An error is returned and not raised, because it matters only if the schedule is then used.
    """
    try:
        return now, first_time(schedule, task_id, now)
    except Exception as error:
        return error


def _existing(tx: Transaction, task_id: str) -> TaskRow | None:
    task = tx.peek(task_id)
    return None if task is None or task.holds & Hold.REMOVED else task


def keeps_existing(tx: Transaction, existing: TaskRow, addition: Addition) -> bool:
    """Whether `if_exists` says to keep the existing task and ignore the addition."""
    if addition.if_exists is IfExists.KEEP_UNFINISHED:
        return not jobs.is_exhausted(tx, existing)
    return addition.if_exists is IfExists.KEEP


def _check_replaceable(tx: Transaction, addition: Addition) -> None:
    if (existing := _existing(tx, addition.id)) is None or existing.added == addition.added:
        return
    if conflict := _conflict(tx, existing, addition):
        raise ValueError(
            f"the id {addition.id!r} {conflict}. Pass id=... to add another task, "
            f"or id={addition.id!r} to replace that one"
        )
    allows = addition.definition.options.overlap is Overlap.ALLOW
    if allows and existing.mail and not keeps_existing(tx, existing, addition):
        raise ValueError(f"{addition.id!r} has mail waiting, so it cannot get overlap='allow'")


def _conflict(tx: Transaction, existing: TaskRow, addition: Addition) -> str | None:
    """Return any reason why an addition with a default id must not replace the existing task."""
    old, new = tx.definition(existing), addition.definition
    if not addition.default_id or (new.app is not None and new.app == old.app):
        return None
    if old.code == UNREADABLE:
        return None
    if not old.code.is_same(new.code):
        return f"already names other code, {old.code.name}"
    if addition.repeated and addition.if_exists is IfExists.REPLACE:
        unpack = tx.packing.unpack
        if unpack(tx.definitions.data_of(existing)) != unpack(addition.data):
            return "was already added with other data"
    return None


def _put_task(tx: Transaction, addition: Addition, *, allow_expired: bool = False) -> None:
    """Create or replace one task. With `allow_expired`, a schedule that never fires is no error."""
    if addition.actor not in (None, addition.id) and addition.actor not in tx.unlocked_actors:
        put_actor(tx, addition.actor, addition.definition.code)
    definition, task = addition.definition, _existing(tx, addition.id)
    if task is None:
        task, was_enabled, reschedules = _create(tx, addition), True, True
        missed = None
    elif task.added == addition.added:  # This add has committed before, but its answer was lost.
        return
    elif keeps_existing(tx, task, addition):
        remove_holds(tx.require(task.id), Hold.RETIRED, tx.now)
        return
    else:
        task = tx.require(task.id)
        was_enabled = tx.definition(task).options.enabled
        restarts = addition.moves or addition.if_exists is IfExists.KEEP_UNFINISHED
        reschedules = restarts or not has_schedule(tx, task, addition.schedule)
        missed = missed_time(tx, task, definition) if reschedules else None
        if reschedules:
            leave_schedule(tx, task)
        _update_open_jobs(tx, task, addition)
        _readdress(tx, task, addition.actor)
        task.definition, task.data = tx.definitions.pack(definition), addition.data
        task.edited = task.declared_definition = task.declared_schedule = task.declared_data = None
        task.check_at = None
        remove_holds(task, Hold.RETIRED, tx.now)
    # A one-shot's job keeps the headers, so its task need not.
    is_once = type(addition.schedule) is Once
    task.carried = None if is_once or not addition.headers else addition.headers.get(CARRIED)
    # Store the schedule even if it compares equal, since the old one may be unreadable here.
    task.schedule = tx.packing.pack_schedule(addition.schedule)
    fill_derived_columns(tx, task, definition, addition.schedule)
    if reschedules:
        # A declared task whose end has passed must not keep its app from starting.
        allow_expired |= definition.app is not None and bool(getattr(addition.schedule, "end", 0))
        enter_schedule(tx, task, addition, missed, allow_expired=allow_expired)
    # Only a change of `enabled` counts, so that a restart does not undo a `resume`.
    if was_enabled and not definition.options.enabled:
        add_hold(task, Hold.DISABLED)
    elif definition.options.enabled and not was_enabled:
        remove_holds(task, Hold.DISABLED, tx.now)


def put_actor(tx: Transaction, actor: str, method: Code) -> TaskRow:
    """Return an addressed actor's row.

    Create the row if it is absent, and update it if the actor's class has moved or gained a
    schedule.
    """
    addition = prepare_actor(actor, method)
    if (old := _existing(tx, actor)) is None or _is_outdated(tx, old, addition):
        addition.data = tx.packing.pack_data(addition.data, addition.definition.code)
        _put_task(tx, addition, allow_expired=True)
        _link_followers(tx, [addition])
    return tx.require(actor)


def _is_outdated(tx: Transaction, actor: TaskRow, new: Addition) -> bool:
    """Whether the actor's row must be rewritten. Raises if its id belongs to another task."""
    code, old = new.definition.code, tx.definition(actor)
    if actor.actor != actor.id:
        raise ValueError(f"the id {actor.id!r} names a task that is no addressed actor")
    if code.target is None:
        return False
    if old.code.name == code.name:
        was_unscheduled = type(tx.schedule(actor)) is OnDemand and "schedule" not in old.given
        return was_unscheduled and type(new.schedule) is not OnDemand
    try:
        other = old.code.target or find(old.code.name)
    except ValueError:
        return True
    if other is not code.target:
        raise ValueError(f"{actor.id!r} is an actor of {old.code.name}, and not of {code.name}")
    return True


def _readdress(tx: Transaction, task: TaskRow, actor: str | None) -> None:
    """Point a call, and its jobs that have not started, at another actor.

    An actor's own row is left unchanged.
    """
    if task.actor not in (actor, task.id):
        task.actor = actor
        for job in tx.jobs(task):
            if not job.attempt:
                tx.leave_actor(job)
                job.actor = None


def _create(tx: Transaction, addition: Addition) -> TaskRow:
    addition.added = addition.added or next_serial()
    packed = tx.definitions.pack(addition.definition)
    task = TaskRow(addition.id, addition.added, packed, None, tx.now, addition.data)
    task.actor = addition.actor
    if (removed := tx.peek(addition.id)) is not None:
        task.followed, task.repeating_followers = removed.followed, removed.repeating_followers
        task.ending, task.calls_off_at = removed.ending, removed.calls_off_at
    tx.create(task)
    return task


def has_schedule(tx: Transaction, task: TaskRow, schedule: Schedule) -> bool:
    return tx.packing.same(schedule, tx.schedule(task))


def leave_schedule(tx: Transaction, task: TaskRow) -> None:
    """Detach the task from its schedule.

    A one-shot's job ends, unless it is running or waiting in a durable call.
    """
    if (job := jobs.own_job(tx, task)) is not None:
        if job.state == State.RUNNING or job.awaits:
            job.superseded = True
        else:
            jobs.end(tx, task, job, jobs.REPLACED)
    if task.one_shot:
        task.own = task.given_up = None
    linking.unlink(tx, task, jobs.REPLACED)


def enter_schedule(
    tx: Transaction,
    task: TaskRow,
    addition: Addition,
    missed: int | None = None,
    *,
    allow_expired: bool = False,
) -> None:
    """Start the task on a new schedule. `missed` is a time of the old one to make up for."""
    anchor, first = start_of(tx, addition, allow_expired=allow_expired)
    task.anchor, task.next_at, task.resumed_at = anchor, first, None
    if type(addition.schedule) is Once and first is not None:
        task.next_at = None
        task.own = jobs.make_job(
            tx, task, first, first, stage=Stage.OPEN, headers=addition.headers
        ).number
    elif missed is not None and (first is None or first > tx.now):
        jobs.make_job(tx, task, missed, missed)


def start_of(tx: Transaction, addition: Addition, *, allow_expired: bool) -> tuple[int, int | None]:
    schedule = addition.schedule
    if type(schedule) is Once and schedule.at is None and not schedule.after:
        return tx.now, tx.now
    start = addition.start or start_ahead(schedule, addition.id, moment(tx.now))
    if isinstance(start, Exception):
        if not allow_expired:
            raise start
        return tx.now, None
    if not allow_expired:
        check_fires(schedule, addition.id, start)
    return micros(start[0]), optional_micros(start[1])


def missed_time(tx: Transaction, task: TaskRow, new: Definition) -> int | None:
    """The last time of the old schedule that has passed while no node ran, as before a deploy."""
    first, schedule = task.next_at, tx.schedule(task)
    if first is None or task.holds or tx.jobs(task) or tx.pause_of(task.task_group) is not None:
        return None
    # A time that only waits out its spread has come too.
    if without_spread(task, schedule, first) > tx.now or first < resumed_at(tx, task):
        return None
    if new.options.catch_up is CatchUp.SKIP or (new.app is None and tx.now - first <= STALE):
        return None
    if is_built_in(schedule) and type(schedule) is not Unreadable:
        with contextlib.suppress(Exception):  # The old schedule may be why it was changed.
            later = latest(timetable_of(task, schedule), moment(first), moment(tx.now), 1)
            first = max([first, *map(micros, later)])
    return without_spread(task, schedule, first)


def _update_open_jobs(tx: Transaction, task: TaskRow, addition: Addition) -> None:
    """Let started jobs keep the code and data that `addition` replaces.

    Jobs that have not started will use the new ones.
    """
    for job in tx.jobs(task):
        if not job.attempt:
            job.route = ""
            job.keeps_result |= addition.definition.options.keep_result
        elif not job.stopping:
            _pin_job(tx, task, job, addition)


def _pin_job(tx: Transaction, task: TaskRow, job: JobRow, addition: Addition) -> None:
    """Copy the task's old data and definition into a started job, if the job can still use them."""
    code, data = addition.definition.code, job.data if job.pinned else tx.definitions.data_of(task)
    same_code = code.is_same(tx.definition(task).code)
    job.pinned, job.data = True, data
    if job.superseded:
        if job.definition is None and not same_code:
            job.definition = task.definition
    elif not (same_code and accepts_data(tx, code, data)):
        # The task's code has been replaced, as by a deploy, and the job's data goes with it.
        job.pinned, job.data, job.definition, job.route = False, None, None, ""
    # In memory, data holds arbitrary objects, whose `==` may raise.
    with contextlib.suppress(Exception):
        if job.definition is None and data == addition.data:
            job.pinned, job.data = False, None


def accepts_data(tx: Transaction, code: Code, data: Packed) -> bool:
    try:
        code.check_data(tx.packing.unpack(data))
    except (TypeError, ValueError):
        return False
    return True
