"""What the first page shows."""

import functools
from datetime import UTC, datetime, timedelta

from actors import Status, TaskInfo
from actors.web import _documents as documents
from actors.web._console import Console
from actors.web._json import Document
from actors.web._last_error import last_error
from actors.web._readers import without_commands
from actors.web._shared_answer import SharedAnswer
from actors.web._timeline import LANES, Timeline

SHOWN = 6
RANGES = {
    "10m": (timedelta(seconds=10), 60),
    "1h": (timedelta(minutes=1), 60),
    "24h": (timedelta(minutes=30), 48),
    "7d": (timedelta(hours=3), 56),
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Overview:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._source = console.source
        self._timeline = Timeline(console)
        self._lists = SharedAnswer(self._read_lists, rest=30)
        self._charts = {
            name: SharedAnswer(functools.partial(self._read_chart, *shape), rest=50)
            for name, shape in RANGES.items()
        }

    async def read(self, range: str) -> Document:
        if range not in RANGES:
            raise ValueError(f"range must be one of {', '.join(RANGES)}, not {range!r}")
        counts, lists = (await self._console.stats.get()).tasks, await self._lists.get()
        activity = await self._charts[range].get() | {"range": range}
        return lists | {"counts": counts, "activity": activity}

    def expire(self) -> None:
        self._console.expire()
        self._lists.expire()

    async def _read_lists(self) -> Document:
        running = await self._source.tasks(status=Status.RUNNING, limit=LANES)
        queued = await self._some(Status.QUEUED)
        upcoming = await self._source.upcoming(LANES)
        return {
            **await self._read_trouble(),
            "running": [_document(task) for task in running[:SHOWN]],
            "next": [_document(task) for task in [*queued, *upcoming][:SHOWN]],
            "timeline": await self._timeline.read(running, upcoming),
        }

    async def _read_trouble(self) -> Document:
        """Failures of one kind are one row, so that thousands do not hide another."""
        groups, stuck = await self._console.errors.get(), await self._console.stuck.get()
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

    async def _some(self, status: Status) -> list[TaskInfo]:
        # Finding none is what takes longest, and the counts have looked at every task already.
        if not (await self._console.stats.get()).tasks[status]:
            return []
        return await self._source.tasks(status=status, limit=SHOWN)

    async def _read_chart(self, step: timedelta, count: int) -> Document:
        # On a fixed grid, so that the bars do not change shape from one look to the next.
        since = EPOCH + ((self._source.now() - EPOCH) // step - count + 1) * step
        spans = (await self._source.activity(since, step))[-count:]
        return {"step": step, "spans": spans}


def _document(task: TaskInfo) -> Document:
    """Admins and readers share one overview."""
    return documents.task(without_commands(task))


def _urgency(task: TaskInfo) -> tuple[bool, bool]:
    """The lowest comes first. One that will run again matters more than one that has given up."""
    return task.status is not Status.SUSPENDED, task.next_run is None and not task.overdue
