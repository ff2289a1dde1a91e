"""The rules for what users ask of a task that exists."""

from datetime import datetime

from msgspec.structs import replace

from actors._model.enums import EventKind
from actors._model.row import Ending, Hold, Row
from actors._model.rules.holds import follow_group, lift, place
from actors._model.rules.start import offer
from actors._model.transaction import Change, Purpose, Selection, TaskChange, Transaction


class Cancel(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> bool:
        if (row := tx.get(self.task_id)) is None or row.removed:
            return False
        row = tx.edit(row)
        row.holds |= {Hold.REMOVED}
        row.occurrences = tuple(replace(run, ending=Ending.REMOVED) for run in row.running)
        return True


class Interrupt(TaskChange, frozen=True):
    """End what is running; if nothing is, drop the occurrence that is queued or retrying."""

    def apply(self, tx: Transaction) -> None:
        row = tx.require(self.task_id)
        if not row.occurrences:
            if row.one_shot and row.due_at <= tx.now:  # it is no occurrence before its claim
                tx.tell(EventKind.CANCELLED, row, row.due_at)
                tx.edit(row).next_at = None
            return
        row = tx.edit(row)
        if row.running:
            row.occurrences = tuple(
                replace(each, ending=each.ending or Ending.INTERRUPTED) if each.lease else each
                for each in row.occurrences
            )
        else:
            tx.tell(EventKind.CANCELLED, row, row.occurrences[0])
            row.occurrences = row.occurrences[1:]


class Pause(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        place(tx, tx.require(self.task_id), Hold.PAUSED)


class Resume(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        lift(tx, tx.require(self.task_id), Hold.PAUSED, Hold.DISABLED, Hold.SUSPENDED)
        follow_group(tx, tx.require(self.task_id))


class RunNow(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        row = tx.require(self.task_id)
        if Hold.RETIRED in row.holds:
            raise ValueError(f"{row.id!r} is retired: declare or add it again before running it")
        offer(tx, tx.edit(row), tx.now, manual=True)


class PauseGroup(Change, frozen=True):
    group: str

    def selection(self) -> Selection:
        return Selection(self.group, None, Purpose.PAUSE)

    def apply(self, tx: Transaction) -> None:
        tx.paused_groups = {*tx.paused_groups, self.group}
        for row in tx.select(self.selection()):
            if row.finished_at is None:
                place(tx, row, Hold.GROUP_PAUSED)


class ResumeGroup(Change, frozen=True):
    """Apply it until it returns true: a store may hand over a large group a part at a time."""

    group: str
    at: datetime

    def selection(self) -> Selection:
        return Selection(self.group, None, Purpose.RESUME, self.at)

    def apply(self, tx: Transaction) -> bool:
        rows = tx.select(self.selection())
        before = list(map(_changed_by_resume, rows))
        for row in rows:
            lift(tx, row, Hold.GROUP_PAUSED, Hold.SUSPENDED)
        # A part in which nothing has changed would be handed over again and again.
        changed = before != [_changed_by_resume(tx.require(row.id)) for row in rows]
        if changed and self.selection() in tx.truncated:
            return False
        tx.paused_groups = tx.paused_groups - {self.group}
        return True


def _changed_by_resume(row: Row) -> object:
    return row.next_at, row.anchor, Hold.SUSPENDED in row.holds
