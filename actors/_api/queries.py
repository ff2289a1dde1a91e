"""Looking at tasks and their runs: what a scheduler and a client both do."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import TypeVar, Unpack

from actors import _values as values
from actors._api.describing import Describer, job_info
from actors._api.filters import Filters, checked_filters
from actors._api.limits import MAX_SAMPLES, limits_in_use
from actors._api.pipelines import pipeline_of
from actors._codec.typed import load_result
from actors._db.session import Session
from actors._db.tables import JOBS, LETTERS, AttemptRow, JobRow, NodeRow, Stage
from actors._engine import failures, history, nodes, step_records
from actors._engine.adding import check_fires, first_time
from actors._engine.definitions import Definitions
from actors._engine.firing import timetable_of
from actors._engine.history import HistoryFilter
from actors._engine.jobs import key_of_job
from actors._engine.queries import TaskFilter, TaskQueries, actor_classes, all_groups
from actors._engine.queues import queued_by_group
from actors._engine.store import Store
from actors._engine.views import TaskView, read_groups, read_views
from actors._errors import UnknownTask
from actors._model.enums import Dropped, NodeState, Outcome, Status
from actors._model.reports import (
    Activity,
    ErrorGroup,
    GroupInfo,
    JobInfo,
    LimitUse,
    NodeInfo,
    Page,
    Pipeline,
    QueueInfo,
    RunRecord,
    Stats,
    StepRecord,
    TaskInfo,
    WaitingLetter,
)
from actors._model.times import ALWAYS, NEVER, micros, moment, optional_moment
from actors._schedules import Once, Schedule
from actors._schedules.search import following
from actors._tasks.keys import JobId, parse_key
from actors._values import TICK, Duration, Instant

T = TypeVar("T")

MAX_POINTS = 10_000
MAX_GROUPS = 1000

MAX_STUCK = 1000
"""How many tasks `stuck` looks at for each of its reasons."""

READ_WAIT = 2
"""Seconds for which a query waits for an import, before it shows the task as `missing`."""

_STUCK = (Status.SUSPENDED, Status.MISSING)


class Queries(ABC):
    """The methods that only read the store."""

    _store: Store

    @abstractmethod
    async def _read(self, query: Callable[[Session], T]) -> T:
        """Run a query in a read transaction."""

    @abstractmethod
    async def _run(self, work: Callable[[], T]) -> T:
        """Call a function that may block, in a thread where it holds up no event loop."""

    @abstractmethod
    def _lacking(self, session: Session) -> Collection[str]:
        """The code, by its `needs`, that cannot be imported. Its tasks show as `missing`."""

    # Tasks, their jobs and their history

    async def get(self, id: str) -> TaskInfo:
        """Describe one task, or raise `UnknownTask`."""
        checked_id(id)
        if infos := await self._read(lambda session: self._describe(session, [id])):
            return infos[0]
        raise UnknownTask(id)

    async def tasks(
        self, *, limit: int | None = None, cursor: str | None = None, **filters: Unpack[Filters]
    ) -> Page[TaskInfo]:
        """The tasks that match all the filters, in the order of their ids.

        If `limit` cuts the list short, pass the page's `next` as `cursor` to get the rest.
        """
        wanted = checked_filters(filters, limit, cursor)

        def query(session: Session) -> Page[TaskInfo]:
            ids, infos = self._scan(session, lambda queries: queries.find(wanted), limit)
            return Page(infos, ids[limit - 1] if limit is not None and len(ids) > limit else None)

        return await self._read(query)

    async def history(
        self,
        id: str | None = None,
        limit: int | None = 100,
        *,
        key: str | None = None,
        outcome: Outcome | str | None = None,
        since: Instant | None = None,
        until: Instant | None = None,
        due_since: Instant | None = None,
        due_until: Instant | None = None,
        cursor: str | None = None,
        dropped: bool = False,
    ) -> Page[RunRecord]:
        """The runs that have ended, newest first: of one task, of one job, or of all tasks.

        `since` and `until` bound the time at which a run ended, and `due_since` and `due_until` the
        time for which it was scheduled. `dropped=True` adds the jobs that were `skipped` or
        `missed`, with the reason as their `error`. A removed task's runs stay until they are
        pruned.
        """
        chosen: Outcome | Dropped | None = None
        if isinstance(outcome, str) and outcome.strip().lower() in list(Dropped):
            chosen = values.choice(Dropped, outcome, "outcome")
        elif outcome is not None:
            chosen = values.choice(Outcome, outcome, "outcome")
        wanted = HistoryFilter(
            task_id=None if id is None else checked_id(id),
            job=job_named(id or str(key).rpartition("@")[0], key),
            outcome=chosen,
            dropped=values.flag(dropped, "dropped") or isinstance(chosen, Dropped),
            since=optional_time(since, "since"),
            until=optional_time(until, "until"),
            due_since=optional_time(due_since, "due_since"),
            due_until=optional_time(due_until, "due_until"),
            before=None if cursor is None else _run_number(cursor),
            limit=None if limit is None else values.integer(limit, "limit", 1),
        )

        def query(session: Session) -> Page[RunRecord]:
            runs = history.page(session, wanted)
            if id is not None and not runs and history.last_run(session, id) is None:
                _existing(self._load_views(session, [id]), id)
            return runs

        return await self._read(query)

    async def steps(self, id: str, key: str | None = None) -> list[StepRecord]:
        """The durable calls of a job in order: by default of the current job, or else the last."""
        which = job_named(id, key)
        checked_id(id)

        def query(session: Session) -> list[StepRecord]:
            views = read_views(session, [id], Definitions(self._store.packing, None))
            if id not in views:
                raise UnknownTask(id)
            return step_records.of_job(
                session, which or step_records.latest_job(session, views[id])
            )

        return await self._read(query)

    async def output(self, id: str, key: str | None = None) -> str | None:
        """What the task's current or else its last run has printed. A `key` names the job.

        Only commands and tasks with `process` have an output. That of a run under way is at most
        about `poll` old.
        """
        which, live = job_named(id, key), await self._live_outputs(checked_id(id))
        if texts := [text for (k, _), text in live.items() if which in (None, parse_key(id, k))]:
            return texts[-1]
        return next((run.output for run in await self.history(id, 1, key=key)), None)

    async def _live_outputs(self, task_id: str) -> dict[tuple[str, int], str | None]:
        """The output so far of the runs under way, oldest first, by their key and attempt."""
        task = (await self._views([task_id])).get(task_id)
        runs = sorted(task.running if task else (), key=lambda job: job.started_at or 0)
        return {(key_of_job(job), job.attempt): job.output for job in runs}

    async def jobs(
        self, id: str, limit: int = 100, *, key: str | None = None, cursor: str | None = None
    ) -> Page[JobInfo]:
        """A task's jobs that have yet to end, oldest first, and then those that were given up."""
        offset, which = 0 if cursor is None else _run_number(cursor), job_named(id, key)
        end = offset + values.integer(limit, "limit", 1)
        await self._view(checked_id(id))

        def query(session: Session) -> list[JobRow]:
            if which is not None:
                return session.get(JOBS, [(id, n, *which[1:]) for n in range(Stage.ENDING + 1)])
            order = "task_id, stage, added, number"
            return session.select(JOBS, "task_id = ?", id, order=order, limit=end + 1)

        rows, now = await self._read(query), micros(self._store.now())
        following = str(end) if len(rows) > end else None
        return Page((job_info(job, now) for job in rows[offset:end]), following)

    async def mail(self, id: str, limit: int = 100) -> list[WaitingLetter]:
        """The letters that wait in a task's stored mailbox, oldest first."""
        values.integer(limit, "limit", 1)
        await self._view(checked_id(id))
        letters = await self._read(
            lambda session: session.select(LETTERS, "task_id = ?", id, order="number", limit=limit)
        )
        return [
            WaitingLetter(
                *(each.number, load_result(each.body), each.topic or None),
                optional_moment(each.posted_at or None),
            )
            for each in letters
        ]

    async def stats(self, **filters: Unpack[Filters]) -> Stats:
        """Count the matching tasks by status, and their runs by outcome.

        For example, `stats(root=id)` is the progress of a task's whole family.
        """
        wanted = checked_filters(filters)

        def query(session: Session) -> Stats:
            queries = self._queries(session)
            return Stats(queries.count(wanted), queries.count_runs(wanted))

        return await self._read(query)

    async def upcoming(self, limit: int = 100) -> list[TaskInfo]:
        """The tasks that are due next, soonest first, without those that are due already."""

        def query(session: Session) -> list[TaskInfo]:
            _, infos = self._scan(session, lambda queries: queries.upcoming(limit), None)
            now = self._store.now()
            timed = {each.id: each for each in infos if each.next_run and each.next_run > now}
            return sorted(timed.values(), key=lambda each: (each.next_run, -each.priority))[:limit]

        values.integer(limit, "limit", 1)
        return await self._read(query)

    async def next_times(self, id: str, count: int = 5) -> list[datetime]:
        """The coming times of a task's schedule, whether or not it is paused."""
        values.integer(count, "count", 1, MAX_POINTS)
        task = await self._view(checked_id(id))
        return await self._run(lambda: _coming_times(task, self._store.now(), count))

    async def preview(self, schedule: Schedule, count: int = 5, id: str = "it") -> list[datetime]:
        """When the task with this id would run, if it were given the schedule now."""
        values.integer(count, "count", 1, MAX_POINTS)
        return await self._run(lambda: _first_times(schedule, id, self._store.now(), count))

    # The whole store

    async def activity(self, since: Instant, step: Duration) -> list[Activity]:
        """Count the runs in the history by outcome, for each `step` from `since` until now."""
        start, span = values.instant(since, "since"), values.duration(step, "step")
        if (slots := (self._store.now() - start) // span + 1) > MAX_POINTS:
            raise ValueError(
                f"step must give at most {MAX_POINTS} spans, but {step!r} gives {slots}"
            )
        counts = await self._read(
            lambda session: history.activity(session, micros(start), span // TICK)
        )
        return [
            Activity(start + slot * span, {kind: counts.get((slot, kind), 0) for kind in Outcome})
            for slot in range(slots)
        ]

    async def groups(self) -> list[GroupInfo]:
        """The paused groups. A scheduler also lists the groups that it has a supervisor for."""
        groups = await self._read(read_groups)
        return [GroupInfo(name, True) for name in sorted(groups) if groups[name].pause is not None]

    async def nodes(self) -> list[NodeInfo]:
        """The processes that run tasks from this store, and those that died within a day."""
        rows, now = await self._read(nodes.all_nodes), micros(self._store.now())
        rows = [self._with_live_values(row) for row in rows]
        # A node whose lease has lapsed comes back under a new identity.
        latest = {
            (row.name, row.started_at): row for row in sorted(rows, key=lambda row: row.last_seen)
        }
        infos = (
            NodeInfo(
                row.name,
                moment(row.started_at),
                moment(row.last_seen),
                moment(row.expires_at),
                NodeState.ALIVE if self._is_own(row) else nodes.state_of(row, now),
                tuple(nodes.texts_in(row.problems)),
                row.pool_size,
                row.pool_in_use,
            )
            for row in latest.values()
            if self._is_own(row) or ALWAYS < now - nodes.DEAD_SHOWN_FOR < row.expires_at < NEVER
        )
        return sorted(infos, key=lambda info: (info.started_at, info.name))

    async def errors(self, since: Instant | None = None, limit: int = 100) -> list[ErrorGroup]:
        """Group the failures that are not yet repaired by code and error, largest group first."""
        start, now = optional_time(since, "since") or ALWAYS, micros(self._store.now())
        values.integer(limit, "limit", 1)
        return await self._read(lambda session: failures.error_groups(session, start, now, limit))

    async def stuck(self) -> list[TaskInfo]:
        """The tasks that are suspended, missing or overdue, or that have a `problem`, by id."""

        def query(session: Session) -> list[TaskInfo]:
            queries, some = self._queries(session), TaskFilter(limit=MAX_STUCK)
            kinds = [some._replace(status=each) for each in (*_STUCK, Status.RUNNING)]
            ids = {
                id for each in [*kinds, some._replace(watched=True)] for id in queries.find(each)
            }
            ids.update(failures.crashed_lately(session, MAX_STUCK))
            infos = self._describe(session, sorted(ids))
            return [each for each in infos if each.status in _STUCK or each.overdue or each.problem]

        return await self._read(query)

    async def actor_classes(self) -> list[str]:
        """The names of the classes that have addressed actors. An actor's id begins with one."""
        return await self._read(actor_classes)

    async def queues(self) -> list[QueueInfo]:
        """For each group that has tasks: how many jobs could start, and the age of the oldest."""

        def query(session: Session) -> list[QueueInfo]:
            now, groups = micros(self._store.now()), read_groups(session)
            queued, infos = queued_by_group(session, now), []
            for name in sorted({*queued, *all_groups(session, MAX_GROUPS)}):
                count, since = queued.get(name, (0, now))
                since = max(since, (name in groups and groups[name].resumed_at) or ALWAYS)
                infos.append(QueueInfo(name, count, max(now - since, 0) * TICK))
            return infos

        return await self._read(query)

    async def limits(self) -> list[LimitUse]:
        """How much of each limit is in use."""

        def query(session: Session) -> list[LimitUse]:
            queries, some = self._queries(session), TaskFilter(limit=MAX_SAMPLES)
            kinds = [some, some._replace(declared=True), some._replace(status=Status.RUNNING)]
            tasks = self._load_views(session, {id for each in kinds for id in queries.find(each)})
            known = [limit for task in tasks.values() for limit in task.definition.options.limit]
            return limits_in_use(session, known, self._store.now().timestamp())

        return await self._read(query)

    async def pipeline(
        self, id: str, since: Instant | None = None, until: Instant | None = None
    ) -> Pipeline:
        """The tasks that `After` connects with this one, with their jobs for one due time.

        That time is the last for which the pipeline has run, between `since` and `until` if given.
        """
        span = optional_time(since, "since") or ALWAYS, optional_time(until, "until") or NEVER
        first = await self._view(checked_id(id))

        def query(session: Session) -> Pipeline:
            load = functools.partial(self._load_views, session)
            return pipeline_of(session, first, load, self._describer(session), span)

        return await self._read(query)

    # What a scheduler overrides, since its node knows more than the store

    def _with_live_values(self, node: NodeRow) -> NodeRow:
        """Update this process's own row with what has changed since it last checked in."""
        return node

    def _is_own(self, node: NodeRow) -> bool:
        """Whether the row is this process's, which is alive even if it seldom checks in."""
        return False

    async def _flush(self) -> None:  # noqa: B027
        """Wait until what this process has done is written, and its events are published."""

    def _if_kept(self, run: AttemptRow | None) -> AttemptRow | None:
        """Return a run that a handle has heard of, unless it is too old for the history."""
        return run

    def _live_nodes(self, session: Session) -> list[NodeRow]:
        now = micros(self._store.now())
        return [row for row in nodes.all_nodes(session) if row.expires_at > now]

    # Shared by the queries

    def _queries(self, session: Session) -> TaskQueries:
        return TaskQueries(session, micros(self._store.now()), self._lacking(session))

    def _scan(
        self, session: Session, find: Callable[[TaskQueries], list[str]], limit: int | None
    ) -> tuple[list[str], list[TaskInfo]]:
        """Return the ids that `find` gives, and describe the first `limit` of those tasks.

        Describing a task may show that its code is missing, and then the search is repeated.
        """
        while True:
            lacking, ids = set(self._store.lacking), find(self._queries(session))
            infos = self._describe(session, ids[:limit])
            if set(self._store.lacking) <= lacking:
                return ids, infos

    async def _view(self, task_id: str) -> TaskView:
        return _existing(await self._views([task_id]), task_id)

    async def _views(self, ids: Collection[str]) -> dict[str, TaskView]:
        return await self._read(lambda session: self._load_views(session, ids))

    def _load_views(self, session: Session, ids: Collection[str]) -> dict[str, TaskView]:
        """Read tasks with their open jobs. On a node, this imports their code."""
        store = self._store
        views = read_views(session, ids, Definitions(store.packing, store.code))
        lacking = {
            needs for needs in {view.row.needs for view in views.values()} if not store.has(needs)
        }
        if lacking and store.code is not None:
            store.code.background.wait(READ_WAIT)
            for needs in lacking:
                store.has(needs)
        return views

    def _describe(self, session: Session, ids: Sequence[str]) -> list[TaskInfo]:
        views, describer = self._load_views(session, ids), self._describer(session)
        return [
            describer.info(views[each]) for each in ids if each in views and not views[each].removed
        ]

    def _describer(self, session: Session) -> Describer:
        lacking = functools.partial(self._lacking, session)
        live_nodes = functools.partial(self._live_nodes, session)
        return Describer(self._store, session, lacking, live_nodes)


def _existing(views: Mapping[str, TaskView], task_id: str) -> TaskView:
    if (task := views.get(task_id)) is None or task.removed:
        raise UnknownTask(task_id)
    return task


def _coming_times(task: TaskView, now: datetime, count: int) -> list[datetime]:
    row, times = task.row, list[datetime]()
    if row.one_shot:
        return [
            moment(job.due_at) for job in task.jobs if job.number == row.own and not job.attempt
        ]
    with contextlib.suppress(Exception):  # A schedule that fails has no more times.
        timetable, due = timetable_of(row, task.schedule), optional_moment(row.next_at)
        if due is not None and due < now:
            due = following(timetable, now)
        while due is not None and len(times) < count:
            times.append(due)
            due = following(timetable, due)
    return times


def _first_times(schedule: Schedule, id: str, now: datetime, count: int) -> list[datetime]:
    check_fires(schedule, id, (now, due := first_time(schedule, id, now)))
    times: list[datetime] = []
    while due is not None and len(times) < count:
        times.append(due)
        due = None if type(schedule) is Once else following(schedule._anchored(now, id), due)
    return times


def optional_time(time: Instant | None, name: str) -> int | None:
    return None if time is None else micros(values.instant(time, name))


def job_named(task_id: str, key: str | None) -> JobId | None:
    return None if key is None else parse_key(checked_id(task_id), key)


def checked_id(task_id: str) -> str:
    if not isinstance(task_id, str):
        raise TypeError(f"a task's id is text, such as add returns, not {task_id!r}")
    return task_id if task_id.isprintable() else values.name(task_id, "id")


def _run_number(cursor: str) -> int:
    if not (isinstance(cursor, str) and cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise ValueError(f"cursor must be the `next` of an earlier page, not {cursor!r}")
    return int(cursor)
