"""The actor that knows the next instant at which anything needs attention."""

from datetime import datetime, timedelta

import trio

from actors._node.messages import Arm, Due, Overdue
from actors._node.node import Node
from actors._values import FOREVER
from actors.core import Actor


class Timer(Actor[Arm | Overdue]):
    """Keeps only the earliest time. Each `Due` makes the store look for the next one."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._wakes_at = FOREVER
        self._sleep = trio.CancelScope()

    def started(self) -> None:
        self._node.limiter.send(Due())

    def receive(self, message: Arm | Overdue) -> timedelta | None:
        if isinstance(message, Overdue):
            return self._node.clock.now() - self._wakes_at
        if message.when < self._wakes_at:
            if self._wakes_at is not FOREVER:
                self._sleep.cancel()
            self._wakes_at = message.when
            self._sleep = self.spawn(self._wake, message.when)
        return None

    async def _wake(self, when: datetime) -> None:
        await self._node.clock.sleep_until(when)
        if when is self._wakes_at:
            self._wakes_at = FOREVER
            self._node.limiter.send(Due())
