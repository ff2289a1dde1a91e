"""The actor that sends alerts. It takes no token, so a target that is down delays no task."""

import json

import trio

from actors._db.tables import AlertRow
from actors._engine.alerts import Sent
from actors._node.node import Node
from actors._run.alert_targets import Target
from actors._run.host import logger
from actors.core import Actor

SENDS_AT_ONCE = 4
"""To one target."""

LAST_ALERTS_TIMEOUT = 10
"""Seconds at shutdown. What has not been sent by then stays in the store."""


class Alerts(Actor[list[AlertRow]]):
    shutdown = LAST_ALERTS_TIMEOUT

    def __init__(self, node: Node) -> None:
        self._node = node
        self._targets = node.settings.alerts
        self._limiters = [trio.CapacityLimiter(SENDS_AT_ONCE) for _ in self._targets]
        self._under_way: dict[str, trio.Event] = {}

    def receive(self, outbox: list[AlertRow]) -> None:
        if (
            task_id := outbox[0].task_id
        ) not in self._under_way:  # or its claim has only been renewed
            self._under_way[task_id] = trio.Event()
            self.spawn(self._send, outbox)

    async def stopping(self) -> None:
        while True:
            await self._node.flush()
            await trio.lowlevel.checkpoint()
            if not (self._under_way or self.mailbox.waiting):
                return
            for sent in list(self._under_way.values()):
                await sent.wait()

    async def _send(self, outbox: list[AlertRow]) -> None:
        task_id = outbox[0].task_id
        deliveries, failures = list[tuple[int, int]](), list[Target]()

        async def send_to(place: int, target: Target) -> None:
            for alert in outbox:
                if place in json.loads(alert.sent_to):
                    continue
                send, limiter = self._node.threads.in_thread, self._limiters[place]
                if not await send(target.send, alert, limiter=limiter):
                    logger.warning("an alert of %r could not be sent to %r", task_id, target)
                    failures.append(target)
                    return
                deliveries.append((alert.number, place))

        try:
            async with trio.open_nursery() as nursery:
                for place, target in enumerate(self._targets):
                    nursery.start_soon(send_to, place, target)
        except BaseException:
            failures += self._targets
            raise
        finally:
            self._node.store_actor.send(
                Sent(task_id, deliveries, len(self._targets), bool(failures))
            )
            self._under_way.pop(task_id).set()
