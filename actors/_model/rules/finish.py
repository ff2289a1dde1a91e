"""The rules for a run that has ended."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from actors._errors import StoreError
from actors._model.enums import EventKind, Outcome
from actors._model.failure import MAX_ERROR_LENGTH, describe, storable
from actors._model.row import Lease, Occurrence, Row, StopReason
from actors._model.rules import limits, mail
from actors._model.rules.add import add_quietly
from actors._model.rules.endings import CANCELLED, INTERRUPTED, end, swap
from actors._model.rules.giving_up import add_on_give_up, suspend
from actors._model.rules.outbox import AlertKind, raise_alert, recover
from actors._model.rules.overdue import watch
from actors._model.run import Run
from actors._model.transaction import Purpose, Selection, Step, TaskChange, Transaction
from actors._tasks.packing import Packed
from actors._tasks.retry import retry_delay
from actors._tasks.spec import Addition
from actors._values import ZERO

MAX_LOSSES = 5

# Looking a member up on its enum is slow in Python 3.11.
_SUCCEEDED, _SNOOZED, _REMOVED = Outcome.SUCCEEDED, Outcome.SNOOZED, StopReason.REMOVED
_FAILURES = (Outcome.FAILED, Outcome.LOST)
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
    result: str | None = None  # as JSON
    letters: Sequence[tuple[str, str]] = ()


class Suspension(Struct, frozen=True):
    """A supervisor's verdict: the tasks of `group` from `order` on; without a group, just one."""

    reason: str
    group: str | None = None
    order: int = 0

    def selection(self) -> Selection | None:
        return Selection(self.group, None, Purpose.SUSPEND) if self.group else None

    def impose(
        self,
        tx: Transaction,
        culprit: Row,
        error: BaseException | None,
        *,
        on_give_up_added: bool = False,
    ) -> None:
        suspend(tx, culprit, self.reason, error, on_give_up_added=on_give_up_added)
        for sibling in tx.select(Selection(self.group)) if self.group else ():
            if sibling.order >= self.order:
                suspend(tx, sibling, self.reason, error, by=culprit.id)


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
    alerts: bool = True  # whether a give-up sets off alerts and `on_give_up`

    def ids(self) -> Collection[str]:
        if self.effects is None:
            return (self.task_id,)
        follow_ups = (addition.id for addition in self.effects.follow_ups)
        return (self.task_id, *follow_ups, *(task_id for task_id, _ in self.effects.letters))

    def selection(self) -> Selection | None:
        return None if self.suspension is None else self.suspension.selection()

    def apply(self, tx: Transaction) -> bool:
        """Return whether the result was recorded."""
        if (row := tx.get(self.task_id)) and (run := row.run_under(self.lease)):
            self._finish(tx, tx.edit(row), run)
            return True
        return False

    def fallback(self, error: Exception) -> "Finish | None":
        cause = error if isinstance(error, StoreError) else describe(error)
        reason = f"the run's result could not be stored: {cause}"
        if self.effects is not None:  # a success without them would be a false one
            raised = StoreError(reason) if isinstance(error, StoreError) else error
            fault = Fault(storable(reason, MAX_ERROR_LENGTH), None, raised)
            return UnstorableSuccess(
                self.task_id, self.lease, Outcome.FAILED, self.at, fault, output=self.output
            )
        if not self.alerts:
            return None
        fault = Fault(storable(reason, MAX_ERROR_LENGTH), None, self.fault.exception)
        return replace(self, fault=fault, suspension=None, output=None, alerts=False)

    def _finish(self, tx: Transaction, row: Row, run: Occurrence) -> None:
        outcome, fault, effects = self.outcome, self.fault, self.effects
        assert run.started_at is not None
        record = Run(
            self.task_id,
            run.scheduled_for,
            run.attempt,
            run.started_at,
            self.at,
            outcome,
            self.lease.node,
            fault.text,
            fault.traceback,
            self.output or run.output,  # a run that was lost has only what it had reported
            run.order or row.order,
            run.number,
        )
        tx.runs.append(record)
        if run.places:
            limits.release(tx, run.places)
        snooze = self.delay if outcome is _SNOOZED else None
        tx.tell(_EVENTS[outcome], row, run, fault.exception, snooze)
        removed = run.ending is _REMOVED
        if not removed:  # or the row may be a new task's by now
            self._remember(tx, row, run)
        if outcome is _SUCCEEDED or run.ending:
            if outcome is _SUCCEEDED:
                end(tx, row, run, None, effects.result if effects else None)
            else:
                end(tx, row, run, CANCELLED if removed else INTERRUPTED)
            if outcome is _SUCCEEDED and row.extras.mail is not None:
                mail.consume(tx, row, run)
            if not removed or row.removed:
                tx.last_runs.append(record)
            if effects is not None:
                add_quietly(tx, effects.follow_ups)
                for receiver, message in effects.letters:
                    mail.post(tx, receiver, message)
            return
        delay = self.delay
        if delay is None and outcome is not Outcome.FAILED and row.definition.options.rerun:
            delay = ZERO
        if delay is None:
            self._give_up(tx, row, run)
            tx.last_runs.append(record)
        else:
            self._try_again(tx, row, run, delay)
        self._suspend(tx, row)

    def _remember(self, tx: Transaction, row: Row, run: Occurrence) -> None:
        row.last_run, row.last_outcome, row.gave_up = run.started_at, self.outcome, False
        if row.extras.given_up is not None:
            row._set(given_up=None)
        if row.definition.options.overdue_after and not row.extras.watched_since:
            watch(tx, row)  # its code has gained the option since it was added
        if self.outcome in _FAILURES and not row.extras.failing_since:
            row._set(failing_since=self.at)
        if self.outcome is _SUCCEEDED:
            row.losses = row.failures = 0
            if row.extras.failing_since:
                row._set(failing_since=None)
            row._succeeded_at = self.at
            if row.extras.alerted:
                recover(tx, row)
            if self.effects and self.effects.saves_state:
                row.state = self.effects.state
        elif self.outcome is not Outcome.LOST:
            row.losses = 0
            row.failures += self.outcome is Outcome.FAILED
        elif sum(o.lease.holder == self.lease.holder for o in row.occurrences if o.lease) == 1:
            row.losses += 1  # once for a node, however many of the task's runs it had

    def _try_again(self, tx: Transaction, row: Row, run: Occurrence, delay: timedelta) -> None:
        failed = self.outcome is Outcome.FAILED
        # A run that was cut off keeps its place in the queue.
        at = self.at + delay if delay or failed else run.available_at
        swap(row, run, replace(_at_rest(run), available_at=at, retries=run.retries + failed))
        if failed:
            tx.tell(EventKind.RETRIED, row, run, self.fault.exception, delay)

    def _give_up(self, tx: Transaction, row: Row, run: Occurrence) -> None:
        end(tx, row, run, "was given up")
        row.gave_up = True
        row.failures += self.outcome is not Outcome.FAILED  # a run that was cut off
        if not run.superseded:
            pinned = run.pinned and replace(run.pinned, definition=None)
            row._set(given_up=replace(_at_rest(run), pinned=pinned))
        tx.tell(EventKind.GAVE_UP, row, run, self.fault.exception)
        if self.alerts:
            reason = self.fault.text or f"its run was {self.outcome}"
            raise_alert(tx, row, AlertKind.GAVE_UP, reason, self.output)
            add_on_give_up(tx, row, reason)

    def _suspend(self, tx: Transaction, row: Row) -> None:
        verdict = self.suspension
        if row.losses >= MAX_LOSSES:
            verdict = Suspension(f"it lost its node {MAX_LOSSES} times in a row")
        if verdict is not None:
            added = row.gave_up or not self.alerts
            verdict.impose(tx, row, self.fault.exception, on_give_up_added=added)


def _at_rest(run: Occurrence) -> Occurrence:
    return replace(run, lease=None, started_at=None, progress=None, output=None, places=())


class UnstorableSuccess(Finish, frozen=True):
    """The failure that is recorded when a run's state, follow-ups or letters are refused."""

    def _finish(self, tx: Transaction, row: Row, run: Occurrence) -> None:
        assert self.fault.exception is not None
        delay = retry_delay(row.definition.options.retry, run.retries, self.fault.exception, 0)
        Finish._finish(replace(self, delay=delay), tx, row, run)


class Report(Step, frozen=True):
    """How far a run has come, and what it has printed."""

    lease: Lease
    progress: tuple[float, float | None, str | None] | None
    output: str | None

    def apply(self, tx: Transaction) -> None:
        if (row := tx.get(self.task_id)) and (run := row.run_under(self.lease)):
            swap(tx.edit(row), run, replace(run, progress=self.progress, output=self.output))


class Suspend(TaskChange, frozen=True):
    """A supervisor's verdict on a failure between runs."""

    suspension: Suspension
    error: BaseException

    def selection(self) -> Selection | None:
        return self.suspension.selection()

    def apply(self, tx: Transaction) -> None:
        if (row := tx.get(self.task_id)) and not row.removed:
            self.suspension.impose(tx, row, self.error)
