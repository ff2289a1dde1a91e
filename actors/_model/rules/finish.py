"""The rules for a run that has ended."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from actors._model.enums import EventKind, Outcome
from actors._model.packing import Packed
from actors._model.reports import RunRecord
from actors._model.row import Ending, Lease, Occurrence, Row
from actors._model.rules.add import add_quietly
from actors._model.rules.alerts import alert, suspend
from actors._model.rules.start import swap
from actors._model.transaction import Selection, Step, Transaction
from actors._tasks.spec import Addition
from actors._values import ZERO

MAX_LOSSES = 5

_EVENTS = {outcome: EventKind(outcome.value) for outcome in Outcome}


class Fault(Struct, frozen=True):
    """Why an attempt did not succeed."""

    text: str | None = None
    traceback: str | None = None
    exception: BaseException | None = None


NO_FAULT = Fault()


class Effects(Struct, frozen=True):
    """What a run leaves behind, if it succeeds."""

    saves_state: bool
    state: Packed
    follow_ups: Sequence[Addition]


class Suspension(Struct, frozen=True):
    """A supervisor's verdict: the tasks of `group` from `order` on; without a group, just one."""

    reason: str
    group: str | None = None
    order: int = 0


class Finish(Step, frozen=True):
    """The result of a run. It counts only while the row still shows the run's lease."""

    lease: Lease
    outcome: Outcome
    at: datetime
    fault: Fault = NO_FAULT
    effects: Effects | None = None
    delay: timedelta | None = None  # until the next attempt, where one has been decided on
    suspension: Suspension | None = None
    output: str | None = None

    def ids(self) -> Collection[str]:
        if self.effects is None:
            return (self.task_id,)
        return (self.task_id, *(addition.id for addition in self.effects.follow_ups))

    def selection(self) -> Selection | None:
        group = self.suspension and self.suspension.group
        return Selection(group=group) if group else None

    def apply(self, tx: Transaction) -> bool:
        """Return whether the result was recorded."""
        if (row := tx.get(self.task_id)) and (run := row.run_under(self.lease)):
            self._finish(tx, tx.edit(row), run)
            return True
        return False

    def _finish(self, tx: Transaction, row: Row, run: Occurrence) -> None:
        record = self._record(run)
        tx.runs.append(record)
        snooze = self.delay if self.outcome is Outcome.SNOOZED else None
        error = self.fault.exception
        tx.tell(_EVENTS[self.outcome], row, run, error, snooze)
        if run.ending is not Ending.REMOVED:  # or the row may be a new task's by now
            self._remember(row, run)
        if self.outcome is Outcome.SUCCEEDED or run.ending:
            swap(row, run, None)
            if run.ending is not Ending.REMOVED or row.removed:
                tx.last_runs.append(record)
            for follow_up in self.effects.follow_ups if self.effects else ():
                add_quietly(tx, follow_up)
            return
        delay = self.delay
        if delay is None and self.outcome is not Outcome.FAILED and row.definition.options.rerun:
            delay = ZERO
        if delay is None:
            self._give_up(tx, row, run)
            tx.last_runs.append(record)
        else:
            self._try_again(tx, row, run, delay)
        self._suspend(tx, row)

    def _record(self, run: Occurrence) -> RunRecord:
        assert run.started_at is not None
        return RunRecord(
            self.task_id,
            run.scheduled_for,
            run.attempt,
            run.started_at,
            self.at,
            self.outcome,
            self.lease.node,
            self.fault.text,
            self.fault.traceback,
            self.output,
        )

    def _remember(self, row: Row, run: Occurrence) -> None:
        row.last_run, row.last_outcome, row.gave_up = run.started_at, self.outcome, False
        if self.outcome is not Outcome.LOST:
            row.losses = 0
        elif sum(o.lease.holder == self.lease.holder for o in row.occurrences if o.lease) == 1:
            row.losses += 1  # once for a node, however many of the task's runs it had
        if self.outcome is Outcome.FAILED:
            row.failures += 1
        elif self.outcome is Outcome.SUCCEEDED:
            row.failures = 0
            if self.effects and self.effects.saves_state:
                row.state = self.effects.state

    def _try_again(self, tx: Transaction, row: Row, run: Occurrence, delay: timedelta) -> None:
        failed = self.outcome is Outcome.FAILED
        # A run that was cut off keeps its place in the queue.
        at = self.at + delay if delay or failed else run.available_at
        again = replace(
            run, available_at=at, retries=run.retries + failed, lease=None, started_at=None
        )
        swap(row, run, again)
        if failed:
            tx.tell(EventKind.RETRIED, row, run, self.fault.exception, delay)

    def _give_up(self, tx: Transaction, row: Row, run: Occurrence) -> None:
        swap(row, run, None)
        row.gave_up = True
        tx.tell(EventKind.GAVE_UP, row, run, self.fault.exception)
        alert(tx, row, self.fault.text or f"its run was {self.outcome}")

    def _suspend(self, tx: Transaction, row: Row) -> None:
        verdict = self.suspension
        if row.losses >= MAX_LOSSES:
            verdict = Suspension(f"it lost its node {MAX_LOSSES} times in a row")
        if verdict is not None:
            error = self.fault.exception
            suspend(tx, row, verdict.reason, error, alerted=row.gave_up)
            for sibling in tx.select(Selection(group=verdict.group)) if verdict.group else ():
                if sibling.order >= verdict.order:
                    suspend(tx, sibling, verdict.reason, error)
