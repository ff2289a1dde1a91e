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
    waiting_for: str | None
    """What a durable function waits for, in words."""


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
    message: str | None = None
    """The whole error of that task."""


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


@attrs.frozen
class PipelineStep:
    """One of the tasks that `After` connects, with its latest job in a span of time."""

    id: str
    after: list[str]
    status: Status
    """That of the task."""
    state: str | None = None
    """The outcome or the status of the job, if there is one."""
    scheduled_for: datetime | None = None
    error: str | None = None
    key: str | None = None


@attrs.frozen
class Pipeline:
    steps: list[PipelineStep]
    """Each is behind those that it comes after."""
    more: bool
    """Whether some are left out, past the first 100."""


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
