"""Applying changes in a transaction, followed by the steps that every change needs."""

from collections.abc import Mapping

from actors._db.session import Busy
from actors._db.tables import ALERTS
from actors._engine import addressed, children
from actors._engine.following import Propagation
from actors._engine.limits import Limits
from actors._engine.settling import settle
from actors._engine.transaction import Change, Transaction


class Rejected(Exception):
    """A change has raised. The transaction is undone, and made again without that change."""

    def __init__(self, index: int, error: Exception) -> None:
        self.index = index
        self.error = error


def apply(tx: Transaction, changes: Mapping[int, Change]) -> dict[int, object]:
    """Apply the changes, and return their results by index.

    The result is `Busy` for a change whose task another transaction has locked.
    """
    if not changes:
        return {}
    results: dict[int, object] = {}
    needs = {
        index: change.ids() if tx.node.wait_for_locks else [*change.ids(), *change.called_actors()]
        for index, change in changes.items()
    }
    tx.lock(task_id for ids in needs.values() for task_id in ids)
    for index, change in changes.items():
        if tx.busy and not tx.busy.isdisjoint(needs[index]):
            results[index] = Busy("another transaction has locked the task")
            continue
        try:
            results[index] = change.apply(tx)
        except tx.session.errors:
            raise
        except Exception as error:
            raise Rejected(index, error) from None
    write_back(tx)
    tx.session.announce(None if tx.changes_groups else list(tx.settled))
    return results


def write_back(tx: Transaction) -> None:
    """Pass endings on to parents and followers, then settle and write every visited task."""
    while (
        tx.ended_children
        or tx.ending_jobs
        or tx.followed
        or tx.followers_to_review
        or tx.ended_jobs
    ):
        children.pass_on(tx)
        Propagation(tx).run()
    has_actors = tx.vacated_actors or any(task.actor for task in tx.visited.values())
    if has_actors:
        addressed.admit(tx)
    for task in tx.visited.values():
        settle(tx, task)
    if tx.visited:
        tx.write()
    if has_actors:
        addressed.advance(tx)
    if tx.alerts:
        tx.session.insert(ALERTS, tx.alerts)
        tx.alerts, tx.has_alerts = [], True
    tx.forget()


def conclude(tx: Transaction, limits: Limits | None = None) -> bool:
    """Release the limits of the runs that have ended. Return whether that opened a waitlist."""
    if tx.released:
        if not tx.lock_limits():
            raise Busy("another node has locked the limits")
        limits = limits or Limits(tx)
        limits.release(tx.released)
        tx.released = []
    if limits is None:
        return False
    opened = limits.wake()
    limits.save()
    tx.has_ready |= opened
    return opened
