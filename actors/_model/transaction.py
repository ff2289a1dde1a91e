"""The working copy of one transaction: the rules read rows here, and note what follows."""

from collections.abc import (
    Callable,
    Collection,
    Container,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
    Set,
)
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from actors._errors import UnknownTask
from actors._model.enums import EventKind
from actors._model.parking import FindParked
from actors._model.reports import Event, RunRecord
from actors._model.row import NO_EXTRAS, Lease, Occurrence, Row
from actors._model.run import Run
from actors._schedules import Schedule
from actors._schedules.built_in import is_built_in
from actors._tasks.context import Inputs
from actors._tasks.packing import Packing
from actors._values import EARLIEST, FOREVER

T = TypeVar("T")

NOT_YET: Any = object()
"""In place of the result of users' code that is still to run, outside the transaction."""


class NodeView(Struct, frozen=True):
    """What the rules need to know of the node that applies them."""

    packing: Packing
    start_cutoff: datetime = FOREVER  # nothing that is due later may start
    awake_since: datetime = EARLIEST  # what fell due earlier did so during downtime
    identity: str = ""
    name: str = ""
    sends_alerts: bool = False


class Purpose(Enum):
    """Why a selection is read. A store that knows it can hand over fewer rows."""

    ANY = auto()
    SUSPEND = auto()  # needs the unfinished rows
    PAUSE = auto()  # needs none, where the store itself holds the tasks of a paused group
    RESUME = auto()  # then needs the suspended rows, and those whose times have passed


class Selection(Struct, frozen=True):
    """The tasks of a group, or those that an app declared."""

    group: str | None = None
    app: str | None = None
    _purpose: Purpose = Purpose.ANY
    _resumed_at: datetime = FOREVER


class Change(Struct, frozen=True):
    """A request or a result, as a rule about rows."""

    def ids(self) -> Collection[str]:
        """The tasks that `apply` reads."""
        return ()

    def selection(self) -> Selection | None:
        """Further tasks that it reads, where their ids are not known."""
        return None

    def apply(self, tx: "Transaction") -> object:
        """Make the change. If this raises, nothing of it is written."""
        raise NotImplementedError

    def fallback(self, error: Exception) -> "Change | None":
        """What to write instead, if this change cannot be."""
        return None


class TaskChange(Change, frozen=True):
    task_id: str

    def ids(self) -> Collection[str]:
        return (self.task_id,)


class Step(TaskChange, frozen=True):
    """A change that a node makes in running a task."""


Notice = tuple[EventKind, Row, Occurrence | datetime | None, BaseException | None, timedelta | None]
"""Event arguments. The Event is built only if someone listens."""

Defer = Callable[[Hashable, Callable[[], Any]], Any]
"""Returns the result of the call that goes by this key, or `NOT_YET`."""


class RowBusy(Exception):
    """Another transaction has a row that this change turns out to need. It is tried again."""


class RowSource(Protocol):
    """Reads and locks more rows for a transaction, and adds them to its `stored`."""

    @property
    def asked(self) -> Container[str]: ...

    @property
    def busy(self) -> Container[object]: ...

    def load(self, ids: Collection[str]) -> datetime:
        """Return the time, since it may have waited."""


class Ending(Struct, frozen=True):
    """How an occurrence has ended, for the tasks that come after its task."""

    task_id: str
    due: datetime
    cause: str | None  # None after a success
    result: str | None = None
    until: datetime | None = None  # it stands for all the times from `due` to this
    occurrence: Occurrence | None = None


class Transaction:
    __slots__ = (
        "_defer",
        "_drawn",
        "_draws",
        "awaited",
        "counts",
        "deleted",
        "drafts",
        "dropped",
        "due_by",
        "edits",
        "endings",
        "find_parked",
        "followed",
        "incomplete",
        "inputs",
        "last_runs",
        "needs",
        "node",
        "notices",
        "now",
        "outboxes",
        "paused_groups",
        "runs",
        "source",
        "stored",
        "truncated",
    )

    def __init__(
        self,
        now: datetime,
        node: NodeView,
        stored: Mapping[str, Row],
        paused_groups: Set[str] = frozenset(),
        truncated: Set[Selection] = frozenset(),
        defer: Defer | None = None,
        source: RowSource | None = None,
        find_parked: FindParked | None = None,
        drawn: dict[Hashable, Any] | None = None,
    ) -> None:
        """Without a `source`, `stored` has all the rows that there are."""
        self.now = now
        self.due_by = now if now < node.start_cutoff else node.start_cutoff
        self.node = node
        self.stored = stored
        self.source = source
        self.find_parked = find_parked
        self.paused_groups = paused_groups
        self.truncated = truncated  # selections of which the store has handed over only a part
        self._defer = defer
        self._drawn, self._draws = drawn, 0
        self.drafts: dict[str, Row] = {}
        self.edits = 0  # a change that raised has done no harm if this has not moved
        self.incomplete = False  # the current change has used a placeholder
        self.deleted: dict[str, None] = {}
        self.awaited: set[str] = set()  # tasks with a new result, for which others may be waiting
        self.runs: list[Run] = []
        self.last_runs: list[Run] = []  # those of the runs that ended their occurrence
        self.dropped: list[RunRecord] = []
        self.outboxes: Sequence[Any] = ()  # of alerts, which this node is to send
        self.notices: list[Notice] = []
        self.inputs: dict[Lease, Inputs] = {}
        self.counts: dict[str, Any] = {}  # of limits, while the rules work on them
        self.needs: dict[str, Any] = {}  # which of them each task needs, once worked out
        # What the current change means for followers
        self.endings: list[Ending] = []
        self.followed: dict[str, None] = {}  # edited tasks that have some, or entries to keep

    @property
    def at_once(self) -> datetime:
        """A time at which work is due for this node, also in `run_due`."""
        return self.now if self.due_by is EARLIEST else self.due_by

    def get(self, row_id: str) -> Row | None:
        """A row that the change has not named is read now, and may raise `RowBusy`."""
        row = self.drafts.get(row_id) or self.stored.get(row_id)
        if row is None and self.source is not None:
            if row_id not in self.source.asked:
                self.prefetch([row_id])
            if row_id in self.source.busy:
                raise RowBusy(row_id)
            return self.stored.get(row_id)
        return row

    def lacks(self, row_id: str) -> bool:
        """Whether `get` would have to go to the store."""
        known = row_id in self.drafts or row_id in self.stored
        return not (known or self.source is None or row_id in self.source.asked)

    def prefetch(self, ids: Iterable[str]) -> None:
        """Read at one go what would otherwise be read row by row."""
        if self.source is not None and (lacking := set(filter(self.lacks, ids))):
            self.now = max(self.now, self.source.load(lacking))

    def require(self, task_id: str) -> Row:
        if (row := self.get(task_id)) is None or row.removed:
            raise UnknownTask(task_id)
        return row

    def select(self, selection: Selection) -> list[Row]:
        return [
            row
            for row in {**self.stored, **self.drafts}.values()
            if selection.group in (None, row.group)
            and selection.app in (None, row.definition.app)
            and not row.removed
        ]

    def edit(self, row: Row) -> Row:
        """The copy of `row` that will be written."""
        self.edits += 1
        if (draft := self.drafts.get(row.id)) is None:
            draft = self.drafts[row.id] = replace(row)
        if draft.extras is not NO_EXTRAS:
            if draft.extras.parked:  # whatever changes, its limits judge it afresh
                draft._set(parked=None)
            if draft.extras.links or draft.extras.once or draft.extras.mail:
                self.followed[row.id] = None
        return draft

    def create(self, row: Row) -> Row:
        self.edits += 1
        self.drafts[row.id] = row
        if row.extras.links:
            self.followed[row.id] = None
        return row

    def draw(self, make: Callable[[], T]) -> T:
        """A new value, such as a random id, which is the same when an update is made again.

        Otherwise each try would want rows under other ids, and the tries would never end.
        """
        if self._drawn is None:
            return make()
        self._draws += 1
        if (key := (make, self._draws)) not in self._drawn:
            self._drawn[key] = make()
        value: T = self._drawn[key]
        return value

    def consult(
        self, schedule: Schedule, key: Hashable, ask: Callable[[], T], placeholder: Any
    ) -> T:
        """Ask a schedule for times. A user's own may be slow, so it is not asked under locks.

        Until its answer is there, the change goes on with `placeholder`, and is then discarded.
        """
        if self._defer is None or is_built_in(schedule):
            return ask()
        answer: T = self._defer(key, ask)
        if answer is NOT_YET:
            self.incomplete = True
            answer = placeholder
        return answer

    def tell(
        self,
        kind: EventKind,
        row: Row,
        occurrence: Occurrence | datetime | None = None,
        error: BaseException | None = None,
        delay: timedelta | None = None,
    ) -> None:
        self.notices.append((kind, row, occurrence, error, delay))

    def events(self, kinds: Set[EventKind]) -> list[Event]:
        return [self._event(*notice) for notice in self.notices if notice[0] in kinds]

    def _event(
        self,
        kind: EventKind,
        row: Row,
        occurrence: Occurrence | datetime | None,
        error: BaseException | None,
        delay: timedelta | None,
    ) -> Event:
        if isinstance(occurrence, Occurrence):
            due: datetime | None = occurrence.scheduled_for
            attempt = occurrence.attempt or None
        else:
            due, attempt = occurrence, None
        seconds = None if delay is None else delay.total_seconds()
        return Event(kind, row.id, self.now, due, attempt, error, seconds, row.group)
