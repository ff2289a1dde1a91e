"""The ways to open a scheduler: in an `async with` block, in a thread, or as a whole program."""

import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any, Unpack

import trio

from actors._api.scheduler import BlockingScheduler, Scheduler
from actors._clock import SystemClock
from actors._db.session import Outdated
from actors._db.sqlite.memory import Memory
from actors._db.urls import database_at
from actors._loops.bridge import Loop, host_loop, run_on
from actors._loops.signals import receiving
from actors._node.messages import Flush
from actors._node.node import Node
from actors._node.root import open_tree
from actors._node.settings import SchedulerOptions, Settings
from actors._run.first_process import leave_orphans_to_a_parent
from actors._run.host import logger
from actors._run.processes import protocol
from actors._tasks.spec import TaskSpec
from actors._tasks.task import TaskLike

Gate = Callable[[Scheduler], Awaitable[None]]


def open_scheduler(**options: Unpack[SchedulerOptions]) -> AbstractAsyncContextManager[Scheduler]:
    """Run a scheduler for as long as the `async with` block lasts, on trio or on asyncio.

    However the block is left, nothing new starts, running tasks get `grace` to finish, and the rest
    are cancelled. An exception from the block is raised unchanged, not in an ExceptionGroup.
    """
    return _Block(Settings.of(options))


@contextlib.contextmanager
def background(**options: Unpack[SchedulerOptions]) -> Iterator[BlockingScheduler]:
    """Run a scheduler in a thread of its own for the length of a `with` block.

    This is for programs that have no event loop. It takes the options of `open_scheduler`, and
    shuts down in the same way.
    """
    settings = Settings.of(options)
    started: Future[Scheduler] = Future()
    ended: Future[None] = Future()

    async def serve() -> None:
        async with opened(settings) as scheduler:
            started.set_result(scheduler)
            await scheduler._root.wait_until_stopped()

    def host() -> None:
        try:
            run_on(settings.loop, serve)
        except BaseException as error:
            if started.done():  # Otherwise the program would learn of it only when its block ends.
                logger.critical("the scheduler has stopped: %r", error)
            (ended if started.done() else started).set_exception(error)
        else:
            ended.set_result(None)

    # The thread is a daemon, so that a program that never leaves the block can still exit.
    thread = threading.Thread(target=host, name="actors", daemon=True)
    thread.start()
    scheduler = started.result().blocking
    try:
        yield scheduler
    finally:
        if scheduler._forked is None:  # In the child of a fork, stopping is left to the parent.
            _stop_thread(scheduler, thread)
            ended.result()


def run(*declared: TaskLike | TaskSpec, **options: Unpack[SchedulerOptions]) -> None:
    """Declare the tasks and run them until SIGINT or SIGTERM, or until a task calls `stop`.

    The first signal starts the grace period, and a second ends it. The options are those of
    `open_scheduler`.
    """
    leave_orphans_to_a_parent()
    if declared:
        options["tasks"] = [*declared, *(options.get("tasks") or ())]
    settings = Settings.of(options)
    run_on(settings.loop, _serve_until_signal, settings)


class _Block(AbstractAsyncContextManager[Scheduler]):
    """Picks trio or asyncio when it is entered, since the loop is not known before then."""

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
    """Open a scheduler, from trio. If it is `held`, no run starts until `_begin` is called.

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
        await _open_store(node)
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


async def _open_store(node: Node) -> None:
    """Open the store. An older format is upgraded, once no node of that format holds a lease."""
    database, has_told = node.store.database, False
    while True:
        try:
            return await node.threads.call(database.open)
        except Outdated:
            from actors._upgrade.upgrading import OldNodeAlive, upgrade  # Few ever need it.

        try:
            await node.threads.call(upgrade, database)
        except OldNodeAlive as error:
            if not has_told:
                logger.warning("waiting to start: %s", error)
            has_told = True
            await trio.sleep(min(node.settings.poll.total_seconds(), 1))


async def _prepare(scheduler: Scheduler, settings: Settings, gate: Gate | None) -> None:
    """Wait until the node has joined its store, declared its tasks and started its plug-ins."""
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
    """Stop the scheduler despite any cancellation. A Ctrl+C ends the grace period."""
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


def _stop_thread(scheduler: BlockingScheduler, thread: threading.Thread) -> None:
    try:
        scheduler.stop()
    except KeyboardInterrupt:
        scheduler.stop(0)
        raise
    finally:
        thread.join()


async def _serve_until_signal(settings: Settings) -> None:
    with receiving(signal.SIGINT, signal.SIGTERM) as signals:
        async with opened(settings) as scheduler, trio.open_nursery() as nursery:
            nursery.start_soon(_stop_on, signals, scheduler)
            await scheduler._root.wait_until_stopped()
            nursery.cancel_scope.cancel()


async def _stop_on(signals: AsyncIterator[int], scheduler: Scheduler) -> None:
    async for number in signals:
        again = scheduler._node.shutdown.begun
        action = "cancelling what still runs" if again else "stopping"
        logger.info("%s: %s", signal.Signals(number).name, action)
        scheduler._begin_stop(0 if again else None)
