"""Answers that all viewers share, so that more viewers cost the scheduler no more."""

import math
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")

LONGEST_REST = 30


class SharedAnswer(Generic[T]):
    """One query at a time, whose answer is used for `rest` times as long as it took.

    So a small store is always shown as it is, and a large one takes a fixed share of the time.
    """

    _answer: T

    def __init__(self, query: Callable[[], Awaitable[T]], *, rest: float) -> None:
        self._query = query
        self._rest = rest
        self._turn = anyio.Lock()
        self._fresh_until = -math.inf
        self._expiries = 0
        self._last_took = 0.0

    async def get(self) -> T:
        asked = anyio.current_time()
        async with self._turn:
            if asked >= self._fresh_until:
                began, expiries = anyio.current_time(), self._expiries
                self._answer = await self._query()
                ended = anyio.current_time()
                # One slow answer may be a hiccup, which must not freeze the page.
                cost, self._last_took = min(ended - began, self._last_took), ended - began
                if expiries == self._expiries:  # or it may be from before the change
                    self._fresh_until = ended + min(cost * self._rest, LONGEST_REST)
            return self._answer

    def expire(self) -> None:
        self._fresh_until = -math.inf
        self._expiries += 1
