"""The rules for a run that has ended, and for a task that has failed for good."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from actors._db.session import Success
from actors._db.tables import AttemptRow, JobRow, TaskRow
from actors._engine import jobs, mail, steps
from actors._engine.adding import Add, add_from_run
from actors._engine.alerts import AlertKind, raise_alert, recover
from actors._engine.failures import note_failure
from actors._engine.firing import complete
from actors._engine.holds import Hold, add_hold
from actors._engine.runs import Lease, Run, leased
from actors._engine.steps import StepReport
from actors._engine.transaction import TaskChange, Transaction
from actors._errors import StoreError
from actors._model.enums import EventKind, Outcome
from actors._model.failure import MAX_ERROR_LENGTH, describe, storable
from actors._model.times import micros, span
from actors._schedules import Once
from actors._tasks.code import Code
from actors._tasks.context import Letter
from actors._tasks.definition import define_on_give_up
from actors._tasks.packing import Packed
from actors._tasks.retry import retry_delay
from actors._tasks.spec import Addition, unique_id
from actors._values import ZERO

MAX_LOSSES = 5

# Looking a member up on its enum is slow in Python 3.11.
_SUCCEEDED, _FAILED, _LOST = Outcome.SUCCEEDED, Outcome.FAILED, Outcome.LOST
_EVENTS = {outcome: EventKind(outcome.value) for outcome in Outcome}


class Fault(Struct, frozen=True):
    """Why an attempt did not succeed."""

    text: str | None = None
    traceback: str | None = None
    exception: BaseException | None = None


NO_FAULT = Fault()


class Effects(Struct, frozen=True):
    """What a run has asked to store. It is written only if the run succeeds."""

    result: str | None = None  # As JSON.
    state: tuple[Packed] | None = None
    follow_ups: Sequence[Addition] = ()
    letters: Sequence[Letter] = ()
    read_inbox: bool = False


NO_EFFECTS = Effects()


class Suspension(Struct, frozen=True):
    """Suspends a task and, given a `group`, its tasks that were added at `added` or later."""

    reason: str
    group: str | None = None
    added: int = 0

    def impose(
        self,
        tx: Transaction,
        culprit: TaskRow,
        error: BaseException | None,
        *,
        quietly: bool = False,
    ) -> None:
        """With `quietly`, the culprit's `on_give_up` is not added."""
        suspend(tx, culprit, self.reason, error, quietly=quietly)
        if self.group is None:
            return
        tx.write()
        siblings = tx.session.fetch(
            "SELECT id FROM actors_tasks WHERE phase IN ('waiting', 'retrying', 'paused') "
            "AND task_group = ? AND added >= ? ORDER BY added",
            *(self.group, self.added),
        )
        tx.lock(id for (id,) in siblings)
        for sibling in filter(None, (tx.task(id) for (id,) in siblings)):
            suspend(tx, sibling, self.reason, error, by=culprit.id)


class Finish(TaskChange, frozen=True):
    """Record the result of a run. Returns `False`, and records nothing, if the lease is lost."""

    lease: Lease
    outcome: Outcome
    at: datetime
    fault: Fault = NO_FAULT
    effects: Effects = NO_EFFECTS
    delay: timedelta | None = None  # The wait until the next attempt, if one has been decided on.
    suspension: Suspension | None = None
    output: str | None = None
    alerts: bool = True  # Whether a give-up sets off alerts and `on_give_up`.
    step_report: StepReport | None = None

    @property
    def _reason(self) -> str:
        return self.fault.text or f"its run was {self.outcome}"

    def ids(self) -> Collection[str]:
        receivers = (letter.task_id for letter in self.effects.letters)
        follow_ups = (addition.id for addition in self.effects.follow_ups)
        run = self.lease
        related = (run.parent, run.subject.task_id) if type(run) is Run else ()
        return (self.task_id, *follow_ups, *receivers, *filter(None, related))

    def called_actors(self) -> Collection[str]:
        return Add(self.effects.follow_ups).called_actors()

    def as_success(self) -> Success | None:
        """Convert this for `Session.exchange`, or return `None` if the rules have to see it."""
        run, effects = self.lease, self.effects
        if type(run) is not Run or not run.plain or self.outcome is not _SUCCEEDED or self.output:
            return None
        if (effects.state and not run.actor) or effects.follow_ups or effects.letters:
            return None
        if self.step_report and self.step_report.unsaved:
            return None
        result = (effects.result or "null") if run.keeps_result else None
        ending = run.task_id, run.added, run.number, run.claim, micros(self.at), result
        if run.actor is None:
            return Success(*ending)
        return Success(*ending, run.actor.task_id, *(effects.state or [run.state]))

    def by_the_rules(self) -> "Finish":
        """Return a copy that goes through the rules, for a job that stopped being plain mid-run."""
        assert type(self.lease) is Run
        return replace(self, lease=replace(self.lease, plain=False))

    def apply(self, tx: Transaction) -> bool:
        if found := leased(tx, self.lease):
            self._finish(tx, *found)
        return bool(found)

    def fallback(self, error: Exception) -> "Finish | None":
        cause = error if isinstance(error, StoreError) else describe(error)
        reason = storable(f"the run's result could not be stored: {cause}", MAX_ERROR_LENGTH)
        # Recording a success without its effects would be wrong.
        if self.effects is not NO_EFFECTS:
            fault = Fault(
                reason, None, StoreError(reason) if isinstance(error, StoreError) else error
            )
            ending = self.task_id, self.lease, _FAILED, self.at, fault
            return UnstorableSuccess(*ending, output=self.output, step_report=self.step_report)
        if not self.alerts:
            return None
        fault = Fault(reason, None, self.fault.exception)
        simpler = replace(self, fault=fault, suspension=None, output=None, alerts=False)
        if self.step_report is not None:  # A step that is not saved runs again.
            simpler = replace(simpler, step_report=replace(self.step_report, unsaved=()))
        return simpler.by_the_rules() if simpler.as_success() else simpler

    def _finish(self, tx: Transaction, task: TaskRow, job: JobRow) -> None:
        if job.limits:
            tx.released.append(job.limits)
        outcome, step_report = self.outcome, self.step_report
        steps.note_end_of_run(tx, job, step_report, lost=outcome is _LOST)
        if step_report is not None and step_report.waits and not job.stopping:
            steps.wait(tx, task, job, step_report.waits)
            task.losses = 0
            return
        effects = self.effects
        has_effects = effects.state or effects.follow_ups or effects.letters
        # A removed task's state is not saved, so the other effects must not be saved either.
        if (step_report and step_report.waits) or (has_effects and job.stopping == jobs.CANCELLED):
            outcome = Outcome.CANCELLED
        job.awaits, record = None, self._record(tx, job, outcome)
        snooze = self.delay if outcome is Outcome.SNOOZED else None
        tx.tell(_EVENTS[outcome], task, job, self.fault.exception, snooze)
        # After a cancel, the row may belong to a new task with the same id.
        if job.stopping != jobs.CANCELLED:
            self._update_task(tx, task, job, outcome)
        delay = self.delay
        if delay is None and outcome is not _FAILED and tx.definition(task).options.rerun:
            delay = ZERO
        if outcome is _SUCCEEDED:
            self._succeed(tx, task, job, record)
        elif job.stopping:
            jobs.end(tx, task, job, job.stopping, record, failed=job.stopping == jobs.GIVEN_UP)
        else:
            if delay is None:
                self._give_up(tx, task, job, record)
            else:
                self._schedule_retry(tx, task, job, delay)
            self._suspend(tx, task, job)
        if record.ending is not None and job.added == task.added:
            tx.last_runs.append(record)

    def _record(self, tx: Transaction, job: JobRow, outcome: Outcome) -> AttemptRow:
        times = job.scheduled_for, job.attempt, job.started_at or 0, micros(self.at)
        record = AttemptRow(
            *(None, job.task_id, job.added, job.number, *times, outcome.value, job.node or ""),
            error=self.fault.text,
            traceback=self.fault.traceback,
            # A lost run has only the output that it had reported.
            output=self.output or job.output,
        )
        tx.records.append(record)
        return record

    def _update_task(self, tx: Transaction, task: TaskRow, job: JobRow, outcome: Outcome) -> None:
        """Update the task's record of its last run, its failures and its losses."""
        at = micros(self.at)
        task.last_run, task.last_outcome, task.given_up = job.started_at, outcome.value, None
        if outcome is _SUCCEEDED:
            if task.alerted:
                recover(tx, task, job)
            task.losses = task.failures = 0
            task.failing_since, task.last_success = None, at
            if self.effects.state:
                [_host_of(tx, task, job).state] = self.effects.state
            return
        if outcome is _FAILED or outcome is _LOST:
            task.failing_since = task.failing_since or at
        if outcome is not _LOST:
            task.losses = 0
            if outcome is _FAILED:
                note_failure(task, self._reason, at)
        elif task.lost_node != job.holder:  # A node counts once, however many of the runs it had.
            task.losses, task.lost_node = task.losses + 1, job.holder

    def _succeed(self, tx: Transaction, task: TaskRow, job: JobRow, record: AttemptRow) -> None:
        effects = self.effects
        record.result = effects.result or ("null" if job.keeps_result else None)
        jobs.end(tx, task, job, None, record)
        code = tx.definition(task).code
        if code.is_command and code.target.alert_on_output and (self.output or "").strip():
            reason = "It has succeeded, but printed something."
            raise_alert(tx, task, AlertKind.PRINTED, reason, self.output)
        if task.mail:
            received = self.step_report is not None and self.step_report.received
            mail.after_success(tx, task, job, read=effects.read_inbox, received=received)
        if effects.follow_ups:
            for follow_up in add_from_run(tx, effects.follow_ups):
                follow_up.parent, follow_up.root = task.id, task.root or task.id
        if effects.letters:
            mail.post(tx, effects.letters)

    def _schedule_retry(
        self, tx: Transaction, task: TaskRow, job: JobRow, delay: timedelta
    ) -> None:
        failed = self.outcome is _FAILED
        jobs.dequeue(job)
        job.retries += failed
        if delay or failed:  # A run that was cut off keeps its place in the queue.
            job.due_at = micros(self.at) + span(delay)
        if failed:
            tx.tell(EventKind.RETRIED, task, job, self.fault.exception, delay)

    def _give_up(self, tx: Transaction, task: TaskRow, job: JobRow, record: AttemptRow) -> None:
        mismatched = self.step_report is not None and self.step_report.mismatched
        jobs.end(tx, task, job, jobs.GIVEN_UP, record, failed=True, mismatched=mismatched)
        if self.outcome is not _FAILED:  # `_update_task` has not counted a run that was cut off.
            note_failure(task, self._reason, micros(self.at))
        tx.tell(EventKind.GAVE_UP, task, job, self.fault.exception)
        if self.alerts:
            raise_alert(tx, task, AlertKind.GAVE_UP, self._reason, self.output)
            _add_on_give_up(tx, task, self._reason, job.headers)

    def _suspend(self, tx: Transaction, task: TaskRow, job: JobRow) -> None:
        suspension = self.suspension
        if task.losses >= MAX_LOSSES:
            suspension = Suspension(f"it lost its node {MAX_LOSSES} times in a row")
        if suspension is not None:
            reported = task.given_up == job.number or not self.alerts
            culprit = _host_of(tx, task, job) if suspension is self.suspension else task
            suspension.impose(tx, culprit, self.fault.exception, quietly=reported)


def _host_of(tx: Transaction, task: TaskRow, job: JobRow) -> TaskRow:
    """Return the task that owns the job's instance and state: its addressed actor, or `task`."""
    return (tx.task(job.actor) if job.actor else None) or task


class UnstorableSuccess(Finish, frozen=True):
    """The failure that is recorded when a run's state, follow-ups or letters are refused."""

    def _finish(self, tx: Transaction, task: TaskRow, job: JobRow) -> None:
        assert self.fault.exception is not None
        delay = retry_delay(tx.definition(task).options.retry, job.retries, self.fault.exception, 0)
        Finish._finish(replace(self, delay=delay), tx, task, job)


class Replayed(Finish, frozen=True):
    """The end of a replay that only collected a job's undos. It is left out of the history."""

    def _finish(self, tx: Transaction, task: TaskRow, job: JobRow) -> None:
        if job.limits:
            tx.released.append(job.limits)
        steps.save(tx, job, self.step_report.unsaved if self.step_report else ())
        job.replays = 0
        jobs.end(tx, task, job, job.stopping, failed=job.stopping == jobs.GIVEN_UP)


class Unclaim(TaskChange, frozen=True):
    """Undo a claim whose run never began, and of which nobody has been told."""

    lease: Lease

    def apply(self, tx: Transaction) -> None:
        if not (found := leased(tx, self.lease)):
            return
        task, job = found
        if job.limits:
            tx.released.append(job.limits)
        jobs.dequeue(job)
        job.attempt -= not job.awaits
        if job.stopping:
            jobs.end(tx, task, job, job.stopping)
        else:
            complete(tx, task)


class Report(TaskChange, frozen=True):
    """Store a running job's progress and output."""

    lease: Lease
    progress: tuple[float, float | None, str | None] | None
    output: str | None

    def apply(self, tx: Transaction) -> None:
        if found := leased(tx, self.lease):
            found[1].progress = None if self.progress is None else json.dumps(self.progress)
            found[1].output = self.output


class Suspend(TaskChange, frozen=True):
    """Suspend a task at its supervisor's request, after a failure between runs."""

    suspension: Suspension
    error: BaseException

    def apply(self, tx: Transaction) -> None:
        if (task := tx.task(self.task_id)) and not task.holds & Hold.REMOVED:
            self.suspension.impose(tx, task, self.error)


def suspend(
    tx: Transaction,
    task: TaskRow,
    reason: str,
    error: BaseException | None,
    *,
    quietly: bool = False,
    by: str | None = None,
) -> None:
    if task.holds & (Hold.SUSPENDED | Hold.REMOVED) or jobs.is_exhausted(tx, task):
        return
    add_hold(task, Hold.SUSPENDED)
    task.suspended_by = None if by == task.id else by
    tx.tell(EventKind.SUSPENDED, task, error=error)
    raise_alert(tx, task, AlertKind.SUSPENDED, reason)
    if not quietly:
        own = jobs.own_job(tx, task)
        _add_on_give_up(tx, task, reason, own.headers if own else None)


def _add_on_give_up(tx: Transaction, task: TaskRow, error: str, headers: str | None) -> None:
    if (code := tx.definition(task).options.on_give_up) is None:
        return
    try:
        definition = define_on_give_up(code)
    # The handler's class is unusable here, so it waits as `missing`.
    except (TypeError, ValueError):
        definition = define_on_give_up(Code(code.name))
    data = tx.packing.pack({"task_id": task.id, "error": error}, "data")
    addition = Addition(unique_id(code.short_name), definition, Once(), data, moves=True)
    addition.headers = json.loads(headers) if headers else None
    add_from_run(tx, [addition])
