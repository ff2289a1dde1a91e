"""Where `actors.otel` plugs in. Until it does, tracing costs one look at `tracer`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from actors._run.spans import Tracer

tracer: "Tracer | None" = None


def current_trace() -> dict[str, str] | None:
    """The trace context of the calling code, as the headers that would carry it."""
    return None if tracer is None else tracer.current_trace()
