"""Retiring the tasks that an app no longer declares, once no live node of it does."""

from collections.abc import Collection, Set

from actors._db.session import to_json
from actors._db.tables import DECLARATIONS, DeclarationRow
from actors._engine import jobs
from actors._engine.alerts import AlertKind, raise_alert
from actors._engine.holds import Hold, add_hold
from actors._engine.nodes import all_nodes, texts_in
from actors._engine.transaction import Change, Transaction


class Retire(Change, frozen=True):
    """Retire the `stale` tasks.

    Returns the ids that a live node still declares, which the caller tries again later.
    """

    app: str
    stale: Collection[str]

    def apply(self, tx: Transaction) -> set[str]:
        if not self.stale:
            return set()
        # Lock first, so that a node that is declaring these tasks now has committed.
        tx.lock(self.stale)
        live = _live_nodes(tx)
        rows = tx.session.select(DECLARATIONS, "app = ?", self.app)
        declared = {
            id for row in rows if DECLARATIONS.key_of(row) in live for id in texts_in(row.ids)
        }
        for task in map(tx.task, sorted(set(self.stale) - declared)):
            if task is not None and task.app == self.app and not task.holds & Hold.GONE:
                if not jobs.is_exhausted(tx, task):
                    reason = f"The app {self.app!r} no longer declares it, so it will not run."
                    raise_alert(tx, task, AlertKind.RETIRED, reason)
                add_hold(task, Hold.RETIRED)
        return declared.intersection(self.stale)


class Withdraw(Change, frozen=True):
    """Withdraw the declaration of a node that is being replaced, without waiting for its runs."""

    app: str

    def apply(self, tx: Transaction) -> None:
        note_declared(tx, self.app, set(), is_whole=True)


def note_declared(tx: Transaction, app: str, ids: Set[str], *, is_whole: bool) -> None:
    """Record the ids that this node declares. Unless `is_whole`, its earlier ids are kept too."""
    if not tx.store.database.durable:
        return
    tx.begin()
    session, own = tx.session, (tx.node.name, tx.node.started_at)
    known = set(map(tuple, session.fetch("SELECT node, started_at FROM actors_declarations")))
    if not is_whole:
        ids = {*ids, *(id for row in session.get(DECLARATIONS, [own]) for id in texts_in(row.ids))}
    session.delete(DECLARATIONS, (known - _live_nodes(tx)) | (known & {own}))
    session.insert(DECLARATIONS, [DeclarationRow(*own, app, to_json(sorted(ids)))])


def _live_nodes(tx: Transaction) -> set[tuple[str, int]]:
    return {(row.name, row.started_at) for row in all_nodes(tx.session) if not row.dead}
