"""The rules for cancelling, pausing, resuming, running and retrying tasks and groups."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec.structs import astuple

from actors._db.session import Lock
from actors._db.tables import (
    GROUPS,
    UNREPAIRED,
    AttemptRow,
    GroupRow,
    JobRow,
    Stage,
    State,
    TaskRow,
)
from actors._engine import firing, jobs, linking, mail
from actors._engine.holds import Hold, add_hold, remove_holds
from actors._engine.queries import UNFINISHED, all_groups
from actors._engine.steps import key_of, start_afresh
from actors._engine.transaction import Change, TaskChange, Transaction, next_serial
from actors._model.enums import Dropped, EventKind, Outcome
from actors._tasks.keys import JobId
from actors._tasks.packing import Packed

MAX_GROUPS = 100_000

STEP = 1000
"""How many tasks one transaction resumes or cancels, so that it holds no lock for long."""


class Cancel(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> bool:
        if (task := tx.task(self.task_id)) is None or task.holds & Hold.REMOVED:
            return False
        task.holds |= Hold.REMOVED
        linking.unlink(tx, task, jobs.CANCELLED)
        for job in tx.find_jobs(task, Stage.BACKLOG) if task.backlog else ():
            jobs.end(tx, task, job, jobs.CANCELLED)
        for job in tx.jobs(task):
            # The job may yet be replayed for its undos.
            if job.attempt and job.added == task.added:
                job.data = job.data if job.pinned else tx.definitions.data_of(task)
                job.pinned, job.definition = True, job.definition or task.definition
            call_off(tx, task, job, jobs.CANCELLED)
        for job in tx.find_jobs(task, Stage.ENDING) if task.ending else ():
            job.state = State.BLOCKED  # This keeps the job from being saved for `retry_now`.
        for job in tx.find_jobs(task, Stage.FAILED) if task.ended else ():
            _drop_failed_job(tx, task, job)
        mail.drop(tx, task)
        task.next_at = task.app = task.data = task.state = task.declared_data = None
        task.failures = 0
        return True


class CancelWithCalls(Cancel, frozen=True):
    """Cancel a task and, if it is an addressed actor, its calls.

    It returns `None` while calls remain, and must then be applied again.
    """

    def apply(self, tx: Transaction) -> bool | None:  # type: ignore[override]
        if (task := tx.task(self.task_id)) is not None and task.actor == task.id:
            tx.write()
            sql = f"SELECT id FROM actors_tasks WHERE actor = ? AND {UNFINISHED} AND id <> ?"
            found = tx.session.fetch(f"{sql} LIMIT {STEP} {tx.session.latest}", task.id, task.id)
            tx.lock(ids := [id for (id,) in found])
            for call in ids:
                Cancel(call).apply(tx)
            if len(ids) == STEP:
                add_hold(tx.require(task.id), Hold.PAUSED)  # The rest must not run meanwhile.
                return None
        return Cancel.apply(self, tx)


class CancelCall(TaskChange, frozen=True):
    """Cancel what one `submit` has asked for, and not a later call that has taken its id."""

    which: JobId

    def apply(self, tx: Transaction) -> bool:
        if (task := tx.task(self.task_id)) is None:
            return False
        job = tx.job(task, self.which.added, self.which.number)
        if (task.added, task.own) == (self.which.added, self.which.number):
            unfinished = jobs.own_job(tx, task) or task.waiting
            return bool(unfinished) and Cancel(self.task_id).apply(tx)
        if job is None or job.stopping or job.stage != Stage.OPEN:
            return False
        call_off(tx, task, job, jobs.INTERRUPTED)
        return True


def call_off(tx: Transaction, task: TaskRow, job: JobRow, reason: str) -> None:
    """End a job now or, if it is running, tell its run to stop."""
    job.stopping = reason
    if job.state != State.RUNNING:
        jobs.end(tx, task, job, reason, _record_cancelled_wait(tx, task, job))


def _record_cancelled_wait(tx: Transaction, task: TaskRow, job: JobRow) -> AttemptRow | None:
    """Record as cancelled an attempt that was waiting in a durable call, if the job has one."""
    if not job.awaits:
        return None
    task.last_outcome = Outcome.CANCELLED.value
    times = job.scheduled_for, job.attempt, tx.now, tx.now
    tx.records.append(record := AttemptRow(None, *key_of(job), *times, "cancelled", tx.node.name))
    return record


class Interrupt(TaskChange, frozen=True):
    """End the job `which`.

    By default, end the running jobs or, if there are none, the first job that has started or is
    due.
    """

    which: JobId | None = None
    attempt: int | None = None  # If it is given, only that run is ended.

    def apply(self, tx: Transaction) -> bool:
        open_jobs = tx.jobs(task := tx.require(self.task_id))
        if self.which is not None:
            stages = Stage.BACKLOG, Stage.WAITING, Stage.FAILED
            chosen = [job for _, job in tx.read_jobs([self.which], stages)]
        elif not (chosen := [job for job in open_jobs if job.state == State.RUNNING]):
            chosen = [job for job in open_jobs if job.attempt or job.due_at <= tx.now][:1]
        if self.attempt is not None:
            chosen = [j for j in chosen if (j.state, j.attempt) == (State.RUNNING, self.attempt)]
        for job in chosen:
            interrupt(tx, task, job)
        return bool(chosen)


def _drop_failed_job(tx: Transaction, task: TaskRow, job: JobRow) -> None:
    """Delete a job that was given up.

    If it still has children or undos, as after a mismatched replay, it winds up first.
    """
    if job.children > job.children_ended or (job.has_undos and not job.undone):
        jobs.wind_up(tx, task, job, jobs.CANCELLED)
    else:
        tx.remove_job(task, job)


def interrupt(tx: Transaction, task: TaskRow, job: JobRow) -> bool:
    """End a job, or delete it if it was given up. Return whether there was anything to do."""
    if job.stage == Stage.FAILED:
        _drop_failed_job(tx, task, job)
        if not tx.find_jobs(
            task, Stage.FAILED, f"({UNREPAIRED} OR number = ?)", task.given_up or 0, limit=1
        ):
            task.error_class = None
        return True
    if job.stopping or job.stage == Stage.ENDING:
        return False
    if job.state == State.RUNNING:
        job.stopping = jobs.INTERRUPTED
        return True
    tx.tell(EventKind.CANCELLED, task, job)
    if job.attempt:
        record = _record_cancelled_wait(tx, task, job)
    else:
        record = jobs.record_dropped(tx, task, job, Dropped.SKIPPED, f"it {jobs.INTERRUPTED}")
    jobs.end(tx, task, job, jobs.INTERRUPTED, record)
    task.mail_oldest = None  # The same letters are no reason for another job.
    return True


class Pause(TaskChange, frozen=True):
    lasting: int | None = None  # After this long the pause ends by itself.

    def apply(self, tx: Transaction) -> None:
        add_hold(task := tx.require(self.task_id), Hold.PAUSED)
        task.paused_until = self.lasting and tx.now + self.lasting


def end_pause_if_over(tx: Transaction, task: TaskRow) -> None:
    if task.paused_until is not None and task.paused_until <= tx.now:
        remove_holds(task, Hold.PAUSED, task.paused_until)
        # Clear it even if the task was not paused, or its check would stay due.
        task.paused_until = None


class Resume(TaskChange, frozen=True):
    def apply(self, tx: Transaction) -> None:
        remove_holds(tx.require(self.task_id), Hold.PAUSED | Hold.DISABLED | Hold.SUSPENDED, tx.now)


class PauseGroup(Change, frozen=True):
    group: str
    lasting: int | None = None

    def apply(self, tx: Transaction) -> None:
        tx.begin()
        old = tx.session.lock_group(self.group)
        pause, resumed_at = (old.pause, old.resumed_at) if old else (None, None)
        until = self.lasting and tx.now + self.lasting
        row = GroupRow(self.group, pause or next_serial(), resumed_at, until)
        _set_group(tx, row, is_new=old is None)


class PauseAll(Change, frozen=True):
    """Pause each group that has tasks, and return their names. A pause without an end is kept."""

    lasting: int | None = None

    def apply(self, tx: Transaction) -> list[str]:
        tx.begin()
        for name in (names := sorted({"default", *all_groups(tx.session, MAX_GROUPS)})):
            if tx.pause_of(name) is None or tx.groups[name].paused_until is not None:
                PauseGroup(name, self.lasting).apply(tx)
        return names


def end_pauses_of_groups(tx: Transaction) -> bool:
    """Resume the groups whose timed pause is over. Return whether there were any."""
    over = tx.session.select(GROUPS, "paused_until <= ?", tx.now, lock=Lock.SKIP)
    for row in over:
        _set_group(tx, GroupRow(row.name, None, row.paused_until))
        tx.session.announce(None)
    return bool(over)


def _set_group(tx: Transaction, row: GroupRow, *, is_new: bool = False) -> None:
    if is_new:
        tx.session.insert(GROUPS, [row])
    else:
        tx.session.update(GROUPS, list(GROUPS.columns)[1:], [astuple(row)])
    tx.groups[row.name], tx.changes_groups = row, True


class ResumeGroup(Change, frozen=True):
    """Resume a group and its suspended tasks, `STEP` at a time. Apply it until it returns true."""

    group: str

    def apply(self, tx: Transaction) -> bool:
        tx.begin()
        tx.write()
        sql = "SELECT id FROM actors_tasks WHERE phase = 'suspended' AND task_group = ?"
        ids = [id for (id,) in tx.session.fetch(f"{sql} LIMIT {STEP}", self.group)]
        tx.lock(ids)
        for task in filter(None, map(tx.task, ids)):
            remove_holds(task, Hold.SUSPENDED, tx.now)
        if len(ids) == STEP:
            return False
        if (row := tx.session.lock_group(self.group)) and row.pause is not None:
            _set_group(tx, GroupRow(row.name, None, tx.now))
        return True


class RunNow(TaskChange, frozen=True):
    scheduled_for: int | None = None
    data: Packed = None
    headers: Mapping[str, str] | None = None

    def apply(self, tx: Transaction) -> str | None:
        task, data = _require_runnable(tx, self.task_id), None
        tx.definition(task).code.check_runs(task.actor)
        if self.data is not None:
            data = tx.packing.overlay(tx.definitions.data_of(task), self.data)
            tx.definition(task).code.check_data(tx.packing.unpack(data))
        due = tx.now if self.scheduled_for is None else self.scheduled_for
        if not firing.has_room(tx, task):
            firing.skip(tx, task, due, awaited=False)
            return None
        job = jobs.make_job(tx, task, due, tx.now, headers=self.headers)
        job.extra, job.pinned, job.data = True, data is not None, data
        job.needs_repair = job.pinned or self.scheduled_for is not None
        jobs.let_pass_holds(tx, task, job)
        return jobs.key_of_job(job)


class Backfill(TaskChange, frozen=True):
    times: Sequence[int]

    def apply(self, tx: Transaction) -> list[str]:
        task, keys = _require_runnable(tx, self.task_id), []
        for due in self.times:
            job = jobs.make_job(tx, task, due, tx.now)
            job.extra = job.needs_repair = True
            jobs.let_pass_holds(tx, task, job)
            keys.append(jobs.key_of_job(job))
        return keys


class RetryNow(TaskChange, frozen=True):
    """Retry the job `which` at once.

    By default that is the job waiting for a retry or, if no job has started, the last one given up.
    """

    which: JobId | None = None

    def apply(self, tx: Transaction) -> bool:
        task = _require_runnable(tx, self.task_id)
        started = [job for job in tx.jobs(task) if job.attempt and job.stopping != jobs.CANCELLED]
        if self.which is None and started:
            found = list(filter(awaits_retry, started))
        else:
            which = self.which or JobId(task.id, task.added, task.given_up or 0)
            found = [job for _, job in tx.read_jobs([which], [Stage.FAILED])]
        if not (found and retry(tx, task, found[0])):
            return False
        jobs.let_pass_holds(tx, task, found[0])
        return True


class _JobProgress(Protocol):
    attempt: int
    state: str
    awaits: str | None
    stopping: str | None


def awaits_retry(job: _JobProgress) -> bool:
    """Whether an open job is between two attempts."""
    is_idle = job.state != State.RUNNING and not job.awaits
    return bool(job.attempt) and is_idle and job.stopping != jobs.CANCELLED


def retry(tx: Transaction, task: TaskRow, job: JobRow) -> bool:
    """Make a retrying or failed job due now, and return whether that was possible.

    A job that a pipeline skipped is left alone: it runs when its upstream task is repaired.
    """
    if job.stage == Stage.OPEN and awaits_retry(job):
        job.due_at = min(job.due_at, tx.now)
    elif job.stage == Stage.FAILED and job.state != State.SKIPPED and job.added == task.added:
        revive(tx, task, job, max(job.retries, tx.definition(task).options.retry.retries))
    else:
        return False
    return True


def revive(tx: Transaction, task: TaskRow, job: JobRow, retries: int) -> None:
    """Reopen a failed job, and count `retries` of its retries as used."""
    tx.move_job(task, job, Stage.OPEN)
    job.due_at, job.route, job.definition, job.retries = tx.now, "", None, retries
    if task.given_up == job.number:
        task.given_up = None
    if job.undone:
        start_afresh(tx, job)


def _require_runnable(tx: Transaction, task_id: str) -> TaskRow:
    task = tx.require(task_id)
    if task.holds & Hold.RETIRED:
        raise ValueError(f"{task.id!r} is retired: declare or add it again before running it")
    return task
