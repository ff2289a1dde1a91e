"""The life of a job outside its runs: how it is made, lined up and ended.

An ending's `reason`, such as "was missed", completes a sentence that begins with the task's id.
"""

import json
from collections.abc import Mapping

from actors._db.tables import ENDED, AttemptRow, JobRow, Stage, State, TaskRow
from actors._engine.carry import CARRIED
from actors._engine.holds import passes_holds
from actors._engine.job_limits import limits_of
from actors._engine.routes import OPTIONAL, Route, RouteFlag, encode_route
from actors._engine.transaction import ChildEnding, Ending, Transaction
from actors._model.enums import Dropped
from actors._model.times import moment
from actors._tasks.definition import Definition
from actors._tasks.keys import JobId, key_of
from actors._tasks.packing import Packed
from actors._tasks.policies import CatchUp, Overlap

CANCELLED = "was cancelled and removed"
INTERRUPTED = "was interrupted"
GIVEN_UP = "was given up"
SET_ASIDE = "was called off by its parent"
MISSED = "was missed"
REPLACED = "was replaced"
"""After this ending, followers keep waiting for the job that has replaced the old one."""


def make_job(
    tx: Transaction,
    task: TaskRow,
    scheduled_for: int,
    due_at: int,
    *,
    stage: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> JobRow:
    """Add a job behind the task's others, unless a `stage` is given."""
    task.numbered += 1
    stage = _stage_in_line(tx, task) if stage is None else stage
    job = JobRow(task.id, stage, task.added, task.numbered, scheduled_for, due_at)
    job.keeps_result = tx.definition(task).options.keep_result
    if task.carried is not None:
        headers = {CARRIED: task.carried, **(headers or {})}
    job.headers = json.dumps(headers) if headers else None
    tx.add_job(task, job)
    return job


def line_up(tx: Transaction, task: TaskRow, job: JobRow) -> None:
    tx.move_job(task, job, Stage.OPEN if task.one_shot else _stage_in_line(tx, task))


def max_open_jobs(definition: Definition) -> int:
    """How many of a task's jobs may be open and not yet started. The others are its backlog."""
    return 64 if definition.options.overlap is Overlap.ALLOW else 4


def _stage_in_line(tx: Transaction, task: TaskRow) -> int:
    unstarted = sum(not job.attempt for job in tx.jobs(task))
    full = task.backlog or unstarted >= max_open_jobs(tx.definition(task))
    return Stage.BACKLOG if full else Stage.OPEN


def let_pass_holds(tx: Transaction, task: TaskRow, job: JobRow) -> None:
    """Let a job that a user has asked for start despite the current holds and group pause."""
    job.past_hold = task.hold_count if task.holds else None
    job.past_pause = tx.pause_of(tx.definition(task).options.group)


def under_way(tx: Transaction, task: TaskRow) -> list[JobRow]:
    """The open jobs that are running, or that nothing keeps from running."""
    pause = tx.pause_of(tx.definition(task).options.group)
    return [
        job
        for job in tx.jobs(task)
        if job.state == State.RUNNING
        or (passes_holds(task, job) and pause in (None, job.past_pause))
    ]


def own_job(tx: Transaction, task: TaskRow) -> JobRow | None:
    """The open job that a one-shot's schedule has made."""
    job = None if task.own is None else tx.job(task, task.added, task.own)
    return job if job is not None and job.stage == Stage.OPEN else None


def is_exhausted(tx: Transaction, task: TaskRow) -> bool:
    """Whether the task will never run again by itself."""
    has_jobs = tx.jobs(task) or task.backlog or task.waiting
    return not (has_jobs or task.next_at is not None or task.open_ended)


def key_of_job(job: JobRow) -> str:
    return key_of(job.task_id, moment(job.scheduled_for), job.added, job.number)


def definition_and_data(tx: Transaction, task: TaskRow, job: JobRow) -> tuple[Definition, Packed]:
    """The definition and the data of the job's next attempt."""
    definition = tx.definition(task)
    data = job.data if job.pinned else tx.definitions.data(definition, task.data)
    if job.definition is not None and tx.definitions.can_run(job.definition):
        return tx.definitions.of(job.definition), data
    return definition, data


def route(tx: Transaction, task: TaskRow, job: JobRow) -> None:
    """Give the job what a claim needs, from its task as that is now."""
    definition, data = definition_and_data(tx, task, job)
    options, needs = definition.options, task.needs
    if job.definition is not None and tx.store.database.durable:
        needs += f" {OPTIONAL}{tx.definitions.of(job.definition).code.name}"
    complete = definition.code.target is not None
    job.ranking = -options.priority
    job.limits = limits_of(definition, data, tx.packing) if complete and options.limit else None
    mode = (
        (not complete) * RouteFlag.INCOMPLETE
        | bool(job.limits) * RouteFlag.LIMITED
        | definition.is_pooled * RouteFlag.POOLED
        | bool(job.ranking) * RouteFlag.RANKED
    )
    job.route, job.queue = encode_route(Route(options.group, needs, mode))


def end(
    tx: Transaction,
    task: TaskRow,
    job: JobRow,
    reason: str | None,
    record: AttemptRow | None = None,
    *,
    failed: bool = False,
    cause: str | None = None,
    mismatched: bool = False,
) -> None:
    """End a job. Without a `reason` it has succeeded. If `failed`, it is kept for `retry_now`.

    `record` is its last entry in the history. `cause` is what followers are told if another task is
    to blame. `mismatched` means that a replay did not match the saved steps, in which case the
    job's children go on and no undo runs.
    """
    failed = (failed or reason == SET_ASIDE) and not job.superseded
    if reason and job.replays:  # The job cannot end until a replay has collected its undos.
        dequeue(job)
        job.stopping, job.due_at, job.awaits = job.stopping or reason, tx.now, None
        # Call its children off now, since one may hold the token for that replay.
        tx.ending_jobs.append((task, job, failed))
        return
    if failed:
        task.given_up = job.number
        each_time_counts = task.followed or tx.definition(task).options.catch_up is CatchUp.ALL
        job.needs_repair |= each_time_counts and not job.extra
    result = record.result if record else None
    if not mismatched and (job.children > job.children_ended or (reason and job.has_undos)):
        wind_up(tx, task, job, reason, failed=failed)
        if reason is None:
            _tell_parent(tx, job, None, result)
    else:
        leave(tx, task, job, reason, failed=failed, result=result, mismatched=mismatched)
    task.ended += 1
    if record is None and (job.keeps_result or job.has_steps):
        record = _record(tx, task, job, ENDED, None)
    if record is not None:
        record.ending = reason or ""
    if task.followed or task.join_id is not None:
        tx.ended_jobs.append((task, job))
    if task.followed and job.added == task.added and not job.superseded and reason != REPLACED:
        cause = reason and (cause or f"{task.id!r} {reason}")
        tx.endings.append(Ending(task.id, job.scheduled_for, cause, result))


def wind_up(
    tx: Transaction, task: TaskRow, job: JobRow, reason: str | None, *, failed: bool = False
) -> None:
    """Move an ended job to the stage `ENDING`.

    The module `children` calls `leave` once the job's children and undos are done.
    """
    tx.move_job(task, job, Stage.ENDING)
    dequeue(job)
    job.ending, job.awaits = reason or "", None
    job.state = State.SKIPPED if failed else State.BLOCKED
    tx.ending_jobs.append((task, job, failed))


def leave(
    tx: Transaction,
    task: TaskRow,
    job: JobRow,
    reason: str | None,
    *,
    failed: bool,
    result: str | None = None,
    mismatched: bool = False,
) -> None:
    """Tell the job's parent, and then delete the job or keep it as failed."""
    _tell_parent(tx, job, reason, result, mismatched=mismatched)
    if failed:
        tx.move_job(task, job, Stage.FAILED)
        dequeue(job)
        job.due_at, job.stopping, job.awaits, job.ending = tx.now, None, None, None
        job.state = State.SKIPPED if reason == SET_ASIDE else job.state
    else:
        tx.remove_job(task, job)


def _tell_parent(
    tx: Transaction,
    job: JobRow,
    reason: str | None,
    result: str | None,
    *,
    mismatched: bool = False,
) -> None:
    if job.parent is not None and job.parent_step is not None:
        which, step = JobId(job.task_id, job.added, job.number), json.loads(job.parent_step)
        tx.ended_children.append(ChildEnding(job.parent, step, which, reason, result, mismatched))


def wake(tx: Transaction, job: JobRow) -> None:
    """Make a job that waits in a durable call due now."""
    if job.awaits and job.state != State.RUNNING:
        job.due_at = min(job.due_at, tx.now)


def dequeue(job: JobRow) -> None:
    """Take the job out of every queue and away from its node, until `settle` places it."""
    job.state = State.BLOCKED
    job.holder = job.claim = job.node = job.started_at = job.progress = job.output = None
    job.wake_at = job.waitlist = job.waits_for = job.waits_for_job = None


def record_dropped(
    tx: Transaction, task: TaskRow, what: JobRow | int, outcome: Dropped, why: str
) -> AttemptRow:
    """Note a job or a time that never started, for `history(dropped=True)`."""
    return _record(tx, task, what, outcome.value, why)


def drop_times(
    tx: Transaction,
    task: TaskRow,
    due: int,
    outcome: Dropped,
    why: str,
    *,
    until: int | None = None,
    cause: str | None = None,
) -> None:
    """Record that a repeating task gets no job for `due`, or for any time from there to `until`."""
    record_dropped(tx, task, due, outcome, why).due_until = until
    if task.followed:
        tx.endings.append(Ending(task.id, due, cause or f"{task.id!r} was {outcome}", None, until))


def _record(
    tx: Transaction, task: TaskRow, what: JobRow | int, outcome: str, why: str | None
) -> AttemptRow:
    due = what if isinstance(what, int) else what.scheduled_for
    added, number = (None, None) if isinstance(what, int) else (what.added, what.number)
    times = due, 0, tx.now, tx.now
    record = AttemptRow(None, task.id, added, number, *times, outcome, tx.node.name, error=why)
    tx.records.append(record)
    return record
