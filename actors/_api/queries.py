"""Looking at tasks and their runs: what a scheduler and a client of its store both do."""

import contextlib
import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import attrs

from actors import _values as values
from actors._api.reasons import Reasons
from actors._errors import UnknownTask
from actors._gateway.gateway import StoreGateway
from actors._model.enums import Dropped, Outcome, Status
from actors._model.reports import (
    Activity,
    GroupInfo,
    NodeInfo,
    Page,
    Progress,
    RunRecord,
    Stats,
    TaskInfo,
)
from actors._model.routing import Routing
from actors._model.row import Row
from actors._model.rules.overdue import is_overdue
from actors._model.search import folded
from actors._schedules.search import following
from actors._tasks.packing import Packed
from actors._values import FOREVER, Duration, Instant
from actors.stores._contract import HistoryQuery, Lacking, TaskQuery

T = TypeVar("T")

MAX_POINTS = 10_000


class Queries(ABC):
    _gateway: StoreGateway

    @abstractmethod
    async def _read(self, query: Callable[[], T], *, scans: bool = False) -> T:
        """`scans` says that the query may go through all rows."""

    @abstractmethod
    def _lacking(self) -> Lacking:
        """What counts as `missing`. It is called inside `_read`."""

    async def get(self, id: str) -> TaskInfo:
        def query() -> TaskInfo:
            return self._describe([self._row(id)], self._gateway.now(), self._lacking())[0]

        checked_id(id)
        return await self._read(query)

    async def tasks(
        self,
        *,
        group: str | None = None,
        status: Status | str | None = None,
        search: str | None = None,
        failing: bool = False,
        declared: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[TaskInfo]:
        """Tasks in the order of their ids.

        `search` is a part of the id, the import name or the command. `failing` leaves only the
        tasks that have failed since they last succeeded, and `declared` those of an app.
        """
        filters = task_query(group, status, search, failing, declared, limit, cursor)

        def query() -> Page[TaskInfo]:
            gateway, now = self._gateway, self._gateway.now()
            rows = gateway.scan(lambda: self._find(filters(now=now, lacking=self._lacking())))
            more = limit is not None and len(rows) > limit
            rows = rows[:limit]
            return Page(self._describe(rows, now, self._lacking()), rows[-1].id if more else None)

        return await self._read(query, scans=True)

    async def history(
        self,
        id: str | None = None,
        limit: int | None = 100,
        *,
        outcome: Outcome | str | None = None,
        since: Instant | None = None,
        until: Instant | None = None,
        cursor: str | None = None,
        dropped: bool = False,
    ) -> Page[RunRecord]:
        """Attempts that have ended, newest first. A removed task's stay until they are pruned.

        With `dropped`, also the occurrences that were `skipped` or `missed`, and why as `error`.
        """
        kinds = frozenset(Dropped if values.flag(dropped, "dropped") else ())
        if only_dropped := isinstance(outcome, str) and outcome.strip().lower() in list(Dropped):
            kinds, outcome = frozenset([values.choice(Dropped, str(outcome), "outcome")]), None
        wanted = HistoryQuery(
            task_id=None if id is None else checked_id(id),
            outcome=None if outcome is None else values.choice(Outcome, outcome, "outcome"),
            since=None if since is None else values.instant(since, "since"),
            until=None if until is None else values.instant(until, "until"),
            before=None if cursor is None else _run_number(cursor),
            limit=None if limit is None else values.integer(limit, "limit", 1),
            dropped=kinds,
            runs=not only_dropped,
        )

        def query() -> Page[RunRecord]:
            store = self._gateway.store
            runs = (
                Page[RunRecord]() if only_dropped and not store._built_in else store.history(wanted)
            )
            if id is not None and not runs and self._last_run(id) is None:
                self._row(id)
            # A user's own store lacks the filter by `until`.
            return Page(filter(wanted._is_in_span, runs), runs.next)

        return await self._read(query, scans=id is None)

    async def output(self, id: str) -> str | None:
        """The end of what the current or else the last run has printed, or `None` if nothing.

        Commands and tasks with `process=True` have an output. It is at most about `poll` old.
        """
        if under_way := await self._live_outputs(checked_id(id)):
            return [*under_way.values()][-1]
        return next((run.output for run in await self.history(id, 1)), None)

    async def _live_outputs(self, task_id: str) -> dict[tuple[str, int], str | None]:
        """Of the runs under way, oldest first, by their key and attempt."""
        if (row := (await self._read(lambda: self._gateway.get([task_id]))).get(task_id)) is None:
            return {}
        runs = sorted(row.running, key=lambda run: run.started_at or FOREVER)
        return {(row._key(run), run.attempt): run.output for run in runs}

    async def stats(self) -> Stats:
        counted = await self._read(
            lambda: self._gateway.store.count(self._gateway.now(), self._lacking()), scans=True
        )
        return Stats(
            {status: counted.tasks.get(status, 0) for status in Status},
            {outcome: counted.runs.get(outcome, 0) for outcome in Outcome},
        )

    async def upcoming(self, limit: int = 100) -> list[TaskInfo]:
        """The tasks that are due next, soonest first. Those that are due already are `queued`."""

        def query() -> list[TaskInfo]:
            gateway, now = self._gateway, self._gateway.now()
            rows = gateway.scan(lambda: gateway.store.upcoming(now, self._lacking(), limit))
            rows.sort(key=lambda row: (row.available_at, row.rank))
            timed = [row for row in rows if row.available_at < FOREVER and not row.removed]
            return self._describe(timed, now, Lacking())

        values.integer(limit, "limit", 1)
        return await self._read(query, scans=True)

    async def next_times(self, id: str, count: int = 5) -> list[datetime]:
        """The coming times of a task's schedule, whether or not it is paused."""

        def query() -> list[datetime]:
            row, now = self._row(id), self._gateway.now()
            times: list[datetime] = []
            due = row.next_at
            with contextlib.suppress(Exception):  # a schedule that fails has no more times
                if due is not None and due < now and not row.one_shot:
                    due = following(row.timetable, now)
                while due is not None and len(times) < count:
                    times.append(due)
                    due = None if row.one_shot else following(row.timetable, due)
            return times

        checked_id(id)
        values.integer(count, "count", 1, MAX_POINTS)
        return await self._read(query)

    async def activity(self, since: Instant, step: Duration) -> list[Activity]:
        """The runs in the history by outcome, for each `step` from `since` until now."""
        start, span = values.instant(since, "since"), values.duration(step, "step")
        if (slots := (self._gateway.now() - start) // span + 1) > MAX_POINTS:
            raise ValueError(
                f"step must give at most {MAX_POINTS} spans, but {step!r} gives {slots}"
            )
        counts = await self._read(lambda: self._gateway.store.activity(start, span), scans=True)
        return [
            Activity(start + slot * span, {kind: counts.get((slot, kind), 0) for kind in Outcome})
            for slot in range(slots)
        ]

    async def groups(self) -> list[GroupInfo]:
        """The paused groups; on a scheduler, also those that it has a supervisor for."""
        paused = await self._read(self._gateway.store.paused_groups)
        return [GroupInfo(name, True) for name in sorted(paused)]

    async def nodes(self) -> list[NodeInfo]:
        """The processes that run tasks from this store, oldest first."""
        members = await self._read(self._gateway.store.members)
        latest = {each.name: each for each in sorted(members, key=lambda each: each.last_seen)}
        infos = (
            NodeInfo(each.name, each.started_at, each.last_seen, each.expires_at)
            for each in latest.values()
        )
        return sorted(infos, key=lambda info: (info.started_at, info.name))

    def _find(self, query: TaskQuery) -> list[Row]:
        store = self._gateway.store
        if store._built_in or not query._declared:
            return store.find(query)
        rows = store.find(attrs.evolve(query, limit=None))  # a user's own store lacks that filter
        return [row for row in rows if row.definition.app is not None][: query.limit]

    def _row(self, task_id: str) -> Row:
        row = self._gateway.get([task_id]).get(task_id)
        if row is None or row.removed:
            raise UnknownTask(task_id)
        return row

    def _last_run(self, task_id: str) -> RunRecord | None:
        runs = self._gateway.store.history(HistoryQuery(task_id=task_id, limit=1))
        return runs[0] if runs else None

    def _live_nodes(self) -> list[Routing]:
        now, members = self._gateway.now(), self._gateway.store.members()
        return [
            Routing(
                None if each.only_groups is None else {*each.only_groups}, {*each.except_groups}
            )
            for each in members
            if each.expires_at > now
        ]

    def _describe(self, rows: list[Row], now: datetime, lacking: Lacking) -> list[TaskInfo]:
        reasons = Reasons(self._gateway, now, self._live_nodes)
        return [self._info(row, now, lacking, reasons) for row in rows]

    def _info(self, row: Row, now: datetime, lacking: Lacking, reasons: Reasons) -> TaskInfo:
        status = row.status(now, missing=lacking.covers(row) or row.definition.problem is not None)
        next_run = row.extras.parked.since if row.extras.parked else row.available_at
        options = attrs.asdict(row.definition.options, recurse=False)
        options["on_give_up"] = options["on_give_up"] and options["on_give_up"].name
        run = next(iter(row.running), None)
        return TaskInfo(
            id=row.id,
            task=row.definition.code.name,
            status=status,
            waiting_for=reasons.waiting_for(row, status),
            last_success=row._last_success,
            overdue=is_overdue(row, now),
            edited=row.extras.declared.edited if row.extras.declared else (),
            mail=row.extras.mail.count if row.extras.mail else 0,
            schedule=row.schedule,
            next_run=None if next_run == FOREVER else next_run,
            last_run=row.last_run,
            last_outcome=row.last_outcome,
            failures=row.failures,
            node=run.lease.node if run and run.lease else None,
            started_at=run.started_at if run else None,
            progress=Progress(*run.progress) if run and run.progress else None,
            app=row.definition.app,
            data=self._shown(row.data),
            state=copy.deepcopy(self._shown(row.state)),
            **options,
        )

    def _shown(self, packed: Packed) -> dict[str, Any]:
        try:
            return self._gateway.packing.unpack(packed)
        except ValueError:  # its runs report the damage; it must not break the list of tasks
            return {}


def task_query(
    group: str | None = None,
    status: Status | str | None = None,
    search: str | None = None,
    failing: bool = False,
    declared: bool = False,
    limit: int | None = None,
    cursor: str | None = None,
) -> Callable[..., TaskQuery]:
    """The checked filters. It asks for one task more, which shows whether there is a next page."""
    return functools.partial(
        TaskQuery,
        group=None if group is None else values.name(group, "group"),
        status=None if status is None else values.choice(Status, status, "status"),
        search=folded(values.name(search, "search").strip()) if search else None,
        failing=values.flag(failing, "failing"),
        declared=values.flag(declared, "declared"),
        after=None if cursor is None else values.name(cursor, "cursor"),
        limit=None if limit is None else values.integer(limit, "limit", 1) + 1,
    )


def checked_id(task_id: str) -> str:
    if not isinstance(task_id, str):
        raise TypeError(f"a task's id is text, such as add returns, not {task_id!r}")
    return task_id if task_id.isprintable() else values.name(task_id, "id")


def _run_number(cursor: str) -> int:
    if not (isinstance(cursor, str) and cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise ValueError(f"cursor must be the `next` of an earlier page, not {cursor!r}")
    return int(cursor)
