"""The rule that gives a node's free tokens to the best of the rows that are due."""

import heapq
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from datetime import datetime

from msgspec import Struct

from actors._model.row import Lease, Row
from actors._model.rules import limits
from actors._model.rules.start import Advance, Claim, Reindex
from actors._model.rules.timers import step_for
from actors._model.transaction import Step, Transaction
from actors._tasks.limit import Limit

Entry = tuple[int, datetime, int, str, str, tuple[Limit, ...]]
"""A row's rank, and then its id, its group and its limits."""

_lease_tokens = itertools.count(1)


class Capacity(Struct, frozen=True):
    """What a node can start now."""

    tokens: int
    group_tokens: Mapping[str, int] = {}  # of the groups that have a limit
    busy: Set[str] = frozenset()  # tasks whose actors cannot begin a run just now


class Dispatch:
    """The steps of one transaction. Each has to be applied before the next is asked for."""

    def __init__(
        self, tx: Transaction, capacity: Capacity, cannot_run: Callable[[Row], bool] | None = None
    ) -> None:
        self._tx = tx
        self._capacity = capacity
        self._cannot_run = cannot_run
        self.passed_over: list[str] = []  # they would have started, but their actors are busy
        self.left_over = False  # some rows still wait for a token
        self.parked = 0
        self.without_code: list[str] = []

    def steps(self, pulled: Collection[str]) -> Iterator[Step]:
        """What this transaction has made due, such as a follow-up, competes with the `pulled`."""
        tx, cannot_run, queue = self._tx, self._cannot_run, list[Entry]()
        drafts, stored, due_by = tx.drafts, tx.stored, tx.due_by
        full = {group for group, tokens in self._capacity.group_tokens.items() if not tokens}
        changed = [
            row.id for row in drafts.values() if row.next_at or row.occurrences or row.extras.mail
        ]
        for task_id in dict.fromkeys((*pulled, *changed)):
            row = drafts.get(task_id) or stored.get(task_id)
            if row is None or (cannot_run is not None and cannot_run(row)):
                continue
            if row.extras.wakes is not None:
                if task_id not in drafts or row.available_at <= due_by:
                    yield step_for(task_id)
                continue
            ready_at, advance_at = row._times()
            if advance_at <= due_by:
                yield Advance(task_id)
                ready_at = (row := drafts.get(task_id) or row).ready_at
            elif (ready_at > due_by or (full and row.group in full)) and task_id not in drafts:
                yield Reindex(task_id)  # or the store would hand it over again and again
            if ready_at <= due_by:
                queue.append(_entry(row, ready_at))
        limited = [tx.require(entry[3]) for entry in queue if entry[5]]
        if limited or tx.counts:
            queue += self._woken(limited)
        heapq.heapify(queue)
        yield from self._claims(queue)

    def _woken(self, limited: list[Row]) -> list[Entry]:
        """Parked tasks compete with the due ones for whatever room their limits have."""
        tx, cannot_run = self._tx, self._cannot_run
        limits.read_counts(tx, limited)
        ready = [row for row in limits.wake(tx) if row.ready_at <= tx.due_by]
        ready = [row for row in ready if cannot_run is None or not cannot_run(row)]
        limits.read_counts(tx, ready)
        return [_entry(row, row.ready_at) for row in ready]

    def _claims(self, queue: list[Entry]) -> Iterator[Step]:
        tx, capacity = self._tx, self._capacity
        tokens, group_tokens = capacity.tokens, dict(capacity.group_tokens)
        drafts, stored, identity, name = tx.drafts, tx.stored, tx.node.identity, tx.node.name
        while queue and tokens:
            _, _, _, task_id, group, limited = heapq.heappop(queue)
            if group_tokens and group_tokens.get(group) == 0:
                continue
            if task_id in capacity.busy:
                self.passed_over.append(task_id)
                continue
            if limited and not limits.fits(tx, tx.require(task_id)):
                yield limits.Admit(task_id)
                if tx.require(task_id).extras.parked:
                    self.parked += 1
                    continue
            if task_id in stored:
                lease = Lease(identity, next(_lease_tokens), name)
                yield Claim(task_id, lease, group)
                row = drafts.get(task_id) or stored[task_id]
                if row.run_under(lease) is None:
                    if row.definition.code.target is None:
                        self.without_code.append(task_id)
                    self.left_over = True  # the token has not been used after all
                    continue
                more = row.next_at or len(row.occurrences) > 1
                if more and (ready_at := row.ready_at) <= tx.due_by:  # its runs may overlap
                    heapq.heappush(queue, _entry(row, ready_at))
            else:
                # Its token is kept for the next transaction. After a commit of unknown result,
                # a new row has no lock to wait for, so a claim on it could never be confirmed.
                self.left_over = True
            tokens -= 1
            if group in group_tokens:
                group_tokens[group] -= 1
        self.left_over |= bool(queue)


def _entry(row: Row, ready_at: datetime) -> Entry:
    options = row.definition.options
    group = row._token_group if row.occurrences else options.group
    return -options.priority, ready_at, row.order, row.id, group, options.limit
