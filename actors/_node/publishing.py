"""Telling the tree what has come of a turn of the store actor."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable
from datetime import datetime

import trio

from actors._db.session import Busy, Success, TimedOut
from actors._db.tables import AttemptRow
from actors._engine.editing import Declare
from actors._engine.finishing import Finish, Unclaim, UnstorableSuccess
from actors._engine.pruning import Pruned
from actors._engine.runs import Run
from actors._engine.steering import Cancel
from actors._engine.transaction import Change, Notice, Transaction
from actors._engine.turn import Refused, Turn
from actors._engine.views import TaskView, version_of
from actors._errors import StoreError
from actors._model.enums import EventKind
from actors._model.reports import Event
from actors._model.times import moment, optional_moment
from actors._node import messages as m
from actors._node.batch import TIMEOUTS_BEFORE_FALLBACK, Batch, Failure, Postponed
from actors._node.node import Node
from actors._node.puller import LOST_CLAIM_LIFETIME, Puller
from actors._node.task import hand_back
from actors._run.host import logger
from actors.core import Question

LOCK_TIMEOUT = 5
"""Seconds for which a user's change waits for a row that another transaction has."""

DECLARE_TIMEOUT = 60
"""Replaces `LOCK_TIMEOUT` for declaring tasks, since nodes that start together take turns."""

REFUSED_PAUSE = 5
"""Seconds until a result that the store has refused in every form is tried again."""

LOCK_BACKOFF_FACTOR = 5
"""A change that timed out on a lock is retried after this multiple of the time that it waited."""


class Publisher:
    """Sends out the results of a batch. Unfinished work returns to the store actor's mailbox."""

    def __init__(self, node: Node, puller: Puller) -> None:
        self._node = node
        self._puller = puller
        self._blocked_since: dict[Question[object], float] = {}

    def publish(self, batch: Batch) -> None:
        node = self._node
        node.store_actor.deferred.clear()
        if batch.claims:
            until = time.monotonic() + LOST_CLAIM_LIFETIME
            node.store_status.lost_claims |= dict.fromkeys(batch.claims, until)
        if batch.offer is not None:
            self._puller.answer(batch)
            node.notify_monitor()
        for turn in batch.turns:
            self._publish_turn(batch, turn)
        for failure in batch.failures:
            self._on_failure(batch, failure)
        for _, turn in batch.replaced:
            self._on_fallback(turn)
        if batch.error is not None:
            self._put_back(batch, batch.error)
        if batch.views is not None:
            self._update(batch.reread, batch.views.get)
            if watched := node.subscribers.watches.keys() & batch.reread:
                rows = (batch.views.get(each) for each in watched)
                versions = [view and version_of(view.row) for view in rows]
                node.events.send(m.News((), (), dict(zip(watched, versions, strict=True))))
        if batch.pruned is not None:
            self._after_pruning(batch.pruned, batch.pruned_at)
        if batch.held_back:
            self._answer_flushes(batch)

    def _publish_turn(self, batch: Batch, turn: Turn) -> None:
        node, tx = self._node, turn.tx
        if node.directory.actors:  # Update before starting runs, since a `Start` needs no update.
            self._update(tx.settled, functools.partial(_view_in, tx))
        if node.directory.hosts:
            self._update([run.task_id for run, _ in turn.recorded if run.actor], lambda _: None)
        for change, result in zip(turn.changes, turn.results, strict=True):
            if result is not True or not isinstance(change, Finish):
                self._on_result(batch, change, result)
        for run in turn.pulled.runs if turn.pulled else ():
            self._start(run, tx)
        # A plain success reads no rows, so reread the task for an actor that is waiting for news.
        if idle := [
            each.task_id for _, each in turn.recorded if each.task_id in node.directory.actors
        ]:
            node.store_actor.send(m.Reread(idle))
        if tx.changes_groups:
            node.store_actor.send(m.Reread())
        if tx.has_alerts:
            node.alerts.send(m.Dispatch())
        self._puller.follow(tx)
        self._tell_subscribers(turn)

    def _on_result(self, batch: Batch, change: Change, result: object) -> None:
        store = self._node.store_actor
        if type(result) is Refused:
            self._on_failure(batch, Failure(change, result.error, 0))
        elif isinstance(change, Finish) and result is None:
            store.deferred.append(change.by_the_rules())
            store.send(m.Flush())
        # The lease was lost, and the task's actor may be waiting to hear that.
        elif isinstance(change, Finish):
            store.send(m.Reread([change.task_id]))
        elif (asker := batch.askers.get(id(change))) is not None:
            self._blocked_since.pop(asker, None)
            asker.answer(result)
            # An addressed actor without a row may still have an instance.
            if isinstance(change, Cancel):
                for actor in self._node.directory.actors_for(change.task_id):
                    actor.send(m.Expire())

    def _start(self, run: Run, tx: Transaction) -> None:
        node, view = self._node, _view_in(tx, run.task_id) if tx.settled else None
        is_known = view and run.actor is None and view.job_under(run)
        task = m.TaskState.of(view) if view and is_known else m.TaskState.of_run(run)
        if run.holder != node.membership.identity or node.shutdown.runs_ended:
            hand_back(node, run)
        else:
            actor = node.directory.actor_for(task.task_id, task.group, m.Start(run, task))
            if run.actor is not None:
                node.directory.hosts[run.task_id] = actor

    def _update(self, ids: Iterable[str], view_of: Callable[[str], TaskView | None]) -> None:
        for task_id in ids:
            if actors := self._node.directory.actors_for(task_id):
                task = m.TaskState.of(view) if (view := view_of(task_id)) else None
                for actor in actors:
                    actor.send(m.Update(task_id, task))

    def _on_failure(self, batch: Batch, failure: Failure) -> None:
        (change, error, seconds), now = failure, trio.current_time()
        asker, unfinished = batch.askers.get(id(change)), self._node.store_actor.deferred
        if type(error) is Busy and not (asker and self._has_waited_too_long(asker, change)):
            postponed = Postponed(change, asker, now + LOCK_BACKOFF_FACTOR * seconds, error)
            unfinished.append(postponed if seconds else asker or change)
        elif asker is not None:
            self._blocked_since.pop(asker, None)
            asker.refuse(StoreError(_BLOCKED) if type(error) is Busy else error)
        elif isinstance(change, Finish | Unclaim):
            earlier = batch.postponed.get(id(change))
            timeouts = (earlier.timeouts if earlier else 0) + (type(error) is TimedOut)
            soon = type(error) is TimedOut and timeouts < TIMEOUTS_BEFORE_FALLBACK
            pause = seconds if soon else REFUSED_PAUSE
            unfinished.append(Postponed(change, None, now + pause, error, timeouts))
        else:
            logger.error("a rule failed on %r", change, exc_info=error)

    def _has_waited_too_long(self, asker: Question[object], change: Change) -> bool:
        now = trio.current_time()
        timeout = DECLARE_TIMEOUT if type(change) is Declare else LOCK_TIMEOUT
        return now - self._blocked_since.setdefault(asker, now) > timeout

    def _on_fallback(self, turn: Turn) -> None:
        """Replace an instance whose success could not be stored, since its state was not saved."""
        [finish] = turn.changes
        if isinstance(finish, UnstorableSuccess) and type(finish.lease) is Run:
            error = finish.fault.exception or StoreError(finish.fault.text)
            task = m.TaskState.of_run(finish.lease)
            self._node.directory.supervisor(task.group).send(m.InstanceFailed(task, error))

    def _put_back(self, batch: Batch, error: Exception) -> None:
        """After a store error, fail users' requests and keep the tree's own changes for a retry."""
        unfinished = self._node.store_actor.deferred
        for change in batch.unwritten():
            if (asker := batch.askers.get(id(change))) is not None:
                self._blocked_since.pop(asker, None)
                asker.refuse(error)
            else:
                unfinished.append(change)
        if batch.reread and batch.views is None:
            unfinished.append(m.Reread(batch.reread))

    def _after_pruning(self, pruned: Pruned, at: datetime) -> None:
        node = self._node
        self._update(pruned.task_ids, lambda _: None)
        for task_id in pruned.task_ids if node.directory.restarts else ():
            node.directory.restarts.pop(task_id, None)
        node.store_status.is_pruning = pruned.has_more
        if pruned.has_more:
            node.store_actor.send(m.Flush())
        else:
            node.store_status.pruned_at, node.store_status.unpruned = at, 0

    def _tell_subscribers(self, turn: Turn) -> None:
        tx, subscribers = turn.tx, self._node.subscribers
        heard, notices = subscribers.heard(), tx.notices
        if turn.recorded and EventKind.SUCCEEDED in heard:
            notices = [*(_notice(EventKind.SUCCEEDED, run) for run, _ in turn.recorded), *notices]
        if turn.pulled and EventKind.STARTED in heard:
            begun = (run for run in turn.pulled.runs if run.begins_attempt)
            notices = [*notices, *(_notice(EventKind.STARTED, run) for run in begun)]
        events = [_event(each, moment(tx.now)) for each in notices if each.kind in heard]
        if not (subscribers.watches or subscribers.handles):
            if events:
                self._node.events.send(m.News(events, (), {}))
            return
        runs = [*tx.last_runs, *itertools.starmap(_record_of, turn.recorded)]
        watched = subscribers.watches.keys() & tx.settled.keys()
        changed: dict[str, object] = {each: version_of(tx.settled[each][0]) for each in watched}
        changed |= {run.task_id: object() for run in runs if run.task_id in subscribers.watches}
        self._node.events.send(m.News(events, runs, changed))

    def _answer_flushes(self, batch: Batch) -> None:
        unfinished = self._node.store_actor.deferred
        written = not any(isinstance(message, Change) for message in unfinished)
        for message in batch.held_back:
            if isinstance(message, Question):
                message.answer(written)
            else:
                unfinished.append(message)


def _view_in(tx: Transaction, task_id: str) -> TaskView | None:
    return TaskView(*found, tx.definitions) if (found := tx.settled.get(task_id)) else None


def _notice(kind: EventKind, run: Run) -> Notice:
    return Notice(kind, run.task_id, run.group, run.scheduled_for, run.attempt)


def _record_of(run: Run, success: Success) -> AttemptRow:
    """Rebuild the record that `Session.exchange` has written to the history."""
    times = run.scheduled_for, run.attempt, run.started_at, success.finished_at
    return AttemptRow(None, *success[:3], *times, "succeeded", run.node, "", success.result)


def _event(notice: Notice, at: datetime) -> Event:
    kind, task_id, group, due, attempt, error, delay = notice
    seconds = None if delay is None else delay.total_seconds()
    return Event(kind, task_id, at, optional_moment(due), attempt, error, seconds, group)


_BLOCKED = "another transaction has had this task locked too long"
