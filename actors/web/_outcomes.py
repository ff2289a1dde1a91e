"""The last few outcomes of tasks, for the list."""

import contextlib
from datetime import datetime

from actors import AsyncClient, Outcome, Scheduler, TaskInfo, UnknownTask

SHOWN = 8
MOST_REMEMBERED = 2000


class LastOutcomes:
    """A page that is kept open reads the history of only those tasks that have run again."""

    def __init__(self, source: AsyncClient | Scheduler) -> None:
        self._source = source
        self._known: dict[str, tuple[datetime, list[Outcome]]] = {}

    async def of(self, task: TaskInfo) -> list[Outcome]:
        """Newest first."""
        if task.last_run is None:
            return []
        as_of, outcomes = self._known.pop(task.id, (None, []))
        if as_of != task.last_run:
            with contextlib.suppress(UnknownTask):  # removed meanwhile
                outcomes = [
                    Outcome(run.outcome) for run in await self._source.history(task.id, SHOWN)
                ]
        self._known[task.id] = (task.last_run, outcomes)
        if len(self._known) > MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        return outcomes
