"""The actor that gives out capacity tokens, by offering the free ones to the store."""

from actors._tree.messages import Drain, Due, Offer, Ready, Release, Taken
from actors._tree.node import Node
from actors.core import BatchActor, Question


class Limiter(BatchActor[object]):
    """It takes its mail in batches, so one offer has all the tokens that an instant has freed.

    It has one offer out at a time.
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
        self._wanted = False  # rows may be waiting for tokens
        self._due: Due | None = None
        self._after_offer: list[Question[object]] = []  # flushes that the offer now out answers

    def started(self) -> None:
        self.mailbox.send(Due(afresh=True))

    def stopped(self) -> None:
        self.mailbox.deferred.extend(self._after_offer)

    def receive_batch(self, messages: list[object]) -> None:
        tokens, released = self._tokens, []
        for message in messages:
            if type(message) is Release:
                released.append(message.group)
            elif type(message) is Taken:
                self._on_taken(message)
            elif type(message) is Due:
                self._note(message)
            elif type(message) is Ready:
                self._wanted = True
            else:
                self.mailbox.deferred.append(message)
        if released:
            tokens.give_back(released)
            # The rows of a group were left out while it was full.
            self._wanted |= not self._group_limits.keys().isdisjoint(released)
        if not (earlier_offer := tokens.offered):
            self._offer()
        if self.mailbox.has_deferred:
            self._answer(earlier_offer=earlier_offer)

    def _note(self, due: Due) -> None:
        if self._due is None or due.afresh:
            self._due = due

    def _on_taken(self, taken: Taken) -> None:
        self._tokens.take(taken.groups)
        self._wanted |= taken.more
        if taken.unanswered is not None:
            self._note(taken.unanswered)
        while self._after_offer:
            self._after_offer.pop().answer()

    def _offer(self) -> None:
        tokens = self._tokens
        free = self._limit - tokens.out
        if (self._due is not None or (self._wanted and free)) and not self._node.shutdown.begun:
            by_group = {
                group: limit - tokens.by_group[group] for group, limit in self._group_limits.items()
            }
            self._node.store.send(Offer(free, by_group, self._due))
            tokens.offered, self._wanted, self._due = True, False, None

    def _answer(self, *, earlier_offer: bool) -> None:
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
