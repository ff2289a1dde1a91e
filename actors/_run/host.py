"""What running a task needs of the process that it runs in."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeAlias

import attrs
import trio

from actors._clock import Clock
from actors._codec.typed import dump_message, load_result
from actors._engine.adding import check_fires, first_time
from actors._engine.intake import Intake
from actors._engine.transaction import Change
from actors._loops.bridge import host_loop
from actors._run.executor import Executor
from actors._run.on_trio import TrioExecutor
from actors._run.shutdown import Shutdown
from actors._run.threads import Threads
from actors._run.tracing import with_trace
from actors._run.worker import LentThread
from actors._schedules import After, Once, Schedule
from actors._schedules.built_in import is_built_in
from actors._tasks.code import Code
from actors._tasks.context import Context
from actors._tasks.options import TaskOptions
from actors._tasks.packing import Packing
from actors._tasks.spec import Addition
from actors._tasks.task import TaskLike

Middleware: TypeAlias = Callable[
    [Context], AbstractContextManager[object] | AbstractAsyncContextManager[object]
]

logger = logging.getLogger("actors")


class ThreadMiddleware(ABC):
    """A middleware that also wraps the threads of steps, and runs in a task's own process."""

    @abstractmethod
    def in_new_thread(self, function: Callable[[], Any]) -> Callable[[], Any]:
        """Wrap a function that is about to be called in a worker thread."""


@attrs.define(eq=False, kw_only=True)
class Host:
    """The services that runs use. A node has one host, and so has a task's own process."""

    clock: Clock
    packing: Packing
    intake: Intake
    shutdown: Shutdown
    scheduler: Callable[[], Any]
    # Begins to pass on the progress that a context reports. Any thread may call it.
    watch_progress: Callable[[Context], None]
    # Writes a change to the store.
    change: Callable[[Change], Awaitable[Any]]
    waits_for_store: bool = True  # Whether saving a step is retried for as long as the store fails.
    trio_token: trio.lowlevel.TrioToken = attrs.Factory(trio.lowlevel.current_trio_token)
    shared: Mapping[str, Any] = attrs.Factory(dict)
    middleware: Sequence[Middleware] = ()
    setup: str | None = None
    lent_thread: LentThread | None = None  # If set, all plain code runs in this thread.
    # Values to mask in output, in addition to the secrets in the environment.
    secrets: Sequence[str] = attrs.field(default=(), repr=False)
    # Appends to a run's log file.
    write_log: Callable[[Context, str], Awaitable[None]] | None = None
    # Borrows a warm process from the pool.
    borrow_process: Callable[[Code], AbstractAsyncContextManager[Any]] | None = None
    threads: Threads = attrs.Factory(Threads)
    executor: Executor = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        if (loop := host_loop()) is None:
            self.executor = TrioExecutor()
        else:
            from actors._run.on_asyncio import AsyncioExecutor

            self.executor = AsyncioExecutor(loop, self.shutdown)

    @property
    def stopping(self) -> bool:
        return self.shutdown.begun

    def dump_message(self, message: object) -> str:
        return dump_message(message)

    def load_value(self, text: str) -> Any:
        return load_result(text)

    def follow_up(self, task: TaskLike, schedule: Schedule, options: TaskOptions) -> Addition:
        """Check the arguments of `ctx.then` now, so that a mistake raises inside the task."""
        addition = self.intake.take(task, schedule, options, follow_up=True)
        start = self.clock.now(), first_time(addition.schedule, addition.id, self.clock.now())
        check_fires(addition.schedule, addition.id, start)
        addition.start = None if is_built_in(addition.schedule) else start
        if isinstance(addition.schedule, Once | After):
            addition.headers = with_trace(addition.headers)
        return addition
