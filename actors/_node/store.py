"""The actor that writes to the store, in batches. `publishing` passes on the outcome of each."""

from collections.abc import Awaitable, Collection, Iterable

import trio

from actors._db.session import Busy
from actors._engine.finishing import Finish
from actors._engine.transaction import Change
from actors._errors import SchedulerClosed, StoreError
from actors._node import messages as m
from actors._node.batch import Batch, Postponed
from actors._node.node import Node
from actors._node.publishing import Publisher
from actors._node.puller import Puller
from actors._run.host import logger
from actors._run.worker import Call
from actors.core import BatchActor, Question

LAST_WRITES_TIMEOUT = 2
"""Seconds at shutdown for the results that are still to be written."""

FIRST_PAUSE, MAX_PAUSE = 0.02, 1


class StoreActor(BatchActor[object]):
    """Mail stays in the mailbox until it has taken effect, so a restart loses none."""

    shutdown = LAST_WRITES_TIMEOUT

    def __init__(self, node: Node) -> None:
        self._node = node
        self._durable = node.store.database.durable
        self._puller = Puller(node)
        self._publisher = Publisher(node, self._puller)
        self._failures = 0  # How many turns in a row have failed.
        self._commit, self._retry = trio.CancelScope(), trio.CancelScope()

    def started(self) -> None:
        self.mailbox.send(m.Reread())
        self._node.limiter.send(m.Due())

    def receive_batch(self, messages: list[object]) -> Awaitable[None] | None:
        unfinished = self.mailbox.deferred
        unfinished += messages
        batch = self._batch_of(unfinished)
        if self._durable:
            return self._turn_in_thread(batch, self._node.threads.start_write(batch.work))
        batch.work()
        self._publisher.publish(batch)
        if batch.error is not None:
            raise batch.error
        return trio.lowlevel.checkpoint() if batch.is_behind else None

    async def stopping(self) -> None:
        try:
            await self._node.flush()
        finally:
            self._commit.shield = False

    def stopped(self) -> None:
        if self._node.subscribers.closed:
            # Results may still be unread, behind a turn that waits for a silent server.
            for message in (*self.mailbox.deferred, *self.mailbox.unread):
                change = message.change if isinstance(message, Postponed) else message
                asker = message.asker if isinstance(message, Postponed) else message
                if isinstance(asker, Question):
                    asker.refuse(SchedulerClosed())
                elif isinstance(change, Finish):
                    logger.error("the result of %r could not be stored", change.task_id)

    def _batch_of(self, mail: Iterable[object]) -> Batch:
        node, batch = self._node, Batch(self._node)
        for message in mail:
            if isinstance(message, Change):
                batch.changes.append(message)
            elif type(message) is Question and isinstance(message.message, Change):
                batch.changes.append(message.message)
                batch.askers[id(message.message)] = message
            elif type(message) is m.Offer:
                batch.offer = message
            elif type(message) is Postponed and message.until <= trio.current_time():
                batch.postponed[id(message.change)] = message
                if message.asker is not None:
                    batch.askers[id(message.change)] = message.asker
            elif type(message) is m.Reread:
                batch.reread = {*batch.reread, *self._ids_to_reread(message.ids)}
            elif type(message) is m.CodeChanged:
                if node.store.code is not None:
                    node.store.code.forget()
                batch.reread = {*batch.reread, *self._ids_to_reread(None)}
                node.limiter.send(m.Due())
            elif type(message) is not m.Flush:
                batch.held_back = [*batch.held_back, message]
        if batch.offer is not None:
            batch.pull = self._puller.pull_for(batch.offer)
        return batch

    def _ids_to_reread(self, ids: Collection[str] | None) -> Iterable[str]:
        node = self._node
        actors, calls = node.directory.actors, node.directory.hosts
        watches = node.subscribers.watches
        if ids is None:
            return (*actors, *calls, *watches)
        return (each for each in ids if each in actors or each in calls or each in watches)

    async def _turn_in_thread(self, batch: Batch, write: Call) -> None:
        # Shielded, because a commit that nobody hears of would be made again after a restart.
        with trio.CancelScope(shield=True) as self._commit:
            await self._node.threads.wait_for(write)
            self._publisher.publish(batch)
        unfinished = self.mailbox.deferred
        postponed = [each for each in unfinished if type(each) is Postponed]
        refusals = [each.error for each in postponed if type(each.error) is not Busy]
        if batch.error is not None or batch.turns:
            self._failures = 0 if batch.error is None else self._failures + 1
            self._note_health(batch.error or next(iter(refusals), None))
        if batch.error is not None:
            await trio.sleep(min(FIRST_PAUSE * 2 ** min(self._failures - 1, 10), MAX_PAUSE))
            self._node.limiter.send(m.Due())  # The pull also shows whether the store works again.
            self.mailbox.send(m.Flush())
        elif unfinished:  # Retry later, so that results for locked rows do not hold up the others.
            self._retry.cancel()
            waits = [each.until - trio.current_time() for each in postponed]
            pause = FIRST_PAUSE if len(unfinished) > len(waits) else max(FIRST_PAUSE, min(waits))
            self._retry = self.spawn(self._turn_after, pause)

    async def _turn_after(self, seconds: float) -> None:
        await trio.sleep(seconds)
        self.mailbox.send(m.Flush())

    def _note_health(self, error: Exception | None) -> None:
        status = self._node.store_status
        if error is not None and not status.fault:
            trace = None if isinstance(error, StoreError) else error
            logger.error("the store has failed, and will be tried again: %s", error, exc_info=trace)
        elif error is None and status.fault:
            logger.warning("the store works again")
        status.fault = None if error is None else str(error)
        if error is not None:
            self._node.notify_monitor()
