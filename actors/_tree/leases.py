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
from actors._model.rules.nodes import Death, NoteDeaths
from actors._run.host import logger
from actors._run.worker import Worker
from actors._tasks.names import without_imports
from actors._tree.messages import CodeChanged, Due, Flush, LeaseLost, Reread
from actors._tree.node import Node
from actors._tree.state import new_identity
from actors.core import Actor
from actors.stores._contract import Member

CHECK_INS_PER_LEASE = 3
SAFE_SHARE = 0.9
"""A node ends its runs after this share of its lease, so before any other takes them."""

_virtual_nodes: set[str] = set()
"""Under a virtual clock nobody checks in, and the nodes of one process vouch for each other."""


class Leases(Actor[None]):
    """Checks in, takes over the runs of nodes that do not, and listens for others' changes."""

    shutdown = 1

    def __init__(self, node: Node) -> None:
        self._node = node
        self._own = node.membership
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
                await node.threads.read(self._check_in)
                await self._recover()
        except StoreError as error:
            node.startup.joined.refuse(error)
            return
        node.startup.joined.answer()
        if self._store.durable:
            self.spawn(self._keep_recovering)
            if not self._virtual:
                node.threads.start(self._renew, "actors lease")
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
            identity, sent, now = self._own.identity, time.monotonic(), node.clock.now()
            lacks = sorted(node.gateway.code.lacking.code)
            expires_at = now + node.settings.lease
            times, only = (self._own.started_at, now, expires_at), node.settings.only_groups
            groups = None if only is None else sorted(only), sorted(node.settings.except_groups)
            self._store.check_in(Member(identity, node.settings.node, *times, lacks, *groups))
            # A lease that has lapsed stays so, for its runs may have been taken meanwhile.
            safe_until = self._own.safe_until.get(identity)
            if safe_until is None or time.monotonic() < safe_until:
                self._own.safe_until[identity] = sent + self._lease * SAFE_SHARE

    def _check_out(self) -> None:
        with self._checking_in:
            self._store.check_out(self._own.identity)

    async def _guard_runs(self) -> None:
        node = self._node
        while True:
            while self._own.identity not in self._own.safe_until:
                await trio.sleep(min(self._lease / 10, 0.1))
            if not self._own.has_lease:
                self._own.has_lease, self._own.since = True, node.clock.now()
                node.limiter.send(Due(afresh=True))
            while (left := self._own.safe_until[self._own.identity] - time.monotonic()) > 0:
                await trio.sleep(left)
            logger.error("this node could not check in for too long, and ends its runs")
            self._own.identity = new_identity()
            self._own.has_lease = False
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
                ids = await listener.submit(self._store.changes, poll).reply()
            except StoreError:
                ids = None  # the store actor reports the fault, and reads again after it
                await trio.sleep(min(poll, 1))
            if node.gateway.code.retry_is_due:
                node.user_calls.forget()
                node.store.send(CodeChanged())
            if ids is None or ids:
                node.limiter.send(Due())
                node.store.send(Reread(ids))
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
        lost, dead, next_expiry = await node.threads.read(self._survey)
        for task_id, lease in lost:
            fault = Fault(f"its node {lease.node} stopped checking in")
            node.store.send(Finish(task_id, lease, Outcome.LOST, node.clock.now(), fault))
        if lost:
            await node.store.ask(Flush())
        if dead:
            deaths = [Death(m.name, m.started_at, m.last_seen, m.expires_at) for m in dead]
            with contextlib.suppress(StoreError):  # it is only for people to see
                await node.store.ask(NoteDeaths(deaths))
        for member in dead:
            await node.threads.read(self._store.check_out, member.identity)
        return next_expiry

    def _survey(self) -> tuple[list[tuple[str, Lease]], list[Member], datetime | None]:
        # The runs first: a node checks in before it claims, so the holder of each is then listed.
        leases = list(_leases(without_imports(self._store.running)))
        now = self._node.clock.now()
        vouched = {self._own.identity, *_virtual_nodes}
        others = [member for member in self._store.members() if member.identity not in vouched]
        alive = {each.identity: each.expires_at for each in others if each.expires_at > now}
        return (
            [pair for pair in leases if pair[1].holder not in alive.keys() | vouched],
            [member for member in others if member.identity not in alive],
            min(alive.values(), default=None),
        )


def _leases(rows: Iterable[Row]) -> Iterable[tuple[str, Lease]]:
    return ((row.id, run.lease) for row in rows for run in row.occurrences if run.lease)
