"""Why a task is failing, however many runs have been snoozed or cancelled since."""

import contextlib

from actors import AsyncClient, Outcome, RunRecord, Scheduler, TaskInfo, UnknownTask
from actors._console.details import Details
from actors.web import _documents as documents
from actors.web._json import Document


async def last_error(
    source: AsyncClient | Scheduler, task: TaskInfo, details: Details
) -> Document | None:
    if not (task.failures or details.failing_since):
        return None
    runs: list[RunRecord] = []
    with contextlib.suppress(UnknownTask):  # removed meanwhile
        # A run that was cut off and not run again is a failure too.
        cut_off = [Outcome.CANCELLED] * (details.gave_up and task.last_outcome is Outcome.CANCELLED)
        for outcome in (Outcome.FAILED, Outcome.LOST, *cut_off):
            runs += await source.history(task.id, 1, outcome=outcome, since=task.last_success)
    if not runs:
        return None
    last = max(runs, key=lambda run: run.finished_at)
    document = documents.run(last)
    return {
        "error": document["error"] or f"its run was {last.outcome}",
        "traceback": document["traceback"],
        "output": document["output"],
        "at": last.finished_at,
        "since": details.failing_since or last.finished_at,
    }
