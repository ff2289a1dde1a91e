"""The tables of format 3. Each class is the row of one table, and its fields are the columns.

Times are microseconds since 1970 in UTC. A `Packed` column holds JSON text, except in the store
in memory, where it holds the object itself.
"""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Struct

from actors._tasks.packing import Packed

FORMAT = 3

Word = Annotated[str, "word"]
"""Text that the library chooses from a few short values."""


class Row(Struct, array_like=True, gc=False):
    """The base of whatever a query returns."""


R = TypeVar("R", bound=Row)


class Column(NamedTuple):
    name: str
    kind: Any  # One of int, bool, str, Word and Packed.
    nullable: bool
    default: object


class Index(NamedTuple):
    """An index. `where` keeps the common rows out of it, on databases with partial indexes."""

    name: str
    columns: str
    where: str = ""
    on_mysql: str | None = None  # The columns to use there instead, or "" for no index at all.


@functools.cache
def columns_of(row: type[Row]) -> tuple[Column, ...]:
    columns = []
    for field in msgspec.structs.fields(row):
        nullable = type(None) in get_args(field.type)
        kind = get_args(field.type)[0] if nullable else field.type
        columns.append(Column(field.name, kind, nullable or kind is Packed, field.default))
    return tuple(columns)


class Table(Generic[R]):
    """A table, whose columns are the fields of `row`.

    The first `key_length` are the primary key.
    """

    def __init__(self, name: str, row: type[R], key_length: int, *indexes: Index) -> None:
        self.name = f"actors_{name}"
        self.row = row
        self.indexes = indexes
        self.columns = {column.name: column for column in columns_of(row)}
        self.key = row.__struct_fields__[:key_length]
        first = attrgetter(*self.key)
        self.key_of: Callable[[R], tuple[Any, ...]] = (
            first if key_length > 1 else lambda row: (first(row),)
        )

    def __repr__(self) -> str:
        return self.name


class TaskRow(Row):
    """A task. Its row is also the lock for its jobs, its letters and its inputs."""

    id: str
    added: int  # Rises with each task added, and tells apart two tasks that had the same id.
    definition: Packed
    schedule: Packed
    anchor: int  # When the schedule was set, for a schedule that counts from then.
    data: Packed = None
    state: Packed = None
    next_at: int | None = None  # The next time of a repeating schedule that has no job yet.
    carried: str | None = None  # The context variables that came with its add, for each job.

    # These follow from the definition and the schedule, and are there to search by.
    one_shot: bool = False
    open_ended: bool = False  # Something other than the clock can give it more jobs.
    code: str = ""  # The import name of the task's code.
    needs: str = ""  # The import names that a node must have to run the task.
    task_group: str = "default"
    app: str | None = None
    search: str = ""

    # `settle` derives these from the rest of the row, and from the task's jobs.
    phase: Word = "waiting"  # The status, as far as neither the time nor a claim changes it.
    # When the task is next due or, once it may be pruned, when it ended.
    phase_at: int | None = None
    route: str | None = None
    queue: int | None = None
    wake_at: int | None = None  # When the schedule or the mail next makes a job.

    # What holds the task back
    holds: int = 0  # The bits of `Hold`.
    hold_count: int = 0  # How many holds have ever been added. See `JobRow.past_hold`.
    resumed_at: int | None = None
    paused_until: int | None = None
    suspended_by: str | None = None  # The task whose failures suspended it, if that is another.

    # Its jobs
    numbered: int = 0  # How many jobs the task has ever had, and so the last job's number.
    ended: int = 0  # How many of those jobs have ended.
    own: int | None = None  # The number of the job that a one-shot's schedule has made.
    backlog: int = 0  # This and the next two count the jobs in the stages of those names.
    waiting: int = 0
    ending: int = 0
    given_up: int | None = None  # The number of the last job, if that was given up.

    # Its runs
    failures: int = 0  # Failed runs since the last success.
    losses: int = 0  # How many nodes in a row have died while running the task.
    lost_node: str | None = None
    last_run: int | None = None
    last_outcome: Word | None = None
    last_success: int | None = None
    failing_since: int | None = None
    failed_at: int | None = None  # This and the next two describe the last failure.
    error: str | None = None  # The text is normalised by `folded`, for searching.
    error_class: str | None = None  # This is cleared when somebody drops the failed job.
    error_kind: int | None = None  # A hash of `code` and `error_class`, while `errors` lists it.
    crash: str | None = None  # The error with which the task's instance last failed between runs.
    crashed_at: int | None = None

    # Its alerts
    alerted: int = 0  # The bits of `alerts.FLAGS` that have been raised since the last success.
    watched_since: int | None = None  # `overdue_after` counts from here until the first success.
    remind_at: int | None = None
    check_at: int | None = None  # When a node next checks the task, as for being overdue.

    # Its stored mail
    mail: int = 0  # How many letters are waiting.
    topical_mail: int = 0  # How many of those letters have a topic.
    posted: int = 0  # How many letters were ever posted, and so the last letter's number.
    mail_oldest: int | None = None  # Set while the waiting mail is a reason for `OnMail` to fire.
    mail_newest: int | None = None
    mail_unread: bool = False

    # Its family
    parent: str | None = None
    root: str | None = None
    is_undo: bool = False  # It is an undo, or a child of one.
    calls_off_at: int | None = None  # When a node continues calling off the task's children.

    # As an addressed actor, or a call of one
    actor: str | None = None  # For the actor itself, this is its own id.
    last_arrival: int = 0  # This rises whenever the actor's queue changes, and orders its calls.

    # Its pipeline
    join_id: int | None = None  # Names the dependencies and inputs of a task with `After`.
    followed: bool = False  # Some task comes after this one, or once did.
    repeating_followers: int = 0

    # What its app declared, kept while `edit` has changed the task
    edited: str | None = None  # The names of the edited fields, separated by spaces.
    declared_definition: Packed = None
    declared_schedule: Packed = None
    declared_data: Packed = None


TASKS = Table(
    "tasks",
    TaskRow,
    1,
    Index("phase", "phase, phase_at"),
    Index("wake", "queue, wake_at", "wake_at IS NOT NULL"),
    Index("checks", "check_at", "check_at IS NOT NULL"),
    Index("failures", "id", "error IS NOT NULL", on_mysql="failures"),
    Index("errors", "error_kind, failed_at, failing_since", "error_kind IS NOT NULL"),
    Index("crashes", "crashed_at", "crashed_at IS NOT NULL"),
    Index("family", "root, phase, phase_at", "root IS NOT NULL"),
    Index("app", "app", "app IS NOT NULL"),
    Index("grouped", "task_group", "task_group <> 'default'"),
    Index("actor", "actor, phase", "actor IS NOT NULL"),
)


class Stage:
    """Where a job is in its life.

    It is part of the job's key, so a task's few open jobs take one seek however many others it has.
    """

    OPEN = 0  # The job is running or soon to start, and is locked with its task.
    BACKLOG = 1  # The job is behind so many others of its task that the rules need not see it yet.
    WAITING = 2  # The job waits for upstream tasks.
    FAILED = 3  # The job was given up, and is kept for `retry_now`.
    ENDING = 4  # The job is over, but its children or its undos are not.


class State:
    """What a job is waiting for, which decides the index in which nodes find it."""

    BLOCKED = "blocked"  # Held, or behind another job. Only a change to its task frees it.
    BEHIND = "behind"  # Its actor is held, or has an earlier job.
    SCHEDULED = "scheduled"  # A node moves it on at `wake_at`.
    PARKED = "parked"  # On a waitlist of its limits.
    READY = "ready"  # Any node may claim it from `due_at` on.
    RUNNING = "running"
    SKIPPED = "skipped"  # It failed because another job did, and reruns when that one is repaired.


UNREPAIRED = f"stage = {Stage.FAILED} AND needs_repair AND state <> '{State.SKIPPED}'"


class JobRow(Row):
    """One due time or call of a task. The row is deleted when the job succeeds."""

    task_id: str
    stage: int
    added: int
    number: int
    scheduled_for: int
    due_at: int  # When its next attempt may start or, for a failed job, when it failed.
    state: Word = State.BLOCKED
    keeps_result: bool = False
    extra: bool = False  # The schedule did not make this job, so no catch-up replaces it.
    needs_repair: bool = False  # If it fails, a later job's success does not make up for that.
    headers: str | None = None  # The trace and the context variables that came with its add.

    # What a claim needs
    route: str = ""
    queue: int = 0
    ranking: int = 0  # The priority, negated so that one ascending index has the whole order.
    limits: str | None = None
    waitlist: int | None = None
    wake_at: int | None = None
    plain: bool = False  # No rule has to see its success.

    # The `hold_count` and group pause at the time a user asked for the job, which it may pass
    past_hold: int | None = None
    past_pause: int | None = None

    # Its attempts
    attempt: int = 0
    retries: int = 0
    holder: str | None = None  # The identity of the node that runs it.
    claim: int | None = None
    node: str | None = None
    started_at: int | None = None
    stopping: Word | None = None  # Why the run has been told to end.
    progress: str | None = None
    output: str | None = None

    # The job's own data and definition, for when its task has changed since it started
    superseded: bool = False  # Its one-shot has been moved to another time since it started.
    pinned: bool = False  # The job uses its own `data`.
    data: Packed = None
    definition: Packed = None

    # What its runs are given
    inbox: int | None = None  # The number of the newest letter that belongs to it.
    matched: str | None = None  # The due times of the runs that it follows, if they differ.
    # An upstream task, and its job, that must end before this job starts.
    waits_for: str | None = None
    waits_for_job: int | None = None

    # As a durable function
    has_steps: bool = False  # This is set by the end of the run that saved the first step.
    has_undos: bool = False
    awaits: str | None = None  # What it waits for, in words. Its next run is no new attempt.
    topics: str | None = None  # The topics of the letters that wake the job, as JSON.
    children: int = 0
    children_ended: int = 0
    replays: int = 0  # Replays left for collecting undos. While above 0, the job needs one to end.
    ending: str | None = None  # In the stage `ENDING`: the reason, or empty after a success.
    undone: bool = False
    generation: int = 0  # How often it has started afresh after its undos.

    # As a child
    parent: str | None = None
    parent_step: str | None = None  # The rest of the key of its row in `CHILDREN`.
    held: str | None = None  # The addressed actors that the job's ancestors hold, as JSON.

    # In the queue of an addressed actor
    actor: str | None = None
    actor_queue: int | None = None  # A hash of `actor` for the index, set while the job is open.
    is_behind: bool = False
    arrives_at: int | None = None


JOBS = Table(
    "jobs",
    JobRow,
    4,
    Index(
        "ready",
        "queue, ranking, due_at, added",
        "state = 'ready'",
        on_mysql="state, queue, ranking, due_at, added",
    ),
    Index(
        "wake",
        "queue, wake_at, ranking",
        "state = 'scheduled'",
        on_mysql="state, queue, wake_at, ranking",
    ),
    Index("parked", "waitlist, due_at, added", "waitlist IS NOT NULL"),
    Index("running", "claim", "state = 'running'", on_mysql=""),
    Index("by_time", "task_id, scheduled_for", "stage > 0", on_mysql=""),
    Index("waiters", "waits_for, waits_for_job", "waits_for IS NOT NULL"),
    Index("failed", "due_at", "stage = 3", on_mysql="stage"),
    Index("calls", "actor_queue, is_behind, arrives_at, added, number", "actor_queue IS NOT NULL"),
    Index("holding", "actor_queue", "held IS NOT NULL", on_mysql=""),
)


class Retention:
    """Which of the scheduler's options says when a row is pruned."""

    KEEP = 0
    KEEP_FAILED = 1
    NEEDED = 2  # The row is still in use, and is not pruned by age.


ENDED = "ended"
"""The outcome of a record that only tells a job's handle why there is no result."""


class AttemptRow(Row):
    """A run that has ended or, with `attempt` 0, a job or a time that was dropped."""

    id: int | None  # The database numbers a new row.
    task_id: str
    added: int | None
    number: int | None
    scheduled_for: int
    attempt: int
    started_at: int
    finished_at: int
    outcome: Word
    node: str
    ending: str | None = None  # Set if the job is over: empty after a success, or else the reason.
    result: str | None = None
    error: str | None = None
    traceback: str | None = None
    output: str | None = None
    retention: int = Retention.KEEP
    due_until: int | None = None  # If set, the record covers every dropped time up to this one.


ATTEMPTS = Table(
    "attempts",
    AttemptRow,
    1,
    Index("task", "task_id, id"),
    Index("outcome", "outcome, id", "outcome <> 'succeeded'"),
    Index("age", "retention, finished_at"),
)


class LimitRow(Row):
    """One limit that is in use, or one value of its `per`."""

    id: str
    name: str
    value: str | None
    counts: str
    wake_at: int | None = None


LIMITS = Table("limits", LimitRow, 1, Index("wake", "wake_at", "wake_at IS NOT NULL"))


class WaitlistRow(Row):
    """The parked jobs that share a route, a priority and limits, so that all fit or none does."""

    id: int
    route: str
    queue: int
    ranking: int
    limits: str
    turn_at: int
    turn_order: int
    gate: int = 0  # Names the limit that has no room for these jobs, or is 0.


WAITLISTS = Table(
    "waitlists", WaitlistRow, 1, Index("turns", "gate, queue, ranking, turn_at, turn_order")
)


class DependencyRow(Row):
    """One edge of a pipeline: `follower` comes after `upstream`."""

    join_id: int
    upstream: str
    follower: str
    once: bool  # The upstream was a one-shot when it was linked, and so matches any time.
    state: Word
    cause: str | None = None
    result: str | None = None
    absent_from: int | None = None  # A repeating upstream has no runs for this span.
    absent_until: int | None = None
    reach: int = 0  # The follower's `within`.


DEPENDENCIES = Table(
    "dependencies",
    DependencyRow,
    2,
    Index("upstream", "upstream"),
    Index("state", "join_id, state"),
)


class InputRow(Row):
    """How one run of a repeating task ended, for a task that comes after it."""

    join_id: int
    due: int
    upstream: str
    changed_at: int
    cause: str | None = None
    result: str | None = None
    unmatched: bool = True
    retention: int = Retention.NEEDED


INPUTS = Table(
    "inputs",
    InputRow,
    3,
    Index("unmatched", "join_id, due", "unmatched", on_mysql="join_id, unmatched, due"),
    Index("age", "retention, changed_at"),
)


class LetterRow(Row):
    task_id: str
    number: int
    size: int
    body: str
    topic: str = ""
    channel: int = 0  # A hash of the topic for the index, or 0 without a topic.
    posted_at: int = 0


LETTERS = Table("letters", LetterRow, 2, Index("topic", "task_id, channel, number"))


class LetterKeyRow(Row):
    """A key that a task has seen on a letter."""

    digest: int
    seen_at: int


LETTER_KEYS = Table("letter_keys", LetterKeyRow, 1, Index("age", "seen_at"))


class StepKind:
    STEP, SLEEP, RECEIVE, CALL, MAP, UNDO = "step", "sleep", "receive", "call", "map", "undo"


class StepRow(Row):
    """One durable call of a job. It stays until the job's history is pruned."""

    task_id: str
    added: int
    number: int
    position: int
    kind: Word
    name: str  # The import name of its function, or the topic that it receives.
    digest: int  # A hash of the kind, the name and the arguments.
    count: int  # How many equal calls came before it.
    in_body: bool  # The function's own async task made the call, and not one that it spawned.
    shown: str  # The start of its arguments, for a message.
    started_at: int
    due_at: int | None = None  # The end of a sleep or a timeout, or the time of the next try.
    finished_at: int | None = None
    result: str | None = None
    error: str | None = None
    tries: int = 0
    children: int = 0
    pending: int = 0  # How many of those have yet to end.
    addition: str | None = None  # The job that an undo adds.


STEPS = Table("steps", StepRow, 4)


class ChildState:
    """The states of a child, in the order in which it passes through them."""

    UNDER_WAY, TO_SET_ASIDE, TO_REMOVE, TOLD, FAILED, SUCCEEDED = range(6)


class ChildRow(Row):
    """A child job that a durable call has started. A `map` has one row for each item."""

    task_id: str
    added: int
    number: int
    position: int
    item: int
    child_id: str
    state: int = ChildState.UNDER_WAY
    result: str | None = None


CHILDREN = Table("children", ChildRow, 5)


class AlertStage:
    NEW = 0
    HELD = 1  # It gathers others of its topic until `release_at`.
    RELEASED = 2  # Some target has yet to take it.
    SENT = 3  # It stays for a day, to slow down its topic.


class AlertRow(Row):
    """One alert, or several that are alike."""

    task_id: str
    number: int
    kind: Word
    raised_at: int
    node: str
    reason: str | None = None
    output: str | None = None
    sent_to: str = " "  # Marks of the targets, each followed by a space. Never their URLs.
    stage: int = AlertStage.NEW
    release_at: int = 0
    code: str = ""
    source: int = 0  # A hash of the function's name or the command.
    topic: int = 0  # A hash of the source, the kind and the class of the error.
    is_call: bool = False
    count: int = 1
    # The ids of the first tasks whose alerts were merged, one on each line.
    names: str | None = None


ALERTS = Table("alerts", AlertRow, 2, Index("stage", "stage, raised_at, number"))


class SenderRow(Row):
    """The one node that may send alerts, so that none goes twice."""

    id: int
    node: str
    until: int


SENDER = Table("sender", SenderRow, 1)


class GroupRow(Row):
    """A group that is paused, or has been."""

    name: str
    pause: int | None = None  # A number that identifies the current pause, or `None` if not paused.
    resumed_at: int | None = None
    paused_until: int | None = None


GROUPS = Table("groups", GroupRow, 1)


class NodeRow(Row):
    identity: str  # New at each start, and after each lease that lapses.
    name: str
    started_at: int
    last_seen: int
    expires_at: int
    lacks: str = "[]"
    only_groups: str | None = None
    except_groups: str = "[]"
    problems: str = "[]"
    pool_size: int = 0  # It is 0 until a task has used the pool.
    pool_in_use: int = 0
    dead: bool = False  # Another node has taken over its runs.


NODES = Table("nodes", NodeRow, 1)


class DeclarationRow(Row):
    """The tasks that a node has declared, which no other retires while that node lives."""

    node: str
    started_at: int
    app: str
    ids: str


DECLARATIONS = Table("declarations", DeclarationRow, 2)

CONTENT: tuple[Table[Any], ...] = (
    *(TASKS, JOBS, ATTEMPTS, LIMITS, WAITLISTS, DEPENDENCIES, INPUTS, LETTERS, ALERTS, GROUPS),
    *(LETTER_KEYS, STEPS, CHILDREN),
)
"""The tables that a copy of a store takes along."""

TABLES = (*CONTENT, NODES, DECLARATIONS, SENDER)
