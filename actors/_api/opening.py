"""Opening a scheduler, and shutting it down however its block is left."""

import contextlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Unpack

import trio

from actors._api.scheduler import Scheduler
from actors._clock import SystemClock
from actors._run import in_process
from actors._tree.messages import Flush
from actors._tree.root import open_tree
from actors._tree.settings import SchedulerOptions, Settings
from actors.stores._memory import MemoryStore
from actors.stores._urls import store_for


def open_scheduler(**options: Unpack[SchedulerOptions]) -> AbstractAsyncContextManager[Scheduler]:
    """Run a scheduler for as long as the `async with` block lasts.

    However the block is left, nothing new starts, running tasks get `grace` to finish, and the
    rest are cancelled. An exception from the block comes out as itself.
    """
    return opened(Settings.of(options))


@contextlib.asynccontextmanager
@trio.lowlevel.enable_ki_protection
async def opened(settings: Settings) -> AsyncIterator[Scheduler]:
    if in_process.importing_a_task:
        raise RuntimeError(
            "a task with process = True is in a script that opens a scheduler when it is imported: "
            'put that call under `if __name__ == "__main__":`'
        )
    store = MemoryStore() if settings.store is None else store_for(settings.store)
    clock = settings.clock or SystemClock(store.now)
    scheduler = Scheduler(settings, store, clock)
    node = scheduler._node
    try:
        await node.threads.read(store.open)
        async with open_tree(node) as scheduler._root:
            try:
                await _prepare(scheduler, settings)
                with node.shutdown.interrupted:
                    yield scheduler
            finally:
                await _shut_down(scheduler)
    finally:
        node.subscribers.close()
        node.threads.close()
        store.close()
    if node.shutdown.interrupted.cancel_called:
        raise KeyboardInterrupt


async def _prepare(scheduler: Scheduler, settings: Settings) -> None:
    node = scheduler._node
    await node.startup.joined.reply()
    if settings.tasks is not None:
        await scheduler.declare(settings.tasks)
    await node.store.ask(Flush())
    await node.limiter.ask(Flush())  # its first pull finds out which tasks have no code here
    scheduler._set_active(not settings.standby)
    node.startup.declared.set()
    await node.startup.plugins_started.reply()
    # No checkpoint follows, so a stream that the block opens first misses nothing.
    scheduler._set_start_cutoff(node.mode.start_cutoff, opens=True)


@trio.lowlevel.enable_ki_protection
async def _shut_down(scheduler: Scheduler) -> None:
    scheduler._begin_stop()
    interrupt = None
    while True:
        try:
            with trio.CancelScope(shield=True):
                await scheduler._root.wait_until_stopped()
            break
        except KeyboardInterrupt as raised:
            interrupt = raised
            scheduler._begin_stop(0)
    if interrupt is not None:
        raise interrupt
