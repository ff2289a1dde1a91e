"""The rules for a time that has come: catching up, overlap and lateness."""

import functools
from collections.abc import Hashable
from typing import NamedTuple

from actors._codec.schedule import Unreadable
from actors._db.tables import JobRow, State, TaskRow
from actors._engine import jobs
from actors._engine.alerts import AlertKind, raise_alert
from actors._engine.routes import RouteFlag, decode_route
from actors._engine.settling import fill_derived_columns, isolate, mail_time
from actors._engine.transaction import Transaction
from actors._model.enums import Dropped, EventKind
from actors._model.times import ALWAYS, SECOND, micros, moment, optional_micros, span
from actors._schedules import After, Once, Schedule
from actors._schedules.built_in import is_built_in
from actors._schedules.search import following, latest
from actors._schedules.wording import date_and_time
from actors._tasks.policies import CatchUp, Overlap

MAX_JOBS = 1000
"""The most unfinished jobs that a schedule may make for one task."""

STALE = 60 * SECOND
"""A time that is noticed later than this counts as having passed while no node was running."""

UNATTENDED = "no node was there to run it in time"
_OVERLAPS = "an earlier job was still under way"
_CAPACITY = {Overlap.SKIP: 1, Overlap.QUEUE: 2, Overlap.ALLOW: MAX_JOBS}


class _DueTimes(NamedTuple):
    """The times of a schedule that have fallen due since it last fired."""

    first: int | None  # The first due time, ignoring those that fell during a hold.
    times: list[int]  # The latest due times, as many as `catch_up` may run.
    next_at: int | None


class ScheduleFailed(Exception):
    """A user's schedule has raised an exception, which is this one's `__cause__`."""


def timetable_of(task: TaskRow, schedule: Schedule) -> Schedule:
    return schedule._anchored(moment(task.anchor), task.id)


def without_spread(task: TaskRow, schedule: Schedule, due: int) -> int:
    if type(schedule)._scheduled_for is Schedule._scheduled_for:
        return due
    return micros(schedule._scheduled_for(moment(due), moment(task.anchor), task.id))


def resumed_at(tx: Transaction, task: TaskRow) -> int:
    """When the task's last hold, or its group's last pause, ended. Earlier times are skipped."""
    group = tx.groups.get(task.task_group)
    return max(task.resumed_at or ALWAYS, (group and group.resumed_at) or ALWAYS)


def complete(tx: Transaction, task: TaskRow) -> bool:
    """Update the row from this node's code. Return whether the node can run the task."""
    definition, schedule = tx.definition(task), tx.schedule(task)
    if type(schedule) is Unreadable and not task.one_shot:
        isolate(tx, task, schedule.reason)
        return False
    if not tx.definitions.can_run(task.definition):
        isolate(tx, task, tx.definitions.problems.get(task.definition, "it has no code"))
        return False
    if task.route is None or decode_route(task.route).mode & RouteFlag.INCOMPLETE:
        task.definition = tx.definitions.pack(definition)
        fill_derived_columns(tx, task, definition, schedule)
    elif task.task_group != definition.options.group:
        fill_derived_columns(tx, task, definition, schedule)
    return True


def fire(tx: Transaction, task: TaskRow, ahead_until: int, asked: list[Hashable]) -> bool:
    """Make the jobs that are due. Return `False` if a user's schedule is still computing.

    The key of each background call whose answer is used is appended to `asked`. An idle task also
    gets its job for a time up to `ahead_until`, so that only the claim is left to do by then.
    """
    drop_late(tx, task)
    idle = not (tx.jobs(task) or task.backlog or task.mail) and is_built_in(tx.schedule(task))
    if task.next_at is not None and task.next_at <= (ahead_until if idle else tx.due_by):
        schedule = _adopt_code_schedule(tx, task)
        if (passed := _ask_schedule(tx, task, schedule, asked)) is None:
            return False
        _advance(tx, task, schedule, passed)
        drop_late(tx, task)
    if (due := mail_time(tx, task)) <= tx.due_by:
        # Mail that fills several inboxes gives each its own time, by which followers match runs.
        jobs.make_job(tx, task, max(due, task.last_run or due), tx.due_by).extra = True
    return True


def _adopt_code_schedule(tx: Transaction, task: TaskRow) -> Schedule:
    """Return the task's schedule.

    If a class or decorator gives it, adopt this node's version from the next time on.
    """
    definition, stored = tx.definition(task), tx.schedule(task)
    if "schedule" in definition.given or not (defaults := definition.code.defaults):
        return stored
    own = defaults.schedule
    # Leave `After` to a declaration, which makes its dependencies and may refuse them.
    if not isinstance(own, Schedule) or isinstance(own, Once | After) or task.next_at is None:
        return stored
    if not tx.packing.same(own, stored):
        task.schedule, task.anchor = tx.packing.pack_schedule(own), task.next_at
        fill_derived_columns(tx, task, definition, own)
    return own


def _ask_schedule(
    tx: Transaction, task: TaskRow, schedule: Schedule, asked: list[Hashable]
) -> _DueTimes | None:
    """Ask the schedule for its due times.

    A user's schedule is asked in the background, and the result is `None` until it has answered.
    """
    assert task.next_at is not None
    policy = tx.definition(task).options.catch_up
    question = (task.next_at, resumed_at(tx, task), max(tx.due_by, task.next_at), policy)
    anchored = functools.partial(schedule._anchored, moment(task.anchor), task.id)
    try:
        if tx.store.code is None or is_built_in(schedule):
            return _due_times(anchored(), *question)
        key = (task.id, task.added, task.anchor, *question[:2])
        call = tx.store.code.background.call(key, lambda: _due_times(anchored(), *question))
        if not call.done():
            return None
        asked.append(key)
        passed: _DueTimes = call.result()
        return passed
    except (Exception, SystemExit) as error:
        raise ScheduleFailed from error


def _due_times(
    timetable: Schedule, due: int, resumed: int, until: int, policy: CatchUp
) -> _DueTimes:
    first, end = moment(due), moment(until)
    if due < resumed:
        if (after_hold := following(timetable, moment(resumed - 1))) is None or after_hold > end:
            return _DueTimes(None, [], optional_micros(after_hold))
        first = after_hold
    times = [first]
    if (upcoming := following(timetable, first)) is not None and upcoming <= end:
        count = MAX_JOBS if policy is CatchUp.ALL else 1
        times = [first, *latest(timetable, first, end, count)][-count:]
        upcoming = following(timetable, times[-1])
    return _DueTimes(micros(first), list(map(micros, times)), optional_micros(upcoming))


def _advance(tx: Transaction, task: TaskRow, schedule: Schedule, passed: _DueTimes) -> None:
    """Move `next_at` on, and make or drop a job for each time that has passed."""
    (first, times, next_at), due = passed, task.next_at
    task.next_at = next_at
    if due is not None and due != first:
        until = resumed_at(tx, task)
        why = f"the task was on hold until {moment(until):%Y-%m-%d %H:%M:%S} UTC"
        held = without_spread(task, schedule, due)
        jobs.drop_times(tx, task, held, Dropped.SKIPPED, why, until=until - 1)
    if first is None:
        return
    unattended = first < tx.node.awake_since or tx.now - first > STALE
    if tx.node.sends_alerts and not unattended:
        _alert_if_hanging(tx, task, first)
    if first >= task.anchor and (unattended or times != [first]):
        _catch_up(tx, task, schedule, first, times, unattended=unattended)
    else:
        _make_job_or_skip(tx, task, schedule, first)


def _alert_if_hanging(tx: Transaction, task: TaskRow, due: int) -> None:
    """Alert if a run is still going when its task's next time comes.

    A run that began recently is not reported, nor is one that has a `timeout`.
    """
    if tx.definition(task).options.timeout is not None:
        return
    half_period = ((task.next_at or due) - due) // 2
    starts = [job.started_at or 0 for job in tx.jobs(task) if job.state == State.RUNNING]
    if starts and min(starts) < due - half_period:
        reason = (
            f"Its run began at {date_and_time(moment(min(starts)))}, and its next time has come. "
            "If runs may take that long, give it a timeout."
        )
        raise_alert(tx, task, AlertKind.HANGS, reason)


def _crowds_out_others(tx: Transaction, task: TaskRow) -> bool:
    """Whether another overlapping run would take too much of this node.

    Such runs must leave one token free for every four that they take. A task with `catch_up="all"`
    is exempt, since it has asked that none of its times be dropped.
    """
    runs = sum(job.holder == tx.node.identity for job in tx.jobs(task))
    crowds = runs >= 4 and 4 * (tx.free_tokens - 1) < runs
    return crowds and tx.definition(task).options.catch_up is not CatchUp.ALL


def has_room(tx: Transaction, task: TaskRow) -> bool:
    """Whether the task's `overlap` allows one more job. A run told to end does not count."""
    if task.one_shot or not tx.jobs(task):
        return True
    ahead = sum(not job.stopping for job in jobs.under_way(tx, task))
    return ahead + (task.backlog if ahead else 0) < _CAPACITY[tx.definition(task).options.overlap]


def skip(tx: Transaction, task: TaskRow, due: int, *, awaited: bool) -> None:
    """Drop a time because of `overlap`. `awaited` means that followers expect a run for it."""
    tx.tell(EventKind.SKIPPED, task, due)
    (jobs.drop_times if awaited else jobs.record_dropped)(tx, task, due, Dropped.SKIPPED, _OVERLAPS)


def _make_job_or_skip(tx: Transaction, task: TaskRow, schedule: Schedule, due: int) -> None:
    if has_room(tx, task) and not _crowds_out_others(tx, task):
        jobs.make_job(tx, task, without_spread(task, schedule, due), due)
    else:
        skip(tx, task, without_spread(task, schedule, due), awaited=True)


def _catch_up(
    tx: Transaction,
    task: TaskRow,
    schedule: Schedule,
    first: int,
    times: list[int],
    *,
    unattended: bool,
) -> None:
    """Apply the task's `catch_up` policy to the times that were noticed late."""
    options, unfinished = tx.definition(task).options, len(tx.jobs(task)) + task.backlog
    if options.catch_up is CatchUp.SKIP and tx.now - times[-1] > STALE:
        times = []
    elif options.catch_up is CatchUp.ALL:
        times = times[max(0, unfinished + len(times) - MAX_JOBS - 1) :]
    if times[:1] != [first]:
        missed, first_kept = (
            without_spread(task, schedule, first),
            times[0] if times else task.next_at,
        )
        until = (
            min(without_spread(task, schedule, first_kept) - 1, tx.due_by)
            if first_kept
            else tx.due_by
        )
        why = f"{UNATTENDED}, nor any other before {moment(until + 1):%Y-%m-%d %H:%M:%S} UTC"
        jobs.drop_times(tx, task, missed, Dropped.MISSED, why, until=until)
        if options.catch_up is not CatchUp.ONCE:
            _report_miss(tx, task, missed, why)
    if (ahead := jobs.under_way(tx, task)) and not (
        unattended and _may_queue_behind(tx, task, ahead[0])
    ):
        for due in times:
            _make_job_or_skip(tx, task, schedule, due)
        return
    if times and unfinished >= _CAPACITY[options.overlap] and options.catch_up is not CatchUp.ALL:
        _displace(
            tx, task, EventKind.MISSED if options.catch_up is CatchUp.SKIP else EventKind.SKIPPED
        )
    for due in times:
        jobs.make_job(tx, task, without_spread(task, schedule, due), due)


def _may_queue_behind(tx: Transaction, task: TaskRow, ahead: JobRow) -> bool:
    """Whether a catch-up job may queue behind `ahead` without counting as an overlap.

    It may if the downtime itself cut off or delayed that job.
    """
    if tx.definition(task).options.catch_up is CatchUp.ALL:
        return True
    if ahead.state == State.RUNNING:
        return ahead.holder != tx.node.identity
    return not ahead.attempt or task.last_outcome in ("cancelled", "lost")


def _displace(tx: Transaction, task: TaskRow, kind: EventKind) -> None:
    """Drop the newest scheduled job that has not started, to make room for a later time."""
    if unstarted := [job for job in tx.jobs(task) if not (job.attempt or job.extra)]:
        why = "a later job took its place"
        record = jobs.record_dropped(tx, task, unstarted[-1], Dropped(kind), why)
        jobs.end(tx, task, unstarted[-1], f"was {kind}", record)
        tx.tell(kind, task, unstarted[-1])


def drop_late(tx: Transaction, task: TaskRow) -> None:
    if (max_late := tx.definition(task).options.max_late) is None:
        return
    for job in jobs.under_way(tx, task):
        if not job.attempt and tx.now - (job.arrives_at or job.due_at) > span(max_late):
            why = f"it could not start within its max_late of {max_late.total_seconds():g} s"
            miss(tx, task, job, why, failed=task.one_shot)


def miss(tx: Transaction, task: TaskRow, job: JobRow, why: str, *, failed: bool) -> None:
    record = jobs.record_dropped(tx, task, job, Dropped.MISSED, why)
    jobs.end(tx, task, job, jobs.MISSED, record, failed=failed)
    _report_miss(tx, task, job, why)


def _report_miss(tx: Transaction, task: TaskRow, what: JobRow | int, why: str) -> None:
    tx.tell(EventKind.MISSED, task, what)
    due = moment(what if isinstance(what, int) else what.scheduled_for)
    raise_alert(tx, task, AlertKind.MISSED, f"It was due at {date_and_time(due)}, but {why}.")
