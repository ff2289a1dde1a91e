"""One instance of a task class, from its first use to the end of its lifespan."""

from collections.abc import Callable
from typing import Protocol

import trio

from actors._loops.bridge import on_trio
from actors._run.errors import explained, own_error
from actors._run.host import Host, logger
from actors._run.shutdown import CLEANUP, CLEANUP_PAST_GRACE
from actors._run.stored_values import StoredValues
from actors._tasks.addresses import key_in
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed
from actors._tasks.stored import VALUES
from actors._tasks.task import Task


class Subject(Protocol):
    """The task that an instance is made for."""

    @property
    def task_id(self) -> str: ...
    @property
    def added(self) -> int: ...
    @property
    def definition(self) -> Definition: ...
    @property
    def data(self) -> Packed: ...
    @property
    def is_actor(self) -> bool: ...


class Instance:
    """A task's instance, made on first use. Each run or message uses it in a `with` block.

    Its lifespan closes once `drop` has been called and the last such block has been left.
    """

    __slots__ = ("_dropped", "_host", "_lifespan", "_made_for", "_task", "_users")

    def __init__(self, host: Host, made_for: Subject) -> None:
        self._host = host
        self._made_for = made_for
        self._task: Task | None = None
        self._lifespan: _Lifespan | None = None
        self._users = 0
        self._dropped = False

    def fits(self, task: Subject) -> bool:
        """Whether the instance can serve `task`, which may have been replaced or edited since."""
        made_for = self._made_for
        return (
            # An addressed actor's row may be deleted and added again while its instance lives.
            (task.added == made_for.added or task.is_actor)
            and task.definition.code.target is made_for.definition.code.target
            and (task.data is made_for.data or task.data == made_for.data)
        )

    @property
    def task(self) -> Task | None:
        return self._task

    @property
    def is_open(self) -> bool:
        return self._lifespan is not None and not self._lifespan.closed.is_set()

    @property
    def is_in_use(self) -> bool:
        return bool(self._users) or not self._dropped

    def __enter__(self) -> None:
        self._users += 1

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        self._close_if_unused()

    async def ready(
        self,
        spawn: Callable[..., object],
        on_closed: Callable[["Instance", BaseException | None], object],
        values: StoredValues | None,
    ) -> Task:
        """Return the task's object. The first call makes it, and enters its lifespan.

        `spawn` starts the trio task that holds the lifespan open.
        """
        if self._task is None:
            self._task = self._make(values)
            if "lifespan" in self._made_for.definition.code.hooks:
                self._lifespan = _Lifespan(self._host, self._task)
                spawn(self._lifespan.hold, self.drop, lambda error: on_closed(self, error))
        elif values is not None:
            vars(self._task)[VALUES] = values
        if self._lifespan is not None:
            await self._lifespan.wait_until_entered()
        return self._task

    def _make(self, values: StoredValues | None) -> Task:
        subject, code = self._made_for, self._made_for.definition.code
        if not subject.is_actor:
            code.check_runs(None)
        task: Task = code.target.__new__(code.target)
        data = self._host.packing.unpack(subject.data)
        vars(task).update(id=subject.task_id, data=data, shared=self._host.shared)
        if subject.is_actor:
            vars(task)["key"] = key_in(subject.task_id)
        if values is not None:
            vars(task)[VALUES] = values
        self._host.executor.call_plain(task.__init__)  # type: ignore[misc]
        if values is not None:
            values.refuse_changes("__init__ would overwrite the stored {}: give stored a default")
        return task

    def drop(self) -> None:
        self._dropped = True
        self._close_if_unused()

    async def wait_until_closed(self) -> None:
        if self._lifespan is not None:
            await self._lifespan.closed.wait()

    def _close_if_unused(self) -> None:
        if self._dropped and not self._users and self._lifespan is not None:
            self._lifespan.close()


class _Lifespan:
    """Holds `task.lifespan()` open in a trio task of its own, as a nursery inside it requires."""

    def __init__(self, host: Host, task: Task) -> None:
        self._host = host
        self._task = task
        self._scope = trio.CancelScope()
        self._entered, self._closing, self.closed = trio.Event(), trio.Event(), trio.Event()
        self._failure_to_enter: BaseException | None = None

    async def hold(
        self, on_cancel: Callable[[], None], on_closed: Callable[[BaseException | None], object]
    ) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._live, on_closed)
            try:
                await self.closed.wait()
            except trio.Cancelled:
                on_cancel()  # A run may still be rolling back, and needs what the lifespan holds.
                raise

    async def wait_until_entered(self) -> None:
        if not self._entered.is_set():
            await self._entered.wait()
        if self._failure_to_enter is not None:
            raise self._failure_to_enter

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            # A lifespan that has not been entered yet is cancelled at once.
            self._scope.deadline = trio.current_time() + CLEANUP * self._entered.is_set()

    async def _live(self, on_closed: Callable[[BaseException | None], object]) -> None:
        error, executor = None, self._host.executor
        try:
            with self._host.shutdown.scope(past_grace=CLEANUP_PAST_GRACE), self._scope:
                await executor.call(None, self._stay_inside)
        except BaseException as raised:
            error = explained(own_error(raised), executor.loop)
        if not self._closing.is_set():
            error = error or RuntimeError("the task's lifespan ended while the task was in use")
        if not self._entered.is_set():
            self._failure_to_enter, error = error, None
            self._entered.set()
        elif error is not None:
            logger.error("the lifespan of %r failed: %r", self._task.id, error, exc_info=error)
        self.closed.set()
        on_closed(error)

    async def _stay_inside(self) -> None:
        async with self._task.lifespan():
            self._entered.set()
            await on_trio(self._closing.wait)
