"""The store actor's side of an offer: what to pull, and what to tell the limiter and the timer."""

from datetime import datetime, timedelta

import attrs

from actors._gateway.commit import Refused
from actors._model.rules.close import Summary
from actors._model.rules.dispatch import Capacity
from actors._model.rules.start import Claim
from actors._run.host import logger
from actors._tree.batch import Batch
from actors._tree.messages import Arm, Due, Offer, Ready, Taken
from actors._tree.node import Node
from actors._values import EARLIEST, FOREVER
from actors.stores._contract import Pull, Pulled

ADVANCE_OVERLAP = timedelta(seconds=10)
"""How far back each search for rows to advance begins, for those that were locked or unwritten."""

RETRY_SOON = timedelta(seconds=0.2)
RETRY_REFUSED = timedelta(seconds=5)

MAX_EXTRA_ROWS = 10_000


class Puller:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._advanced_until = EARLIEST
        self._armed_for = FOREVER  # the earliest time that the timer has had since the last `Due`
        self._set_aside: dict[str, datetime] = {}  # tasks that are left out until then
        self._extra_rows = 0  # doubles while pulls keep finding rows that cannot start
        self._lacking = node.gateway.code.lacking

    def pull_for(self, offer: Offer) -> tuple[Pull, Capacity]:
        node, by = self._node, self._node.due_by()
        busy, lacking = frozenset(node.directory.busy), node.gateway.code.lacking
        self._lacking = lacking
        if self._set_aside:
            now = node.clock.now()
            self._set_aside = {each: time for each, time in self._set_aside.items() if time > now}
            lacking = attrs.evolve(lacking, ids={*lacking.ids, *self._set_aside})
        if offer.due is not None:
            self._armed_for = FOREVER
            if offer.due.afresh:
                self._advanced_until = EARLIEST
        extra = len(busy) + self._extra_rows  # so that rows which cannot start crowd out no other
        counts = offer.due is not None or node.store_status.waiting <= 0
        pull = Pull(
            by=by,
            limit=offer.tokens and offer.tokens + extra,
            group_limits={group: n and n + extra for group, n in offer.group_tokens.items()},
            advance_since=None if offer.due is None else self._advanced_until,
            lacking=lacking,
            count_to=node.settings.cache_size if counts else 0,
            routing=node.settings.routing,
        )
        return pull, Capacity(offer.tokens, offer.group_tokens, busy)

    def answer(self, offer: Offer, batch: Batch) -> None:
        """Every claim takes a token, also one that may not have been written."""
        assert batch.pull is not None
        groups = [step.group for step in batch.steps if type(step) is Claim]
        commit = batch.first
        if commit is None or commit.pulled is None:
            self._node.limiter.send(Taken(groups, True, offer.due or Due()))
            return
        for task_id, result in commit.failed_steps.items():
            self.set_aside(task_id, result.error if isinstance(result, Refused) else None)
        pull, pulled, dispatch = batch.pull[0], commit.pulled, commit.dispatch
        more = dispatch is not None and dispatch.left_over
        if dispatch is not None and dispatch.passed_over:
            directory = self._node.directory
            directory.passed_over.update(directory.busy.intersection(dispatch.passed_over))
            more |= not directory.busy.issuperset(dispatch.passed_over)
        found_unrunnable = len(self._node.gateway.code.lacking.ids) > len(self._lacking.ids)
        # Limits have used the pull up, if they have parked rows and tokens are still free.
        crowded = dispatch is not None and dispatch.parked > 0 and len(groups) < offer.tokens
        self._extra_rows = (
            min(2 * self._extra_rows + 10, MAX_EXTRA_ROWS) if found_unrunnable or crowded else 0
        )
        progress = found_unrunnable or bool(commit.steps or commit.failed_steps)
        if pulled.more and offer.tokens and not (progress or more or pulled.next_at <= pull.by):
            self._wake_at(pull.by + RETRY_SOON)  # asking again at once would spin
        else:
            more |= pulled.more
        self._look_ahead(pull, pulled)
        self._node.limiter.send(Taken(groups, more))

    def follow(self, summary: Summary) -> None:
        """Take note of what this node has written itself."""
        node = self._node
        node.store_status.waiting += summary.ready - summary.were_ready
        if summary.ready:
            node.limiter.send(Ready())
        if summary.wake_at is not FOREVER:
            self._wake_at(summary.wake_at)

    def set_aside(self, task_id: str, error: Exception | None) -> None:
        """Leave a task out for a while: its row cannot be written, or its schedule is slow."""
        if error is not None:
            logger.error("the task %r cannot be started: %s", task_id, error)
        until = self._node.clock.now() + (RETRY_SOON if error is None else RETRY_REFUSED)
        self._set_aside[task_id] = until
        self._wake_at(until)

    def _look_ahead(self, pull: Pull, pulled: Pulled) -> None:
        if pulled.waiting is not None:
            self._node.store_status.waiting = pulled.waiting
        if pull.by is EARLIEST:
            return
        if pull.advance_since is not None and pull.by < pulled.next_at:
            self._advanced_until = pull.by - ADVANCE_OVERLAP
        # What fell due during the pull goes by the timer, so that the claimed runs start first.
        self._wake_at(min([pulled.next_at, *self._set_aside.values()]), now=pull.by)

    def _wake_at(self, when: datetime, now: datetime | None = None) -> None:
        node = self._node
        if when is FOREVER or when > node.start_cutoff:
            return
        if when <= (now or node.clock.now()):
            node.limiter.send(Due())
        elif when < self._armed_for:
            self._armed_for = when
            node.timer.send(Arm(when))
