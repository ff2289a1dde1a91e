"""The rules for alerts on their way out. A task has one entry for them, which keeps order."""

from collections.abc import Collection
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

from actors._model import entries
from actors._model.row import Row
from actors._model.transaction import Step, Transaction

OUTBOX = "alerts"

CLAIM = timedelta(seconds=30)
"""For which one node has an outbox to itself. If it dies, another sends what is in it."""

FIRST_PAUSE, MAX_PAUSE = timedelta(seconds=2), timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=3)
MAX_WAITING = 20
MAX_OUTPUT_LENGTH = 2000


class AlertKind(StrEnum):
    GAVE_UP = "gave up"
    SUSPENDED = "is suspended"
    OVERDUE = "is overdue"
    RECOVERED = "has recovered"


class Alert(Struct, omit_defaults=True):
    number: int
    kind: AlertKind
    at: datetime
    node: str
    reason: str | None = None
    output: str | None = None
    sent_to: set[int] = set()  # the places of the targets in the list, never their URLs


class Outbox(Struct, omit_defaults=True):
    task_id: str
    alerts: list[Alert] = []
    numbered: int = 0
    failures: int = 0  # in a row
    claimed: bool = False


def raise_alert(
    tx: Transaction, row: Row, kind: AlertKind, reason: str, output: str | None = None
) -> None:
    """Once for each kind, until the task succeeds again."""
    if tx.node.sends_alerts and kind not in row.extras.alerted:
        tx.edit(row)._set(alerted=(*row.extras.alerted, kind.value))
        _add(tx, row, kind, reason, output and output[-MAX_OUTPUT_LENGTH:])


def recover(tx: Transaction, row: Row) -> None:
    row._set(alerted=())
    _add(tx, row, AlertKind.RECOVERED, None, None)


class SendAgain(Step, frozen=True):
    """An outbox's pause, or another node's claim on it, has ended."""

    def apply(self, tx: Transaction) -> None:
        if outbox := entries.read(tx, self.task_id, Outbox):
            _claim(tx, outbox)


class Sent(Step, frozen=True):
    """What a node has done with an outbox."""

    deliveries: Collection[tuple[int, int]]  # the numbers of alerts, and the places of targets
    targets: int
    failed: bool

    def apply(self, tx: Transaction) -> None:
        if (outbox := entries.read(tx, self.task_id, Outbox)) is None:
            return
        for alert in outbox.alerts:
            alert.sent_to |= {place for number, place in self.deliveries if number == alert.number}
        everyone = set(range(self.targets))
        outbox.alerts = [alert for alert in outbox.alerts if not alert.sent_to >= everyone]
        outbox.failures, outbox.claimed = outbox.failures + 1 if self.failed else 0, False
        if self.failed and outbox.alerts:
            pause = min(FIRST_PAUSE * 2 ** min(outbox.failures - 1, 10), MAX_PAUSE)
            entries.put_timer(tx, self.task_id, entries.encode(outbox), tx.now + pause)
        else:
            _claim(tx, outbox)


def outbox_entry(task_id: str) -> str:
    return entries.entry_id(OUTBOX, task_id)


def _add(
    tx: Transaction, row: Row, kind: AlertKind, reason: str | None, output: str | None
) -> None:
    entry = outbox_entry(row.id)
    outbox = entries.read(tx, entry, Outbox) or Outbox(row.id)
    outbox.numbered += 1
    alert = Alert(outbox.numbered, kind, tx.now, tx.node.name, reason, output)
    outbox.alerts = [*outbox.alerts, alert][-MAX_WAITING:]
    if outbox.claimed and (stored := tx.get(entry)):  # its sender comes back for this one
        entries.put_timer(tx, entry, entries.encode(outbox), stored.available_at)
    else:
        _claim(tx, outbox)


def _claim(tx: Transaction, outbox: Outbox) -> None:
    """A node that has no targets leaves it to the others."""
    entry = outbox_entry(outbox.task_id)
    outbox.alerts = [alert for alert in outbox.alerts if tx.now - alert.at < GIVE_UP_AFTER]
    if not outbox.alerts:
        entries.delete(tx, entry)
        return
    outbox.claimed = tx.node.sends_alerts
    entries.put_timer(tx, entry, entries.encode(outbox), tx.now + CLAIM)
    if outbox.claimed:
        tx.outboxes = [*tx.outboxes, outbox]
