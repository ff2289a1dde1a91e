"""How formats 1 and 2 kept a task. This is a frozen copy of their decoder: it must not change.

They had one row for each task, with its unfinished jobs as a JSON list in `progress`. Results,
letters, joins, limits and alerts were *entries*: rows whose id is U+0001, a kind and some names.
"""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

OLD_TABLES = {
    f"actors_{name}": f"actors_old_{name}" for name in ("tasks", "runs", "nodes", "paused_groups")
}

FOLLOWED = "followed"
"""In the `given` of a definition, this kept a finished task from being pruned."""

# With these bounds, a damaged value fails to decode, and so never reaches the database.
Time = Annotated[datetime, Meta(tz=True)]
Number = Annotated[int, Meta(ge=0, le=2**62)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]


class Record(NamedTuple):
    """The columns of a task's or an entry's row that are not derived from others."""

    id: str
    added: int
    definition: str
    schedule: str
    data: str | None
    state: str | None
    progress: str
    prunable_at: int | None  # An entry that is still needed has none.


def entry_id(kind: str, *parts: object) -> str:
    return f"\x01{kind} {' '.join(map(str, parts))}"


class Lease(Struct):
    holder: str
    token: Number
    node: str


class Pinned(Struct):
    data: str | None
    definition: str | None = None


class Occurrence(Struct):
    """A job."""

    scheduled_for: Time
    number: Number
    available_at: Time
    manual: bool = False
    attempt: Number = 0
    retries: Number = 0
    lease: Lease | None = None
    started_at: Time | None = None
    ending: Literal["interrupted", "removed"] | None = None
    superseded: bool = False
    pinned: Pinned | None = None
    keeps_result: bool = False
    order: Number = 0  # The task's `added`, if the task was removed and another has taken its id.
    extra: bool = False
    inbox: Number | None = None  # How many of the oldest letters belong to this job.
    matched: dict[str, Time] | None = None
    trace: dict[str, str] | None = None
    output: str | None = None


class Backlog(Struct, array_like=True):
    first_page: Number
    last_page: Number


class Mail(Struct):
    spans: list[tuple[Number, Number]]
    oldest_at: Time
    newest_at: Time
    fires: bool = False


class Link(Struct):
    """A task kept one of these for each task that comes after it."""

    join: str
    once: bool
    lasting: bool  # Whether the follower repeats.
    # None until the task has ended, then empty for a success or the cause of a failure.
    state: str | None = None


class Declared(Struct):
    edited: list[str]
    task: tuple[str, str]  # The definition and the schedule.
    data: str | None


class Extras(Struct):
    own: Number = 0  # The number of a one-shot's own job, as opposed to one from `run_now`.
    given_up: Occurrence | None = None
    backlog: Backlog | None = None
    mail: Mail | None = None
    links: list[Link] = []
    trace: dict[str, str] | None = None
    join: str | None = None
    once: bool = False  # Whether the task comes after one-shots only.
    waits: bool = False  # Whether some of those one-shots have not ended.
    declared: Declared | None = None
    watched_since: Time | None = None
    alerted: list[str] = []
    failing_since: Time | None = None
    suspended_by: str | None = None


class Progress(Struct):
    anchor: Time
    next_at: Time | None = None
    occurrences: list[Occurrence] = []
    holds: list[
        Literal["paused", "disabled", "group_paused", "suspended", "retired", "removed"]
    ] = []
    numbered: Number = 0
    failures: Number = 0
    losses: Number = 0
    last_run: Time | None = None
    last_outcome: Literal["succeeded", "failed", "snoozed", "cancelled", "lost"] | None = None
    gave_up: bool = False
    finished_at: Time | None = None
    extras: Extras = field(default_factory=Extras)
    succeeded_at: Time | None = None


class Firing(Struct, array_like=True):
    due: Time
    matched: dict[str, Time] | None = None


class Join(Struct):
    """The state of a task that comes after others."""

    failed: Number = 0  # How many of the one-shots that the follower comes after have failed.
    cause: str | None = None
    absent: dict[str, tuple[Time, Time, str]] = {}
    held: list[Firing] = []


class Count(Struct):
    name: str
    value: str | None = None
    starts: list[tuple[Seconds, Seconds, Number]] = []
    shortest: Seconds = 0
    longest: Seconds = 0


class Alert(Struct):
    number: Number
    kind: Literal["gave up", "is suspended", "is overdue", "has recovered"]
    at: Time
    node: str
    reason: str | None = None
    output: str | None = None
    sent_to: list[Number] = []


class Outbox(Struct):
    task_id: str
    alerts: list[Alert] = []


class Death(Struct):
    name: str
    started_at: Time
    last_seen: Time
    expires_at: Time
