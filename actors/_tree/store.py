"""The actor that writes to the store, in batches, and tells each task what its row has become."""

from collections.abc import Awaitable, Collection

import trio

from actors._errors import SchedulerClosed, StoreError
from actors._gateway.gateway import BUSY, Refused
from actors._model.row import Row
from actors._model.rules.add import Declare, Refile
from actors._model.rules.finish import Finish
from actors._model.rules.start import Claim
from actors._model.transaction import Change, TaskChange, Transaction
from actors._tree import messages as m
from actors._tree.batch import Batch
from actors._tree.cache import Cache, Window
from actors._tree.node import Node, logger
from actors._tree.offload import in_writer
from actors.core import BatchActor, Question

LAST_WRITES_TIMEOUT = 2
"""Seconds at shutdown for the results that are still to be written."""

LOCK_TIMEOUT = 5
"""Seconds for which a user's change waits for a row that another transaction has."""

DECLARING_PATIENCE = 60
"""The same for declaring tasks, at which all the nodes that start together take turns."""

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1

AFTER_CONTENTION = 0.2
"""Seconds until a row that could not be claimed is read again."""


class StoreActor(BatchActor[object]):
    """Mail stays in the mailbox until it has taken effect, so a restart loses none."""

    shutdown = LAST_WRITES_TIMEOUT

    def __init__(self, node: Node) -> None:
        self._node = node
        self._gateway = node.gateway
        self._durable = node.gateway.store.durable
        self._cache = Cache(node)
        self._pause = 0.0  # before the next turn, while the store fails
        self._commit, self._nudge = trio.CancelScope(), trio.CancelScope()
        self._contended: list[str] = []
        self._blocked_since: dict[object, float] = {}
        self._in_doubt: set[Claim] = set()
        """Claims whose commit may have happened. Given up, one would leave a run with no actor."""

    def started(self) -> None:
        self._in_doubt.update(each for each in self.mailbox.deferred if type(each) is Claim)
        self.mailbox.send(m.ChangedOutside())

    def receive_batch(self, messages: list[object]) -> Awaitable[None] | None:
        unfinished = self.mailbox.deferred
        unfinished += messages
        batch = Batch(self._node, unfinished)
        if self._durable:
            return self._turn_in_thread(batch)
        batch.work(self._node, self._cache)
        self._publish(batch)
        if batch.error is not None:
            raise batch.error
        return None

    async def stopping(self) -> None:
        try:
            await self.mailbox.ask(m.Flush())
        finally:
            self._commit.shield = False

    def stopped(self) -> None:
        if self._node.subscribers.closed:
            for message in self.mailbox.deferred:
                if isinstance(message, Question):
                    message.refuse(SchedulerClosed())
                elif isinstance(message, Finish):
                    logger.error("the result of %r could not be stored", message.task_id)

    async def _turn_in_thread(self, batch: Batch) -> None:
        cache = self._cache
        cache.progress = cache.progress or Claim in map(type, batch.changes)
        # Shielded, because a commit that nobody hears of would be made again after a restart.
        with trio.CancelScope(shield=True) as self._commit:
            await in_writer(self._node, batch.work, self._node, cache)
            self._publish(batch)
        self._note_health(batch.error)
        while self._gateway.code.misfiled:
            self.mailbox.send(Refile(self._gateway.code.misfiled.pop()))
        if self._contended:
            self.spawn(self._send_after, AFTER_CONTENTION, m.ChangedOutside(self._contended))
            self._contended = []
        await self._pace(batch)

    async def _pace(self, batch: Batch) -> None:
        """Arrange another turn for what is left undone, but not so soon that it would spin."""
        if not self.mailbox.has_deferred:
            self._in_doubt.clear()
        if batch.error is None:
            self._pause = 0
        if batch.error is not None or (batch.starved and self._cache.stuck):
            self._pause = min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
            await trio.sleep(self._pause)
            self.mailbox.send(m.Flush())
        elif self.mailbox.has_deferred:  # locked rows, which must not hold up the others
            self._nudge.cancel()
            self._nudge = self.spawn(self._send_after, FIRST_PAUSE, m.Flush())

    async def _send_after(self, seconds: float, message: object) -> None:
        await trio.sleep(seconds)
        self.mailbox.send(message)

    def _publish(self, batch: Batch) -> None:
        self.mailbox.deferred.clear()
        evicted = () if batch.window is None else self._cache.install(batch.window)
        if batch.tx is not None:
            self._publish_changes(batch, batch.tx)
        elif batch.error is not None:
            self._put_back(batch, batch.error)
        if batch.refill or batch.reread:
            self._publish_reads(batch, evicted)
        for task_id in batch.pruned:
            self._update(task_id, None, None)
        if batch.more_to_prune:
            self.mailbox.send(m.Flush())
        if (batch.tx and batch.tx.notices) or self._node.subscribers.watches:
            self._tell_audience(batch)
        if batch.flushes:
            self._answer_flushes(batch)

    def _publish_changes(self, batch: Batch, tx: Transaction) -> None:
        touched: dict[str, Claim | None] = dict.fromkeys(tx.drafts)
        for sender, result in zip(batch.senders, batch.results, strict=True):
            if result is BUSY:
                self._postpone(sender)
            elif type(sender) is Question:
                self._blocked_since.pop(sender, None)
                if type(result) is Refused:
                    sender.refuse(result.error)
                else:
                    sender.answer(result)
            else:
                if type(result) is Refused:
                    logger.error("a rule failed on %r", sender, exc_info=result.error)
                if type(sender) is Claim:
                    touched[sender.task_id] = sender
                elif isinstance(sender, TaskChange):
                    touched.setdefault(sender.task_id)
        for task_id in tx.deleted:
            self._update(task_id, None, None, touched.pop(task_id, None))
        for task_id, claim in touched.items():
            self._update(task_id, tx.get(task_id), batch.window, claim)

    def _publish_reads(self, batch: Batch, evicted: Collection[str]) -> None:
        node, window = self._node, batch.window
        if batch.rows is not None:
            for task_id in batch.reread:
                if window is None or task_id not in window.rows:
                    self._update(task_id, batch.rows.get(task_id), window)
        elif batch.reread:
            self.mailbox.deferred.append(m.ChangedOutside(batch.reread))
        if window is not None:
            for task_id, row in window.rows.items():
                self._update(task_id, row, window)
            for task_id in evicted:
                if actor := node.tasks.get(task_id):
                    actor.send(m.Evict())
            node.limiter.send(window.edge)
        elif batch.refill:
            self.mailbox.deferred.append(m.Refill())

    def _update(
        self, task_id: str, row: Row | None, window: Window | None, claim: Claim | None = None
    ) -> None:
        cached = row is not None and (task_id in window.rows if window else self._cache.admit(row))
        actor = self._node.tasks.get(task_id)
        if actor is None and row is not None and cached:
            actor = self._node.actor_for(row)
        if actor is not None:
            actor.send(m.Update(row, cached, claim))

    def _postpone(self, message: object) -> None:
        if isinstance(message, Claim) and message not in self._in_doubt:  # frees its token
            if actor := self._node.tasks.get(message.task_id):
                actor.send(m.Contended(message))
                self._contended.append(message.task_id)
            return
        if isinstance(message, Question):
            now = trio.current_time()
            timeout = DECLARING_PATIENCE if type(message.message) is Declare else LOCK_TIMEOUT
            if now - self._blocked_since.setdefault(message, now) > timeout:
                del self._blocked_since[message]
                message.refuse(StoreError("another transaction has had this task locked too long"))
                return
        self.mailbox.deferred.append(message)

    def _put_back(self, batch: Batch, error: Exception) -> None:
        """Users are told that the store has failed. The tree's own changes wait for it."""
        for sender in batch.senders:
            if isinstance(sender, Question):
                self._blocked_since.pop(sender, None)
                sender.refuse(error)
            else:
                self.mailbox.deferred.append(sender)
                if type(sender) is Claim:
                    self._in_doubt.add(sender)

    def _tell_audience(self, batch: Batch) -> None:
        tx, watches = batch.tx, self._node.subscribers.watches
        events = tx.events(self._node.subscribers.heard()) if tx else ()
        if watches:
            changed = [*batch.reread, *((*tx.drafts, *tx.deleted) if tx else ())]
            self._node.events.send(m.News(events, tx.last_runs if tx else (), changed))
        elif events:
            self._node.events.send(m.News(events, (), ()))

    def _answer_flushes(self, batch: Batch) -> None:
        unfinished = self.mailbox.deferred
        behind = any(isinstance(message, Change) for message in unfinished)
        for flush in batch.flushes:
            if behind:
                unfinished.append(flush)
            else:
                flush.answer()

    def _note_health(self, error: Exception | None) -> None:
        node = self._node
        if error is not None and not node.store_fault:
            trace = None if isinstance(error, StoreError) else error
            logger.error("the store has failed, and will be tried again: %s", error, exc_info=trace)
        elif error is None and node.store_fault:
            logger.warning("the store works again")
        node.store_fault = None if error is None else str(error)
