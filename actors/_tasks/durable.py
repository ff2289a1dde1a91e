"""The durable calls of a context, with the types of their arguments and results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    overload,
)

import attrs

from actors import _values as values
from actors._tasks.command import Command
from actors._tasks.task import Task
from actors._values import Duration, Instant

Ctx = TypeVar("Ctx")
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Async: TypeAlias = Coroutine[Any, Any, R]
ByName: TypeAlias = type[Task] | str | Command
"""The tasks whose arguments a type checker cannot see, and which take them only by name."""


@attrs.define(eq=False)
class Origin:
    """Where a durable call comes from."""

    in_body: bool  # Whether the task's body made the call itself, and not in a nursery's branch.
    thread: Any  # The thread that is blocked in the call, or None if the call is awaited.
    has_outcome: bool = False


class DurableCalls(ABC):
    """The calls whose outcomes are saved, so that a job can go on from where it was cut off.

    When a job runs again, its body starts from the top, and the calls that it has already made
    return at once. In a plain `def` the calls block. Write `ctx.blocking.step(...)` to tell a type
    checker so.
    """

    __slots__ = ()

    @abstractmethod
    def _durable(self, name: str, *arguments: object) -> Any: ...

    @overload
    def step(
        self,
        function: Callable[Concatenate[Self, P], Async[R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Async[R]: ...
    @overload
    def step(
        self, function: Callable[Concatenate[Self, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def step(
        self, function: Callable[P, Async[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Async[R]: ...
    def step(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function on this node, save its result, and return that.

        Once the result is saved, the job never makes this call again. The step's `retry` and
        `timeout` come from the function's `@actors.task`.
        """
        return self._durable("step", function, args, kwargs)

    @overload
    def call(self, function: ByName, /, **kwargs: Any) -> Async[Any]: ...
    @overload
    def call(
        self,
        function: Callable[Concatenate[Self, P], Async[R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Async[R]: ...
    @overload
    def call(
        self, function: Callable[Concatenate[Self, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def call(
        self, function: Callable[P, Async[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Async[R]: ...
    @overload
    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Async[R]: ...
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run the function as a child job, on any node, and return its result.

        Raise `TaskFailed` if the child is given up.
        """
        return self._durable("call", function, args, kwargs)

    @overload
    def map(
        self, function: Callable[[Self, T], Async[R]], items: Iterable[T]
    ) -> Async[list[R]]: ...
    @overload
    def map(self, function: Callable[[Self, T], R], items: Iterable[T]) -> Async[list[R]]: ...
    @overload
    def map(self, function: Callable[[T], Async[R]], items: Iterable[T]) -> Async[list[R]]: ...
    @overload
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Async[list[R]]: ...
    def map(self, function: Any, items: Iterable[Any]) -> Any:
        """Run a child job for each item, and return their results in the order of the items.

        If one child is given up, cancel the others and raise `TaskFailed`.
        """
        return self._durable("map", function, items)

    def sleep(self, duration: Duration) -> Async[None]:
        """Wait without holding capacity. The deadline is saved, so a restart does not move it."""
        return self._durable("sleep", values.duration(duration, "duration", zero=True))  # type: ignore[no-any-return]

    def sleep_until(self, instant: Instant) -> Async[None]:
        """Wait until the instant, without holding capacity."""
        return self._durable("sleep", values.instant(instant, "instant"))  # type: ignore[no-any-return]

    def receive(self, topic: str | None = None, timeout: Duration | None = None) -> Async[Any]:
        """Take the oldest letter of that topic, or raise `TimeoutError` if none comes in time."""
        limit = None if timeout is None else values.duration(timeout, "timeout", zero=True)
        return self._durable("receive", checked_topic(topic), limit)  # type: ignore[no-any-return]


class BlockingContext(Generic[Ctx]):
    """The durable calls, typed as blocking, for a plain `def`. `Ctx` is the context's class."""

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
    """Check a topic. A letter without one is stored with the empty topic."""
    return "" if topic is None else values.name(topic, "topic")
