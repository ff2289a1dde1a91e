"""The working copy of one transaction: the rules read rows here, and note what follows."""

from collections.abc import Collection, Mapping, Set
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from actors._errors import UnknownTask
from actors._model.enums import EventKind
from actors._model.packing import Packing
from actors._model.reports import Event, RunRecord
from actors._model.row import Occurrence, Row
from actors._values import EARLIEST, FOREVER


class NodeView(Struct, frozen=True):
    """What the rules need to know of the node that applies them."""

    packing: Packing
    start_cutoff: datetime = FOREVER  # nothing that is due later may start
    awake_since: datetime = EARLIEST  # what fell due earlier did so during downtime
    holder: str = ""  # its identity


class Selection(Struct, frozen=True):
    """The tasks of a group, or those that an app declared."""

    group: str | None = None
    app: str | None = None


class Change(Struct, frozen=True):
    """A request or a result, as a rule about rows."""

    def ids(self) -> Collection[str]:
        """The tasks that `apply` reads."""
        return ()

    def selection(self) -> Selection | None:
        """Further tasks that it reads, where their ids are not known."""
        return None

    def apply(self, tx: "Transaction") -> object:
        """Make the change, or raise before anything is changed."""
        raise NotImplementedError


class TaskChange(Change, frozen=True):
    task_id: str

    def ids(self) -> Collection[str]:
        return (self.task_id,)


class Step(TaskChange, frozen=True):
    """A change that a node makes in running a task."""


Notice = tuple[EventKind, Row, Occurrence | datetime | None, BaseException | None, timedelta | None]
"""The makings of an event, which mostly nobody reads."""


class Transaction:
    __slots__ = (
        "deleted",
        "drafts",
        "due_by",
        "last_runs",
        "node",
        "notices",
        "now",
        "paused_groups",
        "runs",
        "stored",
    )

    def __init__(
        self, now: datetime, node: NodeView, stored: Mapping[str, Row], paused_groups: Set[str]
    ) -> None:
        self.now = now
        self.due_by = now if now < node.start_cutoff else node.start_cutoff
        self.node = node
        self.stored = stored
        self.paused_groups = paused_groups
        self.drafts: dict[str, Row] = {}
        self.deleted: list[str] = []
        self.runs: list[RunRecord] = []
        self.last_runs: list[RunRecord] = []  # those of the runs that ended their occurrence
        self.notices: list[Notice] = []

    def get(self, task_id: str) -> Row | None:
        return self.drafts.get(task_id) or self.stored.get(task_id)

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
        if (draft := self.drafts.get(row.id)) is None:
            draft = self.drafts[row.id] = replace(row)
        return draft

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

    def close(self) -> None:
        """Draw the conclusions that are the same whichever rule changed a row."""
        for row in self.drafts.values():
            if row.holds and row.removed and not row.occurrences:
                self.deleted.append(row.id)
            elif row.occurrences or row.next_at or not row.spent:
                row.finished_at = None
            elif row.finished_at is None:
                row.finished_at = self.now
        for task_id in self.deleted:
            del self.drafts[task_id]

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
