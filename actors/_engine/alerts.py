"""The rules for alerts on their way out, and for tasks that are overdue.

One node at a time claims all the alerts of a task, so each target gets them in order.
"""

import itertools
import json
import operator
from collections.abc import Collection
from enum import StrEnum

from msgspec.structs import astuple, replace

from actors._db.session import Lock
from actors._db.tables import ALERTS, AlertRow, TaskRow
from actors._engine.holds import Hold
from actors._engine.settling import FINISHED, deadline
from actors._engine.transaction import Change, Transaction
from actors._model.times import SECOND, moment, span
from actors._schedules.wording import date_and_time, length
from actors._tasks.options import Options

CLAIM = 30 * SECOND
"""For this long one node has a task's alerts to itself. If it dies, another then sends them."""

FIRST_PAUSE, MAX_PAUSE = 2 * SECOND, 300 * SECOND
GIVE_UP_AFTER = 3 * 24 * 3600 * SECOND
MAX_WAITING = 20
MAX_OUTPUT_LENGTH = 2000
MIN_RECHECK = 60 * SECOND
AT_ONCE = 500


class AlertKind(StrEnum):
    GAVE_UP = "gave up"
    SUSPENDED = "is suspended"
    OVERDUE = "is overdue"
    MISSED = "missed a run"
    RECOVERED = "has recovered"


FLAGS = {kind: 1 << at for at, kind in enumerate(AlertKind)}
"""How `TaskRow.alerted` notes the kinds that a task has raised since its last success."""


def raise_alert(
    tx: Transaction, task: TaskRow, kind: AlertKind, reason: str, output: str | None = None
) -> None:
    """Each kind is raised once, until the task succeeds again."""
    if tx.node.sends_alerts and not task.alerted & FLAGS[kind]:
        task.alerted |= FLAGS[kind]
        tail = output and output[-MAX_OUTPUT_LENGTH:]
        tx.alerts.append(AlertRow(task.id, 0, kind.value, tx.now, tx.node.name, reason, tail))


def recover(tx: Transaction, task: TaskRow) -> None:
    task.alerted = 0
    tx.alerts.append(AlertRow(task.id, 0, AlertKind.RECOVERED.value, tx.now, tx.node.name))


def store_new(tx: Transaction) -> None:
    """Put the alerts that the rules have raised behind those that wait."""
    new, tx.alerts = tx.alerts, []
    waiting = _outboxes(tx, {alert.task_id for alert in new})
    outboxes = {task_id: list(map(replace, rows)) for task_id, rows in waiting.items()}
    for alert in new:
        outbox = outboxes.setdefault(alert.task_id, [])
        if outbox:
            last = outbox[-1]
            alert.number, alert.send_at, alert.claimed = last.number + 1, last.send_at, last.claimed
        outbox.append(alert)
    for outbox in outboxes.values():
        del outbox[:-MAX_WAITING]
        if not outbox[-1].claimed:  # Otherwise its sender comes back for the new ones.
            _claim(tx, outbox)
    _write(tx, waiting, outboxes)


def claim_due(tx: Transaction) -> bool:
    """Claim the alerts whose pause, or whose claim by another node, has ended."""
    tx.begin()
    sql = f"SELECT task_id FROM actors_alerts WHERE send_at <= ? ORDER BY send_at LIMIT {AT_ONCE}"
    waiting = _outboxes(tx, {task_id for (task_id,) in tx.session.fetch(sql, tx.due_by)})
    waiting = {each: rows for each, rows in waiting.items() if rows[0].send_at <= tx.due_by}
    outboxes = {task_id: list(map(replace, rows)) for task_id, rows in waiting.items()}
    for outbox in outboxes.values():
        _claim(tx, outbox)
    _write(tx, waiting, outboxes)
    return bool(waiting)


class Sent(Change, frozen=True):
    """What a node has done with the alerts of a task."""

    task_id: str
    deliveries: Collection[tuple[int, int]]  # The numbers of alerts, and the places of targets.
    targets: int
    failed: bool

    def apply(self, tx: Transaction) -> None:
        tx.begin()
        waiting, outbox = _outboxes(tx, [self.task_id]), []
        for alert in waiting.get(self.task_id, ()):
            places = {place for number, place in self.deliveries if number == alert.number}
            if not (places := places.union(json.loads(alert.sent_to))) >= set(range(self.targets)):
                outbox.append(replace(alert, sent_to=json.dumps(sorted(places)), claimed=False))
        failures = outbox[0].failures + 1 if outbox and self.failed else 0
        for alert in outbox:
            pause = min(FIRST_PAUSE * 2 ** min(max(failures - 1, 0), 10), MAX_PAUSE)
            alert.failures, alert.send_at = failures, tx.now + pause
            tx.wake_at = min(tx.wake_at, alert.send_at)
        if not self.failed:
            _claim(tx, outbox)
        _write(tx, waiting, {self.task_id: outbox})


def _outboxes(tx: Transaction, ids: Collection[str]) -> dict[str, list[AlertRow]]:
    rows = sorted(tx.session.get(ALERTS, [(each,) for each in ids], Lock.WAIT), key=ALERTS.key_of)
    return {id: list(of) for id, of in itertools.groupby(rows, operator.attrgetter("task_id"))}


def _claim(tx: Transaction, outbox: list[AlertRow]) -> None:
    """A node that has no targets leaves the alerts to the others."""
    outbox[:] = [alert for alert in outbox if tx.now - alert.raised_at < GIVE_UP_AFTER]
    for alert in outbox:
        alert.claimed, alert.send_at = tx.node.sends_alerts, tx.now + CLAIM
        tx.wake_at = min(tx.wake_at, alert.send_at)
    if outbox and tx.node.sends_alerts:
        tx.outboxes.append(outbox)


def _write(tx: Transaction, old: dict[str, list[AlertRow]], new: dict[str, list[AlertRow]]) -> None:
    before, after = (
        {ALERTS.key_of(row): row for rows in each.values() for row in rows} for each in (old, new)
    )
    tx.session.delete(ALERTS, before.keys() - after.keys())
    tx.session.insert(ALERTS, [row for key, row in after.items() if key not in before])
    changed = [astuple(row) for key, row in after.items() if before.get(key, row) != row]
    tx.session.update(ALERTS, list(ALERTS.columns)[len(ALERTS.key) :], changed)


# Overdue tasks


def is_overdue(task: TaskRow, options: Options, now: int, *, group_paused: bool) -> bool:
    succeeded = task.phase in FINISHED and task.last_outcome == "succeeded"
    unexpected = group_paused or task.holds & ~Hold.SUSPENDED
    return now > deadline(task, options) and not (succeeded or unexpected)


def check_deadline(tx: Transaction, task: TaskRow, status: str) -> None:
    """Any node does this, since nobody else looks at a task that hangs or has no code."""
    options = tx.definition(task).options
    if options.overdue_after is None:
        task.check_at = task.watched_since = None
        return
    if is_overdue(task, options, tx.now, group_paused=tx.pause_of(task.task_group) is not None):
        since = f"since {date_and_time(moment(task.last_success))}" if task.last_success else "yet"
        why = f"It should succeed within {length(options.overdue_after)}, and has not {since}."
        raise_alert(tx, task, AlertKind.OVERDUE, f"{why} It is {status}.")
    task.check_at, longest = deadline(task, options) + 1, span(options.overdue_after)
    if task.check_at <= tx.now:  # It may be resumed, or succeed and then be overdue again.
        alerted = task.alerted & FLAGS[AlertKind.OVERDUE]
        task.check_at = tx.now + (
            longest if alerted else min(longest, max(longest // 10, MIN_RECHECK))
        )
