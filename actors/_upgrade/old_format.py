"""How formats 1 and 2 kept a task. This is a frozen copy of their decoder: it must not change.

They had one row for each task, with its unfinished jobs as a JSON list in `progress`. Results,
letters, joins, limits and alerts were *entries*: rows whose id is U+0001, a kind and some names.
"""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, field

OLD_TABLES = {
    f"actors_{name}": f"actors_old_{name}" for name in ("tasks", "runs", "nodes", "paused_groups")
}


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
    token: int
    node: str


class Pinned(Struct):
    data: str | None
    definition: str | None = None


class Occurrence(Struct):
    scheduled_for: datetime
    number: int
    available_at: datetime
    manual: bool = False
    attempt: int = 0
    retries: int = 0
    lease: Lease | None = None
    started_at: datetime | None = None
    ending: str | None = None
    superseded: bool = False
    pinned: Pinned | None = None
    keeps_result: bool = False
    order: int = 0  # That of its task, if that was removed and another has taken the id.
    extra: bool = False
    inbox: int | None = None  # A count of the oldest letters.
    matched: dict[str, datetime] | None = None
    trace: dict[str, str] | None = None
    output: str | None = None


class Backlog(Struct, array_like=True):
    first_page: int
    last_page: int


class Mail(Struct):
    spans: list[tuple[int, int]]
    oldest_at: datetime
    newest_at: datetime
    fires: bool = False


class Link(Struct):
    """Kept by a task for each task that comes after it."""

    join: str
    once: bool
    lasting: bool  # The follower repeats.
    state: str | None = None  # `None` while it is to come, empty after a success, or else a cause.


class Declared(Struct):
    edited: list[str]
    task: tuple[str, str]  # The definition and the schedule.
    data: str | None


class Extras(Struct):
    own: int = 0
    given_up: Occurrence | None = None
    backlog: Backlog | None = None
    mail: Mail | None = None
    links: list[Link] = []
    trace: dict[str, str] | None = None
    join: str | None = None
    once: bool = False  # It comes after one-shots alone.
    waits: bool = False  # Some of those have not ended.
    declared: Declared | None = None
    watched_since: datetime | None = None
    alerted: list[str] = []
    failing_since: datetime | None = None
    suspended_by: str | None = None


class Progress(Struct):
    anchor: datetime
    next_at: datetime | None = None
    occurrences: list[Occurrence] = []
    holds: list[str] = []
    numbered: int = 0
    failures: int = 0
    losses: int = 0
    last_run: datetime | None = None
    last_outcome: str | None = None
    gave_up: bool = False
    finished_at: datetime | None = None
    extras: Extras = field(default_factory=Extras)
    succeeded_at: datetime | None = None


class Firing(Struct, array_like=True):
    due: datetime
    matched: dict[str, datetime] | None = None


class Join(Struct):
    failed: int = 0  # How many of the one-shots that it comes after have ended badly.
    cause: str | None = None
    absent: dict[str, tuple[datetime, datetime, str]] = {}
    held: list[Firing] = []


class Count(Struct):
    name: str
    value: str | None = None
    starts: list[tuple[float, float, int]] = []
    shortest: float = 0
    longest: float = 0


class Alert(Struct):
    number: int
    kind: str
    at: datetime
    node: str
    reason: str | None = None
    output: str | None = None
    sent_to: list[int] = []


class Outbox(Struct):
    task_id: str
    alerts: list[Alert] = []


class Death(Struct):
    name: str
    started_at: datetime
    last_seen: datetime
    expires_at: datetime
