"""The rules for runs that users ask for, beside those of the schedule."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from actors._model import entries
from actors._model.row import Hold, Occurrence, Pinned, Row
from actors._model.rules.backlog import enqueue
from actors._model.rules.endings import swap
from actors._model.rules.start import offer
from actors._model.transaction import TaskChange, Transaction
from actors._tasks.keys import OccurrenceId
from actors._tasks.packing import Packed


class RunNow(TaskChange, frozen=True):
    scheduled_for: datetime | None = None
    data: Packed = None
    trace: dict[str, str] | None = None

    def apply(self, tx: Transaction) -> str | None:
        row, pinned = _runnable(tx, self.task_id), None
        if self.data is not None:
            data = tx.node.packing.overlay(row.data, self.data)
            row.definition.code.check_data(tx.node.packing.unpack(data))
            pinned = Pinned(data, row.group)
        row = tx.edit(row)
        if (made := offer(tx, row, self.scheduled_for or tx.now, manual=True)) is None:
            return None
        swap(row, made, replace(made, available_at=tx.now, pinned=pinned, trace=self.trace))
        return row._key(made)


class Backfill(TaskChange, frozen=True):
    times: Sequence[datetime]

    def apply(self, tx: Transaction) -> list[str]:
        row = tx.edit(_runnable(tx, self.task_id))
        # It runs on a task that is paused now, and a later pause can still hold it.
        first = Occurrence(tx.now, 0, tx.now, bool(row.holds), extra=True)
        first = replace(first, keeps_result=row.definition.options.keep_result)
        numbered = enumerate(self.times, row.numbered + 1)
        made = [replace(first, scheduled_for=due, number=number) for number, due in numbered]
        row.numbered += len(made)
        enqueue(tx, row, made)
        return list(map(row._key, made))


class RetryNow(TaskChange, frozen=True):
    """Like `RunNow`, it starts also a task that is paused or suspended."""

    def apply(self, tx: Transaction) -> bool:
        row = _runnable(tx, self.task_id)
        started = [each for each in row.own_occurrences if each.attempt]
        if waiting := next((each for each in started if not each.lease), None):
            at = min(waiting.available_at, tx.now)
            again = replace(waiting, available_at=at, manual=waiting.manual or bool(row.holds))
            swap(tx.edit(row), waiting, again)
            return True
        if started or (last := row.extras.given_up) is None:
            return False
        row = tx.edit(row)
        if last.keeps_result:
            entry = entries.result_id(OccurrenceId(row.id, row.order, last.number))
            if tx.get(entry) is not None:
                entries.delete(tx, entry)
        spent = max(last.retries, row.definition.options.retry.retries)
        again = replace(last, available_at=tx.now, retries=spent, manual=True)
        row.occurrences = (again, *row.occurrences)
        row._set(given_up=None)
        return True


def _runnable(tx: Transaction, task_id: str) -> Row:
    row = tx.require(task_id)
    if Hold.RETIRED in row.holds:
        raise ValueError(f"{row.id!r} is retired: declare or add it again before running it")
    return row
