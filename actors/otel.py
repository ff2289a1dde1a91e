"""Tracing with OpenTelemetry. It needs the extra `otel`."""

try:
    from opentelemetry.trace import TracerProvider
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"actors.otel needs OpenTelemetry: install trio-actors[otel] ({error})", name=error.name
    ) from error

from actors._run import spans, tracing

__all__ = ["instrument", "uninstrument"]


def instrument(tracer_provider: TracerProvider | None = None) -> None:
    """Record each attempt as a span. A one-shot's span joins the trace in which it was added.

    This applies to all schedulers and clients of this process. The default provider is the global
    one, even if that is set later.
    """
    if not isinstance(tracer_provider, TracerProvider | None):
        raise TypeError(f"tracer_provider must be a TracerProvider, not {tracer_provider!r}")
    tracing.tracer = spans.Tracer(tracer_provider)


def uninstrument() -> None:
    """Undo `instrument`. The spans that are under way still end."""
    tracing.tracer = None
