"""A durable function's connection to the store."""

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
    """Implemented on a node and in a task's own process. Its methods are called from trio."""

    def now(self) -> int:
        """The time by the store's clock, in microseconds."""

    async def ask(self, change: StepChange) -> Any:
        """Make the change. If the run has lost its lease, that ends the run."""

    async def news(self, seen: int, until: int | None) -> int:
        """Wait for a letter, for the end of a child, or until `until`.

        Return the count of such news so far. The caller passes that as `seen` the next time.
        """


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
        """Wake the waiting calls if `version` is new, as it is after a letter or a child's end."""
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
