"""A store as this process uses it: rules applied in transactions, and rows with their code."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Final

import attrs

from actors._codec.packing import DurablePacking
from actors._gateway.local_code import LocalCode
from actors._model.packing import Packing
from actors._model.row import Row
from actors._model.transaction import Change, NodeView, Step, Transaction
from actors.stores._contract import DueQuery, Found, Lacking, Store, Wanted, Writes

BUSY: Final = object()
"""The result of a change that was not applied, because another transaction has one of its rows."""


@attrs.frozen
class Refused:
    """The result of a change that raised."""

    error: Exception


class StoreGateway:
    def __init__(self, store: Store, now: Callable[[], datetime], *, imports: bool) -> None:
        self.store = store
        self.now = now
        self.packing = DurablePacking() if store.durable else Packing()
        self.code = LocalCode(self.packing)
        self._imports = imports and store.durable  # rows in memory never lose their code

    def apply(
        self, changes: Sequence[Change], node: NodeView, *, wait: bool
    ) -> tuple[Transaction, list[object]]:
        """Apply the changes in order, in one transaction, and return each one's result."""
        tx: Transaction
        results: list[object]

        def decide(found: Found) -> Writes:
            nonlocal tx, results
            self._attach_code(found.rows.values())
            tx = Transaction(self.now(), node, found.rows, found.paused_groups)
            results = []
            for change in changes:
                try:
                    busy = found.busy and not found.busy.isdisjoint(
                        (*change.ids(), change.selection())
                    )
                    results.append(BUSY if busy else change.apply(tx))
                except Exception as error:
                    results.append(Refused(error))
            tx.close()
            saved = tx.drafts.values()
            self._attach_code(saved)
            news = () if wanted is _AT_HAND else {*tx.drafts, *tx.deleted} - merely_run
            return Writes(saved, tx.deleted, tx.runs, tx.paused_groups, news)

        wanted, merely_run = _needs(changes, wait) if self.store.durable else (_AT_HAND, set())
        self.store.update(wanted, decide)
        return tx, results

    def get(self, ids: Collection[str]) -> dict[str, Row]:
        rows = self.store.get(ids) if ids else {}
        self._attach_code(rows.values(), noted=True)
        return rows

    def due(self, query: DueQuery) -> list[Row]:
        return self.scan(lambda lacking: self.store.due(attrs.evolve(query, lacking=lacking)))

    def scan(self, read: Callable[[Lacking], list[Row]]) -> list[Row]:
        """Rows from a query that depends on what is lacking, which its own rows may add to."""
        while True:
            rows = read(lacking := self.code.lacking)
            self._attach_code(rows, noted=True)
            if self.code.lacking is lacking:
                return rows

    def _attach_code(self, rows: Collection[Row], *, noted: bool = False) -> None:
        if self._imports:
            self.code.attach(rows, noted=noted)


_AT_HAND = Wanted(())
"""A store in memory hands over all its rows, so there is no need to work out which are wanted."""


def _needs(changes: Sequence[Change], wait: bool) -> tuple[Wanted, set[str]]:
    """The rows to read, and the tasks that merely run, which other nodes find out as they go."""
    ids, asked, ran, selections = set[str](), set[str](), set(), set()
    for change in changes:
        if isinstance(change, Step):
            ids.update(change.ids())
            ran.add(change.task_id)
        else:
            asked.update(change.ids())
        if selection := change.selection():
            selections.add(selection)
    return Wanted(ids | asked, selections, wait), ran - asked
