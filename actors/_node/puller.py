"""The store actor's side of an offer: what to pull, and what to tell the limiter and the timer."""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from actors._db.session import Busy
from actors._engine.claiming import Capacity
from actors._engine.pulling import STEP, Drain, Pull
from actors._engine.transaction import Transaction
from actors._errors import StoreError
from actors._model.times import NEVER, moment
from actors._node.batch import Batch
from actors._node.messages import Arm, Due, Offer, Ready, Taken
from actors._node.node import Node
from actors._run.host import logger
from actors._values import EARLIEST, FOREVER

RETRY_SOON = timedelta(seconds=0.05)
RETRY_REFUSED = timedelta(seconds=5)

DRAIN_LIFETIME = 0.5
"""Seconds for which claims continue from where the last one stopped, without reading the heads."""

DRAIN_SHARE = 0.25
"""In a long drain, that lifetime grows to this share of the drain's age.

On PostgreSQL, reading the heads passes over every job that has ended since the oldest open snapshot
was taken.
"""

TURNS_BEFORE_CLAIMS = 20
"""When much falls due at once, claims wait this many turns so that priority covers all of it."""

LOST_CLAIM_LIFETIME = 600
"""Seconds for which a statement whose answer was lost may yet reach the server, and commit."""


class Puller:
    """Turns the limiter's offers into pulls, and reports each outcome to the limiter and timer."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._armed_for = FOREVER  # The earliest time that the timer has had since the last `Due`.
        # Tasks that the store has refused, and when to try each again.
        self._set_aside: dict[str, datetime] = {}
        self._drain: Drain | None = None
        self._surveyed_at = self._draining_since = 0.0
        self._step = STEP  # It shrinks while the store refuses pulls, until the culprit is alone.
        self._turns_behind = 0

    def pull_for(self, offer: Offer) -> Pull:
        node, lost = self._node, self._node.store_status.lost_claims
        if self._set_aside:
            now = node.clock.now()
            self._set_aside = {each: time for each, time in self._set_aside.items() if time > now}
        for claim in [each for each, until in lost.items() if until < time.monotonic()]:
            del lost[claim]
        if offer.due:
            self._armed_for = FOREVER
        busy = frozenset(node.directory.busy)
        if self._drain is None:
            self._draining_since = time.monotonic()
        lifetime = max(DRAIN_LIFETIME, DRAIN_SHARE * (self._surveyed_at - self._draining_since))
        if offer.due or busy or time.monotonic() > self._surveyed_at + lifetime:
            self._drain = None
        if self._drain is None:
            self._surveyed_at = time.monotonic()
        return Pull(
            Capacity(offer.tokens, offer.group_tokens, busy, offer.allows_apart, offer.processes),
            node.settings.routing,
            self._drain,
            self._step,
            frozenset(self._set_aside),
            self._turns_behind >= TURNS_BEFORE_CLAIMS,
            list(lost),
        )

    def answer(self, batch: Batch) -> None:
        node, turn, self._drain = self._node, batch.pulling, None
        if turn is None or turn not in batch.turns or (pulled := turn.pulled) is None:
            if batch.pull_error is None:  # The store has failed, and the actor pauses.
                node.limiter.send(Taken((), more=True, unanswered=True))
            else:
                self._on_refused(
                    batch.pull_error, turn.pulling.tried if turn and turn.pulling else ()
                )
            return
        self._drain, self._step = pulled.drain, min(2 * self._step, STEP)
        self._turns_behind = self._turns_behind + 1 if pulled.is_behind else 0
        for key in pulled.answered:
            node.background.calls.pop(key, None)
        more, directory = pulled.has_more, node.directory
        if passed_over := set(pulled.passed_over).difference(self._set_aside):
            directory.passed_over.update(directory.busy & passed_over)
            more |= not directory.busy >= passed_over
        for unclaim in pulled.unclaims:
            node.store_actor.send(unclaim)
        again = pulled.is_behind or batch.started_calls
        node.limiter.send(Taken(pulled.runs, more, again))
        if self._set_aside:
            self._wake_at(min(self._set_aside.values()))
        if pulled.wake_at != NEVER:
            # Even a time that has passed goes through the timer, so that claimed runs start first.
            self._wake_at(moment(pulled.wake_at), EARLIEST)

    def _on_refused(self, error: Exception, tried: Sequence[str]) -> None:
        """Halve the step until the task that the store refuses is found, and then set it aside."""
        node, now, suspects = self._node, self._node.clock.now(), set(tried)
        if type(error) is Busy:
            self._wake_at(now + RETRY_SOON)
        elif self._step > 1 and len(suspects) != 1:
            self._step = max(1, min(self._step, len(suspects) or STEP) // 2)
            node.limiter.send(Due())
        else:
            trace = None if isinstance(error, StoreError) else error
            which = f"the task {min(suspects)!r}" if suspects else "due work"
            logger.error("%s cannot be started: %s", which, error, exc_info=trace)
            self._set_aside |= dict.fromkeys(suspects, now + RETRY_REFUSED)
            self._wake_at(now if suspects else now + RETRY_REFUSED)
        node.limiter.send(Taken((), more=False))

    def follow(self, tx: Transaction) -> None:
        """Wake the limiter or arm the timer for the work that this node's transaction has made."""
        if tx.has_ready and self._node.start_cutoff > EARLIEST:  # In standby nothing could start.
            self._drain = None
            self._node.limiter.send(Ready())
        if tx.changes_groups:
            self._node.limiter.send(Due())
        if tx.wake_at != NEVER:
            self._wake_at(moment(tx.wake_at))

    def _wake_at(self, when: datetime, now: datetime | None = None) -> None:
        node = self._node
        if when > node.start_cutoff:
            return
        if when <= (now or node.clock.now()):
            node.limiter.send(Due())
        elif when < self._armed_for:
            self._armed_for = when
            node.timer.send(Arm(when))
