"""The rows that one transaction has locked. Rules change them in place, and it writes them back."""

import functools
import itertools
import operator
import time
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from actors._db.session import Busy, Key, Lock, Session
from actors._db.tables import (
    ATTEMPTS,
    JOBS,
    TASKS,
    AlertRow,
    AttemptRow,
    GroupRow,
    JobRow,
    Stage,
    Table,
    TaskRow,
)
from actors._engine.definitions import Definitions
from actors._engine.holds import Hold
from actors._engine.store import Store
from actors._errors import UnknownTask
from actors._model.enums import EventKind
from actors._model.times import ALWAYS, NEVER, micros
from actors._schedules import Schedule
from actors._tasks.definition import Definition
from actors._tasks.keys import JobId
from actors._tasks.packing import Packed


class NodeView(Struct, frozen=True):
    """What the rules need to know of the process that applies them. The default is a client."""

    identity: str = ""
    name: str = ""
    start_cutoff: int = NEVER  # Nothing that is due later may start.
    awake_since: int = ALWAYS  # What fell due earlier did so during downtime.
    sends_alerts: bool = False  # Whether the node has any targets for alerts.
    wait_for_locks: bool = True  # Whether to wait for rows that another transaction has locked.
    in_real_time: bool = False  # Under a virtual clock, the store's work takes no time.
    started_at: int = 0
    keep: int = NEVER  # The scheduler's option `keep`, in microseconds.


class Change(Struct, frozen=True):
    """A request or a result, which a transaction applies to the rows of tasks and jobs."""

    def ids(self) -> Collection[str]:
        """The tasks that this change is known to need. A batch locks all of them at once."""
        return ()

    def called_actors(self) -> Collection[str]:
        """The addressed actors that this change calls. A node locks these along with `ids`."""
        return ()

    def apply(self, tx: "Transaction") -> object:
        """Make the change. If this raises, nothing of it is written."""
        raise NotImplementedError

    def fallback(self, error: Exception) -> "Change | None":
        """Return a simpler change to write if the store refuses this one."""
        return None


class TaskChange(Change, frozen=True):
    task_id: str

    def ids(self) -> Collection[str]:
        return (self.task_id,)


class Notice(NamedTuple):
    """The arguments of an event, which is built only if someone listens."""

    kind: EventKind
    task_id: str
    group: str
    scheduled_for: int | None = None
    attempt: int | None = None
    error: BaseException | None = None
    delay: timedelta | None = None


class Ending(NamedTuple):
    """How a job or a time of a task has ended, for the tasks that come after it."""

    task_id: str
    due: int
    cause: str | None  # `None` after a success.
    result: str | None = None
    until: int | None = None  # If set, this ending covers every time from `due` to `until`.


class ChildEnding(NamedTuple):
    """How a job has ended, for the job that it is a child of."""

    parent: str
    step: list[int]  # The parent's job, the position of the call, and the child's item.
    child: JobId
    reason: str | None
    result: str | None
    mismatched: bool


_last_serial = 0


def next_serial() -> int:
    """Return a number that rises within a process, and across processes if their clocks agree."""
    global _last_serial
    serial = _last_serial = max(_last_serial + 1, time.time_ns() // 1000)
    return serial


Stored = tuple[Any, ...] | None
"""A row's values as the database has them, or `None` for a new row."""


class _LockedTask:
    """A task, and those of its jobs that have been read."""

    __slots__ = ("has_all_failed", "jobs", "open", "removed", "stored", "task")

    def __init__(self, task: TaskRow, stored: Stored) -> None:
        self.task = task
        self.stored = stored
        self.has_all_failed = False
        self.open: list[JobRow] = []
        self.jobs: dict[tuple[int, int], tuple[JobRow, Stored]] = {}
        self.removed: list[tuple[Any, ...]] = []


class Transaction:
    """The locked tasks and jobs of one transaction, and what its changes have caused.

    Rules get rows from `task` and `jobs` and edit them in place. `write` then stores the columns
    that differ. The other attributes collect work for `applying.write_back`, and news for the node.
    """

    def __init__(self, store: Store, session: Session, node: NodeView) -> None:
        self.store = store
        self.session = session
        self.node = node
        self.packing = store.packing
        self.definitions = Definitions(store.packing, store.code)
        self._read_clock()
        self._begun = self.holds_limits = False
        self._locked: dict[str, _LockedTask | None] = {}
        self.busy: set[str] = set()  # The tasks that another transaction has locked.
        self.free_tokens = 0  # The node's free tokens, during a pull.
        # Tasks that rules may have changed, and so must be settled.
        self.visited: dict[str, TaskRow] = {}
        self.records: list[AttemptRow] = []  # Records for the history that are not yet written.
        self.written_records: list[AttemptRow] = []
        self.alerts: list[AlertRow] = []

        # What the changes mean for pipelines
        # An ordered set of the visited tasks that have followers.
        self.followed: dict[str, None] = {}
        self.endings: list[Ending] = []
        self.ended_jobs: list[tuple[TaskRow, JobRow]] = []
        # Followers to review, and whether an upstream one-shot has just ended.
        self.followers_to_review: dict[str, bool] = {}

        # What the changes mean for durable functions
        self.ended_children: list[ChildEnding] = []
        # The flag says whether the job is to be kept as failed.
        self.ending_jobs: list[tuple[TaskRow, JobRow, bool]] = []

        # What the changes mean for addressed actors
        # These actors were called without their lock, so a node admits the new calls.
        self.unlocked_actors: dict[str, TaskRow] = {}
        self.vacated_actors: set[str] = set()  # Actors whose queue a job has left.

        # What the changes mean for the node and for other processes
        self.notices: list[Notice] = []
        self.last_runs: list[AttemptRow] = []
        self.released: list[str] = []  # The limits of the runs that have ended.
        self.settled: dict[str, tuple[TaskRow, list[JobRow]]] = {}
        self.wake_at = NEVER
        self.has_ready = self.changes_groups = self.has_alerts = False

    def _read_clock(self) -> None:
        self.now = micros(self.store.now())
        self.due_by = min(self.now, self.node.start_cutoff)

    @property
    def at_once(self) -> int:
        """A time at which work is due for this node, also under the cutoff of `run_due`."""
        return self.now if self.due_by == ALWAYS else self.due_by

    def begin(self) -> None:
        """Begin the database's transaction, unless that has been done."""
        if not self._begun:
            self._begun = True
            self.session.begin()
            if self.store.database.durable:
                self.groups  # noqa: B018  # Reading the groups also checks the format.
            self._read_clock()

    @functools.cached_property
    def groups(self) -> dict[str, GroupRow]:
        found = self.session.fetch(
            "SELECT format, name, pause, resumed_at, paused_until "
            "FROM actors_meta LEFT JOIN actors_groups ON TRUE"
        )
        self.store.database.check_format(found[0][0])  # A newer node may have upgraded the store.
        return {row[1]: GroupRow(*row[1:]) for row in found if row[1] is not None}

    def lock_limits(self) -> bool:
        """Take the one lock for all limits. Return `False` if its holder seems to be frozen."""
        if not self.holds_limits:
            self.begin()
            self.holds_limits = self.session.lock_limits()
            self._read_clock()  # Read it again after the wait, since a rate counts from the claim.
        return self.holds_limits

    def pause_of(self, group: str) -> int | None:
        return row.pause if (row := self.groups.get(group)) else None

    # Tasks

    def lock(self, ids: Iterable[str]) -> None:
        """Read and lock tasks and their open jobs.

        Tasks that are locked elsewhere go into `busy`.
        """
        if not (wanted := {each for each in ids if each not in self._locked} - self.busy):
            return
        self.begin()
        tasks = self._lock_rows(wanted)
        if calls := [task for task in tasks if task.actor]:
            # Lock the actors before the jobs, so that an actor's holder can lock all its jobs.
            actors = {t.actor for t in calls if t.actor and t.actor not in self._locked}
            actors -= wanted | self.busy
            tasks += self._lock_rows(actors) if actors else []
            self.busy.update([task.id for task in calls if task.actor in self.busy])
            tasks = [task for task in tasks if task.id not in self.busy]
            wanted |= actors
        self._locked |= dict.fromkeys(wanted - self.busy)
        for task in tasks:
            self._locked[task.id] = _LockedTask(task, astuple(task))
        for job in sorted(self.session.lock_open_jobs(tasks) if tasks else (), key=_IN_ORDER):
            locked = self._entry(job.task_id)
            locked.open.append(job)
            locked.jobs[job.added, job.number] = job, astuple(job)
        if self.node.wait_for_locks:  # Waiting for the locks may have taken a while.
            self._read_clock()

    def _lock_rows(self, ids: Collection[str]) -> list[TaskRow]:
        tasks, busy = self.session.lock_tasks(
            ids, Lock.WAIT if self.node.wait_for_locks else Lock.SKIP
        )
        self.busy.update(busy)
        return tasks

    def has_locked(self, task_id: str) -> bool:
        return task_id in self._locked

    def assume_absent(self, task_id: str) -> None:
        self._locked[task_id] = None

    def peek(self, task_id: str) -> TaskRow | None:
        """Lock and return a task that the caller will not change. This may raise `Busy`."""
        if task_id not in self._locked:
            self.lock([task_id])
            if task_id in self.busy:
                raise Busy(f"another transaction has locked the task {task_id!r}")
        return locked.task if (locked := self._locked[task_id]) else None

    def task(self, task_id: str) -> TaskRow | None:
        """Lock and return a task, and mark it as visited so that it is settled and written."""
        if (task := self.peek(task_id)) is not None:
            self.visited[task_id] = task
            if task.followed:
                self.followed[task_id] = None
        return task

    def require(self, task_id: str) -> TaskRow:
        if (task := self.task(task_id)) is None or task.holds & Hold.REMOVED:
            raise UnknownTask(task_id)
        return task

    def create(self, task: TaskRow) -> None:
        """Add a task.

        If a removed task had this id, the new one takes over its row and its jobs.
        """
        if (locked := self._locked[task.id]) is None:
            self._locked[task.id] = _LockedTask(task, None)
        else:
            locked.task = task
        self.task(task.id)

    def delete(self, tasks: Collection[TaskRow]) -> None:
        """Delete tasks that have been written and have no jobs."""
        self.session.delete(TASKS, [(task.id,) for task in tasks])
        for task in tasks:
            self.visited.pop(task.id, None)

    def definition(self, task: TaskRow) -> Definition:
        return self.definitions.of(task.definition)

    def schedule(self, task: TaskRow) -> Schedule:
        return self.packing.unpack_schedule(task.schedule)

    # Jobs

    def jobs(self, task: TaskRow) -> list[JobRow]:
        """Return the task's open jobs, oldest first. The caller must not change the list."""
        return self._entry(task.id).open

    def job(self, task: TaskRow, added: int, number: int) -> JobRow | None:
        """Return a job of the task, if this transaction has already read it."""
        found = self._entry(task.id).jobs.get((added, number))
        return found[0] if found else None

    def find_jobs(
        self,
        task: TaskRow,
        stage: int,
        where: str = "TRUE",
        *values: object,
        limit: int | None = None,
    ) -> list[JobRow]:
        """Read and lock the task's jobs in a stage other than `OPEN`, oldest first."""
        locked = self._entry(task.id)
        if stage == Stage.FAILED and where == "TRUE" and locked.has_all_failed:
            return [job for job, _ in locked.jobs.values() if job.stage == stage][:limit]
        self._write_jobs([locked])
        rows = self.session.select(
            JOBS,
            f"task_id = ? AND stage = {stage} AND {where}",
            *(task.id, *values),
            order="added, number" if limit else "",
            limit=limit,
            lock=Lock.WAIT,
        )
        return sorted(map(self._track, rows), key=_IN_ORDER)

    def read_jobs(
        self, wanted: Collection[JobId], stages: Iterable[int]
    ) -> list[tuple[TaskRow, JobRow]]:
        """Return the wanted jobs that are open or in one of these stages, with one query."""
        tasks = {id: task for id in {job.task_id for job in wanted} if (task := self.task(id))}
        keys = [(id, stage, *rest) for stage in stages for id, *rest in wanted if id in tasks]
        self._read_ahead(tasks.values(), keys)
        found = ((tasks[id], self.job(tasks[id], *rest)) for id, *rest in wanted if id in tasks)
        return [(task, job) for task, job in found if job is not None]

    def read_failed_jobs(self, tasks: Collection[TaskRow]) -> None:
        """Read these tasks' failed jobs in one query, so that `find_jobs` needs none for each."""
        self._read_ahead(tasks, [(task.id, Stage.FAILED) for task in tasks])
        for task in tasks:
            self._entry(task.id).has_all_failed = True

    def _read_ahead(self, tasks: Iterable[TaskRow], keys: Collection[Key]) -> None:
        self._write_jobs([self._entry(task.id) for task in tasks])
        for job in self.session.get(JOBS, keys, Lock.WAIT):
            self._track(job)

    def _track(self, job: JobRow) -> JobRow:
        """Start tracking a job that was just read. If it is tracked already, return that object."""
        known = self._entry(job.task_id).jobs
        return known.setdefault((job.added, job.number), (job, astuple(job)))[0]

    def add_job(self, task: TaskRow, job: JobRow) -> None:
        self._entry(task.id).jobs[job.added, job.number] = job, None
        self._enter_stage(task, job)

    def move_job(self, task: TaskRow, job: JobRow, stage: int) -> None:
        self._leave_stage(task, job)
        job.stage = stage
        self._enter_stage(task, job)

    def remove_job(self, task: TaskRow, job: JobRow) -> None:
        self._leave_stage(task, job)
        locked = self._entry(task.id)
        self.has_ready |= job.waitlist is not None  # A limit may have reserved room for this job.
        if (stored := locked.jobs.pop((job.added, job.number))[1]) is not None:
            locked.removed.append(stored[: len(JOBS.key)])

    def _enter_stage(self, task: TaskRow, job: JobRow) -> None:
        if job.stage == Stage.OPEN:
            locked = self._entry(task.id)
            locked.open = sorted([*locked.open, job], key=_IN_ORDER) if locked.open else [job]
        task.backlog += job.stage == Stage.BACKLOG
        task.waiting += job.stage == Stage.WAITING
        task.ending += job.stage == Stage.ENDING

    def _leave_stage(self, task: TaskRow, job: JobRow) -> None:
        if job.stage == Stage.OPEN:
            locked = self._entry(task.id)
            locked.open = [each for each in locked.open if each is not job]
            self.leave_actor(job)
        task.backlog -= job.stage == Stage.BACKLOG
        task.waiting -= job.stage == Stage.WAITING
        task.ending -= job.stage == Stage.ENDING

    def leave_actor(self, job: JobRow) -> None:
        """Take the job out of its actor's queue. If it is open later, it joins the queue anew."""
        if job.actor and job.actor_queue:
            self.vacated_actors.add(job.actor)
            job.actor_queue, job.arrives_at, job.is_behind = None, None, False

    def _entry(self, task_id: str) -> _LockedTask:
        locked = self._locked[task_id]
        assert locked is not None
        return locked

    # Events

    def tell(
        self,
        kind: EventKind,
        task: TaskRow,
        what: JobRow | int | None = None,
        error: BaseException | None = None,
        delay: timedelta | None = None,
    ) -> None:
        """Queue an event. `what` is the job, or else the due time, that the event is about."""
        due, attempt = (what.scheduled_for, what.attempt) if type(what) is JobRow else (what, 0)
        assert not isinstance(due, JobRow)
        group = self.definition(task).options.group
        self.notices.append(Notice(kind, task.id, group, due, attempt or None, error, delay))

    # Writing

    def write(self) -> None:
        """Write the rows as they are now, so that later queries in this transaction see them."""
        entries = [self._entry(task_id) for task_id in self.visited]
        self.session.insert(TASKS, [each.task for each in entries if each.stored is None])
        self._update(TASKS, [(each.task, each.stored) for each in entries if each.stored])
        for each in entries:
            each.stored = astuple(each.task)
        self._write_jobs(entries)
        self.session.insert(ATTEMPTS, self.records)
        self.written_records += self.records
        self.records = []

    def write_links(self) -> None:
        """Write the rows if a task's dependencies are new, so that a query can follow them."""
        at = TaskRow.__struct_fields__.index("join_id")
        entries = map(self._entry, self.visited)
        if any(each.task.join_id != (each.stored and each.stored[at]) for each in entries):
            self.write()

    def forget(self) -> None:
        """Drop the cached rows, since bulk statements are about to change them. The locks stay."""
        self.settled |= {each: (task, self.jobs(task)) for each, task in self.visited.items()}
        self._locked, self.visited = {}, {}

    def _write_jobs(self, entries: Iterable[_LockedTask]) -> None:
        removed, new, known = [], [], []
        for locked in entries:
            removed += locked.removed
            locked.removed = []
            for name, (job, stored) in locked.jobs.items():
                if stored is not None and stored[_WAITLIST] != job.waitlist:
                    self.has_ready |= job.holder is None  # A reserved place may be free now.
                if stored is not None and stored[_STAGE] == job.stage:
                    known.append((job, stored))
                else:  # A new stage is a new key.
                    new.append(job)
                    removed += [stored[: len(JOBS.key)]] if stored else []
                locked.jobs[name] = job, astuple(job)
        self.session.delete(JOBS, removed)
        self.session.insert(JOBS, new)
        self._update(JOBS, known)

    def _update(self, table: Table[Any], rows: list[tuple[Any, tuple[Any, ...]]]) -> None:
        """Write the changed columns. Rows share a statement if the same packed columns changed."""
        batches: dict[frozenset[int], tuple[set[int], list[tuple[Any, ...]]]] = {}
        for row, stored in rows:
            if changed := _differences(values := astuple(row), stored):
                columns, batch = batches.setdefault(_packed(table) & changed, (set(), []))
                columns |= changed
                batch.append(values)
        for columns, batch in batches.values():
            chosen = sorted(columns)
            pick: Callable[[Any], Any] = operator.itemgetter(*range(len(table.key)), *chosen)
            names = [table.row.__struct_fields__[at] for at in chosen]
            self.session.update(table, names, list(map(pick, batch)))


_IN_ORDER = operator.attrgetter("added", "number")
_STAGE = JOBS.key.index("stage")
_WAITLIST = JobRow.__struct_fields__.index("waitlist")
_COMPARABLE = (int, str, bool)


def _differences(new: tuple[Any, ...], old: tuple[Any, ...]) -> set[int]:
    """Return the positions that have changed.

    Packed objects are compared by identity, since in memory they can be anything, and their `==`
    may raise.
    """
    replaced = itertools.compress(itertools.count(), map(operator.is_not, new, old))
    return {at for at in replaced if type(new[at]) not in _COMPARABLE or new[at] != old[at]}


@functools.cache
def _packed(table: Table[Any]) -> frozenset[int]:
    return frozenset(at for at, each in enumerate(table.columns.values()) if each.kind is Packed)
