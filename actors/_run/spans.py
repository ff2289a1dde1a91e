"""Adds and attempts as OpenTelemetry spans, by its conventions for messaging."""

import contextlib
import json
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from opentelemetry import context, propagate, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider

from actors._engine.adding import Add
from actors._engine.runs import Run
from actors._engine.steering import RunNow
from actors._engine.transaction import Change
from actors._model.enums import Outcome
from actors._model.failure import describe, trace as traceback_of
from actors._run import tracing
from actors._schedules import After, Once
from actors._tasks.code import Code
from actors._tasks.spec import Addition

Attributes = dict[str, str | int]

DESTINATION = "messaging.destination.name"
MESSAGE_ID = "messaging.message.id"

logger = logging.getLogger("actors")


class Tracer:
    """The `tracing.Tracer` that `actors.otel` installs."""

    spans_attempts = True

    def __init__(self, provider: TracerProvider | None) -> None:
        self._tracer = trace.get_tracer("actors", tracer_provider=provider)

    def current_trace(self) -> dict[str, str] | None:
        carrier: dict[str, str] = {}
        with _logging_errors():
            propagate.inject(carrier)
        return carrier or None

    async def send(self, change: Add | RunNow, make: Callable[[Change], Awaitable[Any]]) -> Any:
        one_shots = []
        if isinstance(change, RunNow):
            attributes: Attributes = {MESSAGE_ID: change.task_id}
        elif one_shots := [a for a in change.additions if isinstance(a.schedule, Once | After)]:
            attributes = _describe_all(one_shots)
        else:
            return await make(change)
        with self._span("send", SpanKind.PRODUCER, attributes, context.get_current()) as span:
            for addition in one_shots:
                addition.headers = tracing.with_trace(addition.headers)
            if isinstance(change, RunNow):
                change = replace(change, headers=tracing.with_trace(change.headers))
            try:
                return await make(change)
            except Exception as error:
                _record(span, error)
                raise

    @contextlib.contextmanager
    def attempt(self, run: Run) -> Iterator[tracing.RecordOutcome]:
        attributes: Attributes = {
            DESTINATION: _destination(run.definition.code),
            MESSAGE_ID: run.task_id,
            "messaging.client.id": run.node,
            "messaging.actors.group": run.group,
            "messaging.actors.key": run.key,
            "messaging.actors.attempt": run.attempt,
            "messaging.actors.scheduled_for": run.due.isoformat(),
        }
        parent = _context_of(json.loads(run.headers) if run.headers else None)
        with self._span("process", SpanKind.CONSUMER, attributes, parent) as span:

            def record(outcome: Outcome, error: BaseException | None) -> None:
                span.set_attribute("messaging.actors.outcome", outcome.value)
                if error is not None:
                    _record(span, error)

            yield record

    @contextlib.contextmanager
    def step(self, code: Code) -> Iterator[None]:
        attributes: Attributes = {DESTINATION: code.short_name}
        with self._span("step", SpanKind.INTERNAL, attributes, context.get_current()) as span:
            try:
                yield
            except Exception as error:
                _record(span, error)
                raise

    @contextlib.contextmanager
    def _span(
        self, operation: str, kind: SpanKind, attributes: Attributes, parent: context.Context
    ) -> Iterator[Span]:
        name = f"{operation} {attributes.get(DESTINATION, '')}".rstrip()
        attributes |= {
            "messaging.system": "actors",
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
        }
        sender = trace.get_current_span(parent).get_span_context()
        links = [Link(sender)] if kind is SpanKind.CONSUMER and sender.is_valid else []
        span: Span = trace.NonRecordingSpan(sender)
        with _logging_errors():
            span = self._tracer.start_span(name, parent, kind, attributes, links)
        token = context.attach(trace.set_span_in_context(span, parent))
        try:
            yield span
        finally:
            context.detach(token)
            with _logging_errors():
                span.end()


def continue_in_this_process(carrier: dict[str, str]) -> None:
    """Continue the node's trace in a task's process. The node has the attempt's span."""
    tracing.tracer = tracing.tracer or Tracer(None)
    tracing.tracer.spans_attempts = False
    context.attach(_context_of(carrier))


def _context_of(carrier: dict[str, str] | None) -> context.Context:
    """Build the context from the headers alone: the current one may be the scheduler opener's."""
    with _logging_errors():
        return propagate.extract(carrier or {}, context.Context())
    return context.Context()


def _describe_all(additions: Sequence[Addition]) -> Attributes:
    attributes: Attributes
    if len(additions) == 1:
        attributes = {MESSAGE_ID: additions[0].id}
    else:
        attributes = {"messaging.batch.message_count": len(additions)}
    destinations = {_destination(each.definition.code) for each in additions}
    return attributes | ({DESTINATION: destinations.pop()} if len(destinations) == 1 else {})


def _destination(code: Code) -> str:
    """Name a span after the code, since there are too many task ids to group spans by."""
    return "command" if code.is_command else code.short_name


def _record(span: Span, error: BaseException) -> None:
    """Record an error. `span.record_exception` would raise if the error's `__str__` does."""
    kind, text = type(error), describe(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    span.set_attribute("error.type", name)
    span.set_status(StatusCode.ERROR, text)
    details = {
        "exception.type": name,
        "exception.message": text.partition(": ")[2],
        "exception.stacktrace": traceback_of(error),
    }
    span.add_event("exception", details)


@contextlib.contextmanager
def _logging_errors() -> Iterator[None]:
    """Log the errors of a sampler, processor or propagator, which must not cost us a run."""
    try:
        yield
    except Exception:
        logger.exception("tracing has failed")
