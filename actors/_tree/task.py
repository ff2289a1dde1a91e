"""The actor of one task. It holds a copy of the row, and works towards what that asks for."""

import functools
import itertools
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import trio

from actors._errors import SchedulerClosed
from actors._model.enums import EventKind, Outcome, Overlap
from actors._model.row import Lease, Occurrence, Row
from actors._model.rules.finish import Finish
from actors._model.rules.start import Advance, Claim, needs_advance
from actors._run.attempt import Attempt
from actors._run.instance import Instance
from actors._tree import messages as m
from actors._tree.holder import InstanceHolder
from actors._tree.mail import refusal, refuse_waiting
from actors._tree.node import Node, logger
from actors._values import FOREVER, ZERO
from actors.core import Actor, Child

_lease_tokens = itertools.count(1)


class TaskActor(Actor[object]):
    """Every message updates what the actor knows, and `_reconcile` then acts on all of it.

    So a message that comes twice, or late, does no harm.
    """

    __slots__ = (
        "_alarm",
        "_attempts",
        "_cached",
        "_claim",
        "_group",
        "_home",
        "_idle",
        "_node",
        "_pending",
        "_request",
        "_row",
    )
    shutdown = float("inf")  # the grace period is the limit

    def __init__(self, node: Node, group: Child[Any]) -> None:
        self._node = node
        self._group = group
        self._row: Row | None = None
        self._cached: bool | None = None  # None until the store has answered
        self._alarm: datetime | None = None
        self._pending: Advance | m.Contended | None = None  # an update will follow this
        self._request: m.Request | None = None  # once there is a claim, this is its token
        self._claim: Claim | None = None
        self._attempts: tuple[Attempt, ...] = ()  # until the store has their results
        self._home: InstanceHolder | None = None
        self._idle: trio.Event | None = None  # set for an orderly stop

    def started(self) -> None:
        if self.mailbox.has_deferred:
            self._home = InstanceHolder(self._node, self)

    def receive(self, message: object) -> Exception | None:
        return _HANDLERS[type(message)](self, message)

    # One run, in the order of its steps

    def _on_due(self, due: m.Due) -> None:
        if self._alarm is not None and self._alarm <= due.at:
            self._alarm = None
        self._reconcile()

    def _reconcile(self) -> None:
        if self._cached is None:
            return
        if (row := self._row) is not None and self._belongs_here(row):
            self._pursue(row)
        else:
            self._stand_down()
        if self._home is not None:
            self._home.read_mail()
        if self._idle is not None and self._is_idle():
            self._idle.set()

    def _pursue(self, row: Row) -> None:
        node, due_at = self._node, row.due_at
        ready_at = row.ready_at if row.occurrences else due_at
        if ready_at is due_at is FOREVER and not (self._request or self._alarm):
            return  # as for a one-shot that runs: nothing to wait for, and nothing to take back
        now = due_by = node.clock.now()
        sooner, later = (ready_at, due_at) if ready_at < due_at else (due_at, ready_at)
        if node.start_cutoff < now:
            due_by = node.start_cutoff
            if sooner <= now:
                node.at_the_gate.add(self.mailbox)
        if self._claim is None and type(self._pending) is not m.Contended:
            if ready_at <= due_by:
                self._ask_for_token(row, ready_at)
            elif self._request is not None:
                self._withdraw()
            if due_at <= due_by and self._pending is None and needs_advance(row):
                self._pending = Advance(row.id)
                node.store.send(self._pending)
        alarm = sooner if now < sooner else later
        self._arm(alarm if now < alarm < FOREVER else None)

    def _ask_for_token(self, row: Row, ready_at: datetime) -> None:
        options, old = row.definition.options, self._request
        rank = (-options.priority, ready_at, row.order)
        ready = not self._attempts or options.overlap is Overlap.ALLOW
        if ready and self._home is not None:
            ready = self._home.lets_run(requested=old is not None and old.ready)
        if old is not None:
            if old.rank == rank and old.ready == ready:
                return
            self._withdraw()
        self._request = m.Request(self.mailbox, options.group, rank, ready)
        self._node.limiter.send(self._request)

    def _on_grant(self, grant: m.Grant) -> None:
        node, token = self._node, grant.request
        if token is not self._request:
            return
        # Mail takes no token, so none is held while mail is handled.
        if token.rank[1] > node.start_cutoff or (self._home is not None and self._home.make_way()):
            self._withdraw()
            self._reconcile()
        else:
            lease = Lease(node.identity, next(_lease_tokens), node.settings.node)
            self._claim = Claim(self.mailbox.name, lease, token.group)
            node.store.send(self._claim)

    def _on_update(self, update: m.Update) -> None:
        row = self._row = update.row
        self._cached, self._pending = update.cached, None
        if self._home is not None:
            self._home.follow(row)
        for attempt in self._attempts:
            self._follow(attempt, row.run_under(attempt.run.lease) if row else None)
        if (claim := update.answers) is not None and claim is self._claim:
            self._claim = None
            self._start(claim, row)
        self._reconcile()

    def _start(self, claim: Claim, row: Row | None) -> None:
        if row is None or (run := row.run_under(claim.lease)) is None:
            self._withdraw()
        elif run.ending or claim.lease.holder != self._node.identity:
            self._hand_back(claim)
            self._withdraw()
        else:
            instance = None
            if row.definition.code.is_class and not row.definition.options.process:
                self._home = self._home or InstanceHolder(self._node, self)
                instance = self._home.instance_for_run(row)
            attempt = Attempt(self._node, row, run, self._request, instance)
            self._request = None
            self._attempts += (attempt,)
            attempt.scope = self.spawn(self._run, attempt)

    async def _run(self, attempt: Attempt) -> None:
        if attempt.instance is None:
            result = await attempt.perform(None)
        else:
            result = await self._perform_on(attempt.instance, attempt)
        attempt.result = result
        if isinstance(result, m.Failed):
            self._group.send(result)
            return
        if self._is_last_word(attempt, result):
            self._release(attempt)  # first, so that the next claim shares a commit with this result
        self._node.store.send(result)

    async def _perform_on(self, instance: Instance, attempt: Attempt) -> Finish | m.Failed:
        assert self._home is not None
        single_use = instance is not self._home.instance
        with instance:
            result = await attempt.perform(functools.partial(self._home.ready, instance))
        if single_use:
            instance.drop()
            if instance.is_open:
                with trio.CancelScope(shield=True):  # closing has its own deadline
                    await instance.wait_until_closed()
        return result

    def _is_last_word(self, attempt: Attempt, result: Finish) -> bool:
        """Whether no more work falls due by this result, which would have a right to the token."""
        row = self._row
        return (
            result.outcome is Outcome.SUCCEEDED
            and not (result.effects and result.effects.follow_ups)
            and row is not None
            and len(row.occurrences) == 1
            and row.anchor == attempt.row.anchor
        )

    def _follow(self, attempt: Attempt, run: Occurrence | None) -> None:
        """Bring an attempt in line with what the row says of it."""
        if attempt.result is not None:
            if run is None:
                self._release(attempt)
                at = self._attempts.index(attempt)
                self._attempts = self._attempts[:at] + self._attempts[at + 1 :]
        elif run is None:
            if not attempt.scope.cancel_called:
                logger.warning("another node has taken over the run of %r", self.mailbox.name)
            attempt.cancel(Outcome.LOST)
        elif run.ending:
            attempt.cancel()

    # What the other actors hold for this one

    def _arm(self, alarm: datetime | None) -> None:
        if alarm != self._alarm:
            self._node.timer.send(m.Arm(self.mailbox, alarm, self._alarm))
            self._alarm = alarm

    def _withdraw(self) -> None:
        if self._request is not None and self._claim is None:
            self._node.limiter.send(m.Release(self._request))
            self._request = None

    def _release(self, attempt: Attempt) -> None:
        if attempt.token is not None:
            self._node.limiter.send(m.Release(attempt.token))
            attempt.token = None

    def _hand_back(self, claim: Claim) -> None:
        """Undo a claim whose run never began."""
        now = self._node.clock.now()
        self._node.store.send(
            Finish(claim.task_id, claim.lease, Outcome.CANCELLED, now, delay=ZERO)
        )

    # The rarer messages

    def _on_letter(self, letter: m.Letter) -> Exception | None:
        if error := refusal(self.mailbox, self._row, known=self._cached is not None):
            return error
        self.mailbox.deferred.append(letter)
        self._home = self._home or InstanceHolder(self._node, self)
        self._reconcile()
        return None

    def _on_contended(self, contended: m.Contended) -> None:
        if contended.claim is self._claim:
            self._claim, self._pending = None, contended
            self._withdraw()
            self._reconcile()

    def _on_replace(self, replace: m.Replace) -> None:
        if self._row is None or self._row.order < replace.order:
            return
        culprit, home = replace.culprit == self.mailbox.name, self._home
        running = [] if culprit else [each for each in self._attempts if each.result is None]
        for attempt in running:
            attempt.cancel(again_in=ZERO)
        if culprit or running or (home and home.instance):
            self.mailbox.restarts += 1
            self._node.store.send(m.Announce(EventKind.RESTARTED, self._row))
        if home is not None:
            home.drop_instance()
        self._reconcile()

    def _on_evict(self, _: m.Evict) -> None:
        self._cached = self._cached and False
        self._reconcile()

    def _on_resync(self, _: m.Resync) -> None:
        if self._alarm is not None:
            self._node.timer.send(m.Arm(self.mailbox, self._alarm, self._alarm))
        if self._request is not None:
            self._node.limiter.send(self._request)
        self._reconcile()

    def _on_lease_lost(self, _: m.LeaseLost) -> None:
        for attempt in self._attempts:
            attempt.cancel(Outcome.LOST)
        self._reconcile()

    # For its home

    def row_at_rest(self) -> Row | None:
        """The row, unless a run is under way."""
        return None if self._claim or self._attempts else self._row

    def fail_runs_on(self, instance: Instance, error: BaseException) -> None:
        for attempt in self._attempts:
            if attempt.instance is instance:
                attempt.cancel(error=error)

    def look_again(self) -> None:
        if self.mailbox.running:
            self._reconcile()

    # Ending

    def _belongs_here(self, row: Row) -> bool:
        if row.definition.options.group != self._group.name or (row.holds and row.removed):
            return False
        if self._cached:
            return True
        code, alive = row.definition.code, self._home is not None and self._home.instance
        if row.finished_at is not None:  # its instance is of use only if it can be spoken to
            return bool(alive) and "receive" in code.hooks
        return code.target is not None and bool(alive or self._attempts)

    def _is_idle(self) -> bool:
        return not (self._claim or self._attempts or (self._home and self._home.has_mail))

    def _stand_down(self) -> None:
        if self._is_idle():
            if (home := self._home) is not None:
                home.drop_instance()
            if not (home and home.is_open) and not self.mailbox.waiting:
                del self._node.tasks[self.mailbox.name]
                self.stop()
                return
        self._arm(None)
        self._withdraw()

    def stopping(self) -> Awaitable[None] | None:
        busy = not self._is_idle() or (self._home and self._home.is_open)
        return self._wind_down() if busy else None

    async def _wind_down(self) -> None:
        while not self._is_idle():
            self._idle = trio.Event()
            await self._idle.wait()
        if self._home is not None:
            await self._home.close()

    def stopped(self) -> None:
        """Leave nothing behind in other actors, whether this one is done or has failed."""
        node, task_id = self._node, self.mailbox.name
        if self._claim is not None:
            self._hand_back(self._claim)
            self._claim = None
        for attempt in self._attempts:
            self._release(attempt)
            if isinstance(attempt.result, m.Failed):  # its supervisor may have gone down with it
                node.store.send(attempt.result.with_retry())
        self._withdraw()
        node.at_the_gate.discard(self.mailbox)
        self._home = None  # it points back here, and a cycle would wait for the garbage collector
        if node.shutdown.begun:
            refuse_waiting(self.mailbox, SchedulerClosed())
            return
        self._arm(None)
        moved = self._row is not None and self._row.group != self._group.name
        if moved or task_id in node.tasks:  # another actor takes over, and needs the row
            node.store.send(m.Fetch(task_id))


_HANDLERS: dict[type, Callable[[TaskActor, Any], Exception | None]] = {
    m.Due: TaskActor._on_due,
    m.Grant: TaskActor._on_grant,
    m.Update: TaskActor._on_update,
    m.Letter: TaskActor._on_letter,
    m.Contended: TaskActor._on_contended,
    m.Replace: TaskActor._on_replace,
    m.Evict: TaskActor._on_evict,
    m.Resync: TaskActor._on_resync,
    m.LeaseLost: TaskActor._on_lease_lost,
}
