"""What a store does. It keeps rows and finds them; what they mean is not its concern."""

import operator
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Protocol

import attrs

from actors._codec.lane import lane_of
from actors._errors import StoreError
from actors._model.enums import Dropped, Outcome, Status
from actors._model.parking import FindParked, ParkedQuery, best_parked
from actors._model.reports import Page, RunRecord, Stats
from actors._model.routing import ALL_GROUPS, ENTRY_GROUP, Routing
from actors._model.row import Row
from actors._model.search import search_text
from actors._model.transaction import Selection
from actors._values import EARLIEST, FOREVER

KEPT_RUNS = 10
"""How many of its latest runs a task keeps, however old they are."""

DUE_WINDOW = 1000
"""Due rows that the default `update_due` reads beyond its limit, to rank them as the node does."""


@attrs.define
class Wanted:
    """The rows that an update reads."""

    ids: Collection[str]
    selections: Collection[Selection] = ()
    wait: bool = True  # for those of `ids` that another transaction has locked


class Locker(Protocol):
    """How a built-in store reads more inside an update."""

    def lock(self, ids: Collection[str]) -> tuple[Collection[Row], Set[str]]:
        """Add the rows to `Found.rows`. Return them, and the ids of those that are busy."""

    def parked(self, queues: Mapping[str, ParkedQuery]) -> Mapping[str, Sequence[str]]: ...


@attrs.define
class Found:
    rows: Mapping[str, Row]  # at least the wanted ones that exist and are not busy
    paused_groups: Set[str]
    busy: Set[str | Selection] = frozenset()  # locked by another transaction
    due: Collection[str] = ()  # in `update_due`: the ids of the rows that the pull has found
    _truncated: Set[Selection] = frozenset()
    _ranked: bool = True  # if not, better rows than these may be due, and none must start yet
    _more: Locker | None = None
    _all_rows_with: FindParked | None = None  # from a store whose `rows` are all that it has


@attrs.define
class Writes:
    saved: Collection[Row]
    deleted: Collection[str]
    runs: Sequence[RunRecord]
    paused_groups: Set[str]
    news: Collection[str] = ()  # the ids among these that other nodes should hear of at once
    _dropped: Sequence[RunRecord] = ()


@attrs.frozen
class Lacking:
    """What a node cannot run: some code, by import name, and some single tasks."""

    code: Set[str] = frozenset()
    ids: Set[str] = frozenset()
    _lanes: Set[int] = frozenset()

    def covers(self, row: Row) -> bool:
        if row.definition.code.name in self.code or row.id in self.ids:
            return True
        return bool(self._lanes) and lane_of(row) in self._lanes


@attrs.frozen(kw_only=True)
class TaskQuery:
    now: datetime
    lacking: Lacking = Lacking()
    group: str | None = None
    status: Status | None = None
    search: str | None = None  # a part of the id or the import name, in lower case and NFC
    failing: bool = False  # only rows with `failures`
    after: str | None = None
    limit: int | None = None
    _declared: bool = False  # only rows with an app

    def _admits(self, row: Row) -> bool:
        return (
            (self.after is None or row.id > self.after)
            and self.group in (None, row.group)
            and not row.removed
            and (row.failures > 0 or not self.failing)
            and (row.definition.app is not None or not self._declared)
            and (
                self.status is None
                or self.status is row.status(self.now, missing=self.lacking.covers(row))
            )
            and (self.search is None or self.search in search_text(row))
        )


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
    share: Share | None = None  # a hint, which a store may ignore
    limit: int | None = None


@attrs.define(kw_only=True)
class Pull:
    """The due rows that a node asks for in `update_due`."""

    by: datetime
    limit: int  # of those whose `available_at` has come, this many of the lowest `rank`
    group_limits: Mapping[str, int] = attrs.Factory(dict)  # but from these groups no more than this
    advance_since: datetime | None = None  # if set, also those whose `advance_at` has come since
    lacking: Lacking = Lacking()
    count_to: int = 0  # how far to count the rows that wait
    _localize: Callable[[Collection[Row]], Lacking] | None = None
    _routing: Routing = ALL_GROUPS

    def runs_group(self, group: str) -> bool:
        """Whether the node runs that group's tasks at all."""
        return self._routing.runs(group)

    def _lay_code_over(self, rows: Collection[Row]) -> None:
        """Give rows the group and priority that their classes have on the asking node."""
        if self._localize is not None:
            self.lacking = self._localize(rows)


@attrs.define
class Pulled:
    """What was left when the rows of a `Pull` had been found."""

    more: bool = False  # a limit may have left out rows
    next_at: datetime = FOREVER  # the earliest `available_at` or `advance_at` still to come
    waiting: int | None = None  # rows whose `available_at` has come, the found ones included


@attrs.frozen(kw_only=True)
class HistoryQuery:
    task_id: str | None = None
    outcome: Outcome | None = None
    since: datetime | None = None  # by finished_at, inclusive
    before: int | None = None  # the cursor of the last page
    limit: int | None = None
    _dropped: Set[Dropped] = frozenset()  # the kinds of dropped occurrence to list too
    _runs: bool = True
    _until: datetime | None = None  # by finished_at, exclusive
    _due: tuple[datetime, datetime] | None = None  # a span of scheduled_for, without its end

    def _is_in_span(self, run: RunRecord) -> bool:
        return (
            (self.since is None or run.finished_at >= self.since)
            and (self._until is None or run.finished_at < self._until)
            and (self._due is None or self._due[0] <= run.scheduled_for < self._due[1])
        )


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
    only_groups: Sequence[str] | None = None
    except_groups: Sequence[str] = ()


class WriteRefused(StoreError):
    """The database has rolled a write back because of what was in it, and would again."""


class Store(ABC):
    """Rows, history and nodes. Every method is synchronous, and fails with `StoreError`."""

    durable: ClassVar[bool] = True
    """A durable store is called from threads, several at once, and others may write to it."""

    _built_in: ClassVar[bool] = False
    """Such a store raises `WriteRefused` where that applies, and leaves out lacking lanes."""

    _watch_poll: ClassVar[float] = 0.1
    """Seconds between the looks of a client that waits for a task."""

    def open(self) -> None:  # noqa: B027
        """Connect, and create or upgrade whatever the store needs."""

    def _open_unchanged(self) -> None:
        """Connect to a store that exists, and do not upgrade it."""
        self.open()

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

    def _stop_listening(self) -> None:  # noqa: B027
        """Let go of what `changes` keeps open, until it is called again."""

    def _why_frozen(self, task_id: str) -> str | None:
        """On a caller's connection: why the task cannot be seen to change in this transaction."""
        return None

    @abstractmethod
    def update(self, wanted: Wanted, decide: Callable[[Found], Writes]) -> None:
        """Lock the wanted rows, call `decide`, and write all that it returns or none of it.

        It may call `decide` again after a conflict; the last call counts.
        """

    def update_due(self, pull: Pull, wanted: Wanted, decide: Callable[[Found], Writes]) -> Pulled:
        """Like `update`, and hand over the rows that `pull` asks for too.

        With no row to hand over and none wanted, it need not call `decide`.
        """
        full = [group for group, limit in pull.group_limits.items() if not limit]
        query = DueQuery(by=pull.by, lacking=pull.lacking, except_groups=full)
        window = pull.limit + DUE_WINDOW
        rows = self._due_for(pull, attrs.evolve(query, limit=window)) if pull.limit else []
        more = len(rows) >= window
        complete = not (more or full or not pull.limit)
        if pull.advance_since is not None and not complete:
            # Any due row may be one to advance, or have the next time at which to do that.
            rows, more, complete = (
                self._due_for(pull, DueQuery(by=pull.by, lacking=pull.lacking)),
                False,
                True,
            )
        upcoming = self.upcoming(
            pull.by, pull.lacking, 100 if pull.advance_since is EARLIEST else 1
        )
        pull._lay_code_over([*rows, *upcoming])
        rows = [row for row in rows if pull.runs_group(row.group) and not pull.lacking.covers(row)]
        best = _best(rows, pull)
        advancing = [row.id for row in rows if row.advance_at <= pull.by]
        if (due := {*best, *advancing}) or wanted.ids or wanted.selections:
            everything = Wanted({*wanted.ids, *due}, wanted.selections, wanted.wait)
            self.update(everything, lambda found: decide(attrs.evolve(found, due=due)))
        times = [*(row.available_at for row in upcoming), *(row.advance_at for row in rows)]
        next_at = min((time for time in times if time > pull.by), default=FOREVER)
        return Pulled(more or len(best) >= pull.limit, next_at, len(rows) if complete else None)

    def _due_for(self, pull: Pull, query: DueQuery) -> list[Row]:
        only, excepted = pull._routing.only, pull._routing.excepted
        query = attrs.evolve(query, except_groups=[*query.except_groups, *excepted])
        groups = [None] if only is None else [*only, ENTRY_GROUP]
        return [row for group in groups for row in self.due(attrs.evolve(query, group=group))]

    def _find_parked(self, queues: Mapping[str, ParkedQuery]) -> Mapping[str, Sequence[str]]:
        return best_parked(self.upcoming(EARLIEST, Lacking(), None), queues)

    def _list_unfinished(self, limit: int) -> list[tuple[str, str]]:
        """The ids and groups of the tasks that are next due."""
        rows = self.upcoming(EARLIEST, Lacking(), limit)
        return [(row.id, row.group) for row in rows if not row.removed]

    def _entries(self, prefix: str, limit: int) -> list[Row]:
        """Some of the entries of one kind. The prefix ends with a space."""
        return [row for row in self.removed_rows() or () if row.id.startswith(prefix)][:limit]

    def _groups(self, limit: int) -> Collection[str]:
        """The names of the groups that have tasks."""
        return sorted({row.group for row in self.find(TaskQuery(now=self.now()))})[:limit]

    def _scans_long(self) -> bool:
        """For a store that is not durable: whether its queries are too slow for the loop."""
        return False

    @abstractmethod
    def get(self, ids: Collection[str]) -> dict[str, Row]:
        """Those of the rows that exist, by id."""

    @abstractmethod
    def find(self, query: TaskQuery) -> list[Row]:
        """Rows that are not `removed`, in the order of their ids."""

    def removed_rows(self) -> Iterable[Row] | None:
        """All the rows that `find` leaves out, for `copy_store`. `None` if it cannot list them."""
        return None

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
        return Counter(((run.finished_at - since) // step, Outcome(run.outcome)) for run in runs)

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


def _best(rows: Collection[Row], pull: Pull) -> list[str]:
    best, room = list[str](), dict(pull.group_limits)
    for row in sorted(rows, key=operator.attrgetter("rank")):
        if len(best) < pull.limit and room.setdefault(row._token_group, pull.limit):
            room[row._token_group] -= 1
            best.append(row.id)
    return best
