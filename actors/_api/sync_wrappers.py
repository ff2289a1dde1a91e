"""The steering methods without `await`, made from the async ones."""

import functools
from abc import ABC
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack

from actors._api.blocking_calls import BlockingCalls, BlockingSubmitter, refuse_on_loop
from actors._api.commands import Commands
from actors._schedules import Schedule
from actors._tasks.options import TaskOptions
from actors._values import Duration

P = ParamSpec("P")
T = TypeVar("T")


def blocks(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingCommands", P], T]:
    """The blocking wrapper of an async method, with its signature and its docstring."""

    @functools.wraps(method)
    def wrapper(self: "BlockingCommands", /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, Coroutine[Any, Any, T]] = getattr(self._async, method.__name__)
        return self._call(functools.partial(bound, *args, **kwargs))

    return wrapper


class BlockingCommands(BlockingCalls, ABC):
    _async: Commands

    def using(
        self, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> BlockingSubmitter:
        return BlockingSubmitter(self._async.using(schedule, **options), self)

    def result(self, id: str, key: str | None = None, timeout: Duration | None = None) -> Any:
        refuse_on_loop()
        return self._call(functools.partial(self._async.result, id, key, timeout))

    using.__doc__, result.__doc__ = Commands.using.__doc__, Commands.result.__doc__

    add = blocks(Commands.add)
    add_many = blocks(Commands.add_many)
    reschedule = blocks(Commands.reschedule)
    edit = blocks(Commands.edit)
    add_like = blocks(Commands.add_like)
    reset = blocks(Commands.reset)
    cancel = blocks(Commands.cancel)
    interrupt = blocks(Commands.interrupt)
    pause = blocks(Commands.pause)
    resume = blocks(Commands.resume)
    pause_group = blocks(Commands.pause_group)
    _pause_for = blocks(Commands._pause_for)
    resume_group = blocks(Commands.resume_group)
    run_now = blocks(Commands.run_now)
    backfill = blocks(Commands.backfill)
    retry_now = blocks(Commands.retry_now)
    retry_all = blocks(Commands.retry_all)
    cancel_all = blocks(Commands.cancel_all)
    post = blocks(Commands.post)
    clear_mail = blocks(Commands.clear_mail)
    wait = blocks(Commands.wait)
    get = blocks(Commands.get)
    tasks = blocks(Commands.tasks)
    history = blocks(Commands.history)
    steps = blocks(Commands.steps)
    output = blocks(Commands.output)
    _live_outputs = blocks(Commands._live_outputs)
    stats = blocks(Commands.stats)
    jobs = blocks(Commands.jobs)
    mail = blocks(Commands.mail)
    pipeline = blocks(Commands.pipeline)
    errors = blocks(Commands.errors)
    queues = blocks(Commands.queues)
    limits = blocks(Commands.limits)
    stuck = blocks(Commands.stuck)
    actor_classes = blocks(Commands.actor_classes)
    preview = blocks(Commands.preview)
    times_between = blocks(Commands.times_between)
    nodes = blocks(Commands.nodes)
    groups = blocks(Commands.groups)
    upcoming = blocks(Commands.upcoming)
    next_times = blocks(Commands.next_times)
    activity = blocks(Commands.activity)
