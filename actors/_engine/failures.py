"""What is failing now, by code and class of error."""

import re

from actors._db.session import Lock, Seek, Session
from actors._db.tables import TASKS, TaskRow
from actors._engine import history
from actors._engine.settling import folded
from actors._model.reports import ErrorGroup
from actors._model.times import moment

_CLASS = re.compile(r"\w+(?=$|:| \()|[^:]{0,100}")
"""An error begins with its class, unless it is in the scheduler's own words."""

_LATEST = Seek(TASKS, "errors", "error_kind", "error_kind IS NOT NULL", "failed_at DESC")


def note_failure(task: TaskRow, error: str, at: int) -> None:
    task.failures += 1
    task.error, task.error_class, task.failed_at = folded(error), _CLASS.findall(error)[0], at


def error_groups(session: Session, since: int, limit: int) -> list[ErrorGroup]:
    """The largest come first."""
    counted = session.fetch(
        "SELECT error_kind, count(*), min(coalesce(failing_since, failed_at)) FROM actors_tasks "
        "WHERE error_kind IS NOT NULL AND failed_at >= ? GROUP BY error_kind",
        since,
    )
    largest = {kind: rest for kind, *rest in sorted(counted, key=lambda row: -row[1])[:limit]}
    groups = []
    for task in session.first_of_each(_LATEST, largest, limit=1, lock=Lock.NONE):
        (count, first), run = largest[task.error_kind], history.last_failure(session, task.id)
        times, message = (
            (moment(first), moment(task.failed_at or first)),
            run.error if run else None,
        )
        groups.append(
            ErrorGroup(task.code, task.error_class or "", count, *times, task.id, message)
        )
    return sorted(groups, key=lambda group: (-group.count, group.task, group.error))
