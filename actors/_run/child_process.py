"""The main program of a task's own process: one attempt, made as the scheduler would make it."""

import functools
import importlib.abc
import importlib.util
import json
import logging
import os
import signal
import sys
from datetime import UTC, datetime
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
import trio

from actors._clock import SystemClock
from actors._codec.addition import dump_addition
from actors._codec.packing import DurablePacking
from actors._engine.finishing import Finish
from actors._engine.intake import Intake
from actors._engine.runs import Addressee, Run, Saved
from actors._loops.bridge import run_on
from actors._loops.signals import receiving
from actors._model.enums import Outcome
from actors._model.failure import trace
from actors._run import task_process
from actors._run.attempt import Attempt, CancelReason, Failed
from actors._run.durable.remote import Channel, RemoteLink
from actors._run.host import Host
from actors._run.instance import Instance
from actors._run.progress import write_to_pipe
from actors._run.sent_errors import dump_error
from actors._run.shutdown import Shutdown
from actors._tasks.code import code_of
from actors._tasks.context import Inputs
from actors._tasks.definition import define
from actors._tasks.names import find


def main() -> None:
    descriptor = int(sys.argv.pop())
    os.set_inheritable(descriptor, False)
    with open(descriptor, "r+", encoding="ascii") as exchange:
        exchange.seek(0)
        request = json.loads(exchange.read())
        os.set_inheritable(request["progress"], False)
        os.set_inheritable(request["link"], False)
        try:
            result = run_on(request["loop"], _attempt, _load(request), request)
            finish = result.finish if isinstance(result, Failed) else result
            reply = _reply(result) | {"stretch": msgspec.to_builtins(finish.stretch)}
        except Exception as error:
            reply = _error(error, trace(error))
        print(json.dumps(reply), file=exchange)
    if reply.keys() == {"stretch"}:  # A signal cancelled it, whose sender may not be the scheduler.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _load(request: dict[str, Any]) -> object:
    sys.path[:], sys.argv[:] = request["path"], [request["file"] or ""]
    sys.meta_path.insert(0, _SentSources(request["sources"]))
    task_process.importing_a_task = True
    if request["setup"]:
        find(request["setup"])()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    module, _, name = request["code"].partition(":")
    file = request["file"]
    if file and module in ("__main__", Path(file).name):  # the scheduler's own script
        module = Path(file).stem
    if file and module not in sys.modules and _origin(module) != file:
        spec = importlib.util.spec_from_file_location(module, file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[module] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module])
    target = find(f"{module}:{name}")
    task_process.importing_a_task = False
    if request["trace"]:
        from actors._run.spans import continue_in_this_process

        continue_in_this_process(request["trace"])
    return target


class _SentSources(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, tuple[str, str]]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        file = Path(self._sources[name][0])
        package = [str(file.parent)] if file.stem == "__init__" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=package
        )

    def exec_module(self, module: ModuleType) -> None:
        file, source = self._sources[module.__name__]
        exec(compile(source, file, "exec"), vars(module))


def _origin(module: str) -> str | None:
    try:
        return getattr(importlib.util.find_spec(module), "origin", None)
    except ImportError:
        return None


async def _attempt(target: object, request: dict[str, Any]) -> Finish | Failed:
    packing = DurablePacking()
    stream = trio.SocketStream(trio.socket.socket(fileno=request["link"]))
    link = RemoteLink(Channel(stream), request["now"])
    host = Host(
        clock=SystemClock(functools.partial(datetime.now, UTC)),
        packing=packing,
        intake=Intake(packing, imports=True),
        shutdown=Shutdown(0),
        get_scheduler=_NoScheduler,
        change=link.ask,
        on_progress=functools.partial(write_to_pipe, request["progress"]),
    )

    # The scheduler's side keeps the time, and ends this process when it is up.
    here = {"process": False, "timeout": None, "on_give_up": None}
    definition = define(code_of(target), here, schedule=True, data=True)
    due, number, count, claim = request["run"]
    actor = None
    if request["actor"]:
        actor_id, data = request["actor"]
        owner = define(code_of(definition.code.owner or target), here, schedule=True, data=True)
        actor = Addressee(actor_id, 0, owner, data)
    run = Run(
        *(request["id"], request["added"], number, claim, None, due, count, 0, request["failures"]),
        *(definition, request["data"], request["state"], request["keeps_result"]),
        saved=msgspec.convert(request["saved"], Saved | None),
        inputs=Inputs(*request["inputs"]),
        actor=actor,
        held=request["held"],
    )
    instance = Instance(host, run.subject) if definition.has_instance else None
    attempt = Attempt(host, run, instance)
    attempt.link = link

    async with stream, trio.open_nursery() as nursery:
        nursery.start_soon(link.listen)
        attempt.scope = scope = trio.CancelScope()
        await nursery.start(_cancel_on_term, attempt)
        with scope:
            if instance is None:
                result = await attempt.perform(None)
            else:
                ready = functools.partial(
                    instance.ready,
                    nursery.start_soon,
                    lambda _, error: attempt.cancel(CancelReason(error=error)) if error else None,
                )
                with instance:
                    result = await attempt.perform(ready)
        nursery.cancel_scope.cancel()  # which closes the lifespan
    return result


async def _cancel_on_term(attempt: Attempt, task_status: trio.TaskStatus[None]) -> None:
    with receiving(signal.SIGTERM) as signals:
        task_status.started()
        async for _ in signals:
            attempt.cancel()


class _NoScheduler:
    def __getattr__(self, name: str) -> Any:
        raise RuntimeError(
            "a task with process = True has no ctx.scheduler: use ctx.then, or actors.connect(url)"
        )


def _reply(result: Finish | Failed) -> dict[str, object]:
    if isinstance(result, Failed):
        return _error(result.error, result.finish.fault.traceback or "")
    if result.outcome is Outcome.CANCELLED:
        return {}
    if result.stretch is not None and result.stretch.waits:
        return {"waiting": True}
    if result.delay is not None:
        return {"snooze": result.delay.total_seconds()}
    effects = result.effects
    follow_ups = [dump_addition(each) for each in effects.follow_ups]
    reply: dict[str, object] = {"follow_ups": follow_ups, "result": effects.result}
    reply |= {"letters": effects.letters, "read_inbox": effects.read_inbox}
    return reply | ({"state": effects.state[0]} if effects.state else {})


def _error(error: BaseException, traceback: str) -> dict[str, object]:
    return {"error": dump_error(error), "traceback": traceback}
