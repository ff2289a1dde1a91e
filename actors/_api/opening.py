"""Opening a scheduler, and shutting it down however its block is left."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Unpack

import trio

from actors._api.scheduler import Scheduler
from actors._clock import SystemClock
from actors._db.session import Outdated
from actors._db.sqlite.memory import Memory
from actors._db.urls import database_at
from actors._loops.bridge import Loop, host_loop
from actors._node.messages import Flush
from actors._node.node import Node
from actors._node.root import open_tree
from actors._node.settings import SchedulerOptions, Settings
from actors._run.host import logger
from actors._run.processes import protocol

Gate = Callable[[Scheduler], Awaitable[None]]


def open_scheduler(**options: Unpack[SchedulerOptions]) -> AbstractAsyncContextManager[Scheduler]:
    """Run a scheduler for as long as the `async with` block lasts, on trio or on asyncio.

    However the block is left, nothing new starts, running tasks get `grace` to finish, and the
    rest are cancelled. An exception from the block comes out as itself.
    """
    return _Block(Settings.of(options))


class _Block(AbstractAsyncContextManager[Scheduler]):
    """Which loop it is on shows only when it is entered."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @trio.lowlevel.enable_ki_protection
    async def __aenter__(self) -> Scheduler:
        if trio.lowlevel.in_trio_task():
            self._block = opened(self._settings)
        else:
            from actors._api.opening_on_asyncio import opened_on_asyncio

            self._block = opened_on_asyncio(opened(self._settings, held=True))
        return await self._block.__aenter__()

    @trio.lowlevel.enable_ki_protection
    async def __aexit__(self, *raised: Any) -> bool | None:
        return await self._block.__aexit__(*raised)


@contextlib.asynccontextmanager
@trio.lowlevel.enable_ki_protection
async def opened(
    settings: Settings, *, held: bool = False, gate: Gate | None = None
) -> AsyncIterator[Scheduler]:
    """On trio. If it is `held`, no run starts before the caller calls `_begin`.

    `gate` is awaited once the node has joined its store, and before its plug-ins start.
    """
    loop = Loop.ASYNCIO if host_loop() else Loop.TRIO
    if settings.loop not in (None, loop):
        raise ValueError(
            f'loop="{settings.loop}" was asked for, but the scheduler is being opened on {loop}, '
            "and async tasks run on the loop that opens it"
        )
    if protocol.importing_a_task:
        raise RuntimeError(
            "a task that runs in a process is in a script that opens a scheduler when it is "
            'imported: put that call under `if __name__ == "__main__":`'
        )
    database = Memory() if settings.store is None else database_at(settings.store)
    clock = settings.clock or SystemClock(database.now)
    scheduler = Scheduler(settings, database, clock)
    node = scheduler._node
    try:
        await _open(node)
        async with open_tree(node) as scheduler._root:
            try:
                await _prepare(scheduler, settings, gate)
                if not held:
                    scheduler._begin()
                with node.shutdown.interrupted:
                    yield scheduler
            finally:
                await _shut_down(scheduler)
    finally:
        node.subscribers.close()
        node.threads.close()
        node.host.threads.close()
        database.close()
        if loop is Loop.ASYNCIO:
            await node.threads.join()
    if node.shutdown.interrupted.cancel_called:
        raise KeyboardInterrupt


async def _open(node: Node) -> None:
    """A store of an older format is upgraded, once no node of that format holds a lease."""
    database, has_told = node.store.database, False
    while True:
        try:
            return await node.threads.read(database.open)
        except Outdated:
            from actors._upgrade.upgrading import OldNodeAlive, upgrade  # Few ever need it.

        try:
            await node.threads.read(upgrade, database)
        except OldNodeAlive as error:
            if not has_told:
                logger.warning("waiting to start: %s", error)
            has_told = True
            await trio.sleep(min(node.settings.poll.total_seconds(), 1))


async def _prepare(scheduler: Scheduler, settings: Settings, gate: Gate | None) -> None:
    node = scheduler._node
    await node.startup.joined.reply()
    if settings.tasks is not None:
        await scheduler.declare(settings.tasks)
    await node.store_actor.ask(Flush())
    await node.limiter.ask(Flush())  # The first pull starts the imports that stored tasks need.
    if node.background.calls:
        await node.limiter.ask(Flush())
    if gate is not None:
        await gate(scheduler)
    scheduler._set_active(not settings.standby)
    node.startup.declared.set()
    await node.startup.plugins_started.reply()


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
