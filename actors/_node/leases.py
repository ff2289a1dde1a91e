"""The actor that keeps this node in touch with the others on its store."""

import contextlib
import functools
import json
import threading
import time
from datetime import datetime

import trio

from actors._clock import VirtualClock
from actors._db.tables import NodeRow
from actors._engine import nodes
from actors._engine.finishing import Fault, Finish
from actors._engine.retiring import Retire
from actors._errors import StoreError
from actors._model.enums import Outcome
from actors._model.times import micros, optional_moment, span
from actors._node.interpreter_lock import quick_switching
from actors._node.messages import CheckIn, CodeChanged, Due, Flush, LeaseLost, Reread
from actors._node.node import Node
from actors._node.state import new_identity
from actors._run.host import logger
from actors._run.worker import Worker
from actors.core import Actor

CHECK_INS_PER_LEASE = 3
SAFE_SHARE = 0.9
"""A node ends its runs after this share of its lease, before any other node can take them."""

_virtual_nodes: set[str] = set()
"""Under a virtual clock nobody checks in, and the nodes of one process vouch for each other."""


class Leases(Actor[CheckIn]):
    """Checks in, takes over the runs of nodes that do not, and listens for others' changes."""

    shutdown = 1

    def __init__(self, node: Node) -> None:
        self._node = node
        self._own = node.membership
        self._database = node.store.database
        self._lease = node.settings.lease.total_seconds()
        self._virtual = isinstance(node.clock, VirtualClock)
        self._leaving = threading.Event()
        self._checking_in = threading.Lock()
        self._news = trio.Event()

    def started(self) -> None:
        self.spawn(self._join)

    async def receive(self, message: CheckIn) -> None:
        self._news.set()
        with contextlib.suppress(StoreError):  # The next check-in makes up for it.
            await self._node.threads.call(self._check_in)

    async def stopping(self) -> None:
        self._leaving.set()
        with contextlib.suppress(StoreError):  # If this fails, the lease simply runs out.
            await self._node.flush()
            await self._node.threads.write(self._check_out)

    def stopped(self) -> None:
        self._leaving.set()
        if self._node.shutdown.begun:
            _virtual_nodes.discard(self._own.identity)

    async def _join(self) -> None:
        node = self._node
        if self._virtual:
            _virtual_nodes.add(self._own.identity)
        try:
            if not self._own.safe_until:
                self._own.started_at = node.clock.now()
                await node.threads.call(self._check_in)
                await self._recover()
        except StoreError as error:
            node.startup.joined.refuse(error)
            return
        node.startup.joined.answer()
        if self._database.durable:
            self.spawn(self._keep_recovering)
            if not self._virtual:
                node.threads.start(self._renew, "actors lease")
                self.spawn(self._guard_runs)
                self.spawn(self._listen)

    # This node's lease

    def _renew(self) -> None:
        """Keep checking in.

        This runs in a thread, so a task that blocks the loop cannot stop it.
        """
        pause = 0.0
        while not self._leaving.wait(pause):
            try:
                self._check_in()
                pause = self._lease / CHECK_INS_PER_LEASE
            except Exception as error:
                logger.debug("could not check in: %s", error)
                pause = min(self._lease / 10, 1)

    def _check_in(self) -> None:
        node = self._node
        with self._checking_in, quick_switching():
            if self._leaving.is_set():
                return
            identity, sent = self._own.identity, time.monotonic()
            nodes.check_in(self._database, own_row(node, identity))
            # A lease that has lapsed is never renewed, since its runs may have been taken over.
            safe_until = self._own.safe_until.get(identity)
            if safe_until is None or time.monotonic() < safe_until:
                self._own.safe_until[identity] = sent + self._lease * SAFE_SHARE

    def _check_out(self) -> None:
        with self._checking_in:
            self._database.write(functools.partial(nodes.check_out, identity=self._own.identity))

    async def _guard_runs(self) -> None:
        """End this node's runs when its lease lapses, and then rejoin under a new identity."""
        node = self._node
        while True:
            while self._own.identity not in self._own.safe_until:
                await trio.sleep(min(self._lease / 10, 0.1))
            if not self._own.has_lease:
                self._own.has_lease, self._own.since = True, node.clock.now()
                node.limiter.send(Due())
            while (left := self._own.safe_until[self._own.identity] - time.monotonic()) > 0:
                await trio.sleep(left)
            logger.error("this node could not check in for too long, and ends its runs")
            self._own.identity = new_identity()
            self._own.has_lease = False
            node.notify_monitor()
            for actor in node.directory.actors.values():
                actor.send(LeaseLost())

    # The other nodes

    async def _listen(self) -> None:
        with contextlib.closing(Worker()) as listener:
            self._node.threads.start(listener.serve, "actors listener")
            await self._pass_on_changes(listener)

    async def _pass_on_changes(self, listener: Worker) -> None:
        node = self._node
        poll = node.settings.poll.total_seconds()
        while True:
            try:
                ids = await listener.submit(self._database.changes, poll).reply()
            except StoreError:
                ids = None  # The store actor reports the fault, and rereads everything afterwards.
                await trio.sleep(min(poll, 1))
            if node.store.code is not None and node.store.code.retry_is_due:
                node.store_actor.send(CodeChanged())
            if node.should_prune(node.clock.now(), before_read=False):
                node.store_actor.send(Flush())  # An idle node has no other turn in which to prune.
            if ids is None or ids:
                node.limiter.send(Due())
                node.store_actor.send(Reread(ids))
                self._news.set()

    async def _keep_recovering(self) -> None:
        clock, lease = self._node.clock, self._node.settings.lease
        while True:
            self._news = trio.Event()
            try:
                next_expiry = await self._recover()
            except StoreError:
                next_expiry = clock.now() + lease / 10
            if next_expiry is None and self._own.to_retire:
                next_expiry = clock.now() + lease
            # This node is alone, so wait until another process is heard from.
            if next_expiry is None:
                await self._news.wait()
                next_expiry = clock.now() + lease / CHECK_INS_PER_LEASE
            # A node that joins meanwhile may have a shorter lease than those known now.
            await clock.sleep_until(min(next_expiry, clock.now() + lease))

    async def _recover(self) -> datetime | None:
        """Record the runs of dead nodes as lost. Return when the next node's lease ends."""
        node, database = self._node, self._database
        vouched, now = {self._own.identity, *_virtual_nodes}, micros(node.clock.now())
        survey = functools.partial(nodes.survey, now=now, vouched=vouched)
        lost, dead, next_expiry = await node.threads.call(database.read, survey)
        for lease, name in lost:
            fault = Fault(f"its node {name} stopped checking in")
            node.store_actor.send(
                Finish(lease.task_id, lease, Outcome.LOST, node.clock.now(), fault)
            )
        if lost:
            await node.store_actor.ask(Flush())
        if dead:
            await node.threads.call(
                database.write, functools.partial(nodes.bury, dead=dead, now=now)
            )
        if stale := self._own.to_retire:
            left = await node.store_actor.ask(Retire(node.settings.app, stale))
            if self._own.to_retire is stale:  # Otherwise a newer declaration has replaced the list.
                self._own.to_retire = left
        return optional_moment(next_expiry)


def own_row(node: Node, identity: str) -> NodeRow:
    settings, now = node.settings, micros(node.clock.now())
    only = None if settings.only_groups is None else json.dumps(sorted(settings.only_groups))
    return NodeRow(
        *(
            identity,
            settings.node,
            micros(node.membership.started_at),
            now,
            now + span(settings.lease),
        ),
        lacks=json.dumps(sorted(node.store.lacking)),
        only_groups=only,
        except_groups=json.dumps(sorted(settings.except_groups)),
        problems=json.dumps(list(node.membership.problems)),
        pool_size=node.pool.size * node.pool.is_used,
        pool_in_use=node.tokens.processes,
    )
