"""What a store does. It keeps rows and finds them; what they mean is not its concern."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import attrs

from actors._model.enums import Outcome, Status
from actors._model.reports import Page, RunRecord, Stats
from actors._model.row import Row
from actors._model.transaction import Selection

KEPT_RUNS = 10
"""How many of its latest runs a task keeps, however old they are."""


@attrs.define
class Wanted:
    """The rows that an update reads."""

    ids: Collection[str]
    selections: Collection[Selection] = ()
    wait: bool = True  # for those of `ids` that another transaction has locked


@attrs.define
class Found:
    rows: Mapping[str, Row]  # at least the wanted ones that exist and are not busy
    paused_groups: Set[str]
    busy: Set[str | Selection] = frozenset()  # locked by another transaction


@attrs.define
class Writes:
    saved: Collection[Row]
    deleted: Collection[str]
    runs: Sequence[RunRecord]
    paused_groups: Set[str]
    news: Collection[str] = ()  # the ids among these that other nodes should hear of at once


@attrs.frozen
class Lacking:
    """What a node cannot run: some code, by import name, and some single tasks."""

    code: Set[str] = frozenset()
    ids: Set[str] = frozenset()

    def covers(self, row: Row) -> bool:
        return row.definition.code.name in self.code or row.id in self.ids


@attrs.frozen(kw_only=True)
class TaskQuery:
    now: datetime
    lacking: Lacking = Lacking()
    group: str | None = None
    status: Status | None = None
    search: str | None = None  # a part of the id or the import name, in lower case
    failing: bool = False  # only rows with `failures`
    after: str | None = None
    limit: int | None = None


@attrs.frozen
class Share:
    """The rows whose `order` leaves `index` when it is divided by `of`."""

    index: int
    of: int


@attrs.frozen(kw_only=True)
class DueQuery:
    by: datetime
    lacking: Lacking = Lacking()
    group: str | None = None
    except_groups: Collection[str] = ()
    share: Share | None = None  # a hint: a store that ignores it is only slower in a cluster
    limit: int | None = None


@attrs.frozen(kw_only=True)
class HistoryQuery:
    task_id: str | None = None
    outcome: Outcome | None = None
    since: datetime | None = None  # by finished_at, inclusive
    before: int | None = None  # the cursor of the last page
    limit: int | None = None


@attrs.frozen
class Pruned:
    task_ids: Sequence[str] = ()
    more: bool = False


@attrs.frozen
class Member:
    """A node's latest check-in. Its runs are its own until `expires_at`."""

    identity: str
    name: str
    started_at: datetime
    last_seen: datetime
    expires_at: datetime
    lacks: Sequence[str] = ()  # the code that it could not import


class Store(ABC):
    """Rows, history and nodes. Every method is synchronous, and fails with `StoreError`."""

    durable: ClassVar[bool] = True
    """A durable store is called from threads, several at once, and others may write to it."""

    def open(self) -> None:  # noqa: B027
        """Connect, and create or upgrade whatever the store needs."""

    def close(self) -> None:  # noqa: B027
        """Let go of idle resources. Reading still works afterwards."""

    def now(self) -> datetime:
        """The time that all users of this store agree on. It must not block."""
        return datetime.now(UTC)

    def changes(self, timeout: float) -> Collection[str] | None:
        """Wait up to `timeout` seconds, and return the ids of rows that others have changed.

        `None` means that any may have changed, which is always a right answer.
        """
        time.sleep(timeout)
        return None

    @abstractmethod
    def update(self, wanted: Wanted, decide: Callable[[Found], Writes]) -> None:
        """Lock the wanted rows, call `decide`, and write all that it returns or none of it.

        It may call `decide` again after a conflict; the last call counts.
        """

    @abstractmethod
    def get(self, ids: Collection[str]) -> dict[str, Row]:
        """Those of the rows that exist, by id."""

    @abstractmethod
    def find(self, query: TaskQuery) -> list[Row]:
        """Rows that are not `removed`, in the order of their ids."""

    @abstractmethod
    def due(self, query: DueQuery) -> list[Row]:
        """Unfinished rows whose `available_at` has come. Past the limit, those of lowest `rank`."""

    @abstractmethod
    def upcoming(self, after: datetime, lacking: Lacking, limit: int | None) -> list[Row]:
        """Unfinished rows whose `available_at` is later. Past the limit, the soonest."""

    @abstractmethod
    def running(self) -> list[Row]:
        """Rows that have a run under way."""

    @abstractmethod
    def paused_groups(self) -> Set[str]:
        """As the last update left them."""

    @abstractmethod
    def history(self, query: HistoryQuery) -> Page[RunRecord]:
        """Runs, the last written first. The page's `next` is a whole number, as text."""

    def activity(self, since: datetime, step: timedelta) -> Mapping[tuple[int, Outcome], int]:
        """Counts of runs, by the number of steps from `since` to their end, and by outcome."""
        runs = self.history(HistoryQuery(since=since))
        return Counter(((run.finished_at - since) // step, run.outcome) for run in runs)

    @abstractmethod
    def count(self, now: datetime, lacking: Lacking) -> Stats:
        """Rows that are not `removed`, by status, and runs by outcome. Zeros may be left out."""

    @abstractmethod
    def prune(self, before: datetime) -> Pruned:
        """Delete some of what finished before then.

        A row whose definition is `lasting` stays, and so do the `KEPT_RUNS` of any row.
        """

    @abstractmethod
    def check_in(self, member: Member) -> None:
        """Record a node, in place of its last check-in."""

    @abstractmethod
    def check_out(self, identity: str) -> None:
        """Forget a node."""

    @abstractmethod
    def members(self) -> list[Member]:
        """The nodes that have not checked out."""
