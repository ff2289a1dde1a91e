"""What the scheduler tells its users."""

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
    """Seconds until the next attempt, for `retried` and `snoozed`."""
    group: str = "default"


@attrs.frozen
class RunRecord:
    """One attempt that has ended, or with `attempt` 0 a job that was dropped."""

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
    """That of its job, as `ctx.key`. `None` for a run that an earlier version recorded."""
    reason: str | None = attrs.field(default=None, eq=False, kw_only=True)
    """Why a cancelled run's job has ended, such as "was interrupted"."""


@attrs.frozen
class StepRecord:
    """One durable call of a job."""

    name: str
    """That of its function, the topic that it receives, or "sleep"."""
    kind: str
    """One of "step", "sleep", "receive", "call", "map" and "undo"."""
    started_at: datetime
    finished_at: datetime | None
    result: Any = None
    """As plain values."""
    error: str | None = None
    due_at: datetime | None = None
    """The end of a sleep or a timeout that is under way, or the time of the next try."""
    children: tuple[str, ...] = ()
    """The ids of the first ten."""


@attrs.frozen
class Progress:
    """What a run has last given to `ctx.progress`."""

    done: float
    total: float | None = None
    text: str | None = None


@attrs.frozen(kw_only=True)
class TaskInfo:
    """A task as it was when asked for."""

    id: str
    task: str
    """The import name of its code."""
    status: Status
    schedule: Schedule
    next_run: datetime | None
    last_run: datetime | None
    """When the last attempt that has ended began."""
    last_outcome: Outcome | None
    failures: int
    node: str | None
    started_at: datetime | None
    app: str | None
    """The app that declared it, or `None` for a task from `add`."""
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
    """When its last successful run ended."""
    overdue: bool = False
    edited: tuple[str, ...] = ()
    """What `edit` has changed of a declared task: options' names, `schedule` and `data`."""
    progress: Progress | None = None
    """Of the run under way, or of the children that the job waits for."""
    parent: str | None = None
    """The task whose run has added it, by `then`, `call` or `map`."""
    root: str | None = None
    """The first task of that line."""
    mail: int = 0
    """How many letters wait in its stored mailbox."""
    waiting_for: str | None = None
    """Why it has not started, in words, if that is anything but its next time."""
    jobs: tuple["JobInfo", ...] = ()
    """Those that run or are next in line. The method `jobs` has all."""
    paused: bool = False
    """Whether `pause` or `enabled=False` holds it, also while a run goes on."""
    group_paused: bool = False
    suspended_by: str | None = None
    """The task whose failures have suspended it, if that is another."""
    gave_up: bool = False
    """Whether its last job was given up."""
    failing_since: datetime | None = None
    error_kind: str | None = None
    """The `kind` of its `ErrorGroup`, if it is in one."""
    problem: str | None = None
    """A run past its timeout, a crash between runs, or an earlier job that is still to repair."""
    in_pipeline: bool = False
    actor: str | None = None
    """The addressed actor that it is, or is a call of."""
    calls: int = 0
    """How many unfinished calls it has, if it is an addressed actor."""
    declared: Mapping[str, Any] = attrs.Factory(dict)
    """What the declaration says of each thing that is `edited`."""
    command: str | None = None
    """The first line of its command, if it has one."""


@attrs.frozen(kw_only=True)
class JobInfo:
    """A job that has yet to end, or that was given up and is kept."""

    task_id: str
    key: str
    status: Status
    """One of `waiting`, `queued`, `running`, `retrying` and `failed`."""
    scheduled_for: datetime
    attempt: int
    """How many have begun."""
    next_run: datetime | None
    node: str | None
    started_at: datetime | None
    stopping: bool
    """Whether its run has been told to end."""
    progress: Progress | None
    waiting_for: str | None
    """What a durable function waits for, in words."""
    can_retry: bool
    """Whether `retry_now` has anything to do for it."""


@attrs.frozen
class ErrorGroup:
    """The failing tasks that have the same code, and a last error of the same class."""

    task: str
    """The import name of that code."""
    error: str
    """The name of that class."""
    count: int
    first: datetime
    last: datetime
    example: str
    """The id of the task that has failed last."""
    message: str | None
    """The whole error of that task."""
    kind: str
    """The filter `kind` with this leaves just these tasks."""
    trend: tuple[int, ...]
    """How many of them failed last in each of the past twelve hours, oldest first."""


@attrs.frozen
class WaitingLetter:
    """One letter in a task's stored mailbox."""

    number: int
    message: Any
    """As plain values."""
    topic: str | None
    posted_at: datetime | None
    """`None` for a letter that an earlier version has stored."""


@attrs.frozen
class QueueInfo:
    """A group's jobs that are due, and wait only for a node with a free token."""

    group: str
    jobs: int
    age: timedelta
    """How long the oldest has waited."""


@attrs.frozen
class LimitUse:
    name: str
    value: str | None
    """That of its `per`."""
    running: int
    concurrency: int | None
    rate: str | None
    started: int | None
    """How many runs have started within the span of the rate."""
    waiting: bool
    holders: tuple[str, ...]
    """With `waiters`, the ids of the first few tasks."""
    waiters: tuple[str, ...]


@attrs.frozen
class PipelineStep:
    """One of the tasks that `After` connects, with its job for one due time."""

    id: str
    after: list[str]
    status: Status
    """That of the task."""
    state: str | None = None
    """The outcome or the status of the job, if there is one."""
    scheduled_for: datetime | None = None
    error: str | None = None
    key: str | None = None
    can_retry: bool = False


@attrs.frozen
class Pipeline:
    steps: list[PipelineStep]
    """Each is behind those that it comes after."""
    more: bool
    """Whether some are left out, past the first 100."""
    due: datetime | None
    """The due time that is shown. One-shots belong to any."""


@attrs.frozen
class Stats:
    """Tasks by status, and the runs in the history by outcome. No key is left out."""

    tasks: Mapping[Status, int]
    runs: Mapping[Outcome, int]


@attrs.frozen
class Activity:
    """The runs that ended in one span of time, by outcome."""

    start: datetime
    runs: Mapping[Outcome, int]


@attrs.frozen
class Load:
    """The capacity of one node."""

    node: str
    concurrency: int
    in_use: int
    waiting: int
    """The due jobs that this node could start if it had the capacity."""
    in_use_by_group: Mapping[str, int]
    active: bool
    """`False` in standby and once shutdown has begun."""


@attrs.frozen
class GroupInfo:
    name: str
    paused: bool
    concurrency: int | None = None
    """Its limit on the node that was asked."""


@attrs.frozen
class NodeInfo:
    """A process that runs tasks from the store."""

    name: str
    started_at: datetime
    last_seen: datetime
    """Its last check-in."""
    expires_at: datetime
    """When the others take over its runs, unless it checks in again."""
    state: NodeState = NodeState.ALIVE
    problems: tuple[str, ...] = ()
    """The mistakes in a service's files."""
    pool_size: int = 0
    """It is 0 until a task has used the pool."""
    pool_in_use: int = 0
    """As of its last check-in."""


@attrs.frozen
class TreeNode:
    """An actor in the supervision tree."""

    name: str
    restarts: int
    mailbox: int
    children: tuple["TreeNode", ...]
    omitted: int = 0
    """Children left out because of `limit`."""


class Page(list[T]):
    """A list of results. If there are more, `next` is the `cursor` that gets them."""

    def __init__(self, items: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(items)
        self.next = next
