"""Recording and listing current failures: errors by code and class, and crashes between runs."""

import itertools
import re

from actors._db.session import Lock, Seek, Session, TaskId
from actors._db.tables import TASKS, TaskRow
from actors._engine import history
from actors._engine.settling import folded
from actors._engine.transaction import TaskChange, Transaction
from actors._model.reports import ErrorGroup
from actors._model.times import SECOND, moment

HOUR = 3600 * SECOND
TREND_HOURS = 12

_CLASS = re.compile(r"\w+(?=$|:| \()|[^:]{0,100}")
"""Matches the exception class that begins an error, or the start of the scheduler's own message."""

_LATEST = Seek(TASKS, "errors", "error_kind", "error_kind IS NOT NULL", "failed_at DESC")


def note_failure(task: TaskRow, error: str, at: int) -> None:
    task.failures += 1
    task.error, task.error_class, task.failed_at = folded(error), _CLASS.findall(error)[0], at


class NoteCrash(TaskChange, frozen=True):
    """Record that an instance failed between runs, as in its `lifespan`. No attempt shows that."""

    error: str

    def apply(self, tx: Transaction) -> None:
        if task := tx.task(self.task_id):
            task.crash, task.crashed_at = self.error, tx.now


def crashed_lately(session: Session, limit: int) -> list[str]:
    source = f"actors_tasks WHERE crashed_at IS NOT NULL ORDER BY crashed_at DESC LIMIT {limit}"
    return [row.id for row in session.rows(TaskId, source)]


def error_groups(session: Session, since: int, now: int, limit: int) -> list[ErrorGroup]:
    """Group the failing tasks by their code and class of error, the largest group first."""
    counted = session.fetch(
        "SELECT error_kind, count(*), min(coalesce(failing_since, failed_at)) FROM actors_tasks "
        "WHERE error_kind IS NOT NULL AND failed_at >= ? GROUP BY error_kind",
        since,
    )
    largest = {kind: rest for kind, *rest in sorted(counted, key=lambda row: -row[1])[:limit]}
    groups = [
        _group(session, task, now, *largest[task.error_kind])
        for task in session.first_of_each(_LATEST, largest, limit=1, lock=Lock.NONE)
    ]
    return sorted(groups, key=lambda group: (-group.count, group.task, group.error))


def _group(session: Session, latest: TaskRow, now: int, count: int, first: int) -> ErrorGroup:
    run, hours = history.last_failure(session, latest.id), range(TREND_HOURS, 0, -1)
    in_hour = (
        "(SELECT count(*) FROM actors_tasks WHERE error_kind = ? AND failed_at BETWEEN ? AND ?)"
    )
    spans = [(latest.error_kind, now - n * HOUR + 1, now - (n - 1) * HOUR) for n in hours]
    [trend] = session.fetch(f"SELECT {', '.join([in_hour] * len(spans))}", *itertools.chain(*spans))
    return ErrorGroup(
        task=latest.code,
        error=latest.error_class or "",
        count=count,
        first=moment(first),
        last=moment(latest.failed_at or first),
        example=latest.id,
        message=run.error if run else None,
        kind=f"{latest.error_kind:x}",
        trend=tuple(trend),
    )
