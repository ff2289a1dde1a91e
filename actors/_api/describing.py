"""Building a `TaskInfo` from a task's rows, including why the task has not started."""

import contextlib
import copy
import functools
import json
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any

import attrs

from actors._db.session import Session
from actors._db.tables import (
    DEPENDENCIES,
    UNREPAIRED,
    GroupRow,
    JobRow,
    NodeRow,
    Stage,
    State,
    TaskRow,
)
from actors._engine import nodes
from actors._engine.alerts import OVERRUN, is_overdue
from actors._engine.definitions import Definitions
from actors._engine.firing import timetable_of
from actors._engine.holds import Hold
from actors._engine.jobs import key_of_job
from actors._engine.limits import full_limit
from actors._engine.linking import absence_of
from actors._engine.queries import UNFINISHED
from actors._engine.steering import awaits_retry
from actors._engine.store import Store
from actors._engine.views import TaskView, read_groups, read_views
from actors._model.enums import Outcome, Status
from actors._model.reports import JobInfo, Progress, TaskInfo
from actors._model.times import ALWAYS, NEVER, SECOND, micros, moment, span
from actors._schedules import After
from actors._schedules.search import following
from actors._schedules.triggers import listing, mail_triggers
from actors._schedules.wording import date_and_time, length
from actors._tasks.packing import Packed, Packing

MAX_LOOKED_AT = 100
"""If a task follows more tasks than this, `waiting_for` counts them and does not name them."""

_HOLDS = {
    Hold.RETIRED: "its app to declare it again",
    Hold.SUSPENDED: "resume, since it is suspended",
    Hold.PAUSED: "resume, since it is paused",
    Hold.DISABLED: "resume, since it is disabled",
}


class Describer:
    """Describes tasks for one query, and caches what they have in common."""

    def __init__(
        self,
        store: Store,
        session: Session,
        lacking: Callable[[], Collection[str]],
        live_nodes: Callable[[], Sequence[NodeRow]],
    ) -> None:
        self._store = store
        self._session = session
        self._now = micros(store.now())
        self._lacking = functools.cache(lacking)
        self._live_nodes = functools.cache(live_nodes)

    @functools.cached_property
    def _groups(self) -> dict[str, GroupRow]:
        return read_groups(self._session)

    def pause_of(self, task: TaskView) -> int | None:
        """Return the number of the pause that holds the task's group, if there is one."""
        group = self._groups.get(task.definition.options.group)
        return None if group is None or task.finished else group.pause

    def status(self, task: TaskView) -> Status:
        missing = task.is_damaged or (not task.finished and task.row.needs in self._lacking())
        status = task.status(
            self._now, group_paused=self.pause_of(task) is not None, missing=missing
        )
        return (
            Status.WAITING if status is Status.QUEUED and self._due_at(task) > self._now else status
        )

    def info(self, task: TaskView) -> TaskInfo:
        row, status, due_at = task.row, self.status(task), self._due_at(task)
        options = attrs.asdict(task.definition.options, recurse=False)
        options["on_give_up"] = options["on_give_up"] and options["on_give_up"].name
        options["idle"] = task.definition.options.idle_of(actor=row.actor == row.id)
        run, paused = next(iter(task.running), None), self.pause_of(task) is not None
        next_run = due_at
        if run and not (row.holds or paused):  # A one-shot may have been moved during its run.
            moved = (job.due_at for job in task.jobs if job.number == row.own and not job.attempt)
            next_run = min([due_at, *moved])
        return TaskInfo(
            id=row.id,
            task=task.definition.code.name,
            status=status,
            waiting_for=self._waiting_for(task, status, due_at),
            last_success=_instant(row.last_success),
            overdue=is_overdue(row, task.definition.options, self._now, group_paused=paused),
            edited=tuple((row.edited or "").split()),
            mail=row.mail,
            schedule=task.schedule,
            next_run=None if next_run == NEVER else _instant(next_run),
            last_run=_instant(row.last_run),
            last_outcome=next((each for each in Outcome if each == row.last_outcome), None),
            failures=row.failures,
            node=run.node if run else None,
            started_at=_instant(run.started_at) if run else None,
            progress=None
            if task.finished
            else next(filter(None, map(_progress_of, task.jobs)), None),
            parent=row.parent,
            root=row.root,
            jobs=() if task.finished else tuple(job_info(job, self._now) for job in task.jobs),
            paused=not task.finished and bool(row.holds & (Hold.PAUSED | Hold.DISABLED)),
            group_paused=paused,
            suspended_by=row.suspended_by,
            gave_up=row.given_up is not None and row.last_run is not None,
            failing_since=_instant(row.failing_since),
            error_kind=None if row.error_kind is None else f"{row.error_kind:x}",
            problem=self._problem(task),
            in_pipeline=row.join_id is not None or row.followed,
            actor=row.actor,
            calls=self._count_calls(row.id) if row.actor == row.id else 0,
            declared=declared_values(row, self._store.packing),
            command=task.definition.code.summary if task.definition.code.is_command else None,
            app=task.definition.app,
            data=self._shown(task.data),
            state=copy.deepcopy(self._shown(row.state)),
            **options,
        )

    def _count_calls(self, actor: str) -> int:
        sql = f"SELECT count(*) FROM actors_tasks WHERE actor = ? AND {UNFINISHED}"
        # The actor's own row is counted too.
        return max(int(self._session.fetch(sql, actor)[0][0]) - 1, 0)

    def _problem(self, task: TaskView) -> str | None:
        row, timeout = task.row, task.definition.options.timeout
        began = min((job.started_at or NEVER for job in task.running), default=NEVER)
        if timeout and self._now - began > span(timeout) + OVERRUN * SECOND:
            return f"its run has not ended at its timeout of {length(timeout)}"
        if row.crash and (row.crashed_at or 0) >= (row.last_run or 0) and not task.finished:
            return f"its instance has crashed: {row.crash}"
        if row.error_kind is not None and not row.one_shot:
            source = f"actors_jobs WHERE task_id = ? AND {UNREPAIRED}"
            sql = f"SELECT count(*), min(scheduled_for) FROM {source}"
            [(count, first)] = self._session.fetch(sql, row.id)
            if count:
                more = f", and {count - 1:,} more after it" * (count > 1)
                return f"its job for {date_and_time(moment(first))} has failed{more}"
        return None

    def _shown(self, packed: Packed) -> dict[str, Any]:
        try:
            return self._store.packing.unpack(packed)
        except ValueError:  # Its runs report the damage, which must not break the list of tasks.
            return {}

    def _due_at(self, task: TaskView) -> int:
        """When the task's next run is due, allowing for a pause and the times dropped in one."""
        row, group = task.row, self._groups.get(task.row.task_group)
        if (pause := self.pause_of(task)) is not None:
            return min(
                (job.due_at for job in task.startable if job.past_pause == pause), default=NEVER
            )
        resumed_at = max(row.resumed_at or ALWAYS, (group and group.resumed_at) or ALWAYS)
        if row.next_at is None or task.due_at != row.next_at or row.next_at >= resumed_at:
            return task.due_at
        with contextlib.suppress(Exception):  # A schedule that fails is reported by a node.
            later = following(timetable_of(row, task.schedule), moment(resumed_at - 1))
            return min(
                [NEVER if later is None else micros(later), *(j.due_at for j in task.startable)]
            )
        return task.due_at

    def _waiting_for(self, task: TaskView, status: Status, due_at: int) -> str | None:
        """Return the words that complete "waiting for ...", or `None` if nothing holds it up."""
        row, group = task.row, task.definition.options.group
        awaited = next((job.awaits for job in task.jobs if job.awaits), None)
        if awaited and status is Status.WAITING:
            return awaited
        if row.ending and not task.jobs:
            return "its children and undos to end"
        if row.mail_unread and row.mail_oldest is None and status is not Status.RUNNING:
            return f"a run that reads ctx.inbox: the last one left its {row.mail:,} letters unread"
        if status in (Status.RUNNING, Status.DONE, Status.FAILED):
            return None
        if status is Status.MISSING:
            return f"a node that has its code, {task.definition.code.name}"
        if due_at <= self._now:
            for job in task.startable:
                if job.state == State.BEHIND:
                    why = "has earlier calls" if job.is_behind else "is paused or suspended"
                    return f"its actor {job.actor!r}, which {why}"
                if job.limits and (need := full_limit(self._session, job.limits, self._now)):
                    return str(need)
            if any(nodes.routing_of(node).runs(group) for node in self._live_nodes()):
                return "a free token"
            return f"a live node that runs the group {group!r}"
        if row.holds == Hold.PAUSED and row.paused_until:
            return f"the end of its pause, at {date_and_time(moment(row.paused_until))}"
        if own := next((words for hold, words in _HOLDS.items() if row.holds & hold), None):
            return own
        if self.pause_of(task) is not None:
            until = self._groups[group].paused_until
            ending = f" until {date_and_time(moment(until))}" if until else ""
            return f"the group {group!r}, which is paused{ending}"
        if any(job.attempt for job in task.jobs):
            return "its next attempt"
        if row.join_id is not None and type(task.schedule) is After:
            return self._upstream(row, task.schedule.ids)
        if row.mail_oldest is not None and row.wake_at not in (None, row.next_at):
            return "its mail to go quiet"
        return "mail" if mail_triggers(task.schedule) and row.next_at is None else None

    def _upstream(self, row: TaskRow, ids: Sequence[str]) -> str | None:
        """Name the tasks that a follower is waiting for, and what holds those up."""
        session = self._session
        if row.waiting:
            sql = "SELECT waits_for FROM actors_jobs WHERE task_id = ? AND stage = ?"
            for (task_id,) in session.fetch(
                f"{sql} AND waits_for IS NOT NULL LIMIT 1", row.id, Stage.WAITING
            ):
                return f"{task_id!r}, which is further up its pipeline and has work left"
        if len(ids) > MAX_LOOKED_AT:
            sql = "SELECT count(*) FROM actors_dependencies WHERE join_id = ? AND state NOT IN"
            [(count,)] = session.fetch(f"{sql} ('succeeded', 'failed')", row.join_id)
            return f"{count:,} of the {len(ids):,} tasks that it comes after"
        states = {each.upstream: each.state for each in session.get(DEPENDENCIES, [(row.join_id,)])}
        unmatched = "FROM actors_inputs WHERE join_id = ? AND unmatched = TRUE"
        sql = f"SELECT upstream {unmatched} AND due = (SELECT max(due) {unmatched})"
        ended = {task_id for (task_id,) in session.fetch(sql, row.join_id, row.join_id)}
        awaited = [each for each in ids if each not in ended and states.get(each) != "succeeded"]
        views, notes = read_views(session, awaited, Definitions(self._store.packing, None)), []
        for upstream in filter(None, map(views.get, awaited)):
            if gone := absence_of(upstream.row):
                notes.append(gone)
            elif upstream.row.holds or upstream.finished or self.pause_of(upstream) is not None:
                notes.append(f"{upstream.row.id!r} is {self.status(upstream)}")
        return "; ".join([listing(awaited or list(ids)), *notes[:3]]) if ids else None


def job_info(job: JobRow, now: int) -> JobInfo:
    is_open, has_failed = job.stage == Stage.OPEN, job.stage == Stage.FAILED
    is_lined_up = is_open and job.state not in (State.RUNNING, State.BLOCKED)
    if has_failed or job.state == State.RUNNING:
        status = Status.FAILED if has_failed else Status.RUNNING
    elif is_open and awaits_retry(job) and job.retries:
        status = Status.RETRYING
    else:
        status = Status.QUEUED if is_lined_up and job.due_at <= now else Status.WAITING
    return JobInfo(
        task_id=job.task_id,
        key=key_of_job(job),
        status=status,
        scheduled_for=moment(job.scheduled_for),
        attempt=job.attempt,
        next_run=_instant(job.due_at) if is_lined_up else None,
        node=job.node,
        started_at=_instant(job.started_at),
        stopping=job.stopping is not None,
        progress=_progress_of(job),
        waiting_for=job.awaits,
        can_retry=job.state != State.SKIPPED if has_failed else is_open and awaits_retry(job),
    )


def declared_values(task: TaskRow, packing: Packing) -> dict[str, Any]:
    """Return what the task's declaration says for each option that has been edited."""
    if not task.edited:
        return {}
    options = packing.unpack_definition(task.declared_definition).options
    values = attrs.asdict(options, recurse=False) | {
        "on_give_up": options.on_give_up and options.on_give_up.name,
        "schedule": packing.unpack_schedule(task.declared_schedule),
        "data": packing.unpack(task.declared_data),
    }
    return {name: values.get(name) for name in task.edited.split()}


def _progress_of(job: JobRow) -> Progress | None:
    if job.children > job.children_ended:
        return Progress(job.children_ended, job.children)
    return Progress(*json.loads(job.progress)) if job.progress else None


def _instant(time: int | None) -> datetime | None:
    """Convert a stored time. A damaged one is left out, so that it breaks no list of tasks."""
    return moment(time) if time is not None and ALWAYS <= time <= NEVER else None
