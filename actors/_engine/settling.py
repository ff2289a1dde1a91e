"""Deriving where a task's jobs wait, and when the task is next due, after any change.

Rules only say what has happened. `settle` then puts each job in the index where nodes will find
it, or in none, so no rule can forget to wake the job that is next.
"""

import unicodedata

from actors._codec.schedule import Unreadable
from actors._db.tables import UNREPAIRED, JobRow, Stage, State, TaskRow
from actors._engine import jobs
from actors._engine.holds import Hold, passes_holds
from actors._engine.routes import (
    ISOLATED,
    Route,
    RouteFlag,
    decode_route,
    digest,
    encode_route,
    needs_of,
)
from actors._engine.transaction import Transaction
from actors._model.times import NEVER, SECOND, micros, moment, span
from actors._schedules import After, Once, OnDemand, Schedule
from actors._schedules.triggers import mail_triggers
from actors._tasks.definition import Definition
from actors._tasks.options import Options
from actors._tasks.policies import CatchUp, Overlap

REMOVED = "removed"
FINISHED = ("done", "failed")

LOSSES_BEFORE_APART = 2
"""The first loss is taken for an ordinary crash, after which all runs start again together."""

MAX_COMMAND_LENGTH = 2000

_PLAIN_I = str.maketrans({"\N{LATIN SMALL LETTER DOTLESS I}": "i", "\N{COMBINING DOT ABOVE}": ""})

DAY = 24 * 3600 * SECOND
FIRST_REMINDER = DAY + DAY // 24
"""A little over a day, so that the next run of a daily task has had its chance."""


def fill_derived_columns(
    tx: Transaction, task: TaskRow, definition: Definition, schedule: Schedule
) -> None:
    """Fill the columns that follow from a definition and a schedule."""
    code = definition.code
    task.code, task.task_group, task.app = code.name, definition.options.group, definition.app
    if (kind := type(schedule)) is not After:  # Linking finds out whether that is a one-shot.
        task.one_shot = kind is Once
        task.open_ended = kind is not Once and (
            isinstance(schedule, OnDemand) or bool(mail_triggers(schedule))
        )
    task.open_ended |= task.actor == task.id
    task.needs = needs_of(definition, schedule) if tx.store.database.durable else ""
    task.search = f"{folded(task.id)}\n{folded(code.name)}"
    if code.is_command:
        line = str(code.target)[:MAX_COMMAND_LENGTH]
        task.search += f"\n{folded(line.encode(errors='backslashreplace').decode())}"
    task.route = None


def folded(text: str) -> str:
    """Normalise text for searching, so that case, spacing and Unicode composition are ignored."""
    if not text.isascii():  # Turkish has an i with a dot and one without, in both cases.
        text = unicodedata.normalize("NFKC", text.casefold()).translate(_PLAIN_I)
    return " ".join(text.lower().split())


def isolate(tx: Transaction, task: TaskRow, why: str) -> None:
    """Give a task that this node cannot run a queue of its own, which the node then leaves out."""
    stored = f"{task.definition} {task.schedule}" if tx.store.database.durable else task.code
    task.needs = f"{task.needs.partition(f' {ISOLATED}')[0]} {ISOLATED}{digest(stored):x}"
    task.route = None
    for job in tx.jobs(task):
        if job.state != State.RUNNING:
            job.route, job.queue = encode_route(decode_route(job.route)._replace(needs=task.needs))
    tx.store.note_lacking(task.needs, f"the task {task.id!r} cannot run on this node: {why}")


def settle(tx: Transaction, task: TaskRow) -> None:
    """Place the task's open jobs, and derive its wake time, phase, deadline and kind of error."""
    definition = tx.definition(task)
    if task.backlog:
        _refill_from_backlog(tx, task, definition)
    due = NEVER
    if open_jobs := tx.jobs(task):
        startable = _startable(tx, task, open_jobs, definition.options)
        for job in open_jobs:
            if job.state != State.RUNNING:
                _place_job(tx, task, job, definition, startable)
        due = min([job.due_at for job in startable], default=NEVER)
    _set_wake_time(tx, task, definition)
    _set_phase(tx, task, definition, due if task.wake_at is None else min(due, task.wake_at))
    if definition.options.overdue_after or task.check_at or task.alerted or _next_check(task):
        _set_deadline(tx, task, definition.options)
    if task.error is not None:
        _set_error_kind(tx, task)
    for job in open_jobs:
        job.plain = len(open_jobs) == 1 and _is_plain(task, job, definition)


def _refill_from_backlog(tx: Transaction, task: TaskRow, definition: Definition) -> None:
    """Open jobs from the backlog once fewer than half a window of open jobs are left to start."""
    window = jobs.max_open_jobs(definition)
    if sum(not job.attempt for job in jobs.under_way(tx, task)) >= window // 2:
        return
    pause = tx.pause_of(definition.options.group)
    conditions = {"past_hold": task.hold_count if task.holds else None, "past_pause": pause}
    asked = " AND ".join(f"{name} = {n}" for name, n in conditions.items() if n is not None)
    found = tx.find_jobs(task, Stage.BACKLOG, asked or "TRUE", limit=window)
    # Keep one job open, since resuming a group settles no task.
    if not found and not tx.jobs(task):
        found = tx.find_jobs(task, Stage.BACKLOG, limit=1)
    for job in found:
        tx.move_job(task, job, Stage.OPEN)


def _startable(
    tx: Transaction, task: TaskRow, open_jobs: list[JobRow], options: Options
) -> list[JobRow]:
    """Return the jobs that may start as soon as their time, a token and their limits allow."""
    idle = [job for job in open_jobs if job.state != State.RUNNING]
    if options.overlap is not Overlap.ALLOW and len(idle) < len(open_jobs):
        return []
    if task.holds:
        idle = [job for job in idle if passes_holds(task, job)]
    if len(idle) < 2 or options.overlap is Overlap.ALLOW:
        return idle
    if (pause := tx.pause_of(options.group)) is not None:
        idle = [job for job in idle if job.past_pause == pause] or idle
    # A rescheduled one-shot's old and new jobs block no others, since either may be far off.
    independent = [
        job for job in idle if job.superseded or (job.number == task.own and not job.attempt)
    ]
    return independent + [job for job in idle if not any(job is each for each in independent)][:1]


def _place_job(
    tx: Transaction, task: TaskRow, job: JobRow, definition: Definition, startable: list[JobRow]
) -> None:
    """Give a job that is not running its route and state, which decide where nodes find it."""
    if not job.route:
        jobs.route(tx, task, job)
    if job.due_at == NEVER or not any(job is each for each in startable):
        jobs.dequeue(job)
        return
    options, (group, needs, mode, _) = definition.options, decode_route(job.route)
    still_expires = mode & RouteFlag.EXPIRES and job.state == State.SCHEDULED
    mode &= ~(RouteFlag.CHECKED | RouteFlag.APART | RouteFlag.EXPIRES)
    if (
        len(startable) > 1
        or options.overlap is Overlap.ALLOW
        or (options.max_late or definition.code.is_command)
        or (task.mail or job.inbox or task.join_id is not None or job.pinned or job.has_steps)
        or job.held
    ):
        mode |= RouteFlag.CHECKED
    if task.losses >= LOSSES_BEFORE_APART:
        mode |= RouteFlag.APART
    if (
        options.catch_up is CatchUp.SKIP
        and job.number == task.own
        and not (job.attempt or job.actor)
    ):
        is_new = job.state == State.BLOCKED and job.due_at == tx.now
        mode |= RouteFlag.EXPIRES if still_expires or is_new or job.due_at > tx.now else 0
    job.route, job.queue = encode_route(Route(group, needs, mode, job.past_pause))
    if job.state == State.PARKED and job.waitlist == waitlist_of(job) and job.due_at <= tx.now:
        return
    job.waitlist = None
    if job.actor_queue is None:
        enqueue(tx, job)
    elif job.actor in tx.unlocked_actors:
        job.state, job.wake_at = State.SCHEDULED, job.due_at
        tx.wake_at = min(tx.wake_at, job.due_at)
    else:  # `addressed` decides which of an actor's jobs may start.
        job.state, job.wake_at = State.BEHIND, None


def enqueue(tx: Transaction, job: JobRow) -> None:
    """Make the job `ready`, or `scheduled` if a node has to move it on when it falls due."""
    mode = decode_route(job.route).mode
    if mode & (RouteFlag.LIMITED | RouteFlag.EXPIRES) or (
        mode & RouteFlag.STAGED and job.due_at > tx.now
    ):
        job.state, job.wake_at = State.SCHEDULED, job.due_at
    else:
        job.state, job.wake_at = State.READY, None
    if job.state == State.READY and job.due_at <= tx.now:
        tx.has_ready = True
    else:
        tx.wake_at = min(tx.wake_at, job.due_at)


def waitlist_of(job: JobRow) -> int:
    return digest(f"{job.queue} {job.ranking} {job.limits}")


def _set_wake_time(tx: Transaction, task: TaskRow, definition: Definition) -> None:
    wake_at = NEVER if task.next_at is None else task.next_at
    if task.mail_oldest is not None:
        wake_at = min(wake_at, mail_time(tx, task))
    if task.holds or wake_at == NEVER:
        task.wake_at = task.queue = None
        return
    if task.route is None:
        mode = RouteFlag.INCOMPLETE if definition.code.target is None else 0
        task.route = encode_route(Route(task.task_group, task.needs, mode))[0]
    task.wake_at, task.queue = wake_at, encode_route(decode_route(task.route))[1]
    tx.wake_at = min(tx.wake_at, wake_at)


def mail_time(tx: Transaction, task: TaskRow) -> int:
    """Return when the waiting mail should make a job, or `NEVER`."""
    if task.mail_oldest is None or task.mail_newest is None or tx.jobs(task) or task.one_shot:
        return NEVER
    if type(schedule := tx.schedule(task)) is Unreadable:
        return task.mail_newest  # Wake now, so that a node that can read the schedule decides.
    oldest, newest = moment(task.mail_oldest), moment(task.mail_newest)
    times = (micros(each._fires_at(oldest, newest)) for each in mail_triggers(schedule))
    return min(times, default=NEVER)


def _set_phase(tx: Transaction, task: TaskRow, definition: Definition, due: int) -> None:
    ended_at = task.phase_at if task.phase in (*FINISHED, REMOVED) else None
    if task.holds & Hold.REMOVED:
        needed = tx.jobs(task) or task.repeating_followers or task.ending
        task.phase_at = None if needed else (task.phase == REMOVED and ended_at) or tx.now
        task.phase = REMOVED
    elif task.holds & Hold.RETIRED:
        task.phase, task.phase_at = "retired", None
    elif jobs.is_exhausted(tx, task):
        has_inbox = task.mail > task.topical_mail
        needed = definition.must_be_kept or task.repeating_followers or task.ending or has_inbox
        task.phase = "done" if task.given_up is None else "failed"
        task.phase_at = None if needed else ended_at or tx.now
        task.holds &= ~Hold.SUSPENDED  # Clear it now, since resuming a group skips finished tasks.
    else:
        task.phase_at = None if due == NEVER else due
        if task.holds:
            task.phase = "suspended" if task.holds & Hold.SUSPENDED else "paused"
        elif task.last_outcome == "failed" and any(
            j.retries and not j.awaits for j in tx.jobs(task)
        ):
            task.phase = "retrying"
        else:
            task.phase = "waiting"


def _set_error_kind(tx: Transaction, task: TaskRow) -> None:
    """Set the key by which errors are grouped, or clear the error.

    An error is kept until the task succeeds and has no failed job left to repair.
    """
    is_over = task.one_shot or task.holds & Hold.REMOVED
    if not task.failures and (is_over or not tx.find_jobs(task, Stage.FAILED, UNREPAIRED, limit=1)):
        task.error = task.error_class = task.failed_at = None
    is_listed = task.error_class is not None and not task.holds & Hold.RETIRED
    task.error_kind = digest(f"{task.code} {task.error_class}") if is_listed else None


def _set_deadline(tx: Transaction, task: TaskRow, options: Options) -> None:
    """Set `check_at`, when a node next checks the task.

    A success does not move it: the check itself does, when that time comes.
    """
    if task.phase in (*FINISHED, REMOVED):
        task.check_at = task.remind_at = None
    else:
        if task.check_at is None and options.overdue_after:
            task.watched_since = task.watched_since or min(task.anchor, tx.now)
            task.check_at = deadline(task, options) + 1
        if task.alerted:
            task.remind_at = task.remind_at or tx.now + FIRST_REMINDER
    task.check_at = min(filter(None, (task.check_at, _next_check(task))), default=None)
    tx.wake_at = min(tx.wake_at, task.check_at or NEVER)


def _next_check(task: TaskRow) -> int | None:
    if not (task.remind_at or task.paused_until or task.calls_off_at):
        return None
    return min(filter(None, (task.remind_at, task.paused_until, task.calls_off_at)))


def deadline(task: TaskRow, options: Options) -> int:
    """Return the time after which the task is overdue."""
    if options.overdue_after is None:
        return NEVER
    return (task.last_success or task.watched_since or task.anchor) + span(options.overdue_after)


def _is_plain(task: TaskRow, job: JobRow, definition: Definition) -> bool:
    """Whether a success would only leave the task done, or waiting for its `wake_at`.

    `Session.exchange` can record such a success in SQL, without the rules.
    """
    ends = job.number == task.own and not (task.ended or task.check_at or definition.must_be_kept)
    return (ends or task.wake_at is not None) and not (
        (task.backlog or task.waiting or task.holds or task.given_up)
        or (task.followed or task.join_id or task.mail)
        or (task.failing_since or task.failures or task.losses or task.alerted)
        or (job.stopping or job.added != task.added)
        or (task.actor == task.id or job.parent or job.children > job.children_ended)
    )
