"""The durable calls of a context, with the types of their arguments and results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    TypeAlias,
    TypeVar,
    overload,
)

import attrs

from actors import _values as values
from actors._tasks.command import Command
from actors._tasks.task import Task
from actors._values import Duration, Instant

if TYPE_CHECKING:
    import actors  # by its public name, since the context is built on this module

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Async: TypeAlias = Coroutine[Any, Any, R]
Ctx: TypeAlias = "actors.Context"
ByName: TypeAlias = type[Task] | str | Command


@attrs.define(eq=False)
class Origin:
    """Where a durable call comes from."""

    in_body: bool  # From the body's own task, and not from a branch.
    thread: Any  # The thread that waits for it, if it is not awaited.
    has_outcome: bool = False


class _Calls(ABC):
    __slots__ = ()

    @abstractmethod
    def _durable(self, name: str, *arguments: object) -> Any: ...


class DurableCalls(_Calls):
    """When a job runs again its body starts from the top, and the calls it has made return at once.

    In a plain `def` they block. Write `ctx.blocking.step(...)` to tell a type checker so.
    """

    __slots__ = ()

    @overload
    def step(
        self,
        function: Callable[Concatenate[Ctx, P], Async[R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Async[R]: ...
    @overload
    def step(
        self, function: Callable[Concatenate[Ctx, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def step(
        self, function: Callable[P, Async[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Async[R]: ...
    def step(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function here, save its result, and return that.

        Its `retry` and `timeout` come from its `@actors.task`.
        """
        return self._durable("step", function, args, kwargs)

    @overload
    def call(self, function: ByName, /, **kwargs: Any) -> Async[Any]: ...
    @overload
    def call(
        self,
        function: Callable[Concatenate[Ctx, P], Async[R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Async[R]: ...
    @overload
    def call(
        self, function: Callable[Concatenate[Ctx, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def call(
        self, function: Callable[P, Async[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Async[R]: ...
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run it as a child job, and wait for its result. It raises `TaskFailed` if that fails."""
        return self._durable("call", function, args, kwargs)

    @overload
    def map(self, function: Callable[[Ctx, T], Async[R]], items: Iterable[T]) -> Async[list[R]]: ...
    @overload
    def map(self, function: Callable[[Ctx, T], R], items: Iterable[T]) -> Async[list[R]]: ...
    @overload
    def map(self, function: Callable[[T], Async[R]], items: Iterable[T]) -> Async[list[R]]: ...
    @overload
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Async[list[R]]: ...
    def map(self, function: Any, items: Iterable[Any]) -> Any:
        """Run a child for each item, and return their results in order.

        The first that is given up cancels the rest, and raises `TaskFailed`.
        """
        return self._durable("map", function, items)

    def sleep(self, duration: Duration) -> Async[None]:
        """Wait, by a deadline that is saved the first time."""
        return self._durable("sleep", values.duration(duration, "duration", zero=True))  # type: ignore[no-any-return]

    def sleep_until(self, instant: Instant) -> Async[None]:
        return self._durable("sleep", values.instant(instant, "instant"))  # type: ignore[no-any-return]

    def receive(self, topic: str | None = None, timeout: Duration | None = None) -> Async[Any]:
        """Take the oldest letter of that topic, or raise `TimeoutError` if none comes in time."""
        limit = None if timeout is None else values.duration(timeout, "timeout", zero=True)
        return self._durable("receive", checked_topic(topic), limit)  # type: ignore[no-any-return]


class BlockingContext(_Calls):
    """The durable calls as a plain `def` makes them."""

    def __init__(self, durable: Callable[..., Any]) -> None:
        self._block = durable

    def _durable(self, name: str, *arguments: object) -> Any:
        return self._block(name, *arguments, blocking=True)

    if TYPE_CHECKING:

        @overload
        def step(
            self,
            function: Callable[Concatenate[Ctx, P], Async[R]],
            /,
            *args: P.args,
            **kwargs: P.kwargs,
        ) -> R: ...
        @overload
        def step(
            self, function: Callable[Concatenate[Ctx, P], R], /, *args: P.args, **kwargs: P.kwargs
        ) -> R: ...
        @overload
        def step(
            self, function: Callable[P, Async[R]], /, *args: P.args, **kwargs: P.kwargs
        ) -> R: ...
        @overload
        def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
        def step(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def call(self, function: ByName, /, **kwargs: Any) -> Any: ...
        @overload
        def call(
            self,
            function: Callable[Concatenate[Ctx, P], Async[R]],
            /,
            *args: P.args,
            **kwargs: P.kwargs,
        ) -> R: ...
        @overload
        def call(
            self, function: Callable[Concatenate[Ctx, P], R], /, *args: P.args, **kwargs: P.kwargs
        ) -> R: ...
        @overload
        def call(
            self, function: Callable[P, Async[R]], /, *args: P.args, **kwargs: P.kwargs
        ) -> R: ...
        @overload
        def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
        def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def map(self, function: Callable[[Ctx, T], Async[R]], items: Iterable[T]) -> list[R]: ...
        @overload
        def map(self, function: Callable[[Ctx, T], R], items: Iterable[T]) -> list[R]: ...
        @overload
        def map(self, function: Callable[[T], Async[R]], items: Iterable[T]) -> list[R]: ...
        @overload
        def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]: ...
        def map(self, function: Any, items: Iterable[Any]) -> Any: ...

        def sleep(self, duration: Duration) -> None: ...
        def sleep_until(self, instant: Instant) -> None: ...
        def receive(self, topic: str | None = None, timeout: Duration | None = None) -> Any: ...

    else:
        step, call, map = DurableCalls.step, DurableCalls.call, DurableCalls.map
        sleep, sleep_until = DurableCalls.sleep, DurableCalls.sleep_until
        receive = DurableCalls.receive


def checked_topic(topic: str | None) -> str:
    """No topic is the empty one."""
    return "" if topic is None else values.name(topic, "topic")
