"""`submit` and handles without `await`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from actors._api.submitting import Calls, Handle, Submits, Submitter
from actors._loops.either_loop import running_loop
from actors._tasks.command import Command
from actors._tasks.context import Context
from actors._tasks.task import Task
from actors._values import Duration

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Call = Callable[[], Coroutine[Any, Any, R]]


class BlockingHandle(Handle[R_co]):
    """A `Handle` whose methods block."""

    def __init__(self, handle: Handle[R_co], caller: "BlockingCalls") -> None:
        vars(self).update(vars(handle))
        self._caller = caller

    def result(self, timeout: Duration | None = None) -> R_co:  # type: ignore[override]
        refuse_on_loop()
        return self._caller._call(functools.partial(self._awaited().result, timeout))

    def cancel(self) -> bool:  # type: ignore[override]
        return self._caller._call(self._awaited().cancel)

    def _awaited(self) -> Handle[R_co]:
        return Handle(
            self._caller._async, self._which, self.added, self._code, self._endings, self._actor
        )

    result.__doc__, cancel.__doc__ = Handle.result.__doc__, Handle.cancel.__doc__


class BlockingSubmits(ABC):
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


class BlockingCalls(BlockingSubmits, ABC):
    _async: Calls
    """It is replaced in the child of a fork, so handles and submitters look it up each time."""

    @abstractmethod
    def _call(self, call: Call[R]) -> R: ...

    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> BlockingHandle[Any]:
        handle = self._call(functools.partial(self._async._submit, function, args, kwargs))
        return BlockingHandle(handle, self)


class BlockingSubmitter(BlockingSubmits):
    """Made by `using`. It can submit any number of calls."""

    def __init__(self, submitter: Submitter, maker: BlockingCalls) -> None:
        self._using = submitter._schedule, submitter._options
        self._maker = maker

    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> BlockingHandle[Any]:
        maker = self._maker
        call = functools.partial(maker._async._submit_with, *self._using, function, args, kwargs)
        return BlockingHandle(maker._call(call), maker)


def refuse_on_loop() -> None:
    if loop := running_loop():
        raise RuntimeError(
            f"this blocking call would hold up the {loop} loop that it is made on: await it on the "
            "scheduler or on a client from actors.connect_async, or make it from another thread"
        )
