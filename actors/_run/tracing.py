"""Where `actors.otel` plugs in. Until it does, tracing costs one look at `tracer`."""

import contextlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from actors._tasks.code import Code

if TYPE_CHECKING:
    from actors._run.spans import Tracer

tracer: "Tracer | None" = None


def step_span(code: Code) -> AbstractContextManager[object]:
    return contextlib.nullcontext() if tracer is None else tracer.step(code)


def with_trace(headers: Mapping[str, str] | None) -> dict[str, str] | None:
    return {**(headers or {}), **(current_trace() or {})} or None


def current_trace() -> dict[str, str] | None:
    """The trace context of the calling code, as the headers that would carry it."""
    return None if tracer is None else tracer.current_trace()
