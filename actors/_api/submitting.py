"""Calls that run as one-shots, and the handles that follow them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, Unpack, cast, overload

from actors import _values as values
from actors._api.waiting import Waiting
from actors._codec.typed import load_result, rebuild_result
from actors._engine.adding import Add, Submit
from actors._engine.history import Endings
from actors._engine.intake import Intake
from actors._engine.steering import CancelCall, RunNow
from actors._engine.transaction import Change
from actors._run import tracing
from actors._schedules import After, Once, Schedule
from actors._tasks.calls import bind
from actors._tasks.code import Code, code_of
from actors._tasks.command import Command
from actors._tasks.context import Context
from actors._tasks.current import activity
from actors._tasks.keys import JobId
from actors._tasks.options import TaskOptions
from actors._tasks.spec import TaskSpec, unimported_names
from actors._tasks.task import Task
from actors._values import Duration

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Handle(Generic[R_co]):
    """One call that was submitted. It follows that call, even if its id is used again."""

    added: bool
    """`False` if `if_exists` has dropped the call. The handle then follows the earlier one."""

    def __init__(
        self,
        maker: "Calls",
        which: JobId,
        added: bool,
        code: Code,
        endings: Endings,
        actor: str | None,
    ) -> None:
        self.added = added
        self._maker = maker
        self._which = which
        self._code = code
        self._endings = endings
        self._actor = actor

    def __repr__(self) -> str:
        return f"<Handle of {self.id!r}>"

    @property
    def id(self) -> str:
        return self._which.task_id

    async def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for what the call returns, and rebuild it by the function's return annotation.

        It raises `TaskFailed` if the call was given up or cancelled. A timeout raises
        `TimeoutError`, and leaves the call alone.
        """
        if self._actor and (caller := activity.get()) and self._actor in caller.actors:
            raise RuntimeError(f"{self._actor!r} cannot wait for its own call: use ctx.then")
        with self._maker._watch(self.id, timeout) as watch:
            text = await self._maker._result_of(self._which, watch, self._endings)
        code = self._code
        if code.target is None or code.is_command:
            return cast(R_co, load_result(text))
        return cast(R_co, rebuild_result(text, code.target.run if code.is_class else code.target))

    async def cancel(self) -> bool:
        """Call it off, also while it runs. Return whether it had yet to end."""
        return bool(await self._maker._change(CancelCall(self.id, self._which)))


class Submits(ABC):
    @abstractmethod
    async def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Handle[Any]: ...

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
        """Add a one-shot that calls `function` with these arguments, and keep its result.

        A parameter `ctx` is left out of the call. One that does not fit raises `TypeError`.
        """
        return await self._submit(function, args, kwargs)


class Calls(Submits, Waiting, ABC):
    _intake: Intake

    @abstractmethod
    async def _change(self, change: Change) -> Any: ...

    def _send(self, change: Add | RunNow) -> Awaitable[Any]:
        """Make a change whose runs belong to the caller's trace."""
        if tracing.tracer is None:
            return self._change(change)
        return tracing.tracer.send(change, self._change)

    def _endings_of(self, task_id: str) -> Endings:
        """Where a node in this process leaves the task's last runs, for as long as that is kept."""
        return Endings()

    async def _import(self, names: list[str]) -> None:
        """Import ahead what the intake would, where that must not hold up the caller's thread."""

    def using(
        self, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> "Submitter":
        """What `add` takes, with a one-shot schedule, for the `submit` of the returned object."""
        return Submitter(self, Once() if schedule is None else schedule, options)

    async def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Handle[Any]:
        return await self._submit_with(_NOW, {}, function, args, kwargs)

    async def _submit_with(
        self,
        schedule: Schedule,
        given: TaskOptions,
        function: Any,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Handle[Any]:
        if names := unimported_names(function, given):
            await self._import(names)
        code = code_of(function, imports=self._intake.imports)
        data = bind(code, args, {**(given.get("data") or {}), **kwargs})
        options: TaskOptions = {"keep_result": True, **given, "data": data}
        addition = self._intake.take(function, schedule, options, submitted=True)
        addition.moves = True  # it is a new call, even if it is for the same time
        endings = self._endings_of(addition.id)
        which, added = await self._send(Submit((addition,)))
        return Handle(self, which, added, code, endings, addition.actor)


class Submitter(Submits):
    """Made by `using`. It can submit any number of calls."""

    def __init__(self, maker: Calls, schedule: Schedule, options: TaskOptions) -> None:
        values.refuse_unknown(options, TaskOptions.__annotations__, "using")
        TaskSpec("any:task", schedule, **options)  # which checks them
        if not isinstance(schedule, Once | After):
            raise ValueError(
                f"a call runs once, so using needs a one-shot schedule, such as Once(after='1h'), "
                f"not {schedule!r}. For a repeating task, use add"
            )
        self._maker = maker
        self._schedule = schedule
        self._options = options

    async def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Handle[Any]:
        return await self._maker._submit_with(self._schedule, self._options, function, args, kwargs)


_NOW = Once()
