"""The queries for the history, and for how one job has ended."""

from typing import NamedTuple

from actors._db.session import Session
from actors._db.tables import ATTEMPTS, ENDED, AttemptRow, Retention, Row, Stage, TaskRow
from actors._model.enums import Dropped, Outcome
from actors._model.reports import Page, RunRecord
from actors._model.times import moment
from actors._tasks.keys import JobId, key_of

_OUTCOMES: dict[str, Outcome | Dropped] = {each.value: each for each in (*Outcome, *Dropped)}

# One statement sees one moment, so a job that has just ended is found in one table or the other.
_STATUS = f"""(
    SELECT TRUE AS pending, keeps_result, NULL AS ending, NULL AS result, 0 AS id FROM actors_jobs
    WHERE task_id = ? AND stage IN ({Stage.OPEN}, {Stage.BACKLOG}, {Stage.WAITING})
    AND added = ? AND number = ?
    UNION ALL
    SELECT * FROM (
        SELECT FALSE AS pending, FALSE AS keeps_result, ending, result, id FROM actors_attempts
        WHERE task_id = ? AND added = ? AND number = ? AND ending IS NOT NULL
        AND (retention + 0 <> {Retention.NEEDED} OR ending <> '')
        ORDER BY id DESC LIMIT 1
    ) AS last_ending
) AS found LIMIT 1"""


class HistoryFilter(NamedTuple):
    """Which records of the history to read. Times are microseconds."""

    task_id: str | None = None
    job: JobId | None = None
    outcome: Outcome | Dropped | None = None
    dropped: bool = False
    since: int | None = None
    until: int | None = None
    due_since: int | None = None
    due_until: int | None = None
    before: int | None = None
    limit: int | None = None


class JobStatus(Row):
    """Whether a job is still pending and, if not, how it ended."""

    pending: bool
    keeps_result: bool
    ending: str | None
    result: str | None


class Endings(dict[tuple[int | None, int | None], AttemptRow]):
    """The last run of each job of a task, by `added` and `number`.

    It lives only while a handle refers to it.
    """


def as_record(row: AttemptRow) -> RunRecord:
    due = moment(row.scheduled_for)
    times = moment(row.started_at), moment(row.finished_at)
    known = row.added is not None and row.number is not None
    return RunRecord(
        *(row.task_id, due, row.attempt, *times, _OUTCOMES[row.outcome], row.node),
        *(row.error, row.traceback, row.output),
        key=key_of(row.task_id, due, row.added or 0, row.number or 0) if known else None,
        reason=(row.ending or None) if row.outcome == "cancelled" else None,
    )


def page(session: Session, wanted: HistoryFilter) -> Page[RunRecord]:
    # Given a task, the index by task is the better one, so keep the database off the other.
    outcome = "outcome" if wanted.task_id is None else session.unindexed("outcome")
    conditions: dict[str, object] = {
        "task_id = ?": wanted.task_id,
        "added = ?": wanted.job and wanted.job.added,
        "number = ?": wanted.job and wanted.job.number,
        "id < ?": wanted.before,
        "finished_at >= ?": wanted.since,
        "finished_at < ?": wanted.until,
        "coalesce(due_until, scheduled_for) >= ?": wanted.due_since,
        "scheduled_for < ?": wanted.due_until,
    }
    given = {text: value for text, value in conditions.items() if value is not None}
    where = [*given, f"outcome <> '{ENDED}'" if wanted.dropped else "attempt > 0"]
    if wanted.outcome is not None:
        where.append(f"{outcome} = '{wanted.outcome.value}'")
        if wanted.outcome is not Outcome.SUCCEEDED:
            where.append("outcome <> 'succeeded'")  # Only with this does the partial index apply.
    limit = wanted.limit and wanted.limit + 1
    rows = session.select(
        ATTEMPTS, " AND ".join(where), *given.values(), order="id DESC", limit=limit
    )
    shown = rows[: wanted.limit]
    return Page(_readable(shown), str(shown[-1].id) if len(rows) > len(shown) else None)


def _readable(rows: list[AttemptRow]) -> list[RunRecord]:
    """Convert the rows, and leave out damaged ones so that they do not fail the whole page."""
    records = []
    for row in rows:
        try:
            records.append(as_record(row))
        except (KeyError, OverflowError):
            continue
    return records


def last_run(session: Session, task_id: str, which: JobId | None = None) -> AttemptRow | None:
    where, values = ("AND added = ? AND number = ?", which[1:]) if which else ("", ())
    found = session.select(
        ATTEMPTS, f"task_id = ? AND attempt > 0 {where}", task_id, *values, order="id DESC", limit=1
    )
    return found[0] if found else None


def last_failure(session: Session, task_id: str) -> AttemptRow | None:
    where = f"task_id = ? AND {session.unindexed('outcome')} = 'failed'"
    return next(iter(session.select(ATTEMPTS, where, task_id, order="id DESC", limit=1)), None)


def first_ending(session: Session, task: TaskRow, after: int) -> AttemptRow | None:
    """Return the first run that ended a job of this task, and whose id is above `after`."""
    where = "task_id = ? AND id > ? AND added = ? AND attempt > 0 AND ending IS NOT NULL"
    return next(
        iter(session.select(ATTEMPTS, where, task.id, after, task.added, order="id", limit=1)), None
    )


def status_of(session: Session, which: JobId) -> JobStatus | None:
    return next(iter(session.rows(JobStatus, _STATUS, *which, *which)), None)


def count(session: Session) -> dict[Outcome, int]:
    others = "FROM actors_attempts WHERE outcome <> 'succeeded' GROUP BY outcome"
    rows = session.fetch(
        f"SELECT outcome, count(*) {others} UNION ALL SELECT NULL, count(*) FROM actors_attempts"
    )
    counts = dict(rows)
    counts["succeeded"] = 2 * counts[None] - sum(counts.values())
    return {outcome: counts.get(outcome.value, 0) for outcome in Outcome}


def activity(session: Session, since: int, step: int) -> dict[tuple[int, str], int]:
    slot = session.quotient(f"finished_at - {since:d}", step)
    found = session.fetch(
        f"SELECT {slot}, outcome, count(*) FROM actors_attempts "
        f"WHERE retention IN ({Retention.KEEP}, {Retention.KEEP_FAILED}) "
        f"AND finished_at >= {since:d} GROUP BY 1, 2"
    )
    return {(int(slot), outcome): runs for slot, outcome, runs in found}
