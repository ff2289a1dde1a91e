"""Dropping the instances that have been unused for as long as their option `idle` allows."""

from collections import OrderedDict
from datetime import datetime, timedelta
from typing import Any

import trio

from actors._clock import Clock
from actors._node.messages import Expire
from actors._values import FOREVER
from actors.core import Child

MAX_IDLE_INSTANCES = 10_000
"""Past this many, the one that has been idle longest is dropped early."""


class IdleInstances:
    """Keeps one queue for each length of `idle`, so the first in each is the next to expire."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since: dict[timedelta, OrderedDict[Child[Any], datetime]] = {}
        self._sleep, self._wakes_at = trio.CancelScope(), FOREVER

    def add(self, actor: Child[Any], idle: timedelta) -> None:
        if actor in self._since.get(idle, ()):
            return
        self.discard(actor)
        now = self._since.setdefault(idle, OrderedDict())[actor] = self._clock.now()
        if sum(map(len, self._since.values())) > MAX_IDLE_INSTANCES:
            firsts = {length: _first(queue) for length, queue in self._since.items() if queue}
            self._expire(min(firsts, key=firsts.__getitem__))
        if idle < self._wakes_at - now:
            self._sleep.cancel()

    def discard(self, actor: Child[Any]) -> None:
        for queue in self._since.values():
            queue.pop(actor, None)

    async def watch(self) -> None:
        while True:
            self._wakes_at, now = FOREVER, self._clock.now()
            for idle, queue in self._since.items():
                while queue and now - _first(queue) >= idle:
                    self._expire(idle)
                if queue and idle < self._wakes_at - _first(queue):
                    self._wakes_at = _first(queue) + idle
            self._since = {idle: queue for idle, queue in self._since.items() if queue}
            with trio.CancelScope() as self._sleep:
                if self._wakes_at is FOREVER:
                    await trio.sleep_forever()
                await self._clock.sleep_until(self._wakes_at)

    def _expire(self, idle: timedelta) -> None:
        self._since[idle].popitem(last=False)[0].send(Expire())


def _first(queue: OrderedDict[Child[Any], datetime]) -> datetime:
    return next(iter(queue.values()))
