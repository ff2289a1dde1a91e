"""What the engine asks of one connection, whichever database it is to.

The engine's own SQL is the same everywhere. It marks a parameter with `?`, and `IN ?` takes a
list. A database adds how rows travel in bulk, and the statements of a node's busiest path.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, Generic, NamedTuple

import msgspec

from actors._db.callers.link import DriverError
from actors._db.tables import (
    ATTEMPTS,
    GROUPS,
    JOBS,
    STEPS,
    TASKS,
    GroupRow,
    JobRow,
    R,
    Row,
    Stage,
    StepRow,
    Table,
    TaskRow,
    columns_of,
)
from actors._errors import StoreError
from actors._tasks.packing import Packed

Key = Sequence[Any]
"""A row's primary key, or the first columns of it."""


class WriteRefused(StoreError):
    """The database has refused a write for what is in it. Other writes can still succeed."""


class TimedOut(WriteRefused):
    """The server has cut a statement off, which may or may not be the fault of its content."""


class Busy(StoreError):
    """Another transaction has a row that this one needs."""


class Outdated(StoreError):
    """The store has an older format, and has to be upgraded first."""


class Lock(Enum):
    NONE = auto()
    WAIT = auto()
    SKIP = auto()  # Rows that another transaction has locked are left out.


class Head(Row):
    """The first row of one queue, or else the next due time of something outside the queues."""

    kind: str  # The kinds are listed in `heads.py`.
    route: str | None
    at: int | None
    later: int | None  # The due time of the queue's first ready job that is not yet due.


Position = tuple[int, int, int]
"""A job's place in the order of starting: its ranking, its due time and its task's `added`."""


class Demand(NamedTuple):
    """A node's request for jobs that need no rule before they start."""

    due_by: int
    queues: Sequence[tuple[int, str, int]] = ()  # Each queue, its group and its highest ranking.
    most: int = 0
    after: Position = (0, 0, 0)  # No ready job is before this, so dead index entries are not read.
    holder: str = ""
    claim: int = 0
    node: str = ""
    now: int = 0


class Claimed(Row):
    """A job that a `Demand` has started, with what its run needs of its task."""

    task_id: str
    added: int
    number: int
    scheduled_for: int
    due_at: int
    ranking: int
    queue: int
    attempt: int
    retries: int
    keeps_result: bool
    plain: bool
    headers: str | None
    parent: str | None
    actor: str | None
    failures: int
    definition: Packed
    data: Packed
    state: Packed


class Success(NamedTuple):
    """The end of a plain job, which counts only while the job still shows this claim."""

    task_id: str
    added: int
    number: int
    claim: int
    finished_at: int
    result: str | None
    actor: str | None = None  # This is set only for a session that `exchanges_calls`.
    state: Packed = None  # The actor's state after this call.


class Exchanged(NamedTuple):
    """The outcome of `Session.exchange`."""

    missed: Collection[int]  # The indexes of the successes that are left to the rules.
    claimed: list[Claimed]
    has_ready: bool = False  # An actor's next call is ready now.


AFTER_SUCCESS = """
    phase = CASE WHEN wake_at IS NULL THEN 'done' ELSE 'waiting' END,
    phase_at = coalesce(wake_at, {run}finished_at), ended = ended + 1,
    last_run = {run}started_at, last_outcome = 'succeeded', last_success = {run}finished_at
"""
"""What a plain job's success changes in its task's row. `run` qualifies the run's columns."""


class TaskId(Row):
    id: str


class _Claim(Row):
    task_id: str
    added: int
    number: int
    claim: int | None


class Seek(NamedTuple, Generic[R]):
    """The rows that match `where`, in the order of an index that begins with `column`."""

    table: Table[R]
    index_name: str
    column: str
    where: str
    order: str


class Session(ABC):
    """One connection to a store. A statement outside a transaction commits by itself."""

    claims_in_sql: ClassVar[bool] = True
    """Whether `exchange` takes a `Demand`."""

    exchanges_calls: ClassVar[bool] = False
    """Whether `exchange` takes the success of a call to an addressed actor."""

    errors: ClassVar[tuple[type[Exception], ...]] = (DriverError,)
    """What the driver raises. The database turns these into `StoreError`."""

    adds_without_transaction = False
    """Whether `add_new` commits by itself, so that a lost answer leaves its outcome unknown."""

    latest = ""
    """A suffix that makes a query see the latest rows, where it would otherwise see a snapshot."""

    @abstractmethod
    def begin(self) -> None:
        """Start a transaction, unless one is open. `Database.write` commits it."""

    @abstractmethod
    def fetch(self, sql: str, *parameters: object) -> list[Any]: ...

    def execute(self, sql: str, *parameters: object) -> None:
        self.fetch(sql, *parameters)

    def rows(self, kind: type[R], source: str, *parameters: object) -> list[R]:
        """The result of `SELECT <the fields of kind> FROM <source>`."""
        return [
            kind(*row) for row in self.fetch(f"SELECT {names(kind)} FROM {source}", *parameters)
        ]

    # Tables

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def create_tables(self, tables: Iterable[Table[Any]]) -> None: ...

    def rename_tables(self, new_names: dict[str, str]) -> None:
        for old, new in new_names.items():
            self.execute(f"ALTER TABLE {old} RENAME TO {new}")

    def continue_numbering(self) -> None:
        """Have new attempts numbered after those that were inserted with their own ids."""
        return

    # Rows

    @abstractmethod
    def select(
        self,
        table: Table[R],
        where: str,
        *parameters: object,
        order: str = "",
        limit: int | None = None,
        lock: Lock = Lock.NONE,
    ) -> list[R]: ...

    def get(self, table: Table[R], keys: Collection[Key], lock: Lock = Lock.NONE) -> list[R]:
        return self.get_as(table.row, table, keys, lock)

    @abstractmethod
    def get_as(
        self, kind: type[R], table: Table[Any], keys: Collection[Key], lock: Lock = Lock.NONE
    ) -> list[R]:
        """Like `get`, with only the columns that are fields of `kind`."""

    @abstractmethod
    def first_of_each(
        self, seek: Seek[R], values: Collection[int], *parameters: object, limit: int, lock: Lock
    ) -> list[R]:
        """For each of the values of the seek's column, the first rows that match."""

    @abstractmethod
    def insert(self, table: Table[R], rows: Sequence[R]) -> None: ...

    @abstractmethod
    def update(self, table: Table[Any], columns: Sequence[str], rows: Sequence[Key]) -> None:
        """Each row is a key, followed by the new values of the columns."""

    @abstractmethod
    def delete(self, table: Table[Any], keys: Collection[Key]) -> None: ...

    def replace(self, table: Table[R], rows: Sequence[R]) -> None:
        """Insert the rows, in place of any that have their keys."""
        self.delete(table, list(map(table.key_of, rows)))
        self.insert(table, rows)

    def delete_where(self, table: Table[Any], where: str, *parameters: object) -> None:
        self.execute(f"DELETE FROM {table.name} WHERE {where}", *parameters)

    # Locks and notifications

    def lock_tasks(self, ids: Collection[str], lock: Lock) -> tuple[list[TaskRow], Collection[str]]:
        """Return the locked rows, and the ids of the tasks that another transaction has locked."""
        rows = self.get(TASKS, [(each,) for each in ids], lock)
        if lock is Lock.WAIT or len(rows) == len(ids):
            return rows, ()
        return rows, self.busy_tasks(list(set(ids).difference(row.id for row in rows)))

    def busy_tasks(self, missed: list[str]) -> Collection[str]:
        """Of the tasks that SKIP LOCKED did not return, find those that exist and so are locked."""
        return [id for (id,) in self.fetch("SELECT id FROM actors_tasks WHERE id IN ?", missed)]

    def lock_open_jobs(self, tasks: Sequence[TaskRow]) -> list[JobRow]:
        """Lock the open jobs of locked tasks. This waits at most for a claim that is under way."""
        return self.get(JOBS, [(task.id, Stage.OPEN) for task in tasks], Lock.WAIT)

    def lock_group(self, name: str) -> GroupRow | None:
        """Lock and return the group's row. A group that has never been paused has none."""
        return next(iter(self.get(GROUPS, [(name,)], Lock.WAIT)), None)

    def lock_limits(self) -> bool:
        """Take the one lock for all limits. Return `False` if its holder seems to be frozen."""
        return True

    @abstractmethod
    def announce(self, ids: Collection[str] | None) -> None:
        """Let other processes know that this transaction changes these tasks, or any."""

    # The busiest path

    def add_new(self, task: TaskRow, job: JobRow | None) -> bool:
        """Store a task in the quickest way there is. Return `False` to leave it to the rules."""
        return False

    @abstractmethod
    def heads(self, now: int) -> list[Head]:
        """Return the head of every queue, with one index seek each however long the queue is."""

    @abstractmethod
    def exchange(self, successes: Sequence[Success], demand: Demand) -> Exchanged:
        """Record successes and claim jobs."""

    def save_steps(self, steps: Sequence[tuple[int, StepRow]]) -> Collection[int]:
        """Write each step whose job still shows its claim. Return the indexes of the others."""
        self.begin()
        keys = {(step.task_id, Stage.OPEN, step.added, step.number) for _, step in steps}
        held = set(map(msgspec.structs.astuple, self.get_as(_Claim, JOBS, keys, Lock.SKIP)))
        missed = {
            at
            for at, (claim, step) in enumerate(steps)
            if (step.task_id, step.added, step.number, claim) not in held
        }
        self.replace(STEPS, [step for at, (_, step) in enumerate(steps) if at not in missed])
        return missed

    # SQL that differs between databases

    def unindexed(self, column: str) -> str:
        """A text column, in a form for which the database uses no index."""
        return f"{column} || ''"

    def quotient(self, dividend: str, divisor: int) -> str:
        return f"({dividend}) / {divisor:d}"


def names(kind: type[Row]) -> str:
    return ", ".join(kind.__struct_fields__)


def clauses(order: str, limit: int | None) -> str:
    return f"{order and f'ORDER BY {order}'} {'' if limit is None else f'LIMIT {limit:d}'}"


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def given_columns(table: Table[R], rows: Sequence[R]) -> dict[str, Sequence[object]]:
    """The values of each column, without the columns that all rows leave at their default."""
    by_column = zip(*map(msgspec.structs.astuple, rows), strict=True)
    return {
        column.name: values
        for column, values in zip(columns_of(table.row), by_column, strict=True)
        if not _all_are(values, None if column.nullable else column.default)
    }


def _all_are(values: Sequence[object], default: object) -> bool:
    return values[0] == default and values.count(default) == len(values)


def column_definitions(table: Table[Any], types: dict[object, str], numbered: str) -> list[str]:
    """The parts of a CREATE TABLE. `numbered` defines a key that the database gives out."""
    parts = []
    for column in table.columns.values():
        if table is ATTEMPTS and column.name == "id":
            parts.append(f"id {numbered}")
        elif column.nullable:
            parts.append(f"{column.name} {types[column.kind]}")
        else:
            default = "" if column.default is msgspec.NODEFAULT else f" DEFAULT {column.default!r}"
            parts.append(f"{column.name} {types[column.kind]} NOT NULL{default}")
    return parts if table is ATTEMPTS else [*parts, f"PRIMARY KEY ({', '.join(table.key)})"]


def index_statements(table: Table[Any]) -> list[str]:
    """Return CREATE INDEX statements for SQLite and PostgreSQL, which have partial indexes."""
    return [
        f"CREATE INDEX {table.name}_{index.name} ON {table.name} ({index.columns}) "
        f"{index.where and f'WHERE {index.where}'}"
        for index in table.indexes
    ]
