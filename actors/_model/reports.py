"""The values that the scheduler's queries and events give to users."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

import attrs

from actors._model.enums import Dropped, EventKind, NodeState, Outcome, Status
from actors._schedules import Schedule
from actors._tasks.limit import Limit
from actors._tasks.policies import CatchUp, Overlap
from actors._tasks.retry import Retry

T = TypeVar("T")


@attrs.frozen
class Event:
    """Something that happened to a task on this node."""

    kind: EventKind
    task_id: str
    at: datetime
    scheduled_for: datetime | None = None
    attempt: int | None = None
    error: BaseException | None = None
    delay: float | None = None
    """The seconds until the next attempt, in `retried` and `snoozed` events."""
    group: str = "default"


@attrs.frozen
class RunRecord:
    """An attempt that has ended. If `attempt` is 0, it records a job that was dropped instead."""

    task_id: str
    scheduled_for: datetime
    attempt: int
    started_at: datetime
    finished_at: datetime
    outcome: Outcome | Dropped
    node: str
    error: str | None = None
    traceback: str | None = None
    output: str | None = None
    key: str | None = attrs.field(default=None, eq=False)
    """The job's key, as in `ctx.key`. It is `None` for a run that an earlier version recorded."""
    reason: str | None = attrs.field(default=None, eq=False, kw_only=True)
    """Why the job of a cancelled run has ended, such as "was interrupted"."""


@attrs.frozen
class StepRecord:
    """One durable call of a job."""

    name: str
    """The name of the function, the topic of a `receive`, or "sleep"."""
    kind: str
    """One of "step", "sleep", "receive", "call", "map" and "undo"."""
    started_at: datetime
    finished_at: datetime | None
    result: Any = None
    """The saved result, as plain values."""
    error: str | None = None
    due_at: datetime | None = None
    """The end of a sleep or a timeout that is under way, or the time of the next try."""
    children: tuple[str, ...] = ()
    """The ids of the first ten child tasks of a `call` or a `map`."""


@attrs.frozen
class Progress:
    """The latest arguments that a run gave to `ctx.progress`."""

    done: float
    total: float | None = None
    text: str | None = None


@attrs.frozen(kw_only=True)
class TaskInfo:
    """A snapshot of a task. The fields from `priority` to `idle` are its options: see `Task`."""

    id: str
    task: str
    """The import name of the task's code."""
    status: Status
    schedule: Schedule
    next_run: datetime | None
    last_run: datetime | None
    """When the last finished attempt began."""
    last_outcome: Outcome | None
    failures: int
    """How many attempts have failed in a row."""
    node: str | None
    """The node on which the task is running, if it is."""
    started_at: datetime | None
    """When the current run began, if there is one."""
    app: str | None
    """The app that declared the task, or `None` for a task from `add`."""
    data: Mapping[str, Any]
    state: Mapping[str, Any]
    priority: int
    timeout: timedelta | None
    retry: Retry
    on_give_up: str | None
    overlap: Overlap
    catch_up: CatchUp
    max_late: timedelta | None
    rerun: bool
    group: str
    enabled: bool
    fresh: bool
    process: bool | Literal["pool"]
    description: str | None
    owner: str | None
    keep_result: bool = False
    limit: tuple[Limit, ...] = ()
    overdue_after: timedelta | None = None
    idle: timedelta | None = None
    last_success: datetime | None = None
    """When the last successful run ended."""
    overdue: bool = False
    """Whether the task has gone without a success for longer than `overdue_after`."""
    edited: tuple[str, ...] = ()
    """What `edit` has changed in a declared task: names of options, "schedule" or "data"."""
    progress: Progress | None = None
    """The progress of the current run, or of the children that the job waits for."""
    parent: str | None = None
    """The id of the task whose run added this one, by `then`, `call` or `map`."""
    root: str | None = None
    """The id of the first task in the chain of parents."""
    mail: int = 0
    """How many letters wait in the task's stored mailbox."""
    waiting_for: str | None = None
    """What the task waits for, in words, unless that is only its next time."""
    jobs: tuple["JobInfo", ...] = ()
    """The jobs that are running or next in line. The scheduler's `jobs` method lists them all."""
    paused: bool = False
    """Whether `pause` or `enabled=False` holds the task, even if a run is still going on."""
    group_paused: bool = False
    suspended_by: str | None = None
    """The id of another task whose failures have suspended this one."""
    gave_up: bool = False
    """Whether the last job was given up."""
    failing_since: datetime | None = None
    error_kind: str | None = None
    """The `kind` of the `ErrorGroup` that the task is in, if any."""
    problem: str | None = None
    """Describes a run past its timeout, a crash between runs, or a failed job to repair."""
    in_pipeline: bool = False
    """Whether the task comes `After` another, or another comes after it."""
    actor: str | None = None
    """The id of the addressed actor that the task is, or is a call of."""
    calls: int = 0
    """The number of unfinished calls, if the task is an addressed actor."""
    declared: Mapping[str, Any] = attrs.Factory(dict)
    """The declared value for each name in `edited`."""
    command: str | None = None
    """The first line of the command, if the task is a `Command`."""


@attrs.frozen(kw_only=True)
class JobInfo:
    """A job that is unfinished, or that was given up and can still be retried."""

    task_id: str
    key: str
    status: Status
    """One of `waiting`, `queued`, `running`, `retrying` and `failed`."""
    scheduled_for: datetime
    attempt: int
    """How many attempts have begun."""
    next_run: datetime | None
    node: str | None
    started_at: datetime | None
    stopping: bool
    """Whether the job's run has been told to end."""
    progress: Progress | None
    waiting_for: str | None
    """What a durable function waits for, in words."""
    can_retry: bool
    """Whether `retry_now` would do anything for this job."""


@attrs.frozen
class ErrorGroup:
    """The failing tasks that have the same code, and whose last errors have the same class."""

    task: str
    """The import name of the code."""
    error: str
    """The name of the error's class."""
    count: int
    first: datetime
    last: datetime
    example: str
    """The id of the task that failed most recently."""
    message: str | None
    """The full error of the `example` task."""
    kind: str
    """Pass this as the filter `kind` to select just these tasks."""
    trend: tuple[int, ...]
    """How many of the tasks had their last failure in each of the past 12 hours, oldest first."""


@attrs.frozen
class WaitingLetter:
    """One letter in a task's stored mailbox."""

    number: int
    message: Any
    """The message, as plain values."""
    topic: str | None
    posted_at: datetime | None
    """When the letter was posted, or `None` if an earlier version stored it."""


@attrs.frozen
class QueueInfo:
    """The jobs of one group that are due, and wait only for a node with free capacity."""

    group: str
    jobs: int
    age: timedelta
    """How long the oldest job has waited."""


@attrs.frozen
class LimitUse:
    """How much of a `Limit` is in use. A limit with `per` has one of these for each value."""

    name: str
    value: str | None
    """The value of the `per` key in the tasks' data, if the limit has one."""
    running: int
    concurrency: int | None
    rate: str | None
    started: int | None
    """How many runs have started within the span of the rate."""
    waiting: bool
    """Whether the limit is holding jobs back."""
    holders: tuple[str, ...]
    """The ids of the first few tasks that are running under the limit."""
    waiters: tuple[str, ...]
    """The ids of the first few tasks that wait for the limit."""


@attrs.frozen
class PipelineStep:
    """One of the tasks that `After` connects, with its job for one due time."""

    id: str
    after: list[str]
    """The ids of the tasks that this one comes after."""
    status: Status
    """The status of the task."""
    state: str | None = None
    """The outcome or the status of the job, if there is one."""
    scheduled_for: datetime | None = None
    error: str | None = None
    key: str | None = None
    can_retry: bool = False


@attrs.frozen
class Pipeline:
    """The tasks that `After` connects, and how far they have come for one due time."""

    steps: list[PipelineStep]
    """The tasks, each of them later in the list than those that it comes after."""
    more: bool
    """Whether there are more than the 100 tasks in `steps`."""
    due: datetime | None
    """The due time that is shown. One-shots are shown for every due time."""


@attrs.frozen
class Stats:
    """Counts of tasks by status, and of the history's runs by outcome. Zeros are included."""

    tasks: Mapping[Status, int]
    runs: Mapping[Outcome, int]


@attrs.frozen
class Activity:
    """Counts of the runs that ended in one span of time, by outcome."""

    start: datetime
    runs: Mapping[Outcome, int]


@attrs.frozen
class Load:
    """The capacity of one node, and how much of it is in use."""

    node: str
    concurrency: int
    in_use: int
    waiting: int
    """How many due jobs this node could start if it had the capacity."""
    in_use_by_group: Mapping[str, int]
    active: bool
    """Whether the node starts runs. It does not in standby, or once shutdown has begun."""


@attrs.frozen
class GroupInfo:
    """A group of tasks, which have one supervisor."""

    name: str
    paused: bool
    concurrency: int | None = None
    """The most runs that the group may have at once on the node that was asked."""


@attrs.frozen
class NodeInfo:
    """A process that runs tasks from the store."""

    name: str
    started_at: datetime
    last_seen: datetime
    """When the node last checked in."""
    expires_at: datetime
    """When other nodes take over this node's runs, unless it checks in again."""
    state: NodeState = NodeState.ALIVE
    problems: tuple[str, ...] = ()
    """The mistakes in the node's files, if the node is a service."""
    pool_size: int = 0
    """The size of the node's pool of warm processes. It is 0 until a task has used the pool."""
    pool_in_use: int = 0
    """How many of those processes were busy at the last check-in."""


@attrs.frozen
class TreeNode:
    """An actor in the supervision tree."""

    name: str
    restarts: int
    mailbox: int
    """How many messages wait for the actor."""
    children: tuple["TreeNode", ...]
    omitted: int = 0
    """How many children are left out because of `limit`."""


class Page(list[T]):
    """A list of results. If there are more, pass `next` as the `cursor` to get them."""

    def __init__(self, items: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(items)
        self.next = next
