"""The table of runs."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import attrs

from actors._codec.record import micros, moment
from actors._model.enums import Dropped, Outcome
from actors._model.reports import Page, RunRecord
from actors._values import TICK
from actors.stores._contract import HistoryQuery
from actors.stores._sql.session import Session, at_most, readable

RUN_COLUMNS = tuple("run_key" if name == "key" else name for name in attrs.fields_dict(RunRecord))

IS_RUN = "attempt > 0"
"""The others are occurrences that were dropped."""


def record(session: Session, runs: Iterable[RunRecord]) -> None:
    session.insert("actors_runs", RUN_COLUMNS, [dump_run(run) for run in runs])


def page(session: Session, wanted: HistoryQuery) -> Page[RunRecord]:
    query = session.query().compare("task_id", "=", wanted.task_id)
    query.compare("number", "<", wanted.before)
    # With a task, its own index is the one to use, so the other is kept out.
    outcome = "outcome" if wanted.task_id is None else query.unindexed("outcome")
    query.compare(outcome, "=", wanted.outcome and wanted.outcome.value)
    if not wanted._runs:
        query.also(query.among(outcome, wanted._dropped))
    elif not wanted._dropped:
        query.also(IS_RUN)
    query.compare("finished_at", ">=", wanted.since and micros(wanted.since))
    query.compare("finished_at", "<", wanted._until and micros(wanted._until))
    if wanted._due is not None:
        query.compare("scheduled_for", ">=", micros(wanted._due[0]))
        query.compare("scheduled_for", "<", micros(wanted._due[1]))
    runs = session.fetch(
        f"SELECT number, {', '.join(RUN_COLUMNS)} FROM actors_runs {query.where} "
        f"ORDER BY number DESC {at_most(wanted.limit and wanted.limit + 1)}",
        query,
    )
    shown = runs[: wanted.limit]
    cursor = str(shown[-1][0]) if len(runs) > len(shown) else None
    return Page(readable(load_run, (run[1:] for run in shown)), cursor)


def count(session: Session) -> dict[Outcome, int]:
    counts = dict(session.fetch("SELECT outcome, count(*) FROM actors_runs GROUP BY outcome"))
    return {outcome: counts.get(outcome, 0) for outcome in Outcome}


def activity(
    session: Session, since: datetime, step: timedelta
) -> Mapping[tuple[int, Outcome], int]:
    start = micros(since)
    slot = session.query().quotient(f"finished_at - {start}", step // TICK)
    counts = session.fetch(
        f"SELECT {slot}, outcome, count(*) FROM actors_runs "
        f"WHERE expired = 0 AND finished_at >= {start} GROUP BY 1, 2"
    )
    return dict(readable(lambda slot, kind, n: ((int(slot), Outcome(kind)), n), counts))


def dump_run(run: RunRecord) -> tuple[object, ...]:
    return (
        run.task_id,
        micros(run.scheduled_for),
        run.attempt,
        micros(run.started_at),
        micros(run.finished_at),
        str(run.outcome),
        run.node,
        run.error,
        run.traceback,
        run.output,
        run.key,
    )


def load_run(
    task_id: str, due: int, attempt: int, started: int, finished: int, outcome: str, *texts: Any
) -> RunRecord:
    times = moment(started), moment(finished)
    return RunRecord(
        task_id, moment(due), attempt, *times, (Outcome if attempt else Dropped)(outcome), *texts
    )
