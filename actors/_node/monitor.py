"""The actor that notices when nothing happens: a stuck queue, a hung run, a store that is down."""

import contextlib
import functools
from datetime import timedelta

import trio

from actors._db.tables import AlertRow
from actors._engine import outbox
from actors._engine.alerts import OVERRUN, Alarm, AlertKind
from actors._engine.queues import Starved, find_starved
from actors._engine.settling import DAY
from actors._errors import StoreError
from actors._model.times import NEVER, SECOND, micros, moment
from actors._node.messages import CheckHealth, Dispatch
from actors._node.node import Node
from actors._node.task import TaskActor
from actors._schedules.wording import date_and_time, length
from actors.core import Actor

CHECK_AFTER = 10 * SECOND
"""The monitor checks this long after the node has done something. An idle node is not checked."""

OUTAGE = 5 * SECOND
"""How long the store must fail before that is reported, since most faults pass quickly."""

FIRST_RECOVERY_TIME, MAX_RECOVERY_TIME = 10 * SECOND, 3600 * SECOND
"""How long the store must work again to count as recovered.

Each further outage in a day doubles that.
"""


class Monitor(Actor[CheckHealth]):
    """Raises alerts for stalls. A node has a monitor only if it has targets for alerts."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._checks_at = NEVER
        self._sleep = trio.CancelScope()
        self._starved: set[int] = set()  # The queues that have been reported.
        self._follows_outage = False
        self._outages: list[int] = []

    def started(self) -> None:
        self.spawn(self._keep_checking)

    def receive(self, message: CheckHealth) -> None:
        if self._fault() and not self._follows_outage:
            self._follows_outage = True
            self.spawn(self._follow_outage)
        self._check_by(self._now() + CHECK_AFTER)

    def _now(self) -> int:
        return micros(self._node.clock.now())

    def _check_by(self, time: int) -> None:
        if time < self._checks_at:
            self._checks_at = time
            self._sleep.cancel()

    async def _sleep_for(self, span: int) -> None:
        await self._node.clock.sleep_until(moment(self._now() + span))

    async def _keep_checking(self) -> None:
        while True:
            with trio.CancelScope() as self._sleep:
                if self._checks_at == NEVER:
                    await trio.sleep_forever()
                await self._node.clock.sleep_until(moment(self._checks_at))
            if self._checks_at <= self._now():
                self._checks_at = NEVER
                self._check_runs()
                with contextlib.suppress(StoreError):  # The store actor reports that.
                    await self._check_store()

    def _check_runs(self) -> None:
        """Alert on runs that outlive their timeout, as threads and shielded async code can."""
        node = self._node
        for child in node.directory.actors.values():
            for run, deadline in TaskActor.deadlines(child):
                if (left := deadline + OVERRUN - trio.current_time()) > 0:
                    self._check_by(self._now() + round(left * SECOND) + 1)
                    continue
                reason = (
                    f"Its run began at {date_and_time(moment(run.started_at))}, and has not ended "
                    f"at its timeout of {length(run.definition.options.timeout or timedelta())}. "
                    "Plain code has to check ctx.cancelled, or run with process = True."
                )
                node.store_actor.send(
                    Alarm(run.task_id, AlertKind.HANGS, reason, (run.added, run.number))
                )

    async def _check_store(self) -> None:
        node, read = self._node, self._node.store.database.read
        # The node that was sending them may have died.
        if await node.threads.call(read, outbox.has_unsent):
            node.alerts.send(Dispatch())
        if node.start_cutoff <= node.clock.now():  # In standby, nothing is meant to start.
            return
        view = node.view()
        find = functools.partial(find_starved, now=self._now(), awake_since=view.awake_since)
        starved, next_at = await node.threads.call(read, find)
        for each in starved:
            if each.queue not in self._starved:
                node.store_actor.send(
                    Alarm(each.task_id, AlertKind.STARVED, self._why(each), each.job)
                )
        self._starved = {each.queue for each in starved}
        self._check_by(next_at)

    def _why(self, starved: Starved) -> str:
        node, (group, needs, *_) = self._node, starved.route
        if needs in node.store.lacking:
            cause = "its code cannot be loaded on this node, and no other has taken it"
        elif not node.settings.routing.runs(group):
            cause = f"no node that runs the group {group!r} has taken it"
        else:
            cause = f"other work comes first. This node has {node.tokens.out} runs under way"
        return f"It has been due since {date_and_time(moment(starved.due_at))}, but {cause}."

    # The store

    def _fault(self) -> str | None:
        node = self._node
        lapsed = None if node.membership.has_lease else "this node cannot check in at its store"
        return node.store_status.fault or lapsed

    async def _follow_outage(self) -> None:
        await self._sleep_for(OUTAGE)
        if fault := self._fault():
            self._alert(AlertKind.FAILING, f"No job can start or be recorded: {fault}")
            self._outages = [at for at in self._outages if at > self._now() - DAY]
            recovery_time = min(FIRST_RECOVERY_TIME << len(self._outages), MAX_RECOVERY_TIME)
            self._outages.append(failed_at := self._now())
            while self._now() < failed_at + recovery_time:
                await self._sleep_for(OUTAGE)
                failed_at = self._now() if self._fault() else failed_at
            self._alert(AlertKind.RECOVERED, "It works again.")
        self._follows_outage = False

    def _alert(self, kind: AlertKind, reason: str) -> None:
        node = self._node
        node.alerts.send(AlertRow("the store", 0, kind, self._now(), node.settings.node, reason))
