"""Answers that all viewers share, so that more viewers cost the scheduler no more."""

import contextlib
import math
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")

MAX_AGE = 30
LOCK_POLL = 0.01


class SharedAnswer(Generic[T]):
    """Runs one query at a time, and reuses its answer for `rest` times as long as it took.

    So a small store is always shown as it is, and a large one takes a fixed share of the time. The
    lock is a thread lock that is polled, since under WSGI each request has its own thread and loop.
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
        async with self._locked():
            if asked >= self._fresh_until or self._expiries_seen != self._expiries:
                began, expiries = anyio.current_time(), self._expiries
                self._answer = await self._query()
                ended = anyio.current_time()
                # The faster of the last two queries counts, so that one hiccup does not freeze the
                # page.
                cost, self._last_took = min(ended - began, self._last_took), ended - began
                self._fresh_until = ended + min(cost * self._rest, MAX_AGE)
                self._expiries_seen = expiries  # The answer may lack a change made meanwhile.
            return self._answer

    def expire(self) -> None:
        self._expiries += 1

    @contextlib.asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        while not self._lock.acquire(blocking=False):
            await anyio.sleep(LOCK_POLL)
        try:
            yield
        finally:
            self._lock.release()
