"""What the first page shows."""

import functools
from datetime import UTC, datetime, timedelta

from actors import Status, TaskInfo
from actors._console.console import Console
from actors._console.details import Details
from actors._console.readers import without_commands
from actors._formats.as_json import fields
from actors.web import _documents as documents
from actors.web._json import Document
from actors.web._last_error import last_error
from actors.web._shared_answer import SharedAnswer
from actors.web._timeline import LANES, Timeline

SHOWN = 6
COUNTED = 50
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
        self.stats = SharedAnswer(console.source.stats, rest=50)
        self._timeline = Timeline(console)
        self._lists = SharedAnswer(self._read_lists, rest=30)
        self._charts = {
            name: SharedAnswer(functools.partial(self._read_chart, *shape), rest=50)
            for name, shape in RANGES.items()
        }

    async def read(self, range: str) -> Document:
        if range not in RANGES:
            raise ValueError(f"range must be one of {', '.join(RANGES)}, not {range!r}")
        counts, lists = (await self.stats.get()).tasks, await self._lists.get()
        activity = await self._charts[range].get() | {"range": range}
        return lists | {"counts": counts, "activity": activity}

    def expire(self) -> None:
        """Whoever has made a change expects to see it."""
        self.stats.expire()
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
        troubled = await self._console.tasks(COUNTED, attention=True)
        failing = await self._source.tasks(failing=True, limit=COUNTED)
        shown = sorted(troubled, key=lambda task: _urgency(task[0]))[:SHOWN]
        return {
            "trouble": [await self._with_error(*task) for task in shown],
            "attention": {"count": len(troubled), "more": troubled.next is not None},
            "failing": {"count": len(failing), "more": failing.next is not None},
        }

    async def _with_error(self, info: TaskInfo, details: Details) -> Document:
        last = await last_error(self._source, info, details)
        return _document(info) | fields(details) | {"error": last and last["error"]}

    async def _some(self, status: Status) -> list[TaskInfo]:
        # Finding none is what takes longest, and the counts have looked at every task already.
        if not (await self.stats.get()).tasks[status]:
            return []
        return await self._source.tasks(status=status, limit=SHOWN)

    async def _read_chart(self, step: timedelta, count: int) -> Document:
        # On a fixed grid, so that the bars do not change shape from one look to the next.
        since = EPOCH + ((self._console.now() - EPOCH) // step - count + 1) * step
        spans = (await self._source.activity(since, step))[-count:]
        return {"step": step, "spans": spans}


def _document(task: TaskInfo) -> Document:
    """Admins and readers share one overview."""
    return documents.task(without_commands(task))


def _urgency(task: TaskInfo) -> tuple[bool, bool]:
    """The lowest comes first. One that will run again matters more than one that has given up."""
    return task.status is not Status.SUSPENDED, task.next_run is None and not task.overdue
