"""Answers that all viewers share, so that more viewers cost the scheduler no more."""

import contextlib
import math
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")

LONGEST_REST = 30
TURN_POLL = 0.01


class SharedAnswer(Generic[T]):
    """One query at a time, whose answer is used for `rest` times as long as it took.

    So a small store is always shown as it is, and a large one takes a fixed share of the time.
    It belongs to no loop, since under WSGI each request has a thread and a loop of its own.
    """

    _answer: T

    def __init__(self, query: Callable[[], Awaitable[T]], *, rest: float) -> None:
        self._query = query
        self._rest = rest
        self._lock = threading.Lock()
        self._fresh_until = -math.inf
        self._expiries = self._expiries_seen = 0
        self._last_took = 0.0

    async def get(self) -> T:
        asked = anyio.current_time()
        async with self._turn():
            if asked >= self._fresh_until or self._expiries_seen != self._expiries:
                began, expiries = anyio.current_time(), self._expiries
                self._answer = await self._query()
                ended = anyio.current_time()
                # One slow answer may be a hiccup, which must not freeze the page.
                cost, self._last_took = min(ended - began, self._last_took), ended - began
                self._fresh_until = ended + min(cost * self._rest, LONGEST_REST)
                self._expiries_seen = expiries  # The answer may lack a change made meanwhile.
            return self._answer

    def expire(self) -> None:
        self._expiries += 1

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        while not self._lock.acquire(blocking=False):
            await anyio.sleep(TURN_POLL)
        try:
            yield
        finally:
            self._lock.release()
