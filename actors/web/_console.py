"""What the routes need of their source, whether or not its process has a scheduler."""

from collections.abc import Callable
from typing import Any

from anyio import to_thread

from actors import (
    ActorsError,
    AsyncClient,
    Event,
    Load,
    Page,
    Scheduler,
    Status,
    TaskInfo,
    TreeNode,
    connect_async,
)
from actors.web._shared_answer import SharedAnswer

CHILDREN_SHOWN = 50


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
        self.node = self.scheduler.node if self.scheduler else None
        self.stats = SharedAnswer(source.stats, rest=50)
        self.errors = SharedAnswer(source.errors, rest=20)
        self.stuck = SharedAnswer(source.stuck, rest=20)
        self.queues = SharedAnswer(source.queues, rest=20)
        self.groups = SharedAnswer(source.groups, rest=20)
        self.load = SharedAnswer(self._read_load, rest=20)

    def expire(self) -> None:
        """Whoever has made a change expects to see it."""
        for answer in (self.stats, self.errors, self.stuck, self.queues, self.groups):
            answer.expire()

    async def fault(self) -> str | None:
        if self.scheduler is not None:
            return await self.scheduler.health()
        try:
            await self.source.nodes()
        except ActorsError as error:
            return str(error)
        return None

    def listen(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        return self.scheduler.listen(listener) if self.scheduler else lambda: None

    async def _read_load(self) -> Load | None:
        """In a thread, like `tree`, since the scheduler's own method would hold up its loop."""
        return await to_thread.run_sync(self.scheduler.blocking.load) if self.scheduler else None

    async def tree(self) -> TreeNode | None:
        if self.scheduler is None:
            return None
        return await to_thread.run_sync(self.scheduler.blocking.tree, CHILDREN_SHOWN)

    async def tasks(
        self, limit: int, *, attention: bool = False, overdue: bool = False, **filters: Any
    ) -> Page[TaskInfo]:
        """The public list, with two more filters. A task that is paused while it runs is both."""
        alternatives = [filters]
        if attention or overdue:
            ids = [task.id for task in await self.stuck.get() if task.overdue or not overdue]
            alternatives = [filters | {"ids": ids}] + [filters | {"has_error": True}] * (
                not overdue
            )
        elif filters.get("status") == Status.PAUSED:
            running = await self.source.tasks(status=Status.RUNNING)
            ids = [task.id for task in running if task.paused or task.group_paused]
            alternatives.append(filters | {"status": None, "ids": ids})
        pages = [await self.source.tasks(limit=limit, **each) for each in alternatives]
        found = {task.id: task for page in pages for task in page}
        ids = sorted(found)[:limit]
        has_more = len(found) > limit or any(page.next for page in pages)
        shown = (found[id] for id in ids if not (attention and found[id].status is Status.RETIRED))
        return Page(shown, ids[-1] if has_more and ids else None)
