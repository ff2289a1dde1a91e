"""Opening a scheduler from asyncio: a trio task holds its real block open meanwhile."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

from actors._api.scheduler import Scheduler
from actors._loops import guest
from actors._loops.cancels import wait_through_cancels
from actors._loops.interrupts import interrupts_deferred


@contextlib.asynccontextmanager
async def opened_on_asyncio(
    on_trio: AbstractAsyncContextManager[Scheduler],
) -> AsyncIterator[Scheduler]:
    joined = await guest.join()
    try:
        holder = _Holder(joined, on_trio)
        try:
            # With Python's own handler, as under `run_forever`, even the first Ctrl+C raises.
            raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            with interrupts_deferred() if raises else contextlib.nullcontext():
                yield await holder.open()
        except asyncio.CancelledError:
            holder.cancels += 1
            raise
        finally:
            await holder.close()
    finally:
        await joined.leave()


class _Holder:
    """Owns the trio task. `open` and `close` may be called by different asyncio tasks."""

    def __init__(
        self, joined: guest.Guest, on_trio: AbstractAsyncContextManager[Scheduler]
    ) -> None:
        self.cancels = 0
        self._opener = asyncio.current_task()
        self._opened: asyncio.Future[Scheduler] = joined.loop.create_future()
        self._left = trio.Event()
        self._cancelled_opener = False
        self._call = guest.TrioCall(joined, self._hold, on_trio)

    async def open(self) -> Scheduler:
        either: list[asyncio.Future[Any]] = [self._opened, self._call.future]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._call.future.done():
            self._call.future.result()
        self._call.future.add_done_callback(self._interrupt_block)
        scheduler = self._opened.result()
        scheduler._begin()
        return scheduler

    async def close(self) -> None:
        """Shut the scheduler down. If it has failed, raise that in place of the block's error."""
        self._left.set()
        if not self._opened.done():
            self._call.scope.cancel()
        try:
            # `asyncio.run` raises at the second Ctrl+C, which is most likely to come now.
            with interrupts_deferred():
                await wait_through_cancels(self._call.future, self._on_cancel)
        finally:
            if self._cancelled_opener and self._opener is not None:
                self._opener.uncancel()
            if not self._call.future.cancelled():
                self._call.future.result()

    async def _hold(self, on_trio: AbstractAsyncContextManager[Scheduler]) -> None:
        async with on_trio as scheduler:
            self._opened.set_result(scheduler)
            await self._left.wait()

    def _interrupt_block(self, _: object) -> None:
        """Cancel the user's block, since the root has given up or Ctrl+C has landed in a task."""
        if not self._left.is_set() and self._opener is not None:
            self._cancelled_opener = self._opener.cancel()

    def _on_cancel(self) -> None:
        """Count a cancellation. As with Ctrl+C, only the second one ends the grace period."""
        self.cancels += 1
        if self.cancels > 1 and self._opened.done():
            self._opened.result()._begin_stop(0)
