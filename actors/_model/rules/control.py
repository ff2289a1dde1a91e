"""The rules for what users ask of a task that exists."""

from datetime import datetime

from msgspec.structs import replace

from actors._model.enums import Dropped, EventKind
from actors._model.row import Hold, Occurrence, Row, StopReason
from actors._model.rules import mail
from actors._model.rules.backlog import take_all
from actors._model.rules.endings import (
    CANCELLED,
    INTERRUPTED,
    conclude,
    end,
    end_own_time,
    record_dropped,
    swap,
)
from actors._model.rules.holds import follow_group, lift, place
from actors._model.rules.links import unlink
from actors._model.transaction import Change, Purpose, Selection, TaskChange, Transaction
from actors._tasks.keys import OccurrenceId


class Cancel(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> bool:
        if (row := tx.get(self.task_id)) is None or row.removed:
            return False
        row = tx.edit(row)
        row.holds |= {Hold.REMOVED}
        end_own_time(tx, row, CANCELLED)
        unlink(tx, row)
        for each in take_all(tx, row):
            conclude(tx, row, each, CANCELLED)
        for each in row.occurrences:
            _call_off(tx, row, each, StopReason.REMOVED)
        row.next_at = None
        mail.drop_all(tx, row)
        return True


class CancelCall(TaskChange, frozen=True):
    """Cancel what one `submit` has asked for, and not a later call that has taken its id."""

    which: OccurrenceId

    def apply(self, tx: Transaction) -> bool:
        if (row := tx.get(self.task_id)) is None:
            return False
        occurrence = row._occurrence(self.which)
        if (row.order, row.extras.own) == (self.which.order, self.which.number):
            return bool(occurrence or row._reserved) and Cancel(self.task_id).apply(tx)
        if occurrence is None or occurrence.ending:
            return False
        _call_off(tx, tx.edit(row), occurrence, StopReason.INTERRUPTED)
        return True


def _call_off(tx: Transaction, row: Row, occurrence: Occurrence, ending: StopReason) -> None:
    if occurrence.lease:
        swap(row, occurrence, replace(occurrence, ending=ending))
    else:
        end(tx, row, occurrence, CANCELLED if ending is StopReason.REMOVED else INTERRUPTED)


class Interrupt(TaskChange, frozen=True):
    """End what is running; if nothing is, drop the occurrence that is queued or retrying."""

    def apply(self, tx: Transaction) -> None:
        row = tx.require(self.task_id)
        if not row.occurrences:
            if row.one_shot and row.due_at <= tx.now:  # it is no occurrence before its claim
                tx.tell(EventKind.CANCELLED, row, row.due_at)
                record_dropped(tx, row, row.due_at, Dropped.SKIPPED, f"it {INTERRUPTED}")
                end_own_time(tx, tx.edit(row), INTERRUPTED)
            return
        row = tx.edit(row)
        if row.running:
            row.occurrences = tuple(
                replace(each, ending=each.ending or StopReason.INTERRUPTED) if each.lease else each
                for each in row.occurrences
            )
        else:
            tx.tell(EventKind.CANCELLED, row, row.occurrences[0])
            if not row.occurrences[0].attempt:
                record_dropped(tx, row, row.occurrences[0], Dropped.SKIPPED, f"it {INTERRUPTED}")
            end(tx, row, row.occurrences[0], INTERRUPTED)
            mail.stop_firing(row)


def run_name(row: Row, run: Occurrence) -> str:
    return f"{row._key(run)}/{run.attempt}"


class InterruptRun(TaskChange, frozen=True):
    """End one attempt, and not a later one. It returns whether that was still under way."""

    name: str

    def apply(self, tx: Transaction) -> bool:
        row = tx.require(self.task_id)
        run = next((each for each in row.running if run_name(row, each) == self.name), None)
        if run is not None and run.ending is None:
            _call_off(tx, tx.edit(row), run, StopReason.INTERRUPTED)
        return run is not None


class Pause(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        place(tx, tx.require(self.task_id), Hold.PAUSED)


class Resume(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        lift(tx, tx.require(self.task_id), Hold.PAUSED, Hold.DISABLED, Hold.SUSPENDED)
        follow_group(tx, tx.require(self.task_id))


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
