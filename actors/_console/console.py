"""One way in for the dashboard, whether or not its process has a scheduler."""

import itertools
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any, cast

from actors import _values as values
from actors._api.async_client import AsyncClient, connect_async
from actors._api.filters import Filters, checked_filters
from actors._api.queries import MAX_GROUPS, checked_id
from actors._api.scheduler import Scheduler
from actors._console.details import Details, declared_values, details_of
from actors._console.readers import (
    declared_without_commands,
    problem_without_commands,
    without_commands,
)
from actors._db.session import Session
from actors._engine.adding import check_fires, first_time
from actors._engine.editing import Copy
from actors._engine.nodes import texts_in
from actors._engine.queries import TaskFilter, all_groups
from actors._engine.steering import InterruptRun
from actors._errors import ActorsError, UnknownTask
from actors._model.enums import Status
from actors._model.reports import Event, GroupInfo, Load, Page, TaskInfo, TreeNode
from actors._node.snapshot import snapshot
from actors._schedules import Once, Schedule
from actors._schedules.search import following

Task = tuple[TaskInfo, Details]

MAX_SUSPENDED = 1000
MAX_RESTARTED = 1000

MAX_WATCHED = 2000
"""How many tasks with `overdue_after` are looked at."""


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
        self.node = self.scheduler._node.settings.node if self.scheduler else None
        self._store = source._store

    def now(self) -> datetime:
        return self._store.now()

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

    async def task(self, id: str, *, for_reader: bool = False) -> Task:
        ids = [checked_id(id)]
        if found := await self.source._read(
            lambda session: self._describe(session, ids, for_reader)
        ):
            return found[0]
        raise UnknownTask(id)

    async def tasks(
        self,
        limit: int,
        *,
        cursor: str | None = None,
        attention: bool = False,
        overdue: bool = False,
        for_reader: bool = False,
        **filters: Any,
    ) -> Page[Task]:
        """`filters` are those of the public `tasks`."""
        wanted = checked_filters(cast(Filters, filters), limit, cursor)._replace(
            in_commands=not for_reader
        )
        find = (
            self._overdue if overdue else self._needing_attention if attention else self._matching
        )

        def page(session: Session) -> Page[Task]:
            ids = sorted(set(find(session, wanted)))
            cursor = ids[limit - 1] if len(ids) > limit else None
            return Page(self._describe(session, ids[:limit], for_reader), cursor)

        return await self.source._read(page)

    def _matching(self, session: Session, wanted: TaskFilter) -> list[str]:
        """A task that is paused while it runs counts as both."""
        queries = self.source._queries(session)
        if wanted.status is not Status.PAUSED:
            return queries.find(wanted)
        running = queries.find(wanted._replace(status=Status.RUNNING, limit=None))
        paused = [info.id for info, details in self._describe(session, running) if details.paused]
        return queries.find(wanted) + paused

    def _overdue(self, session: Session, wanted: TaskFilter) -> list[str]:
        watched = self.source._queries(session).find(
            wanted._replace(watched=True, limit=MAX_WATCHED)
        )
        return [info.id for info in self.source._describe(session, watched) if info.overdue]

    def _needing_attention(self, session: Session, wanted: TaskFilter) -> list[str]:
        ids = self._matching(session, wanted._replace(failing=True, retired=False))
        for status in (Status.SUSPENDED, Status.MISSING):
            if wanted.status in (None, status):
                ids += self._matching(session, wanted._replace(status=status))
        return ids + self._overdue(session, wanted)

    async def declared(self, id: str, *, for_reader: bool) -> dict[str, Any]:
        task = await self.source._view(checked_id(id))
        values = declared_values(task.row, self._store.packing)
        return declared_without_commands(values, task.definition.code) if for_reader else values

    def first_times(self, schedule: Schedule, id: str, count: int) -> list[datetime]:
        """When a task would run if it were given this schedule now."""
        now = self.now()
        check_fires(schedule, id, (now, due := first_time(schedule, id, now)))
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
        code = (await self.source._view(checked_id(like))).definition.code
        checked = self.source._intake.take_edits(code, schedule, edits)
        change = Copy(like, schedule, *checked, new_id=values.name(id, "id"))
        return bool(await self.source._change(change))

    def _describe(self, session: Session, ids: list[str], for_reader: bool = False) -> list[Task]:
        views, describer = self.source._load_views(session, ids), self.source._describer(session)
        return [
            (
                without_commands(describer.info(task), task.definition.code)
                if for_reader
                else describer.info(task),
                details_of(task, group_paused=describer.pause_of(task) is not None),
            )
            for task in map(views.get, ids)
            if task is not None and not task.removed
        ]

    # Groups, limits and nodes

    async def groups(self) -> list[GroupInfo]:
        """Every group that has a task, whenever that is due."""
        known = {group.name: group for group in await self.source.groups()}
        stored = await self.source._read(lambda session: all_groups(session, MAX_GROUPS))
        return [known.get(name, GroupInfo(name, False)) for name in sorted({*known, *stored})]

    async def suspended_by_group(self) -> Counter[str]:
        suspended = await self.source.tasks(status=Status.SUSPENDED, limit=MAX_SUSPENDED)
        return Counter(task.group for task in suspended)

    async def load(self) -> Load | None:
        """That of this process's node, if it has one."""
        return None if self.scheduler is None else await self.scheduler._load()

    async def problems(self, *, for_reader: bool) -> list[tuple[str, str]]:
        """What is wrong in the files of live nodes, each with its node's name."""
        live = await self.source._read(self.source._live_nodes)
        shown = problem_without_commands if for_reader else str
        return [(node.name, shown(text)) for node in live for text in texts_in(node.problems)]

    async def tree(self, limit: int) -> TreeNode | None:
        """With the tasks that have restarts first, and their sum on each group."""
        if (scheduler := self.scheduler) is None:
            return None
        restarted = list(itertools.islice(scheduler._node.directory.restarts, MAX_RESTARTED))
        idle = await scheduler._idle(limit, restarted)
        return snapshot(scheduler._node, scheduler._root, idle, limit, by_restarts=True)
