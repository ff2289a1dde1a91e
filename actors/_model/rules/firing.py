"""The rules for the task that has `After`: firing it, skipping it, and what its runs are given."""

from collections.abc import Iterable
from datetime import datetime

from actors._model import entries
from actors._model.enums import Dropped, EventKind
from actors._model.join import Firing, Join, read_join
from actors._model.row import Occurrence, Row
from actors._model.rules.backlog import enqueue, read_all
from actors._model.rules.endings import drop_times, end_own_time, record_dropped, reserve
from actors._model.transaction import Transaction
from actors._schedules import After


def follower_of(tx: Transaction, join: Join) -> Row | None:
    row = tx.get(join.follower)
    return row if row is not None and row.extras.join == join.id and not row.removed else None


def followed_ids(row: Row | None) -> tuple[str, ...]:
    return row.schedule.ids if row is not None and type(row.schedule) is After else ()


def fire(tx: Transaction, join: Join, firing: Firing) -> None:
    if (row := follower_of(tx, join)) is None:
        return
    row = tx.edit(row)
    if row.one_shot and row.next_at is None and (row.extras.waits or not row.occurrences):
        row.anchor = row.next_at = tx.at_once
        row._set(waits=False, own=row.extras.own if row.extras.waits else 0)
        if row.definition.options.keep_result:
            reserve(row)
    elif row.holds and not row.one_shot:
        tx.tell(EventKind.SKIPPED, row, firing.due)
        drop_times(tx, row, firing.due, Dropped.SKIPPED, f"the task was {row.phase}")
        release_inputs(tx, join, row, firing)
    else:
        row.numbered += 1
        keeps_result = row.definition.options.keep_result
        made = Occurrence(
            firing.due,
            row.numbered,
            tx.at_once,
            keeps_result=keeps_result,
            extra=True,
            matched=firing.matched,
        )
        enqueue(tx, row, [made])
        keep_inputs(tx, join, row, firing)


def skip(tx: Transaction, join: Join, due: datetime, cause: str) -> None:
    """It sets off no alert: the task that failed has done that."""
    if (row := follower_of(tx, join)) is None or (row.one_shot and not row.extras.waits):
        return
    row = tx.edit(row)
    tx.tell(EventKind.SKIPPED, row, due)
    if row.one_shot:
        record_dropped(tx, row, due, Dropped.SKIPPED, cause)
        end_own_time(tx, row, f"was skipped, because {cause}", cause)
        row.gave_up = True
    else:
        drop_times(tx, row, due, Dropped.SKIPPED, cause, cause=cause)


def results_for(tx: Transaction, row: Row, occurrence: Occurrence) -> dict[str, str | None]:
    """As JSON."""
    results: dict[str, str | None] = dict.fromkeys(followed_ids(row))
    if (join := read_join(tx, row.extras.join)) is None or not join.has_inputs:
        return results
    inputs = list(_timed_inputs(join, row, Firing(occurrence.scheduled_for, occurrence.matched)))
    inputs += [(each, join.input_entry(each, None)) for each in results if join.one_shots]
    tx.prefetch(entry for _, entry in inputs)
    for task_id, entry in inputs:
        results[task_id] = results[task_id] or entries.text_of(tx, entry)
    return results


def keep_inputs(tx: Transaction, join: Join, row: Row, firing: Firing) -> None:
    entries.set_lasting(tx, _input_entries(join, row, [firing]), True)


def release_inputs(tx: Transaction, join: Join, row: Row, firing: Firing) -> None:
    """Let pruning take the results that only this firing was waiting for."""
    if join.has_inputs:
        waiting = _waiting(join, row.occurrences)
        near = (each for each in waiting if abs(each.due - firing.due) <= join.within)
        unused = _input_entries(join, row, [firing]) - _input_entries(join, row, near)
        entries.set_lasting(tx, unused, False)


def release_all_inputs(tx: Transaction, join: Join, row: Row) -> None:
    if join.has_inputs:
        waiting = _waiting(join, (*row.occurrences, *read_all(tx, row)))
        entries.set_lasting(tx, _input_entries(join, row, waiting), False)
        keep_one_shot_inputs(tx, join, row, lasting=False)


def keep_one_shot_inputs(tx: Transaction, join: Join, row: Row, *, lasting: bool) -> None:
    if join.has_inputs and join.one_shots:
        inputs = (join.input_entry(each, None) for each in followed_ids(row))
        entries.set_lasting(tx, inputs, lasting)


def _waiting(join: Join, occurrences: Iterable[Occurrence]) -> list[Firing]:
    return [*join.held, *(Firing(each.scheduled_for, each.matched) for each in occurrences)]


def _input_entries(join: Join, row: Row, firings: Iterable[Firing]) -> set[str]:
    return {entry for firing in firings for _, entry in _timed_inputs(join, row, firing)}


def _timed_inputs(join: Join, row: Row, firing: Firing) -> Iterable[tuple[str, str]]:
    for task_id in followed_ids(row) if join.repeating and join.has_inputs else ():
        due = firing.matched.get(task_id, firing.due) if firing.matched else firing.due
        yield task_id, join.input_entry(task_id, due)
