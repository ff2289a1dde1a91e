"""The actor that keeps this node in touch with the others on its store."""

import contextlib
import threading
import time
from collections.abc import Iterable
from datetime import datetime

import trio

from actors._clock import VirtualClock
from actors._errors import StoreError
from actors._model.enums import Outcome
from actors._model.row import Lease, Row
from actors._model.rules.finish import Fault, Finish
from actors._model.transaction import Change, Transaction
from actors._tree.messages import ChangedOutside, Flush, LeaseLost
from actors._tree.node import Node, logger, new_identity
from actors._tree.offload import in_writer, offload
from actors.core import Actor
from actors.stores._contract import Member

CHECK_INS_PER_LEASE = 3
SAFE_SHARE = 0.9
"""A node ends its runs after this share of its lease, so before any other takes them."""

_virtual_nodes: set[str] = set()
"""Under a virtual clock nobody checks in, and the nodes of one process vouch for each other."""


class _Turn(Change, frozen=True):
    """Answered once the changes before it have been tried. A `Flush` would wait for locked rows."""

    def apply(self, tx: Transaction) -> None:
        return None


class Leases(Actor[None]):
    """Checks in, takes over the runs of nodes that do not, and listens for others' changes."""

    shutdown = 1

    def __init__(self, node: Node) -> None:
        self._node = node
        self._store = node.gateway.store
        self._lease = node.settings.lease.total_seconds()
        self._virtual = isinstance(node.clock, VirtualClock)
        self._leaving = threading.Event()
        self._checking_in = threading.Lock()
        self._news = trio.Event()

    def started(self) -> None:
        self.spawn(self._join)

    async def stopping(self) -> None:
        self._leaving.set()
        with contextlib.suppress(StoreError):  # its lease will run out instead
            await self._node.store.ask(Flush())
            await in_writer(self._node, self._check_out)

    def stopped(self) -> None:
        self._leaving.set()
        if self._node.shutdown.begun:
            _virtual_nodes.discard(self._node.identity)

    async def _join(self) -> None:
        node = self._node
        if self._virtual:
            _virtual_nodes.add(node.identity)
        try:
            if not node.safe_until:
                await offload(node, self._check_in)
                await self._recover()
        except StoreError as error:
            node.joined.refuse(error)
            return
        node.joined.answer()
        if self._store.durable:
            self.spawn(self._keep_recovering)
            if not self._virtual:
                threading.Thread(target=self._renew, name="actors lease", daemon=True).start()
                self.spawn(self._guard_runs)
                self.spawn(self._listen)

    # This node's lease

    def _renew(self) -> None:
        """In a thread, so that a task that blocks the loop does not cost the node its runs."""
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
        with self._checking_in:
            if self._leaving.is_set():
                return
            identity, sent, now = node.identity, time.monotonic(), node.clock.now()
            lacks = sorted(node.gateway.code.lacking.code)
            expires_at = now + node.settings.lease
            self._store.check_in(
                Member(identity, node.settings.node, node.started_at, now, expires_at, lacks)
            )
            # A lease that has lapsed stays so, for its runs may have been taken meanwhile.
            safe_until = node.safe_until.get(identity)
            if safe_until is None or time.monotonic() < safe_until:
                node.safe_until[identity] = sent + self._lease * SAFE_SHARE

    def _check_out(self) -> None:
        with self._checking_in:
            self._store.check_out(self._node.identity)

    async def _guard_runs(self) -> None:
        node = self._node
        while True:
            while node.identity not in node.safe_until:
                await trio.sleep(min(self._lease / 10, 0.1))
            node.set_lease(held=True)
            while (left := node.safe_until[node.identity] - time.monotonic()) > 0:
                await trio.sleep(left)
            logger.error("this node could not check in for too long, and ends its runs")
            node.identity = new_identity()
            node.set_lease(held=False)
            node.broadcast(LeaseLost())

    # The other nodes

    async def _listen(self) -> None:
        node = self._node
        poll = node.settings.poll.total_seconds()
        while True:
            try:
                ids = await offload(node, self._store.changes, poll)
            except StoreError:
                ids = None  # the store actor reports the fault, and reads again after it
                await trio.sleep(min(poll, 1))
            if node.gateway.code.forget_in_time():
                ids = None
            if ids is None or ids:
                node.store.send(ChangedOutside(ids))
                self._news.set()

    async def _keep_recovering(self) -> None:
        clock, lease = self._node.clock, self._node.settings.lease
        while True:
            self._news = trio.Event()
            try:
                next_expiry = await self._recover()
            except StoreError:
                next_expiry = clock.now() + lease / 10
            if next_expiry is None:  # alone, until another process is heard from
                await self._news.wait()
                next_expiry = clock.now() + lease / CHECK_INS_PER_LEASE
            # A node that joins meanwhile may have a shorter lease than those known now.
            await clock.sleep_until(min(next_expiry, clock.now() + lease))

    async def _recover(self) -> datetime | None:
        """Record the runs of dead nodes as lost. Return when the next node's lease ends."""
        node = self._node
        lost, dead, next_expiry = await offload(node, self._survey)
        for task_id, lease in lost:
            fault = Fault(f"its node {lease.node} stopped checking in")
            node.store.send(Finish(task_id, lease, Outcome.LOST, node.clock.now(), fault))
        if lost:
            await node.store.ask(_Turn())
        for identity in dead:
            await offload(node, self._store.check_out, identity)
        return next_expiry

    def _survey(self) -> tuple[list[tuple[str, Lease]], list[str], datetime | None]:
        # The runs first: a node checks in before it claims, so the holder of each is then listed.
        leases = list(_leases(self._store.running()))
        now = self._node.clock.now()
        vouched = {self._node.identity, *_virtual_nodes}
        others = [member for member in self._store.members() if member.identity not in vouched]
        alive = {each.identity: each.expires_at for each in others if each.expires_at > now}
        return (
            [pair for pair in leases if pair[1].holder not in alive.keys() | vouched],
            [member.identity for member in others if member.identity not in alive],
            min(alive.values(), default=None),
        )


def _leases(rows: Iterable[Row]) -> Iterable[tuple[str, Lease]]:
    return ((row.id, run.lease) for row in rows for run in row.occurrences if run.lease)
