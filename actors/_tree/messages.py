"""What the actors say to each other. The store actor's mail is the rules of `_model`.

One run: timer -Due-> task -Request-> limiter -Grant-> task -Claim-> store -Update-> task,
which runs it; then task -Finish-> store, and task -Release-> limiter. A failure goes to the
group's supervisor as `Failed`, and on from there as `Finish`.
"""

import random
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors._model.enums import EventKind
from actors._model.reports import Event, RunRecord
from actors._model.row import Occurrence, Row
from actors._model.rules.finish import Finish
from actors._model.rules.start import Claim
from actors._model.transaction import Change, TaskChange, Transaction
from actors._tasks.retry import retry_delay
from actors.core import Child, Question

Rank = tuple[int, datetime, int]


# To the timer


class Arm(Struct, frozen=True):
    """Send `actor` a `Due` at `when`, and no longer at `instead_of`."""

    actor: Child[Any]
    when: datetime | None
    instead_of: datetime | None


class Overdue(Struct, frozen=True):
    """Asked: how long ago the timer should have woken. Negative while all is well."""


# To the limiter


class Request(Struct, frozen=True, eq=False):
    """A wish for a capacity token. Once granted, it is the token."""

    actor: Child[Any]
    group: str
    rank: Rank
    ready: bool  # if not, it only says that work is due, which its own actor still holds up

    def __lt__(self, other: "Request") -> bool:
        return False  # ranks tie only between a request and one that it has replaced


class Release(Struct, frozen=True):
    """Give back a token, or take back the wish for it."""

    request: Request


class Edge(Struct, frozen=True):
    """Where the cache ends, so that the limiter passes over nothing that is still in the store."""

    horizon: datetime | None = None  # tasks due from then on may be missing
    cutoffs: Mapping[str | None, Rank] = {}  # by lane: due tasks of higher rank are missing


class Drain(Struct, frozen=True):
    """Asked: reply when no token is out or wanted, and say whether that took waiting."""


# To a task


class Due(Struct, frozen=True):
    at: datetime


class Grant(Struct, frozen=True):
    request: Request


class Update(Struct, frozen=True):
    """The task's row as the store has it now; `None` if there is none."""

    row: Row | None
    cached: bool
    answers: Claim | None = None


class Contended(Struct, frozen=True):
    """The claim was not tried, because another transaction has the row. An update will follow."""

    claim: Claim


class Evict(Struct, frozen=True):
    """The task is no longer among the next ones."""


class Resync(Struct, frozen=True):
    """Look at your row again, and repeat what you have asked of the timer and the limiter."""


class Replace(Struct, frozen=True):
    """Replace your instance, because `culprit` failed, if you were added at `order` or later."""

    culprit: str
    order: int


class LeaseLost(Struct, frozen=True):
    """This node's lease is about to end, and other nodes may then take its runs."""


class Letter(Struct, frozen=True):
    """A user's message. Asked: the reply is the error that it is refused with, or `None`."""

    message: object
    question: Question[object] | None


# To a group's supervisor


class Failed(Struct, frozen=True):
    finish: Finish
    row: Row
    run: Occurrence
    error: BaseException

    def with_retry(self) -> Finish:
        retry, jitter_sample = self.row.definition.options.retry, random.uniform(-1, 1)
        delay = retry_delay(retry, self.run.retries, self.error, jitter_sample)
        return replace(self.finish, delay=delay)


# To the store actor


class Fetch(TaskChange, frozen=True):
    """Changes nothing, but is answered with an `Update` like any other change."""

    def apply(self, tx: Transaction) -> None:
        return None


class Announce(Change, frozen=True):
    """An event that goes by way of the store, to come after those of the results before it."""

    kind: EventKind
    row: Row

    def apply(self, tx: Transaction) -> None:
        tx.tell(self.kind, self.row)


class Refill(Struct, frozen=True):
    """Read the next tasks again."""

    starved: bool = False  # the limiter waits for this


class ChangedOutside(Struct, frozen=True):
    """Another process has changed these tasks, or, with `None`, any."""

    ids: Collection[str] | None = None


class Flush(Struct, frozen=True):
    """Asked: reply when all earlier mail has taken effect."""


# To the events actor


class News(Struct, frozen=True):
    events: Sequence[Event]
    last_runs: Sequence[RunRecord]
    changed: Collection[str]  # of the tasks that somebody waits for
