"""Converting the history, and the entries of format 2 that no task's row leads to."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

from actors._db.session import Session, to_json
from actors._db.tables import (
    ALERTS,
    ATTEMPTS,
    ENDED,
    INPUTS,
    LIMITS,
    NODES,
    AlertRow,
    AlertStage,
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

_RUN_COLUMNS = "task_id, scheduled_for, attempt, started_at, finished_at, outcome, node"

# An entry whose id is damaged could not be found, and is left behind.
_RESULT_ID = re.compile(r"\x01result ([0-9a-f]{1,15})\.(\d{1,18}) (.+)", re.DOTALL)
_MARK_ID = re.compile(r"\x01mark (\S+) \d+ (.+)", re.DOTALL)
_INPUT_ID = re.compile(r"\x01input (\S+) (\d{1,18}) (.+)", re.DOTALL)
_LIMIT_ID = re.compile(r"\x01limit (\w+)")


def _named(page: list[old.Record], pattern: re.Pattern[str]) -> Iterator[tuple[Any, ...]]:
    """Each entry, followed by the parts of its id."""
    return ((entry, *found.groups()) for entry in page if (found := pattern.fullmatch(entry.id)))


def _job_of(task_id: str, key: object) -> tuple[int | None, int | None]:
    """The `added` and the number in a run's key. Format 1 recorded no keys."""
    if isinstance(key, str):
        with contextlib.suppress(ValueError):
            if max(which := parse_key(task_id, key)[1:]) < 2**63:
                return which
    return None, None


def convert_history(session: Session, tables: OldTables, found: int) -> Iterator[int]:
    """Each run keeps its number, so cursors keep their meaning. It yields the size of each page."""
    columns = f"{_RUN_COLUMNS}, error, traceback, output, {'run_key' if found > 1 else 'NULL'}"
    for page in tables.runs(columns):
        rows = []
        for number, task_id, *numbers, outcome, node, error, trace, output, key in page:
            if not all(type(each) is int for each in numbers):  # It was damaged, and never shown.
                continue
            which = _job_of(str(task_id), key)
            texts = (None if each is None else str(each) for each in (error, trace, output))
            run = (str(task_id), *which, *numbers, str(outcome), str(node))
            rows.append(AttemptRow(number, *run, None, None, *texts))  # type: ignore[arg-type, call-arg]
        session.insert(ATTEMPTS, rows)
        yield len(page)
    session.continue_numbering()


def convert_results(session: Session, page: list[old.Record], now: int) -> None:
    """An entry has the result as its data, or else the reason why there is none as its state."""
    rows = []
    for entry, added, number, task_id in _named(page, _RESULT_ID):
        job, at = (task_id, int(added, 16), int(number)), entry.prunable_at or now
        ending = "" if entry.data is not None else decoded(entry.state, str) or "has no result"
        rows.append(AttemptRow(None, *job, at, 0, at, at, ENDED, "", ending, entry.data))
    session.insert(ATTEMPTS, rows)


def convert_marks(session: Session, page: list[old.Record], now: int) -> None:
    """A mark says how the runs of one task have ended, in one round of a join."""
    rows = []
    for entry, join, upstream in _named(page, _MARK_ID):
        for due, cause in (decoded(entry.data, dict[old.Time, str | None]) or {}).items():
            row = InputRow(
                join_number(join), micros(due), upstream, entry.prunable_at or now, cause
            )
            if entry.prunable_at is not None:
                row.unmatched, row.retention = False, Retention.KEEP
            rows.append(row)
    session.insert(INPUTS, rows)


def convert_inputs(session: Session, page: list[old.Record], now: int) -> None:
    """An input is a copy of a run's result. A one-shot's is kept with its dependency instead."""
    rows = {}
    for entry, join, due, upstream in _named(page, _INPUT_ID):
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
    for entry, limit_id in _named(page, _LIMIT_ID):
        if (count := decoded(entry.data, old.Count)) and count.starts:
            counts = Counts(
                0, [Starts(*each) for each in count.starts], count.shortest, count.longest
            )
            unused_at = math.ceil((count.starts[-1][1] + count.longest * MARGIN) * SECOND)
            rows.append(LimitRow(limit_id, count.name, count.value, to_json(counts), unused_at))
    session.insert(LIMITS, rows)


def convert_alerts(session: Session, page: list[old.Record], now: int) -> None:
    rows = [
        AlertRow(
            *(outbox.task_id, alert.number, alert.kind, micros(alert.at), alert.node),
            *(alert.reason, alert.output, "".join(f" #{n}" for n in alert.sent_to) + " "),
            stage=AlertStage.RELEASED,
            release_at=micros(alert.at),
        )
        for entry in page
        if (outbox := decoded(entry.data, old.Outbox))
        if entry.id == old.entry_id("alerts", outbox.task_id)
        for alert in {each.number: each for each in outbox.alerts}.values()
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
