"""The main program of a task's process. It makes one attempt after another, as a node does."""

import contextlib
import functools
import itertools
import json
import math
import os
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import trio
from msgspec.structs import replace

from actors._clock import SystemClock
from actors._codec.packing import DURABLE
from actors._engine.finishing import Finish
from actors._engine.intake import Intake
from actors._engine.runs import Addressee, Run
from actors._engine.steps import key_of
from actors._engine.transaction import Change
from actors._loops.bridge import runner_on
from actors._loops.channel import Channel
from actors._loops.signals import receiving
from actors._model.enums import Outcome
from actors._model.failure import trace
from actors._run.attempt import Attempt, CancelReason, Failed
from actors._run.child.importing import load, load_carry
from actors._run.child.streams import Streams
from actors._run.error_codec import dump_error
from actors._run.host import Host
from actors._run.instance import Instance
from actors._run.processes.protocol import Environment, Reply, Request
from actors._run.progress import storable_progress
from actors._run.shutdown import Shutdown
from actors._tasks.code import code_of
from actors._tasks.context import Context
from actors._tasks.definition import Definition, define
from actors._tasks.names import find
from actors.core import Question

PROGRESS_PAUSE = 0.1


def main() -> None:
    channel = Channel.inherited(int(sys.argv.pop()))
    if (message := channel.receive_blocking()) is not None:
        _Child(channel).serve(message[1])


class _Child:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._link = _RemoteLink(channel)
        self._streams = Streams()
        self._redirection = contextlib.ExitStack()
        self._loaded: dict[str, tuple[object, Environment]] = {}
        self._attempt: Attempt | None = None
        self._is_terminated = False
        self._pid = os.getpid()

    def serve(self, request: Request | None) -> None:
        """Serve requests. Imports happen outside our loop, since a module may run its own."""
        assert request is not None
        assert request.environment is not None
        with runner_on(request.environment.loop) as run:
            while request is not None:
                assert request.environment is not None
                self._begin(request)
                try:
                    target = load(request.code, request.environment)
                except Exception as error:
                    self._reply(Reply(error=(dump_error(error), trace(error)), is_exiting=True))
                    return
                self._loaded[request.code] = target, request.environment
                self._channel.send_blocking("loaded")
                request = run(self._serve_while_loaded, request)
        if self._is_terminated:  # Die of the signal, since its sender may not be the node.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    async def _serve_while_loaded(self, request: Request) -> Request | None:
        """Serve requests until one needs an import, and return that one."""
        send, requests = trio.open_memory_channel[Request | None](math.inf)
        host = self._new_host(*self._loaded[request.code])
        with receiving(signal.SIGTERM) as signals, contextlib.closing(host.threads):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._listen, send)
                nursery.start_soon(self._cancel_on_term, signals, send)
                while True:
                    reply = await self._run(host, request)
                    self._reply(replace(reply, is_exiting=self._is_terminated))
                    following = None if request.is_last else await requests.receive()
                    if following is None or following.environment is not None:
                        break
                    self._begin(request := following)
                nursery.cancel_scope.cancel()
        return following

    async def _listen(self, requests: trio.MemorySendChannel[Request | None]) -> None:
        async for kind, *details in self._channel:
            (requests.send_nowait if kind == "run" else self._link.take_answer)(*details)
        requests.send_nowait(None)

    async def _cancel_on_term(
        self, signals: AsyncIterator[int], requests: trio.MemorySendChannel[Request | None]
    ) -> None:
        async for _ in signals:
            self._is_terminated = True
            requests.send_nowait(None)
            if self._attempt is not None:
                self._attempt.cancel()

    def _begin(self, request: Request) -> None:
        self._link.set_clock(request.now)
        if not request.is_last:
            pipe = self._channel.descriptors.pop(0)
            self._redirection.enter_context(self._streams.redirected_to(pipe))

    def _reply(self, reply: Reply) -> None:
        if os.getpid() != self._pid:  # A task has forked, and the fork has returned from it too.
            os._exit(0)
        self._redirection.close()
        self._channel.send_blocking("done", reply, self._pid)

    def _new_host(self, target: object, environment: Environment) -> Host:
        return Host(
            clock=SystemClock(functools.partial(datetime.now, UTC)),
            packing=DURABLE,
            intake=Intake(DURABLE, load_carry(target, environment), imports=True),
            shutdown=Shutdown(0),
            scheduler=_NoScheduler,
            change=self._link.ask,
            watch_progress=self._report_progress,
            middleware=[find(name)() for name in environment.middleware],
        )

    def _report_progress(self, ctx: Context) -> None:
        """Send progress from a thread, because the task may never yield to the loop."""

        def keep_sending() -> None:
            sent = None
            while not ctx._ended:
                if ctx._progress is not sent:
                    sent = ctx._progress
                    self._channel.send_blocking("progress", ctx.key, storable_progress(ctx))
                time.sleep(PROGRESS_PAUSE)

        threading.Thread(target=keep_sending, name="actors progress", daemon=True).start()

    async def _run(self, host: Host, request: Request) -> Reply:
        run = _run_of(request, self._loaded[request.code][0])
        instance = Instance(host, run.subject) if run.definition.has_instance else None
        self._attempt = attempt = Attempt(host, run, instance)
        attempt.link, attempt.scope = self._link, (scope := trio.CancelScope())
        async with trio.open_nursery() as nursery:
            # Each run gets a new trio task, so that none of its context variables reach the next.
            nursery.start_soon(_perform, attempt, scope, nursery, request.trace)
        assert attempt.result is not None
        return _reply_for(attempt.result)


async def _perform(
    attempt: Attempt, scope: trio.CancelScope, nursery: trio.Nursery, carrier: dict[str, str] | None
) -> None:
    def on_closed(_: Instance, error: BaseException | None) -> None:
        if error is not None:
            attempt.cancel(CancelReason(error=error))

    if carrier:
        from actors._run.spans import continue_in_this_process

        continue_in_this_process(carrier)
    with scope:
        if (instance := attempt.instance) is None:
            attempt.result = await attempt.perform(None)
        else:
            with instance:
                ready = functools.partial(instance.ready, nursery.start_soon, on_closed)
                attempt.result = await attempt.perform(ready)
            instance.drop()


@functools.cache
def _definition_of(target: object) -> Definition:
    """Define the task without the options that the node enforces, such as the timeout."""
    here = {"process": False, "timeout": None, "on_give_up": None}
    return define(code_of(target), here, schedule=True, data=True)


def _run_of(request: Request, target: object) -> Run:
    definition, actor = _definition_of(target), None
    if request.actor is not None:
        actor_id, data = request.actor
        actor = Addressee(actor_id, 0, _definition_of(definition.code.owner or target), data)
    retries = definition.options.retry.retries - request.retries_left
    return Run(
        *(*key_of(request.lease), request.lease.claim, None),
        *(request.scheduled_for, request.attempt, retries, request.failures, definition),
        *(request.data, request.state, request.keeps_result),
        headers=json.dumps(request.carried) if request.carried else None,
        saved=request.saved,
        inputs=request.inputs,
        actor=actor,
        held=request.held,
    )


def _reply_for(result: Finish | Failed) -> Reply:
    if isinstance(result, Failed):
        error = dump_error(result.error), result.finish.fault.traceback or ""
        return Reply(error=error, step_report=result.finish.step_report)
    effects = result.effects if result.outcome is Outcome.SUCCEEDED else None
    return Reply(effects, result.delay, step_report=result.step_report)


class _RemoteLink:
    """The link to the store by way of the node. Its clock is set by each message from the node."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._questions: dict[int, Question[None]] = {}

    def set_clock(self, now: int) -> None:
        self._origin = now - time.monotonic_ns() // 1000

    def now(self) -> int:
        return self._origin + time.monotonic_ns() // 1000

    async def ask(self, change: Change) -> Any:
        return await self._call("ask", change)

    async def news(self, seen: int, until: int | None) -> int:
        return int(await self._call("news", seen, until))

    async def _call(self, method: str, *arguments: object) -> Any:
        question = self._questions[number := next(self._numbers)] = Question(None)
        try:
            self._channel.send_blocking("call", number, method, arguments)
            return await question.reply()
        finally:
            del self._questions[number]

    def take_answer(self, number: int, now: int, answer: object) -> None:
        if question := self._questions.get(number):
            self.set_clock(now)
            (question.refuse if isinstance(answer, Exception) else question.answer)(answer)  # type: ignore[arg-type]


class _NoScheduler:
    def __getattr__(self, name: str) -> Any:
        raise RuntimeError(
            "a task in a process has no ctx.scheduler: use ctx.then, or actors.connect(url)"
        )
