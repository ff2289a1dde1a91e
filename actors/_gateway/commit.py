"""One transaction: the rules applied to locked rows, each change whole or not at all."""

from collections.abc import Collection, Sequence
from typing import Any, Final

import attrs

from actors._gateway.gateway import StoreGateway
from actors._gateway.more_rows import Abort, MoreRows, MoreWanted, UpdateRetries
from actors._gateway.user_calls import Requests, UserCalls
from actors._model.entries import is_entry
from actors._model.routing import ALL_GROUPS
from actors._model.row import Row
from actors._model.rules import limits
from actors._model.rules.close import Summary, close
from actors._model.rules.dispatch import Capacity, Dispatch
from actors._model.rules.joins import propagate
from actors._model.run import as_record
from actors._model.transaction import Change, NodeView, RowBusy, Step, Transaction
from actors.stores._contract import Found, Lacking, Pull, Pulled, Wanted, Writes

BUSY: Final = object()
"""The result of a change that has to wait: for a row that is locked, or for users' code."""

_NO_ROWS = Wanted(())
"""The store in memory hands over all its rows, so nothing need be asked for."""


@attrs.frozen
class Refused:
    """The result of a change that raised."""

    error: Exception


class Commit:
    """If `run` raises, `steps` are those that the store was last given, and may have written."""

    tx: Transaction | None = None  # none if a pull alone has found nothing
    summary: Summary | None = None
    dispatch: Dispatch | None = None
    pulled: Pulled | None = None
    steps: Sequence[Step] = ()  # that the pull has led to
    step_results: Sequence[object] = ()

    def __init__(
        self,
        gateway: StoreGateway,
        changes: Sequence[Change],
        view: NodeView,
        pull: tuple[Pull, Capacity] | None = None,
    ) -> None:
        self._gateway = gateway
        self._view = view
        self._pull = pull
        self._requests: Requests | None = None
        self._half_applied = False  # a change has failed after it had edited a row
        self.changes = changes
        self.results: list[object] = []
        self.failed_steps: dict[str, object] = {}  # by task: Refused or BUSY

    def run(self, *, wait_for_rows: bool = False, wait_for_code: float = 0) -> None:
        gateway, store = self._gateway, self._gateway.store
        in_memory = store._built_in and not store.durable
        wanted = _NO_ROWS if in_memory else _wanted(self.changes, wait_for_rows)
        if store.durable:
            calls = gateway.calls or UserCalls()
            calls.run(lambda requests: self._update(wanted, requests), wait_for_code)
        else:  # there are no locks to hold
            self._update(wanted, None)

    def _update(self, wanted: Wanted, requests: Requests | None) -> None:
        store, self._requests = self._gateway.store, requests
        self._retries = retries = UpdateRetries(wanted)
        while True:
            try:
                if self._pull is None:
                    store.update(retries.wanted, self._decide)
                else:
                    if requests is not None:
                        self._pull[0]._localize = self._localize
                    self.pulled = store.update_due(self._pull[0], retries.wanted, self._decide)
                return
            except MoreWanted:
                retries.look_up_parked(store)

    def _localize(self, rows: Collection[Row]) -> Lacking:
        assert self._requests is not None
        assert self._pull is not None
        lacking, asked = self._gateway.attach(rows, self._requests), self._pull[0].lacking
        return (
            lacking
            if asked.ids <= lacking.ids
            else attrs.evolve(lacking, ids=lacking.ids | asked.ids)
        )

    def _decide(self, found: Found) -> Writes:
        try:
            return self._apply_rules(found)
        except Abort as abort:
            error = abort.error
        raise error

    def _apply_rules(self, found: Found) -> Writes:
        gateway, requests = self._gateway, self._requests
        self.steps, self.failed_steps = (), {}
        if requests is not None:
            gateway.attach(found.rows.values(), requests, found.due)
        failed: dict[int, object] = {}
        source, find_parked = None, found._all_rows_with
        if find_parked is None:
            source = MoreRows(found, self._retries, self._attach, gateway.now)
            find_parked = source.parked
        drawn = None if gateway.store._built_in else self._retries.drawn
        # Each try must see the same time, since the ids of some entries contain it.
        now = gateway.now() if drawn is None else drawn.setdefault("now", gateway.now())
        # Rules never touch the rows that were read, so starting afresh undoes a failed change.
        while True:
            self._half_applied = False
            tx = Transaction(
                now,
                self._view,
                found.rows,
                found.paused_groups,
                found._truncated,
                None if requests is None else requests.result,
                source,
                find_parked,
                drawn,
            )
            self._apply_changes(tx, found, failed)
            if requests is not None and self.changes:
                gateway.attach(
                    [row for row in tx.drafts.values() if _is_new(row, found)], requests, ()
                )
            steps, results = self._apply_steps(tx, found) if self._pull else ((), ())
            if tx.counts and not self._pull:
                limits.wake(tx)
            if requests is not None:
                requests.check()
            if not self._half_applied:
                break
            now = tx.now
        self.tx, self.summary, self.steps, self.step_results = tx, close(tx), steps, results
        news = self._news(tx) if gateway.store.durable else ()
        runs: Any = tx.runs if gateway.store._built_in else list(map(as_record, tx.runs))
        return Writes(tx.drafts.values(), tx.deleted, runs, tx.paused_groups, news, tx.dropped)

    def _attach(self, rows: Collection[Row]) -> None:
        if self._requests is not None:
            self._gateway.attach(rows, self._requests, ())

    def _apply_changes(self, tx: Transaction, found: Found, failed: dict[int, object]) -> None:
        results = []
        for index, change in enumerate(self.changes):
            if failed and index in failed:
                result = failed[index]
            elif found.busy and not found.busy.isdisjoint((*change.ids(), change.selection())):
                result = BUSY
            elif (result := self._apply(tx, change)) is BUSY or type(result) is Refused:
                failed[index] = result
            results.append(result)
        self.results = results

    def _apply_steps(self, tx: Transaction, found: Found) -> tuple[list[Step], list[object]]:
        assert self._pull is not None
        (pull, capacity), failed = self._pull, self.failed_steps
        lacking = self._gateway.code.lacking

        def cannot_run(row: Row) -> bool:
            if row.id in failed or row.id in pull.lacking.ids or not pull.runs_group(row.group):
                return True
            return self._gateway.code.lacking.covers(row)  # which rows that are read later add to

        all_can_run = not (failed or pull.lacking.ids) and lacking == Lacking()
        all_can_run &= pull._routing is ALL_GROUPS
        capacity = capacity if found._ranked else Capacity(0)
        self.dispatch = Dispatch(tx, capacity, None if all_can_run else cannot_run)
        steps, results = [], []
        for step in self.dispatch.steps(found.due):
            if (result := self._apply(tx, step)) is BUSY or type(result) is Refused:
                failed[step.task_id], self._half_applied = result, True
            else:
                steps.append(step)
                results.append(result)
        self._gateway.code.note_missing(self.dispatch.without_code)
        return steps, results

    def _apply(self, tx: Transaction, change: Change) -> object:
        edits = tx.edits
        try:
            result = change.apply(tx)
            if tx.endings or tx.followed:
                propagate(tx)
            if not tx.incomplete:
                return result
        except RowBusy:
            result = BUSY
        except Exception as error:
            result = Refused(error)
        if tx.incomplete:
            tx.incomplete, result = False, BUSY
        self._half_applied |= tx.edits != edits
        tx.endings, tx.followed = [], {}
        return result

    def _news(self, tx: Transaction) -> set[str]:
        """The changed tasks to tell other nodes of. A plain claim or finish is no news to them."""
        ran, asked = {step.task_id for step in self.steps}, set[str]()
        for change in self.changes:
            if isinstance(change, Step):
                ran.add(change.task_id)
            else:
                asked.update(change.ids())
        changed = {each for each in (*tx.drafts, *tx.deleted) if not is_entry(each)}
        return changed - (ran - asked - tx.awaited)


def _is_new(row: Row, found: Found) -> bool:
    """Whether a change has given the row its definition, which may name its code only."""
    return (old := found.rows.get(row.id)) is None or old.definition is not row.definition


def _wanted(changes: Sequence[Change], wait: bool) -> Wanted:
    ids, selections = set[str](), set()
    for change in changes:
        ids.update(change.ids())
        if selection := change.selection():
            selections.add(selection)
    return Wanted(ids, selections, wait)
