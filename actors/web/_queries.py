"""The queries that the routes share, on a scheduler in this process or on a client."""

import contextlib
from collections.abc import Callable
from datetime import datetime
from typing import Any

from anyio import to_thread

from actors import (
    ActorsError,
    AsyncClient,
    Event,
    Load,
    Outcome,
    Page,
    RunRecord,
    Scheduler,
    Status,
    TaskInfo,
    TreeNode,
    UnknownTask,
    connect_async,
)
from actors.web import _documents as documents
from actors.web._documents import Document
from actors.web._shared_answer import SharedAnswer

CHILDREN_SHOWN = 50

OUTCOMES_SHOWN = 8
MAX_CACHED_TASKS = 2000


class SharedQueries:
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
        """Drop the cached answers, so that whoever has made a change sees it at once."""
        for answer in (self.stats, self.errors, self.stuck, self.queues, self.groups):
            answer.expire()

    async def fault(self) -> str | None:
        """Return what is wrong with the scheduler or the store, or `None` if all is well."""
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
        """Read in a thread, as `tree` does, since the scheduler's own method blocks its loop."""
        return await to_thread.run_sync(self.scheduler.blocking.load) if self.scheduler else None

    async def tree(self) -> TreeNode | None:
        if self.scheduler is None:
            return None
        return await to_thread.run_sync(self.scheduler.blocking.tree, CHILDREN_SHOWN)

    async def tasks(
        self, limit: int, *, attention: bool = False, overdue: bool = False, **filters: Any
    ) -> Page[TaskInfo]:
        """Return a page of tasks, with the dashboard's own filters `attention` and `overdue`.

        A task that is paused while it runs is listed under both statuses. The store cannot combine
        filters with "or", so each alternative is a query of its own, and their pages are merged.
        """
        alternatives = [filters]
        if attention or overdue:
            ids = [task.id for task in await self.stuck.get() if task.overdue or not overdue]
            alternatives = [filters | {"ids": ids}]
            if not overdue:
                alternatives.append(filters | {"has_error": True})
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


async def last_error(source: AsyncClient | Scheduler, task: TaskInfo) -> Document | None:
    """Return why the task is failing, even if later runs have been snoozed or cancelled."""
    if not (task.failures or task.failing_since):
        return None
    # A run that was cut off and not run again is a failure too.
    cut_off = [Outcome.CANCELLED] * (task.gave_up and task.last_outcome is Outcome.CANCELLED)
    runs: list[RunRecord] = []
    with contextlib.suppress(UnknownTask):  # The task may have been removed meanwhile.
        for outcome in (Outcome.FAILED, Outcome.LOST, *cut_off):
            runs += await source.history(task.id, 1, outcome=outcome, since=task.last_success)
    if not runs:
        return None
    document = documents.run(last := max(runs, key=lambda run: run.finished_at))
    return {
        **{name: document[name] for name in ("traceback", "output", "key", "scheduled_for")},
        "error": document["error"] or f"its run was {last.outcome}",
        "at": last.finished_at,
        "since": task.failing_since or last.finished_at,
    }


class LastOutcomes:
    """Caches each task's last few outcomes, so that a refresh reads only those that ran again."""

    def __init__(self, source: AsyncClient | Scheduler) -> None:
        self._source = source
        self._known: dict[str, tuple[datetime, list[Outcome]]] = {}

    async def of(self, task: TaskInfo) -> list[Outcome]:
        """Return the task's last outcomes, newest first."""
        if task.last_run is None:
            return []
        as_of, outcomes = self._known.pop(task.id, (None, []))
        if as_of != task.last_run:
            with contextlib.suppress(UnknownTask):  # The task may have been removed meanwhile.
                runs = await self._source.history(task.id, OUTCOMES_SHOWN)
                outcomes = [Outcome(run.outcome) for run in runs]
        self._known[task.id] = (task.last_run, outcomes)
        if len(self._known) > MAX_CACHED_TASKS:
            del self._known[next(iter(self._known))]
        return outcomes
