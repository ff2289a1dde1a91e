"""The steering methods without `await`, made from the async ones."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from actors._api.commands import Commands

P = ParamSpec("P")
T = TypeVar("T")
Call = Callable[[], Coroutine[Any, Any, T]]


def blocks(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingCommands", P], T]:
    """The blocking twin of an async method, with its signature and its docstring."""

    @functools.wraps(method)
    def twin(self: "BlockingCommands", /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, Coroutine[Any, Any, T]] = getattr(self._async, method.__name__)
        return self._call(functools.partial(bound, *args, **kwargs))

    return twin


class BlockingCommands(ABC):
    _async: Commands

    @abstractmethod
    def _call(self, call: Call[T]) -> T: ...

    add = blocks(Commands.add)
    add_many = blocks(Commands.add_many)
    reschedule = blocks(Commands.reschedule)
    cancel = blocks(Commands.cancel)
    interrupt = blocks(Commands.interrupt)
    pause = blocks(Commands.pause)
    resume = blocks(Commands.resume)
    pause_group = blocks(Commands.pause_group)
    resume_group = blocks(Commands.resume_group)
    run_now = blocks(Commands.run_now)
    wait = blocks(Commands.wait)
    get = blocks(Commands.get)
    tasks = blocks(Commands.tasks)
    history = blocks(Commands.history)
    stats = blocks(Commands.stats)
    nodes = blocks(Commands.nodes)
    groups = blocks(Commands.groups)
    upcoming = blocks(Commands.upcoming)
    next_times = blocks(Commands.next_times)
    activity = blocks(Commands.activity)
