"""Nurseries that take one job after another, so that a job needs no cancel scope of its own.

Entering and leaving a scope costs about as much as a trio task does.
"""

import logging
from typing import Any

import trio

MAX_SPARE = 1000

logger = logging.getLogger("actors.core")


class Slot:
    """Runs one job at a time, each in a new trio task. A cancelled slot is not reused."""

    __slots__ = ("cancel_called", "nursery")

    def __init__(self) -> None:
        self.nursery: trio.Nursery | None = None
        self.cancel_called = False

    def cancel(self) -> None:
        self.cancel_called = True
        if self.nursery is not None:
            self.nursery.cancel_scope.cancel()

    @trio.lowlevel.enable_ki_protection
    async def hold(self, first_job: tuple[Any, ...], name: str) -> None:
        try:
            async with trio.open_nursery() as self.nursery:
                if self.cancel_called:
                    self.nursery.cancel_scope.cancel()
                self.nursery.start_soon(*first_job, name=name)
                await trio.sleep_forever()
        # Jobs catch their own errors, but not the one that trio raises for a nursery left open.
        except Exception:
            logger.exception("a job has ended badly")
        finally:
            self.cancel_called = True
