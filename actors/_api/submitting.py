"""`submit`: calls that run as one-shots, and the handles that follow them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from actors import _values as values
from actors._api.waiting import Waiter
from actors._codec.typed import load_result, rebuild_result
from actors._engine.history import Endings
from actors._engine.steering import CancelCall
from actors._engine.transaction import Change
from actors._schedules import After, Once, Schedule
from actors._tasks.code import Code
from actors._tasks.command import Command
from actors._tasks.context import Context
from actors._tasks.current import activity
from actors._tasks.keys import JobId
from actors._tasks.options import TaskOptions
from actors._tasks.spec import TaskSpec
from actors._tasks.task import Task
from actors._values import Duration

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Backend(Protocol):
    """The scheduler or the client behind a handle or a submitter."""

    async def _change(self, change: Change) -> Any: ...

    def _waiter(self, task_id: str, timeout: Duration | None) -> AbstractContextManager[Waiter]: ...

    async def _submit_with(
        self,
        schedule: Schedule,
        given: TaskOptions,
        function: Any,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> "Handle[Any]": ...


class Handle(Generic[R_co]):
    """A submitted call. The handle follows that call, even if its id is used again later."""

    added: bool
    """`False` if `if_exists` has dropped the call. The handle then follows the earlier one."""

    def __init__(
        self,
        backend: Backend,
        which: JobId,
        added: bool,
        code: Code,
        endings: Endings,
        actor: str | None,
    ) -> None:
        self.added = added
        self._backend = backend
        self._which = which
        self._code = code
        self._endings = endings
        self._actor = actor

    def __repr__(self) -> str:
        return f"<Handle of {self.id!r}>"

    @property
    def id(self) -> str:
        """The id of the one-shot task that makes the call."""
        return self._which.task_id

    async def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for the call's result, retries included, and rebuild it by the return annotation.

        Raises `TaskFailed` if the call was given up or cancelled. After `timeout` this raises
        `TimeoutError`, and the call goes on.
        """
        if self._actor and (caller := activity.get()) and self._actor in caller.actors:
            raise RuntimeError(f"{self._actor!r} cannot wait for its own call: use ctx.then")
        with self._backend._waiter(self.id, timeout) as waiter:
            text = await waiter.result_of(self._which, self._endings)
        code = self._code
        if code.target is None or code.is_command:
            return cast(R_co, load_result(text))
        return cast(R_co, rebuild_result(text, code.target.run if code.is_class else code.target))

    async def cancel(self) -> bool:
        """Cancel the call, even while it runs. Return `False` if it had already ended."""
        return bool(await self._backend._change(CancelCall(self.id, self._which)))


class Submits(ABC):
    """The typed `submit`, which a scheduler, a client and the result of `using` share."""

    @abstractmethod
    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Awaitable[Handle[Any]]: ...

    @overload
    async def submit(
        self, function: type[Task] | str | Command, /, **kwargs: Any
    ) -> Handle[Any]: ...
    @overload
    async def submit(
        self,
        function: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Handle[R]: ...
    @overload
    async def submit(
        self, function: Callable[Concatenate[Context, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[R]: ...
    @overload
    async def submit(
        self, function: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[R]: ...
    @overload
    async def submit(
        self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[R]: ...
    async def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Handle[Any]:
        """Add a one-shot that calls `function` with these arguments, and return its handle.

        Leave out the function's `ctx`, if it takes one. Arguments that do not fit its signature
        raise `TypeError` here. To give a schedule or options, see `using`.
        """
        return await self._submit(function, args, kwargs)


class Submitter(Submits):
    """A schedule and options for any number of calls. `using` makes one."""

    def __init__(self, backend: Backend, schedule: Schedule, options: TaskOptions) -> None:
        values.refuse_unknown(options, TaskOptions.__annotations__, "using")
        TaskSpec("any:task", schedule, **options)  # Building a spec checks the options.
        if not isinstance(schedule, Once | After):
            raise ValueError(
                f"a call runs once, so using needs a one-shot schedule, such as Once(after='1h'), "
                f"not {schedule!r}. For a repeating task, use add"
            )
        self._backend = backend
        self._schedule = schedule
        self._options = options

    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Awaitable[Handle[Any]]:
        return self._backend._submit_with(self._schedule, self._options, function, args, kwargs)
