"""The rules for limits that are counted in the store.

A task that does not fit is parked in a queue of the count that refused it. When there is room
again, that many of the queue's best are woken: they go back among the due rows, and compete there.
Only nodes read and write counts, so no user's transaction can hold one up.
"""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime

from actors._model import entries
from actors._model.counts import MARGIN, Count, Queue
from actors._model.needs import Need, needs_of
from actors._model.parking import ParkedQuery, best_parked
from actors._model.row import Parked, Row
from actors._model.transaction import RowBusy, Step, Transaction

MAX_WOKEN = 1000
"""From one queue in one transaction."""

RECHECK = 1
"""Seconds after which woken tasks that have not started are taken to be gone, or unrunnable."""

RECHECK_BEHIND_ANOTHER = 30
"""The same while they wait for a limit that their whole queue shares."""


class Admit(Step, frozen=True):
    """Park a due task, unless it fits all its limits."""

    def apply(self, tx: Transaction) -> None:
        if (row := tx.get(self.task_id)) and (ready_at := row.ready_at) <= tx.due_by:
            needs = needs_of(tx, row)
            if blocker := _blocker(tx, needs):
                tx.edit(row)._set(parked=Parked(blocker.queue, ready_at, str(blocker)))
                _note_parking(tx, needs, blocker)


class Review(Step, frozen=True):
    """The time that a count was waiting for has come."""

    def apply(self, tx: Transaction) -> None:
        count, now = _count(tx, self.task_id), tx.now.timestamp()
        tx.edits += 1
        for queue in count.queues:
            if queue.recheck_at is not None and queue.recheck_at <= now + 1e-5:
                queue.woken, queue.recheck_at = 0, None
                queue.surplus = min(2 * queue.surplus + 1, MAX_WOKEN)


def fits(tx: Transaction, row: Row) -> bool:
    """Whether all its counts have been read and have room. If not, `Admit` decides."""
    now = tx.now.timestamp()
    for need in needs_of(tx, row):
        count: Count | None = tx.counts.get(need.entry)
        if count is None or not count.room(need.allowances, now):
            return False
    return True


def take(tx: Transaction, row: Row) -> tuple[str, ...] | None:
    """Count a start in all the task's limits, or return `None` if one has no room."""
    needs = needs_of(tx, row)
    if not fits(tx, row) and _blocker(tx, needs):
        return None
    tx.edits += 1
    for need in needs:
        count: Count = tx.counts[need.entry]
        count.start(need.allowances, tx.now.timestamp())
        if queue := count.queue(need.queue):
            queue.woken, queue.surplus, queue.recheck_at = max(0, queue.woken - 1), 0, None
    return tuple(need.entry for need in needs)


def release(tx: Transaction, places: Iterable[str]) -> None:
    tx.edits += 1
    for entry in places:
        count = _count(tx, entry)
        count.running = max(0, count.running - 1)


def read_counts(tx: Transaction, rows: Iterable[Row]) -> None:
    """Read the counts of tasks that are about to start, so that `wake` covers them."""
    needs = {need.entry: need for row in rows for need in needs_of(tx, row)}
    tx.prefetch(needs)
    for need in needs.values():
        with contextlib.suppress(RowBusy):
            _count(tx, need.entry, need)


def wake(tx: Transaction) -> list[Row]:
    """Unpark tasks for the room that the counts at hand have. Call it before any is parked."""
    now, wanted = tx.now.timestamp(), dict[str, tuple[Count, Queue, int]]()
    for count in tx.counts.values():
        for queue in count.queues:
            if (room := count.room(queue.allowances, now)) > queue.woken:
                wanted[queue.id] = count, queue, room
    if not wanted:
        return []
    queries = {
        queue.id: ParkedQuery(min(room - queue.woken + queue.surplus, MAX_WOKEN), queue.version)
        for _, queue, room in wanted.values()
    }
    found = tx.find_parked(queries) if tx.find_parked else best_parked(tx.stored.values(), queries)
    woken = []
    tx.prefetch(task_id for ids in found.values() for task_id in ids)
    for count, queue, room in wanted.values():
        ids, complete = found.get(queue.id, ()), True
        for task_id in ids:
            try:
                if (row := tx.get(task_id)) and row.extras.parked:
                    woken.append(tx.edit(row))
            except RowBusy:
                complete = False
        queue.woken = min(queue.woken + len(ids), room)
        if complete and len(ids) < queries[queue.id].limit:
            count.queues.remove(queue)
        elif not complete and len(ids) < queries[queue.id].limit:
            queue.woken = room  # until the recheck
    return woken


def save(tx: Transaction) -> None:
    """Write the counts back. One that has no work left is deleted."""
    now = tx.now.timestamp()
    for entry, count in tx.counts.items():
        count.forget_old(now)
        old = tx.stored.get(entry)
        if not (count.running or count.starts or count.queues):
            if old is not None:
                entries.delete(tx, entry)
            continue
        wakes, text = _wakes(tx, count), entries.encode(count)
        if (
            old is None
            or (old.data, old.extras.wakes) != (text, wakes)
            or old.available_at <= tx.due_by
        ):
            with_token, at = wakes or (None, None)
            entries.put_timer(tx, entry, text, at, with_token=with_token)


def _wakes(tx: Transaction, count: Count) -> tuple[datetime | None, datetime | None] | None:
    """When a node with a free token is to look at it, and when any is."""
    now, rechecks, times = tx.now.timestamp(), list[float](), list[float]()
    for queue in count.queues:
        room = count.room(queue.allowances, now)
        if room > queue.woken:
            times.append(tx.at_once.timestamp())
        elif room:
            queue.recheck_at = queue.recheck_at or now + RECHECK
            rechecks.append(queue.recheck_at)
        else:
            queue.woken, queue.recheck_at = 0, None
            times += filter(None, [count.opens_at(queue.allowances, now)])
    if count.starts and not (count.running or count.queues):
        times.append(count.starts[-1].last + count.longest * MARGIN + 1e-5)
    return (_earliest(rechecks), _earliest(times)) if rechecks or times else None


def _earliest(times: list[float]) -> datetime | None:
    return datetime.fromtimestamp(min(times), UTC) if times else None


def _blocker(tx: Transaction, needs: Iterable[Need]) -> Need | None:
    counts = [(need, _count(tx, need.entry, need)) for need in needs]
    now = tx.now.timestamp()
    return next((need for need, count in counts if not count.room(need.allowances, now)), None)


def _note_parking(tx: Transaction, needs: Iterable[Need], blocker: Need) -> None:
    now, blocking = tx.now.timestamp(), tx.counts[blocker.entry]
    if (queue := blocking.queue(blocker.queue)) is None:
        # A new queue must not have a version that an old one had.
        blocking.queues.append(queue := Queue(blocker.queue, blocker.allowances, int(now * 1e6)))
    queue.version += 1
    for need in needs:
        if need is blocker or not (other := tx.counts[need.entry].queue(need.queue)):
            continue
        if blocker.per in (None, need.per):  # waking more of that queue would only move them here
            opens_at = blocking.opens_at(blocker.allowances, now)
            other.surplus, other.recheck_at = 0, (opens_at or now) + RECHECK_BEHIND_ANOTHER
        elif other.woken:
            other.woken, other.surplus = other.woken - 1, min(2 * other.surplus + 1, MAX_WOKEN)


def _count(tx: Transaction, entry: str, need: Need | None = None) -> Count:
    count: Count | None = tx.counts.get(entry)
    if count is None:
        if tx.lacks(entry):
            tx.prefetch([entry, *_likely_needed(tx)])
        count = entries.read(tx, entry, Count)
        count = tx.counts[entry] = count or (Count(need.name, need.value) if need else Count(""))
    return count


def _likely_needed(tx: Transaction) -> Iterable[str]:
    for row in list(tx.stored.values()):
        for occurrence in row.occurrences:
            yield from occurrence.places
        if row.definition.options.limit and row.ready_at <= tx.due_by:
            yield from (need.entry for need in needs_of(tx, row))
