"""Telling the tree what has come of a turn of the store actor."""

from collections.abc import Iterable, Mapping

import trio
from msgspec import Struct

from actors._errors import StoreError
from actors._gateway.commit import BUSY, Commit, Refused
from actors._model.row import Occurrence, Row
from actors._model.rules.control import PauseGroup, ResumeGroup
from actors._model.rules.edit import Declare
from actors._model.rules.finish import Finish, UnstorableSuccess
from actors._model.rules.limits import Admit
from actors._model.rules.start import Advance, Claim, Reindex
from actors._model.rules.timers import TimerStep
from actors._model.transaction import Change, Transaction
from actors._run.host import logger
from actors._tree import messages as m
from actors._tree.batch import Batch
from actors._tree.node import Node
from actors._tree.puller import Puller
from actors._tree.task import hand_back
from actors.core import Question

_PULL_STEPS = Advance | Reindex | Admit | TimerStep

LOCK_TIMEOUT = 5
"""Seconds for which a user's change waits for a row that another transaction has."""

DECLARE_TIMEOUT = 60
"""The same for declaring tasks, at which all the nodes that start together take turns."""

REFUSED_PAUSE = 5
"""Seconds until a result that the store has refused in every form is tried again."""


class Postponed(Struct, frozen=True):
    change: Change
    until: float
    error: Exception


class Publisher:
    """What is left to do goes back into the store actor's mailbox."""

    def __init__(self, node: Node, puller: Puller) -> None:
        self._node = node
        self._puller = puller
        self._blocked_since: dict[Question[object], float] = {}

    def publish(self, batch: Batch) -> None:
        node = self._node
        node.store.deferred.clear()
        if batch.offer is not None:
            self._puller.answer(batch.offer, batch)
        for commit in batch.commits:
            if commit.tx is not None:
                self._publish_commit(batch, commit, commit.tx)
        for change, error in batch.refused:
            self._on_refused(batch, change, error)
        for _, commit in batch.replaced:
            self._on_fallback(commit)
        if batch.error is not None:
            self._put_back(batch, batch.error)
        if batch.rows is not None:
            self._update(batch.reread, batch.rows)
            if node.subscribers.watches:
                node.events.send(m.News((), (), self._watched(batch.reread, batch.rows)))
        if batch.pruned is not None:
            self._update(batch.pruned.task_ids, {})
            if batch.pruned.more:
                node.store.send(m.Flush())
            else:
                node.store_status.pruned_at = batch.pruned_at
        if batch.kept:
            self._answer_flushes(batch)

    def _publish_commit(self, batch: Batch, commit: Commit, tx: Transaction) -> None:
        node = self._node
        if node.directory.actors:  # before new ones are started, which need no update
            self._update(tx.drafts, tx.drafts)
        if commit.dispatch is not None and commit.dispatch.passed_over:
            self._update(set(commit.dispatch.passed_over) - tx.drafts.keys(), tx.stored)
        for task_id in tx.deleted:
            node.directory.restarts.pop(task_id, None)
            self._update([task_id], {})
        changes, results = (*commit.changes, *commit.steps), (*commit.results, *commit.step_results)
        for change, result in zip(changes, results, strict=True):
            if type(change) is Finish and result is True:
                continue
            if type(change) is Claim and type(result) is Occurrence:
                row = tx.drafts.get(change.task_id) or tx.stored[change.task_id]
                self._start(
                    m.Start(
                        row,
                        result,
                        change.group,
                        tx.inputs.get(change.lease) if tx.inputs else None,
                    )
                )
            elif result is BUSY:
                self._postpone(batch, change)
            elif type(result) is Refused:
                self._on_refused(batch, change, result.error)
            elif type(change) is Claim:
                node.limiter.send(m.Release(change.group))
            elif type(change) is Finish:  # its lease is gone, and its actor may wait to hear that
                node.store.send(m.Reread([change.task_id]))
            elif (asker := batch.askers.get(id(change))) is not None:
                self._blocked_since.pop(asker, None)
                asker.answer(result)
                if type(change) in (PauseGroup, ResumeGroup):
                    node.store.send(m.Reread())
                    node.limiter.send(m.Due(afresh=True))
        for outbox in tx.outboxes:
            node.alerts.send(outbox)
        assert commit.summary is not None
        self._puller.follow(commit.summary)
        if tx.notices or node.subscribers.watches:
            self._tell_subscribers(tx)

    def _start(self, start: m.Start) -> None:
        node, row, run = self._node, start.row, start.run
        assert run.lease is not None
        if run.ending or run.lease.holder != node.membership.identity or node.shutdown.runs_ended:
            hand_back(node, start)
        else:
            node.directory.actor_for(row.id, row.definition.options.group, start)

    def _update(self, ids: Iterable[str], rows: Mapping[str, Row]) -> None:
        actors = self._node.directory.actors
        for task_id in filter(actors.__contains__, ids):
            actors[task_id].send(m.Update(rows.get(task_id)))

    def _postpone(self, batch: Batch, change: Change) -> None:
        if (asker := batch.askers.get(id(change))) is not None:
            now = trio.current_time()
            timeout = DECLARE_TIMEOUT if type(change) is Declare else LOCK_TIMEOUT
            if now - self._blocked_since.setdefault(asker, now) > timeout:
                del self._blocked_since[asker]
                asker.refuse(StoreError(_BLOCKED))
                return
        self._node.store.deferred.append(asker or change)

    def _on_refused(self, batch: Batch, change: Change, error: Exception) -> None:
        node = self._node
        if (asker := batch.askers.get(id(change))) is not None:
            self._blocked_since.pop(asker, None)
            asker.refuse(error)
        elif isinstance(change, Claim | _PULL_STEPS):
            self._puller.set_aside(change.task_id, error)
            if isinstance(change, Claim):
                node.limiter.send(m.Release(change.group))
        elif isinstance(change, Finish):
            node.store.deferred.append(
                Postponed(change, trio.current_time() + REFUSED_PAUSE, error)
            )
        else:
            logger.error("a rule failed on %r", change, exc_info=error)

    def _on_fallback(self, commit: Commit) -> None:
        """An instance is ahead of its state once its success has become a failure."""
        [finish], tx = commit.changes, commit.tx
        if isinstance(finish, UnstorableSuccess) and tx and (row := tx.drafts.get(finish.task_id)):
            error = finish.fault.exception or StoreError(finish.fault.text)
            self._node.directory.supervisor(row.group).send(m.InstanceFailed(row, error))

    def _put_back(self, batch: Batch, error: Exception) -> None:
        """Users are told that the store has failed. The tree's own changes wait for it.

        So do claims: if one was committed, dropping it would leave a run with no actor.
        """
        unfinished = self._node.store.deferred
        for change in batch.undone():
            if (asker := batch.askers.get(id(change))) is not None:
                self._blocked_since.pop(asker, None)
                asker.refuse(error)
            elif not isinstance(change, _PULL_STEPS):  # the next pull finds those again
                unfinished.append(change)
        if batch.reread and batch.rows is None:
            unfinished.append(m.Reread(batch.reread))

    def _tell_subscribers(self, tx: Transaction) -> None:
        node = self._node
        events = tx.events(node.subscribers.heard())
        if node.subscribers.watches:
            changed = self._watched((*tx.drafts, *tx.deleted), tx.drafts)
            node.events.send(m.News(events, tx.last_runs, changed))
        elif events:
            node.events.send(m.News(events, (), {}))

    def _watched(self, ids: Iterable[str], rows: Mapping[str, Row]) -> dict[str, Row | None]:
        watches = self._node.subscribers.watches
        return {task_id: rows.get(task_id) for task_id in ids if task_id in watches}

    def _answer_flushes(self, batch: Batch) -> None:
        unfinished = self._node.store.deferred
        written = not any(isinstance(message, Change) for message in unfinished)
        for message in batch.kept:
            if isinstance(message, Question):
                message.answer(written)
            else:
                unfinished.append(message)


_BLOCKED = "another transaction has had this task locked too long, or its schedule does not answer"
