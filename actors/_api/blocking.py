"""The scheduler's methods without `await`, for threads."""

import contextlib
import contextvars
import functools
import queue
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, Self, TypeVar, cast

import trio

from actors._api.blocking_calls import Call
from actors._api.forked import Forked
from actors._api.scheduler import Scheduler
from actors._api.sync_wrappers import BlockingCommands, blocks
from actors._clock import thread_at_rest
from actors._db.urls import database_at
from actors._errors import SchedulerClosed
from actors._forks import reset_after_fork
from actors._model.reports import Event, Load, TreeNode
from actors._node.subscribers import EventStream

T = TypeVar("T")


class BlockingScheduler(BlockingCommands):
    """A `Scheduler` for any thread but its own. In the child of a fork, it is a client."""

    _async: Scheduler
    _forked: Forked | None = None

    def __init__(self, scheduler: Scheduler) -> None:
        self._async = scheduler
        # Made now, while a relative path still means the same. It connects on first use.
        url = scheduler._node.settings.store
        self._store_after_fork = None if url is None else database_at(url)
        reset_after_fork(self, BlockingScheduler._leave_to_parent)

    declare = blocks(Scheduler.declare)
    tell = blocks(Scheduler.tell)
    ask = blocks(Scheduler.ask)
    standby = blocks(Scheduler.standby)
    activate = blocks(Scheduler.activate)
    run_due = blocks(Scheduler.run_due)
    health = blocks(Scheduler.health)
    stop = blocks(Scheduler.stop)

    @property
    def blocking(self) -> Self:
        return self

    @property
    def node(self) -> str:
        """The name of this node."""
        return self._async.node

    def tree(self, limit: int | None = None) -> TreeNode:
        """The supervision tree as it is now."""
        return self._call(functools.partial(self._async._tree, limit))

    def listen(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Have it called on the scheduler's loop with each event. Return how to stop that."""
        return self._async.listen(listener)

    def now(self) -> datetime:
        """The time by this scheduler's clock."""
        return self._async.now()

    def load(self) -> Load:
        """How busy this node is."""
        return self._call(self._async._load)

    @contextlib.contextmanager
    def events(self, task_id: str | None = None) -> Iterator["BlockingEventStream"]:
        """This node's events, or one task's: `with scheduler.events() as stream`."""
        stream = self._async.events(task_id)
        self._call(stream.__aenter__)
        try:
            yield BlockingEventStream(self, stream)
        finally:
            self._call(stream.__aexit__)

    def _leave_to_parent(self) -> None:
        self._forked = Forked(self._store_after_fork, self._async._intake.carry)
        self._async = cast(Scheduler, self._forked)

    def _call(self, call: Call[T]) -> T:
        if self._forked is not None:
            return self._forked.call(call)
        if self._async._node.on_loop():
            raise RuntimeError(
                "this blocking call would hang the event loop that it is made on: await the "
                "scheduler's own method, or make the call from another thread"
            )
        if trio.lowlevel.in_trio_run():  # another loop, from whose thread trio takes no such call
            outcomes = queue.SimpleQueue[Any]()
            work = functools.partial(contextvars.copy_context().run, self._call, call)
            trio.lowlevel.start_thread_soon(work, outcomes.put)
            return cast(T, outcomes.get().unwrap())
        try:
            return trio.from_thread.run(
                self._on_loop, call, trio_token=self._async._node.trio_token
            )
        except (trio.RunFinishedError, trio.Cancelled):
            pass  # its loop has ended, or is ending
        return trio.run(call)  # which reads, or raises SchedulerClosed

    async def _on_loop(self, call: Call[T]) -> T:
        if self._async._inside() is None:
            return await call()
        with thread_at_rest(self._async._node.clock):
            return await call()


class BlockingEventStream(Iterator[Event]):
    """An `EventStream` for `for`."""

    def __init__(self, scheduler: BlockingScheduler, stream: EventStream) -> None:
        self._scheduler = scheduler
        self._stream = stream

    @property
    def dropped(self) -> int:
        return self._stream.dropped

    def __next__(self) -> Event:
        async def read() -> Event | None:
            return await anext(self._stream, None)

        with contextlib.suppress(SchedulerClosed):
            if event := self._scheduler._call(read):
                return event
        raise StopIteration
