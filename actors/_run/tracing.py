"""Where `actors.otel` plugs in. Until it does, tracing costs one look at `tracer`."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from actors._engine.adding import Add
from actors._engine.runs import Run
from actors._engine.steering import RunNow
from actors._engine.transaction import Change
from actors._model.enums import Outcome
from actors._tasks.code import Code

RecordOutcome = Callable[[Outcome, BaseException | None], None]


class Tracer(Protocol):
    spans_attempts: bool
    """False in a task's own process, whose node has opened the attempt's span already."""

    def current_trace(self) -> dict[str, str] | None: ...

    async def send(self, change: Add | RunNow, make: Callable[[Change], Awaitable[Any]]) -> Any:
        """Make the change in a span, which becomes the parent of its runs."""

    def attempt(self, run: Run) -> AbstractContextManager[RecordOutcome]: ...

    def step(self, code: Code) -> AbstractContextManager[None]: ...


tracer: Tracer | None = None


def step_span(code: Code) -> AbstractContextManager[object]:
    return contextlib.nullcontext() if tracer is None else tracer.step(code)


def with_trace(headers: Mapping[str, str] | None) -> dict[str, str] | None:
    return {**(headers or {}), **(current_trace() or {})} or None


def current_trace() -> dict[str, str] | None:
    """The trace context of the calling code, as the headers that would carry it."""
    return None if tracer is None else tracer.current_trace()
