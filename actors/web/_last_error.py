"""Why a task is failing, however many runs have been snoozed or cancelled since."""

import contextlib

from actors import AsyncClient, Outcome, RunRecord, Scheduler, TaskInfo, UnknownTask
from actors.web import _documents as documents
from actors.web._json import Document


async def last_error(source: AsyncClient | Scheduler, task: TaskInfo) -> Document | None:
    if not (task.failures or task.failing_since):
        return None
    # A run that was cut off and not run again is a failure too.
    cut_off = [Outcome.CANCELLED] * (task.gave_up and task.last_outcome is Outcome.CANCELLED)
    runs: list[RunRecord] = []
    with contextlib.suppress(UnknownTask):  # It may have been removed meanwhile.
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
