"""The data for the dashboard's overview page."""

import functools
from datetime import UTC, datetime, timedelta

from actors import Status, TaskInfo
from actors.web import _documents as documents
from actors.web._documents import Document, without_commands
from actors.web._queries import SharedQueries, last_error
from actors.web._shared_answer import SharedAnswer
from actors.web._timeline import LANES, Timeline

SHOWN = 6
RANGES = {
    "10m": (timedelta(seconds=10), 60),
    "1h": (timedelta(minutes=1), 60),
    "24h": (timedelta(minutes=30), 48),
    "7d": (timedelta(hours=3), 56),
}
"""For each range of the activity chart, the time that one bar covers and the number of bars."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Overview:
    def __init__(self, queries: SharedQueries) -> None:
        self._queries = queries
        self._source = queries.source
        self._timeline = Timeline(queries)
        self._lists = SharedAnswer(self._read_lists, rest=30)
        self._charts = {
            name: SharedAnswer(functools.partial(self._read_chart, *shape), rest=50)
            for name, shape in RANGES.items()
        }

    async def read(self, range: str) -> Document:
        if range not in RANGES:
            raise ValueError(f"range must be one of {', '.join(RANGES)}, not {range!r}")
        counts, lists = (await self._queries.stats.get()).tasks, await self._lists.get()
        activity = await self._charts[range].get() | {"range": range}
        return lists | {"counts": counts, "activity": activity}

    def expire(self) -> None:
        self._queries.expire()
        self._lists.expire()

    async def _read_lists(self) -> Document:
        running = await self._source.tasks(status=Status.RUNNING, limit=LANES)
        queued = await self._first_tasks(Status.QUEUED)
        upcoming = await self._source.upcoming(LANES)
        return {
            **await self._read_trouble(),
            "running": [_document(task) for task in running[:SHOWN]],
            "next": [_document(task) for task in [*queued, *upcoming][:SHOWN]],
            "timeline": await self._timeline.read(running, upcoming),
        }

    async def _read_trouble(self) -> Document:
        """List what needs attention. Like failures share a row, so that thousands hide no other."""
        groups, stuck = await self._queries.errors.get(), await self._queries.stuck.get()
        singles = [group.example for group in groups if group.count == 1][:SHOWN]
        troubled = {task.id: task for task in [*stuck, *await self._source.tasks(ids=singles)]}
        shown = sorted(troubled.values(), key=_urgency)[:SHOWN]
        common = [group for group in groups if group.count > 1]
        failing = sum(group.count for group in groups)
        return {
            "errors": [documents.error_group(each, for_reader=True) for each in common[:SHOWN]],
            "kinds": len(groups),
            "trouble": [await self._with_error(task) for task in shown],
            "attention": failing + sum(task.error_kind is None for task in stuck),
            "failing": failing,
        }

    async def _with_error(self, task: TaskInfo) -> Document:
        last = await last_error(self._source, task) or {}
        return _document(task) | {"error": last.get("error"), "failed_at": last.get("at")}

    async def _first_tasks(self, status: Status) -> list[TaskInfo]:
        # The query is slowest when it finds nothing, so it is skipped if the counts show no such
        # task.
        if not (await self._queries.stats.get()).tasks[status]:
            return []
        return await self._source.tasks(status=status, limit=SHOWN)

    async def _read_chart(self, step: timedelta, count: int) -> Document:
        # The bars lie on a fixed grid, so that they keep their shape from one refresh to the next.
        since = EPOCH + ((self._source.now() - EPOCH) // step - count + 1) * step
        spans = (await self._source.activity(since, step))[-count:]
        return {"step": step, "spans": spans}


def _document(task: TaskInfo) -> Document:
    """Describe a task without its command, since admins and readers share one overview."""
    return documents.task(without_commands(task))


def _urgency(task: TaskInfo) -> tuple[bool, bool]:
    """Sort suspended tasks first, and then those that will run again before those that will not."""
    return task.status is not Status.SUSPENDED, task.next_run is None and not task.overdue
