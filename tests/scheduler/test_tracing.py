"""`actors.otel`, with the real SDK."""

import json
import os
import subprocess
import sys

import anyio
import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from opentelemetry.trace import SpanKind, StatusCode

import actors
import actors.otel
from actors import After, Command, Every, Once, Snooze, Task, TaskSpec
from actors._api.running_due import run_due
from tests.programs import ROOT, environment
from tests.scheduler.helpers import Boom, noop


class Traces:
    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def named(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]

    def paths(self, name):
        """For each span of that name, its ancestors and itself."""
        by_id = {span.context.span_id: span for span in self.exporter.get_finished_spans()}

        def path(span):
            return [*(path(by_id[span.parent.span_id]) if span.parent else ()), span.name]

        return [" > ".join(path(span)) for span in self.named(name)]


@pytest.fixture
def traces(lab_shared):
    traces = lab_shared["traces"] = Traces()
    actors.otel.instrument(traces.provider)
    yield traces
    actors.otel.uninstrument()


@pytest.fixture
def lab_shared(request):
    name = next((each for each in ("lab", "memory_lab") if each in request.fixturenames), None)
    return request.getfixturevalue(name).shared if name else {}


async def order(ctx):
    with ctx.shared["traces"].span("query"):
        await anyio.sleep(1)
    ctx.then(receipt)


def receipt(ctx):
    with ctx.shared["traces"].span("smtp"):
        pass


async def test_a_request_its_task_and_the_follow_up_are_one_trace(lab, traces):
    async with lab.open() as scheduler:
        with traces.span("request"):
            await scheduler.add(order, Once(), id="order-7", group="shop")
        await lab.until(5)
        [run] = await scheduler.history("order-7")
        assert (await scheduler.get("order-7")).data == {}
    assert traces.paths("query") == ["request > send order > process order > query"]
    assert traces.paths("smtp") == ["request > send order > process order > process receipt > smtp"]
    [send], [process] = traces.named("send order"), traces.named("process order")
    assert (send.kind, process.kind) == (SpanKind.PRODUCER, SpanKind.CONSUMER)
    assert [link.context.span_id for link in process.links] == [send.context.span_id]
    assert dict(process.attributes) == {
        "messaging.system": "actors",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "order",
        "messaging.message.id": "order-7",
        "messaging.client.id": run.node,
        "messaging.actors.group": "shop",
        "messaging.actors.key": run.key,
        "messaging.actors.attempt": 1,
        "messaging.actors.scheduled_for": run.scheduled_for.isoformat(),
        "messaging.actors.outcome": "succeeded",
    }


async def test_each_way_to_add_a_one_shot(lab, traces):
    # In standby, or virtual time would leap to the timers while the thread is at work.
    async with lab.open(standby=True) as scheduler:
        with traces.span("submit"):
            await scheduler.using(Once(after=1), id="a").submit(noop)
        with traces.span("after"):
            await scheduler.add(noop, After("a"), id="b")
        with traces.span("many"):
            await scheduler.add_many(TaskSpec(noop, Once(after=2), id=each) for each in "cd")
        with traces.span("thread"):
            await anyio.to_thread.run_sync(scheduler.blocking.add, noop, Once(after=3))
        await scheduler.activate()
        await lab.until(5)
    roots = ["submit", "after", "many", "many", "thread"]
    assert traces.paths("process noop") == [f"{root} > send noop > process noop" for root in roots]
    assert traces.named("send noop")[2].attributes["messaging.batch.message_count"] == 2


async def test_a_repeating_task_has_a_trace_for_each_run_but_for_run_now(lab, traces):
    with traces.span("startup"):
        async with lab.open(tasks=[TaskSpec(noop, Every(10), id="declared")]) as scheduler:
            await scheduler.add(noop, Every(10), id="added")
            await scheduler.add(noop, After("added"), id="follower")
            with traces.span("button"):
                await scheduler.run_now("declared")
            await lab.until(15)
    assert traces.paths("process noop") == [
        "startup > button > send > process noop",
        *["process noop"] * 3,
    ]


async def test_adding_again_moves_it_to_the_new_trace_or_to_none(memory_lab, traces):
    async with memory_lab.open() as scheduler:
        for name, task_id in [("first", "moved"), ("second", "moved"), ("third", "untraced")]:
            with traces.span(name):
                await scheduler.add(noop, Once(after=1), id=task_id)
        actors.otel.uninstrument()
        await scheduler.add(noop, Once(after=2), id="untraced")
        actors.otel.instrument(traces.provider)
        await memory_lab.until(5)
    assert traces.paths("process noop") == ["second > send noop > process noop", "process noop"]


class Flaky(Task):
    retry = 1

    def run(self, ctx):
        if ctx.attempt < 3:
            raise Boom("no luck") if ctx.attempt == 1 else Snooze(1)


async def test_each_attempt_is_a_span_and_a_failure_is_recorded(memory_lab, traces):
    async with memory_lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(Flaky, Once()))
    assert traces.paths("process Flaky") == ["send Flaky > process Flaky"] * 3
    failed, snoozed, _ = traces.named("process Flaky")
    assert failed.status.status_code is StatusCode.ERROR
    assert failed.attributes["error.type"] == "tests.scheduler.helpers.Boom"
    [event] = failed.events
    assert event.attributes["exception.message"] == "no luck"
    assert "raise Boom" in event.attributes["exception.stacktrace"]
    assert snoozed.status.status_code is StatusCode.UNSET
    assert snoozed.attributes["messaging.actors.outcome"] == "snoozed"


def on_give_up(task_id, error):
    pass


async def test_on_give_up_joins_the_trace(memory_lab, traces):
    async with memory_lab.open() as scheduler:
        await scheduler.add(Flaky, Once(), retry=0, on_give_up=on_give_up)
        await memory_lab.until(5)
    assert traces.paths("process on_give_up") == ["send Flaky > process on_give_up"]


async def test_a_cancelled_run_ends_its_span(memory_lab, traces):
    async with memory_lab.open(grace=0) as scheduler:
        await scheduler.add(order, Once())
        await memory_lab.until(0.5)
    [span] = traces.named("process order")
    assert span.attributes["messaging.actors.outcome"] == "cancelled"


async def test_a_refused_add_is_recorded(memory_lab, traces):
    async with memory_lab.open() as scheduler:
        with pytest.raises(actors.UnknownTask):
            await scheduler.run_now("nobody")
    assert traces.named("send")[0].status.status_code is StatusCode.ERROR


async def tenant():
    return baggage.get_baggage("tenant")


async def test_baggage_reaches_the_task(lab, traces):
    async with lab.open() as scheduler:
        token = context.attach(baggage.set_baggage("tenant", "müller & co"))
        handle = await scheduler.submit(tenant)
        context.detach(token)
        assert await handle.result() == "müller & co"


class FaultySampler(TraceIdRatioBased):
    def should_sample(self, *_, **__):
        raise Boom


@pytest.mark.usefixtures("traces")
async def test_a_faulty_sampler_loses_no_run(memory_lab, caplog):
    actors.otel.instrument(TracerProvider(FaultySampler(1), shutdown_on_exit=False))
    async with memory_lab.open() as scheduler:
        assert (await scheduler.wait(await scheduler.add(noop, Once()))).outcome == "succeeded"
    assert "tracing has failed" in caplog.text


async def test_after_uninstrument_there_are_no_spans(memory_lab, traces):
    actors.otel.uninstrument()
    async with memory_lab.open() as scheduler:
        await scheduler.wait(await scheduler.add(noop, Once()))
    assert traces.exporter.get_finished_spans() == ()


def print_spans():
    """As a program would set tracing up, in the node and in a task's own process."""
    provider = TracerProvider()
    one_line = ConsoleSpanExporter(formatter=lambda span: span.to_json(None) + os.linesep)
    provider.add_span_processor(SimpleSpanProcessor(one_line))
    actors.otel.instrument()
    trace.set_tracer_provider(provider)


def render(ctx):
    with trace.get_tracer("test").start_as_current_span("draw"):
        pass
    ctx.then(noop)


@pytest.mark.parametrize("setup", [None, f"{__name__}:print_spans"])
def test_a_task_process_goes_on_with_the_trace(tmp_path, traces, setup):
    with actors.connect(f"sqlite:///{tmp_path}/jobs.db") as client:
        client.add(render, Once(), process=True)
        first, _ = run_due(client, setup=setup)
    assert traces.paths("process noop") == ["send render > process render > process noop"]
    printed = [json.loads(line) for line in (first.output or "").splitlines()]
    parent = f"0x{traces.named('process render')[0].context.span_id:016x}"
    spans = [(each["name"], each["parent_id"]) for each in printed]
    assert spans == ([("draw", parent)] if setup else [])


def test_a_command_gets_traceparent(tmp_path, traces):
    with actors.connect(f"sqlite:///{tmp_path}/jobs.db") as client:
        client.add(Command("echo $TRACEPARENT"), Once())
        [run] = run_due(client)
    span = traces.named("process command")[0].context
    assert run.output.startswith(f"00-{span.trace_id:032x}-{span.span_id:016x}-")


WORKER = f"""
import sys, actors, {__name__} as tests
tests.print_spans()
with actors.background(store=sys.argv[1]) as scheduler:
    scheduler.wait("task")
"""


async def test_the_trace_crosses_to_a_node_in_another_process(tmp_path, traces):
    url = f"sqlite:///{tmp_path}/jobs.db"
    async with actors.connect_async(url) as client:
        with traces.span("request") as request:
            await client.add(noop, Once(), id="task")
    command = [sys.executable, "-c", WORKER, url]
    span = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment()))
    assert span["name"] == "process noop"
    assert int(span["context"]["trace_id"], 16) == request.context.trace_id
    assert int(span["parent_id"], 16) == traces.named("send noop")[0].context.span_id


def test_a_wrong_provider_is_refused():
    with pytest.raises(TypeError, match="TracerProvider"):
        actors.otel.instrument("shop")


async def flow(ctx):
    await ctx.step(receipt)
    await ctx.sleep("1d")
    await ctx.call(receipt)


async def test_steps_and_children_are_spans_of_one_trace(lab, traces):
    async with lab.open() as scheduler:
        await (await scheduler.submit(flow)).result()
    in_step, in_child = traces.named("smtp")
    assert in_step.context.trace_id == in_child.context.trace_id
    assert traces.paths("smtp")[0].endswith("flow > step receipt > smtp")
