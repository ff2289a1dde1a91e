"""Converting the history, and the entries of format 2 that do not belong to one task's row."""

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

# An entry with a damaged id is left behind, since nothing could have found it.
_RESULT_ID = re.compile(r"\x01result ([0-9a-f]{1,15})\.(\d{1,18}) (.+)", re.DOTALL)
_MARK_ID = re.compile(r"\x01mark (\S+) \d+ (.+)", re.DOTALL)
_INPUT_ID = re.compile(r"\x01input (\S+) (\d{1,18}) (.+)", re.DOTALL)
_LIMIT_ID = re.compile(r"\x01limit (\w+)")


def _with_id_parts(page: list[old.Record], pattern: re.Pattern[str]) -> Iterator[tuple[Any, ...]]:
    """Yield each entry whose id matches, followed by the parts of that id."""
    return ((entry, *found.groups()) for entry in page if (found := pattern.fullmatch(entry.id)))


def _job_of(task_id: str, key: object) -> tuple[int | None, int | None]:
    """Return the task's serial number and the job's number from a key. Format 1 had no keys."""
    if isinstance(key, str):
        with contextlib.suppress(ValueError):
            if max(job := parse_key(task_id, key)[1:]) < 2**63:
                return job
    return None, None


def convert_history(session: Session, tables: OldTables, found: int) -> Iterator[int]:
    """Yield the size of each page. Runs keep their numbers, so that cursors stay valid."""
    columns = f"{_RUN_COLUMNS}, error, traceback, output, {'run_key' if found > 1 else 'NULL'}"
    for page in tables.runs(columns):
        rows = []
        for number, task_id, *numbers, outcome, node, error, trace, output, key in page:
            # The old versions never showed such a damaged run.
            if not all(type(each) is int for each in numbers):
                continue
            job = _job_of(str(task_id), key)
            texts = (None if each is None else str(each) for each in (error, trace, output))
            run = (str(task_id), *job, *numbers, str(outcome), str(node))
            rows.append(AttemptRow(number, *run, None, None, *texts))  # type: ignore[arg-type, call-arg]
        session.insert(ATTEMPTS, rows)
        yield len(page)
    session.continue_numbering()


def _convert_results(session: Session, page: list[old.Record], now: int) -> None:
    """The entry's `data` is the result. If there is no result, its `state` says why."""
    rows = []
    for entry, added, number, task_id in _with_id_parts(page, _RESULT_ID):
        job, at = (task_id, int(added, 16), int(number)), entry.prunable_at or now
        ending = "" if entry.data is not None else decoded(entry.state, str) or "has no result"
        rows.append(AttemptRow(None, *job, at, 0, at, at, ENDED, "", ending, entry.data))
    session.insert(ATTEMPTS, rows)


def _convert_marks(session: Session, page: list[old.Record], now: int) -> None:
    """A mark records how the runs of one upstream task have ended, for one follower."""
    rows = []
    for entry, join, upstream in _with_id_parts(page, _MARK_ID):
        for due, cause in (decoded(entry.data, dict[old.Time, str | None]) or {}).items():
            row = InputRow(
                join_number(join), micros(due), upstream, entry.prunable_at or now, cause
            )
            if entry.prunable_at is not None:
                row.unmatched, row.retention = False, Retention.KEEP
            rows.append(row)
    session.insert(INPUTS, rows)


def _convert_inputs(session: Session, page: list[old.Record], now: int) -> None:
    """An input is a follower's copy of a result. `tasks.py` converts those of one-shots."""
    rows = {}
    for entry, join, due, upstream in _with_id_parts(page, _INPUT_ID):
        row = InputRow(join_number(join), ALWAYS + int(due), upstream, entry.prunable_at or now)
        row.result, row.unmatched = entry.data, False
        row.retention = Retention.NEEDED if entry.prunable_at is None else Retention.KEEP
        rows[INPUTS.key_of(row)] = row
    marked = [(INPUTS.key_of(mark), mark.retention) for mark in session.get(INPUTS, rows)]
    changes = [(*key, rows[key].result, max(kept, rows.pop(key).retention)) for key, kept in marked]
    session.update(INPUTS, ["result", "retention"], changes)
    session.insert(INPUTS, list(rows.values()))


def _convert_limits(session: Session, page: list[old.Record], now: int) -> None:
    """Only the recent starts are kept: no old run is under way, and jobs are parked afresh."""
    rows = []
    for entry, limit_id in _with_id_parts(page, _LIMIT_ID):
        if (count := decoded(entry.data, old.Count)) and count.starts:
            counts = Counts(
                0, [Starts(*each) for each in count.starts], count.shortest, count.longest
            )
            unused_at = math.ceil((count.starts[-1][1] + count.longest * MARGIN) * SECOND)
            rows.append(LimitRow(limit_id, count.name, count.value, to_json(counts), unused_at))
    session.insert(LIMITS, rows)


def _convert_alerts(session: Session, page: list[old.Record], now: int) -> None:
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


def _convert_deaths(session: Session, page: list[old.Record], now: int) -> None:
    notes = (entry.data for entry in page if entry.id == old.entry_id("nodes", "dead"))
    deaths = [death for each in notes for death in decoded(each, list[old.Death]) or ()]
    rows = []
    for at, death in enumerate(deaths):
        times = micros(death.started_at), micros(death.last_seen), micros(death.expires_at)
        rows.append(NodeRow(f"dead {at}", death.name, *times, dead=True))
    session.insert(NODES, rows)


CONVERTERS = {
    "result": _convert_results,
    "mark": _convert_marks,
    "input": _convert_inputs,
    "limit": _convert_limits,
    "alerts": _convert_alerts,
    "nodes": _convert_deaths,
}
"""The converter for each kind of entry, in the order in which they have to run."""
