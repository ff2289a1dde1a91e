"""Converting the history, and the entries of format 2 that no task's row leads to."""

import math
from collections.abc import Iterator
from datetime import datetime

from actors._db.session import Session, to_json
from actors._db.tables import (
    ALERTS,
    ATTEMPTS,
    ENDED,
    INPUTS,
    LIMITS,
    NODES,
    AlertRow,
    AttemptRow,
    InputRow,
    LimitRow,
    NodeRow,
    Retention,
)
from actors._engine.counts import MARGIN, Counts, Starts
from actors._model.times import ALWAYS, SECOND, micros
from actors._tasks.keys import parse_key
from actors._upgrade import old_format as old
from actors._upgrade.old_tables import OldTables, decoded
from actors._upgrade.tasks import join_number

_RUN_COLUMNS = "number, task_id, scheduled_for, attempt, started_at, finished_at, outcome, node"


def convert_history(session: Session, tables: OldTables, found: int) -> Iterator[int]:
    """Each run keeps its number, so cursors keep their meaning. It yields the size of each page."""
    columns = f"{_RUN_COLUMNS}, error, traceback, output, {'run_key' if found > 1 else 'NULL'}"
    for page in tables.pages(f"{columns} FROM actors_old_runs", "number", "TRUE"):
        rows = []
        for number, task_id, *numbers, outcome, node, error, trace, output, key in page:
            if not all(type(each) is int for each in numbers):  # It was damaged, and never shown.
                continue
            which = parse_key(str(task_id), key)[1:] if key else (None, None)
            texts = (None if each is None else str(each) for each in (error, trace, output))
            run = (str(task_id), *which, *numbers, str(outcome), str(node))
            rows.append(AttemptRow(number, *run, None, None, *texts))  # type: ignore[arg-type, call-arg]
        session.insert(ATTEMPTS, rows)
        yield len(page)
    session.continue_numbering()


def convert_results(session: Session, page: list[old.Record], now: int) -> None:
    """An entry has the result as its data, or else the reason why there is none as its state."""
    rows = []
    for entry in page:
        _, which, task_id = entry.id.split(" ", 2)
        added, number, at = (
            int(which.split(".")[0], 16),
            int(which.split(".")[1]),
            entry.prunable_at or now,
        )
        ending = "" if entry.data is not None else decoded(entry.state, str) or "has no result"
        rows.append(
            AttemptRow(None, task_id, added, number, at, 0, at, at, ENDED, "", ending, entry.data)
        )
    session.insert(ATTEMPTS, rows)


def convert_marks(session: Session, page: list[old.Record], now: int) -> None:
    """A mark says how the runs of one task have ended, in one round of a join."""
    rows = []
    for entry in page:
        _, join, _, upstream = entry.id.split(" ", 3)
        for due, cause in (decoded(entry.data, dict[datetime, str | None]) or {}).items():
            row = InputRow(
                join_number(join), micros(due), upstream, entry.prunable_at or now, cause
            )
            if entry.prunable_at is not None:
                row.unmatched, row.retention = False, Retention.KEEP
            rows.append(row)
    session.insert(INPUTS, rows)


def convert_inputs(session: Session, page: list[old.Record], now: int) -> None:
    """An input is a copy of a run's result. Those of one-shots have gone with their dependencies."""
    rows = {}
    for entry in page:
        _, join, due, upstream = entry.id.split(" ", 3)
        if due != "None":
            row = InputRow(join_number(join), ALWAYS + int(due), upstream, entry.prunable_at or now)
            row.result, row.unmatched = entry.data, False
            row.retention = Retention.NEEDED if entry.prunable_at is None else Retention.KEEP
            rows[INPUTS.key_of(row)] = row
    marked = [(INPUTS.key_of(mark), mark.retention) for mark in session.get(INPUTS, rows)]
    changes = [(*key, rows[key].result, max(kept, rows.pop(key).retention)) for key, kept in marked]
    session.update(INPUTS, ["result", "retention"], changes)
    session.insert(INPUTS, list(rows.values()))


def convert_limits(session: Session, page: list[old.Record], now: int) -> None:
    """Only the starts matter. No run of an older node is still under way, and parking is redone."""
    rows = []
    for entry in page:
        if (count := decoded(entry.data, old.Count)) and count.starts:
            counts = Counts(
                0, [Starts(*each) for each in count.starts], count.shortest, count.longest
            )
            unused_at = math.ceil((count.starts[-1][1] + count.longest * MARGIN) * SECOND)
            rows.append(
                LimitRow(
                    entry.id.split(" ")[1], count.name, count.value, to_json(counts), unused_at
                )
            )
    session.insert(LIMITS, rows)


def convert_alerts(session: Session, page: list[old.Record], now: int) -> None:
    rows = [
        AlertRow(
            *(outbox.task_id, alert.number, alert.kind, micros(alert.at), alert.node),
            *(alert.reason, alert.output, to_json(sorted(alert.sent_to))),
        )
        for entry in page
        if (outbox := decoded(entry.data, old.Outbox))
        for alert in outbox.alerts
    ]
    session.insert(ALERTS, rows)


def convert_deaths(session: Session, page: list[old.Record], now: int) -> None:
    notes = (entry.data for entry in page if entry.id == old.entry_id("nodes", "dead"))
    deaths = [death for each in notes for death in decoded(each, list[old.Death]) or ()]
    rows = []
    for at, death in enumerate(deaths):
        times = micros(death.started_at), micros(death.last_seen), micros(death.expires_at)
        rows.append(NodeRow(f"dead {at}", death.name, *times, dead=True))
    session.insert(NODES, rows)


CONVERTERS = {
    "result": convert_results,
    "mark": convert_marks,
    "input": convert_inputs,
    "limit": convert_limits,
    "alerts": convert_alerts,
    "nodes": convert_deaths,
}
"""By the kind of entry, in the order in which they are to be converted."""
