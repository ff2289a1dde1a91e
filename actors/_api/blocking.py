"""The methods of `Commands` without `await`, made from the async ones."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack, overload

from actors._api.commands import NOW, Commands
from actors._api.submitting import Handle, Submits, Submitter
from actors._loops.either_loop import running_loop
from actors._schedules import Schedule
from actors._tasks.command import Command
from actors._tasks.context import Context
from actors._tasks.options import TaskOptions
from actors._tasks.task import Task
from actors._values import Duration

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
AsyncCall = Callable[[], Coroutine[Any, Any, R]]


class BlockingHandle(Handle[R_co]):
    """A `Handle` whose methods block."""

    def __init__(self, handle: Handle[R_co], wrapper: "BlockingCommands") -> None:
        vars(self).update(vars(handle))
        self._wrapper = wrapper

    def result(self, timeout: Duration | None = None) -> R_co:  # type: ignore[override]
        _refuse_on_loop()
        return self._wrapper._call(functools.partial(self._async_handle().result, timeout))

    def cancel(self) -> bool:  # type: ignore[override]
        return self._wrapper._call(self._async_handle().cancel)

    def _async_handle(self) -> Handle[R_co]:
        backend = self._wrapper._async
        return Handle(backend, self._which, self.added, self._code, self._endings, self._actor)

    result.__doc__, cancel.__doc__ = Handle.result.__doc__, Handle.cancel.__doc__


class _BlockingSubmits(ABC):
    """`Submits` without `await`. The overloads are repeated, since no type can derive them."""

    @abstractmethod
    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> BlockingHandle[Any]: ...

    @overload
    def submit(
        self, function: type[Task] | str | Command, /, **kwargs: Any
    ) -> BlockingHandle[Any]: ...
    @overload
    def submit(
        self,
        function: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> BlockingHandle[R]: ...
    @overload
    def submit(
        self, function: Callable[Concatenate[Context, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> BlockingHandle[R]: ...
    @overload
    def submit(
        self, function: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> BlockingHandle[R]: ...
    @overload
    def submit(
        self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> BlockingHandle[R]: ...
    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> BlockingHandle[Any]:
        return self._submit(function, args, kwargs)

    submit.__doc__ = Submits.submit.__doc__


class BlockingSubmitter(_BlockingSubmits):
    """A schedule and options for any number of calls. `using` makes one."""

    def __init__(self, submitter: Submitter, wrapper: "BlockingCommands") -> None:
        self._using = submitter._schedule, submitter._options
        self._wrapper = wrapper

    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> BlockingHandle[Any]:
        return self._wrapper._submit_with(*self._using, function, args, kwargs)


def blocks(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["BlockingCommands", P], R]:
    """The blocking wrapper of an async method, with its signature and its docstring."""

    @functools.wraps(method)
    def wrapper(self: "BlockingCommands", /, *args: P.args, **kwargs: P.kwargs) -> R:
        bound: Callable[P, Coroutine[Any, Any, R]] = getattr(self._async, method.__name__)
        return self._call(functools.partial(bound, *args, **kwargs))

    return wrapper


class BlockingCommands(_BlockingSubmits):
    """Wraps an async scheduler or client. A subclass says how to run one of its methods."""

    _async: Commands
    """This is replaced in the child of a fork, so handles and submitters look it up each time."""

    @abstractmethod
    def _call(self, call: AsyncCall[R]) -> R:
        """Run an async call to its end, and return its result."""

    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> BlockingHandle[Any]:
        return self._submit_with(NOW, {}, function, args, kwargs)

    def _submit_with(
        self,
        schedule: Schedule,
        given: TaskOptions,
        function: Any,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> BlockingHandle[Any]:
        call = functools.partial(self._async._submit_with, schedule, given, function, args, kwargs)
        return BlockingHandle(self._call(call), self)

    def using(
        self, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> BlockingSubmitter:
        return BlockingSubmitter(self._async.using(schedule, **options), self)

    def result(self, id: str, key: str | None = None, timeout: Duration | None = None) -> Any:
        _refuse_on_loop()
        return self._call(functools.partial(self._async.result, id, key, timeout))

    using.__doc__, result.__doc__ = Commands.using.__doc__, Commands.result.__doc__

    add = blocks(Commands.add)
    add_many = blocks(Commands.add_many)
    reschedule = blocks(Commands.reschedule)
    edit = blocks(Commands.edit)
    add_like = blocks(Commands.add_like)
    reset = blocks(Commands.reset)
    cancel = blocks(Commands.cancel)
    interrupt = blocks(Commands.interrupt)
    pause = blocks(Commands.pause)
    resume = blocks(Commands.resume)
    pause_group = blocks(Commands.pause_group)
    _pause_for = blocks(Commands._pause_for)
    resume_group = blocks(Commands.resume_group)
    run_now = blocks(Commands.run_now)
    backfill = blocks(Commands.backfill)
    retry_now = blocks(Commands.retry_now)
    retry_all = blocks(Commands.retry_all)
    cancel_all = blocks(Commands.cancel_all)
    post = blocks(Commands.post)
    clear_mail = blocks(Commands.clear_mail)
    wait = blocks(Commands.wait)
    get = blocks(Commands.get)
    tasks = blocks(Commands.tasks)
    history = blocks(Commands.history)
    steps = blocks(Commands.steps)
    output = blocks(Commands.output)
    _live_outputs = blocks(Commands._live_outputs)
    stats = blocks(Commands.stats)
    jobs = blocks(Commands.jobs)
    mail = blocks(Commands.mail)
    pipeline = blocks(Commands.pipeline)
    errors = blocks(Commands.errors)
    queues = blocks(Commands.queues)
    limits = blocks(Commands.limits)
    stuck = blocks(Commands.stuck)
    actor_classes = blocks(Commands.actor_classes)
    preview = blocks(Commands.preview)
    times_between = blocks(Commands.times_between)
    nodes = blocks(Commands.nodes)
    groups = blocks(Commands.groups)
    upcoming = blocks(Commands.upcoming)
    next_times = blocks(Commands.next_times)
    activity = blocks(Commands.activity)


def _refuse_on_loop() -> None:
    """Raise if a wait of unknown length would block an event loop."""
    if loop := running_loop():
        raise RuntimeError(
            f"this blocking call would hold up the {loop} loop that it is made on: await it on the "
            "scheduler or on a client from actors.connect_async, or make it from another thread"
        )
