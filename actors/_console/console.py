"""One way in for the dashboard, whether or not its process has a scheduler."""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from actors import _values as values
from actors._api.async_client import AsyncClient, connect_async
from actors._api.queries import checked_id, task_query
from actors._api.scheduler import Scheduler
from actors._console import finding
from actors._console.details import Details, declared_values, details_of
from actors._console.limits import LimitUse, limits_in_use
from actors._console.nodes import NodeState, dead_nodes, noted_problems, state_of
from actors._console.pipeline import Pipeline, pipeline_of
from actors._errors import ActorsError
from actors._model.enums import Status
from actors._model.reports import Event, GroupInfo, NodeInfo, Page, TaskInfo, TreeNode
from actors._model.row import Row
from actors._model.rules.add import first_time
from actors._model.rules.control import InterruptRun
from actors._model.rules.edit import Copy
from actors._schedules import Once, Schedule
from actors._schedules.search import following
from actors._tree.snapshot import snapshot
from actors.stores._contract import TaskQuery

Task = tuple[TaskInfo, Details]

MAX_GROUPS = 1000
MAX_SUSPENDED = 1000
MAX_RESTARTED = 1000


class Console:
    def __init__(self, source: str | AsyncClient | Scheduler) -> None:
        if isinstance(source, str):
            source = connect_async(source)
        if not isinstance(source, AsyncClient | Scheduler):
            raise TypeError(
                "source must be a store's URL, a client from connect_async or a scheduler from "
                f"open_scheduler, not a {type(source).__name__}"
            )
        self.source = source
        self.scheduler = source if isinstance(source, Scheduler) else None
        self.node = self.scheduler.load().node if self.scheduler else None
        self._gateway = source._gateway

    def now(self) -> datetime:
        return self._gateway.now()

    async def fault(self) -> str | None:
        if self.scheduler is not None:
            return await self.scheduler.health()
        try:
            await self.source.nodes()
        except ActorsError as error:
            return str(error)
        return None

    def listen(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        """Have it called with each event of this process's node. Return how to stop that."""
        if self.scheduler is None:
            return lambda: None
        return self.scheduler._node.subscribers.observe(listener)

    # Tasks

    async def task(self, id: str) -> Task:
        return await self.source._read(lambda: self._describe([self._row(id)])[0])

    async def tasks(
        self, limit: int, *, attention: bool = False, overdue: bool = False, **filters: Any
    ) -> Page[Task]:
        """`filters` are those of the public `tasks`."""
        query = task_query(limit=limit, **filters)
        find = finding.needing_attention if attention else finding.matching
        find = finding.overdue if overdue else find

        def rows() -> Iterator[Row]:
            return find(self._gateway, query(now=self.now(), lacking=self.source._lacking()))

        def page() -> Page[Task]:
            found = list(itertools.islice(rows(), limit + 1))
            cursor = found[limit - 1].id if len(found) > limit else None
            return Page(self._describe(found[:limit]), cursor)

        return await self.source._read(page, scans=True)

    async def declared(self, id: str) -> dict[str, Any]:
        packing = self._gateway.packing
        return await self.source._read(lambda: declared_values(self._row(id), packing))

    async def pipeline(self, id: str, since: str | None, until: str | None) -> Pipeline:
        start = None if since is None else values.instant(since, "since")
        end = None if until is None else values.instant(until, "until")
        return await self.source._read(
            lambda: pipeline_of(self._gateway, self._row(id), start, end), scans=True
        )

    def first_times(self, schedule: Schedule, id: str, count: int) -> list[datetime]:
        """When a task would run if it were given this schedule now."""
        now, due = first_time(schedule, id, self.now())
        times: list[datetime] = []
        while due is not None and len(times) < count:
            times.append(due)
            due = None if type(schedule) is Once else following(schedule._anchored(now, id), due)
        return times

    async def interrupt(self, id: str, run: str) -> bool:
        """End that attempt and no later one. Return whether it was still under way."""
        return bool(await self.source._change(InterruptRun(checked_id(id), run)))

    async def copy(
        self, like: str, id: str, schedule: Schedule | None, edits: dict[str, Any]
    ) -> bool:
        """Add a task with another's code. Return `False` if the id is taken."""
        code = (await self.source._read(lambda: self._row(like))).definition.code
        checked = self.source._intake.take_edits(code, schedule, edits)
        change = Copy(like, schedule, *checked, values.name(id, "id"))
        return bool(await self.source._change(change))

    def _row(self, id: str) -> Row:
        return self.source._row(checked_id(id))

    def _describe(self, rows: list[Row]) -> list[Task]:
        infos = self.source._describe(rows, self.now(), self.source._lacking())
        return list(zip(infos, map(details_of, rows), strict=True))

    # Groups, limits and nodes

    async def groups(self) -> list[GroupInfo]:
        """Every group that has a task, whenever that is due."""
        known = {group.name: group for group in await self.source.groups()}
        stored = functools.partial(self._gateway.store._groups, MAX_GROUPS)
        names = {*known, *await self.source._read(stored, scans=True)}
        return [known.get(name, GroupInfo(name, False)) for name in sorted(names)]

    async def suspended_by_group(self) -> Counter[str]:
        query = TaskQuery(now=self.now(), status=Status.SUSPENDED, limit=MAX_SUSPENDED)
        find = functools.partial(self._gateway.store.find, query)
        rows = await self.source._read(lambda: self._gateway.read(find), scans=True)
        return Counter(row.group for row in rows)

    async def limits(self) -> list[LimitUse]:
        return await self.source._read(lambda: limits_in_use(self._gateway), scans=True)

    async def nodes(self, *, dead: bool) -> list[tuple[NodeInfo, NodeState]]:
        nodes = await self.source.nodes()
        # A node on the store in memory checks in only once.
        states = [
            (each, NodeState.ALIVE if each.name == self.node else state_of(each, self.now()))
            for each in nodes
        ]
        gone = await self.source._read(lambda: dead_nodes(self._gateway)) if dead else []
        listed = {(each.name, each.started_at) for each in nodes}
        return states + [
            (each, NodeState.DEAD) for each in gone if (each.name, each.started_at) not in listed
        ]

    async def problems(self) -> list[tuple[str, str]]:
        """What is wrong in the files of live nodes, each with its node's name."""
        if not (noted := await self.source._read(lambda: noted_problems(self._gateway))):
            return []
        nodes = await self.nodes(dead=False)
        live = {(node.name, node.started_at) for node, state in nodes if state != NodeState.DEAD}
        current = (each for each in noted if (each.name, each.started_at) in live)
        return [(each.name, text) for each in current for text in each.texts]

    async def tree(self, limit: int) -> TreeNode | None:
        """With the tasks that have restarts first, and their sum on each group."""
        if (scheduler := self.scheduler) is None:
            return None
        restarted = list(itertools.islice(scheduler._node.directory.restarts, MAX_RESTARTED))
        listing: dict[str, str] = {}
        with contextlib.suppress(ActorsError):  # the actors in memory can still be shown
            if scheduler._node.store_status.fault is None:
                rows = await scheduler._read(lambda: self._gateway.get(restarted))
                listing = {row.id: row.group for row in rows.values() if not row.removed}
                listing |= await scheduler._unfinished()
        tasks = list(listing.items())
        return snapshot(scheduler._node, scheduler._root, tasks, limit, by_restarts=True)
