"""A durable function's way to its store."""

from collections.abc import Callable
from typing import Any, Protocol

import trio

from actors._db.session import WriteRefused
from actors._engine.steps import StepChange
from actors._errors import StoreError
from actors._model.times import micros, moment
from actors._run.host import Host

RETRY_PAUSE = 0.5


class Link(Protocol):
    """Its methods are called from trio."""

    def now(self) -> int: ...

    async def ask(self, change: StepChange) -> Any:
        """Make the change. If the run has lost its lease, that ends the run."""

    async def news(self, seen: int, until: int | None) -> int:
        """Wait until a letter may have come or a child ended, or `until`. Return a new `seen`."""


class StoreLink:
    """The link of a run on its node."""

    def __init__(self, host: Host, on_lost: Callable[[], None]) -> None:
        self._host = host
        self._on_lost = on_lost
        self._version: object = None
        self._count = 0
        self._listeners = set[trio.CancelScope]()
        self.is_used = False

    def now(self) -> int:
        return micros(self._host.clock.now())

    async def ask(self, change: StepChange) -> Any:
        self.is_used = True
        while True:
            try:
                answer = await self._host.change(change)
                break
            except StoreError as error:
                if isinstance(error, WriteRefused) or not self._host.waits_for_store:
                    raise
            await trio.sleep(RETRY_PAUSE)  # A step that has been done must not fail for this.
        if answer is None:
            self._on_lost()
            await trio.sleep_forever()
        return answer

    def hear(self, version: object) -> None:
        """The version differs whenever a letter has been posted or a child has ended."""
        if version != self._version:
            self._version, self._count = version, self._count + 1
            for listener in self._listeners:
                listener.cancel()

    async def news(self, seen: int, until: int | None) -> int:
        if seen == self._count:
            with trio.CancelScope() as scope:
                self._listeners.add(scope)
                try:
                    await (
                        self._host.clock.sleep_until(moment(until))
                        if until
                        else trio.sleep_forever()
                    )
                finally:
                    self._listeners.remove(scope)
        return self._count
