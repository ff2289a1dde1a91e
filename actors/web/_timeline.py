"""The overview's timeline of recent and coming runs, with one lane for each task."""

import contextlib
from collections.abc import Sequence
from datetime import datetime, timedelta

import attrs

from actors import Outcome, Page, RunRecord, TaskInfo, UnknownTask
from actors._formats.as_json import fields
from actors.web._documents import Document
from actors.web._queries import SharedQueries

LANES = 10
RECENT_RUNS = 150
RUNS_PER_LANE = 70
TIMES_PER_LANE = 35
SPANS = [timedelta(minutes=each) for each in (1, 4, 20, 60, 240, 1440, 5760)]
LONG_RUN = timedelta(seconds=2)


@attrs.frozen
class _Window:
    start: datetime
    now: datetime
    end: datetime


class Timeline:
    def __init__(self, queries: SharedQueries) -> None:
        self._source = queries.source
        self._shown: list[str] = []

    async def read(self, running: Sequence[TaskInfo], upcoming: Sequence[TaskInfo]) -> Document:
        recent, now = await self._source.history(limit=RECENT_RUNS), self._source.now()
        span = _span(recent, upcoming, now)
        window = _Window(now - span, now, now + span / 2)
        candidates = self._by_interest(recent, running, upcoming, window)
        lanes = [await self._lane(id, recent, window) for id in sorted(candidates[:LANES])]
        lanes = [lane for lane in lanes if lane["runs"] or lane["running_since"] or lane["coming"]]
        self._shown = [lane["id"] for lane in lanes]
        return fields(window) | {"lanes": lanes, "more": len(candidates) > LANES}

    def _by_interest(
        self,
        recent: Sequence[RunRecord],
        running: Sequence[TaskInfo],
        upcoming: Sequence[TaskInfo],
        window: _Window,
    ) -> list[str]:
        """Return the ids of the tasks that could have a lane, the most interesting first."""
        runs = [run for run in recent if run.finished_at >= window.start]
        failed = (run.task_id for run in runs if run.outcome in (Outcome.FAILED, Outcome.LOST))
        long_ago = window.now - LONG_RUN
        coming = [task.id for task in upcoming if task.next_run and task.next_run <= window.end]
        ids = [
            *list(dict.fromkeys(failed))[: LANES // 3],  # The list of errors has the rest.
            *(task.id for task in running if task.started_at and task.started_at < long_ago),
            # Lanes are kept, or a busy scheduler would show different ones at each refresh.
            *self._shown,
            *(task.id for task in running),
            *coming[: LANES // 3],
            *(run.task_id for run in runs),
            *coming,
        ]
        return list(dict.fromkeys(ids))

    async def _lane(self, id: str, recent: Page[RunRecord], window: _Window) -> Document:
        running_since, coming, goes_on = None, [], False
        with contextlib.suppress(UnknownTask):  # A task that has been removed still has its runs.
            if _known_since(recent, window) > window.start:
                recent = await self._source.history(id, RUNS_PER_LANE)
            task = await self._source.get(id)
            running_since = task.started_at
            if (
                task.next_run
                and task.next_run <= window.end
                and not (task.paused or task.group_paused)
            ):
                times = await self._source.next_times(id, TIMES_PER_LANE + 1)
                coming = sorted({task.next_run, *times[:TIMES_PER_LANE]})
                goes_on = len(times) > TIMES_PER_LANE and times[-1] <= window.end
        runs = (run for run in recent if run.task_id == id and run.finished_at >= window.start)
        return {
            "id": id,
            "known_since": _known_since(recent, window),
            "runs": [_bar(run) for run in runs],
            "running_since": running_since,
            "coming": [time.isoformat() for time in coming if time <= window.end],
            "coming_until": window.end if goes_on else None,
        }


def _span(recent: Page[RunRecord], upcoming: Sequence[TaskInfo], now: datetime) -> timedelta:
    """Return how far to look back: about as far as the recent runs reach."""
    reach = now - recent[-1].finished_at if recent else timedelta()
    if recent.next is not None:
        return max((span for span in SPANS if span <= reach), default=SPANS[0])
    if upcoming and upcoming[0].next_run:
        reach = max(reach, (upcoming[0].next_run - now) * 2)
    return min((span for span in SPANS if span >= reach), default=SPANS[-1])


def _known_since(runs: Page[RunRecord], window: _Window) -> datetime:
    """Return the time from which this page of the history is complete."""
    return window.start if runs.next is None else max(window.start, runs[-1].finished_at)


def _bar(run: RunRecord) -> Document:
    # The times are formatted here, since encoding all lanes in one step would hold up the loop.
    started, finished = run.started_at.isoformat(), run.finished_at.isoformat()
    return {"started_at": started, "finished_at": finished, "outcome": run.outcome}
