"""The actor that gives out capacity tokens, by offering the free ones to the store."""

from datetime import timedelta

from actors._engine.runs import Run
from actors._node.messages import Arm, Drain, Due, Offer, Ready, Release, Taken, Usage
from actors._node.node import Node
from actors._values import EARLIEST
from actors.core import BatchActor, Question

APART_FOR = timedelta(minutes=10)
"""Tasks that have lost their nodes together are tried one at a time, to find the one that is the
cause. A run that lasts longer than this is taken to be harmless, and the next one starts."""


class Limiter(BatchActor[object]):
    """Offers free tokens to the store, and has at most one offer open at a time.

    It takes its mail in batches, so that one offer has all the tokens that were freed together.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._tokens = node.tokens
        self._limit = node.settings.concurrency
        self._group_limits = {
            group.name: group.concurrency
            for group in node.settings.groups.values()
            if group.concurrency is not None
        }
        self._wanted = False  # Jobs may be waiting for tokens.
        self._due = False
        # Flushes to answer when the open offer is taken.
        self._after_offer: list[Question[object]] = []

    def started(self) -> None:
        self.mailbox.send(Due())

    def stopped(self) -> None:
        self.mailbox.deferred.extend(self._after_offer)

    def receive_batch(self, messages: list[object]) -> None:
        tokens, released = self._tokens, []
        for message in messages:
            if type(message) is Release:
                released.append(message.run)
            elif type(message) is Taken:
                self._on_taken(message)
            elif type(message) is Due:
                self._due = True
            elif type(message) is Ready:
                self._wanted = True
            elif type(message) is Usage:
                tokens.elsewhere, self._wanted = message, True
            else:
                self.mailbox.deferred.append(message)
        if released:
            self._on_released(released)
        if not (earlier_offer := tokens.offered):
            self._offer()
        if self.mailbox.has_deferred:
            self._answer(earlier_offer=earlier_offer)

    def _on_released(self, runs: list[Run]) -> None:
        self._tokens.give_back(runs)
        for run in runs:
            if run.apart:
                self._tokens.apart_until = EARLIEST
            # Claims may have skipped jobs that needed this run's actor, process or group token.
            if run.apart or run.actor or run.pooled or run.group in self._group_limits:
                self._wanted = True

    def _on_taken(self, taken: Taken) -> None:
        self._tokens.take(taken.runs)
        self._wanted |= taken.more
        self._due |= taken.unanswered
        if any(run.apart for run in taken.runs):
            self._tokens.apart_until = self._node.clock.now() + APART_FOR
            self._node.timer.send(Arm(self._tokens.apart_until))
        while self._after_offer:
            self._after_offer.pop().answer()

    def _offer(self) -> None:
        tokens, elsewhere = self._tokens, self._tokens.elsewhere
        free = max(0, self._limit - tokens.out - sum(elsewhere.by_group.values()))
        if (self._due or (self._wanted and free)) and not self._node.shutdown.begun:
            by_group = {
                group: max(0, limit - tokens.by_group[group] - elsewhere.by_group.get(group, 0))
                for group, limit in self._group_limits.items()
            }
            allows_apart = tokens.apart_until is EARLIEST or self._apart_has_ended()
            processes = max(0, self._node.pool.size - tokens.processes - elsewhere.processes)
            self._node.store_actor.send(Offer(free, by_group, self._due, allows_apart, processes))
            tokens.offered, self._wanted, self._due = True, False, False

    def _apart_has_ended(self) -> bool:
        if not (ended := self._node.clock.now() >= self._tokens.apart_until):
            self._node.timer.send(Arm(self._tokens.apart_until))
        return ended

    def _answer(self, *, earlier_offer: bool) -> None:
        """Answer each waiting `Drain` and `Flush` whose condition now holds."""
        node, tokens, questions = self._node, self._tokens, self.mailbox.deferred
        more_to_come = (tokens.offered or node.directory.passed_over) and not node.shutdown.begun
        for _ in range(len(questions)):
            question = questions.popleft()
            if type(question.message) is Drain:
                if tokens.out > question.message.except_tokens or more_to_come:
                    questions.append(question)
                else:
                    question.answer(tokens.ever_taken)
            elif earlier_offer:
                questions.append(question)
            elif tokens.offered:
                self._after_offer.append(question)
            else:
                question.answer()
