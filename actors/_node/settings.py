"""The options of a scheduler, checked."""

import functools
import inspect
import os
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import attrs

from actors import _values as values
from actors._clock import Clock
from actors._engine.carry import Carry, Variables
from actors._loops.bridge import Loop, LoopName
from actors._model.reports import Event
from actors._model.routing import ALL_GROUPS, Routing
from actors._run.alert_targets import Target, targets_of
from actors._run.host import Middleware
from actors._tasks.options import checked
from actors._tasks.spec import TaskSpec
from actors._tasks.task import TaskLike
from actors._values import Duration
from actors.core import Strategy

if TYPE_CHECKING:
    import actors  # The scheduler is built on this module, so only its public name can be used.

Plugin: TypeAlias = Callable[["actors.Scheduler"], Awaitable[object]]


@attrs.frozen(init=False)
class Group:
    """The supervisor of the tasks whose `group` is `name`.

    `strategy` says whose instances a failed attempt replaces. After more than `max_restarts`
    failures within `within`, those tasks are suspended.
    """

    name: str
    concurrency: int | None
    strategy: Strategy
    max_restarts: int | None
    within: timedelta

    def __init__(
        self,
        name: str,
        concurrency: int | None = None,
        strategy: Strategy | str = Strategy.ONE_FOR_ONE,
        max_restarts: int | None = None,
        within: Duration = 60,
    ) -> None:
        self.__attrs_init__(
            values.name(name, "a group's name"),
            None if concurrency is None else values.integer(concurrency, "concurrency", 1),
            values.choice(Strategy, strategy, "strategy"),
            None if max_restarts is None else values.integer(max_restarts, "max_restarts", 0),
            values.duration(within, "within"),
        )


@attrs.frozen(init=False)
class Pool:
    """A node's warm processes, for the tasks with `process="pool"`.

    `size` is the usable cores by default. A process is replaced between runs once it has made
    `max_runs`, or has grown past `max_memory`, which is bytes or text such as "500MB".
    """

    size: int | None
    max_runs: int | None
    max_memory: int | None

    def __init__(
        self,
        size: int | None = None,
        max_runs: int | None = None,
        max_memory: int | str | None = None,
    ) -> None:
        self.__attrs_init__(
            None if size is None else values.integer(size, "size", 1),
            None if max_runs is None else values.integer(max_runs, "max_runs", 1),
            None if max_memory is None else values.size(max_memory, "max_memory"),
        )


class SchedulerOptions(TypedDict, total=False):
    """The keywords of `open_scheduler`."""

    concurrency: int
    grace: Duration
    tasks: Iterable[TaskLike | TaskSpec] | None
    app: str
    groups: Iterable[Group]
    pool: Pool
    on_event: Callable[[Event], object] | None
    shared: Mapping[str, Any]
    middleware: Iterable[Middleware]
    plugins: Iterable[Plugin]
    clock: Clock | None
    standby: bool
    store: str | None
    poll: Duration
    node: str | None
    lease: Duration
    keep: Duration
    keep_failed: Duration | None
    setup: str | None
    loop: LoopName | None
    only_groups: Iterable[str] | None
    except_groups: Iterable[str]
    alerts: str | Iterable[str]
    carry: Variables


def _instance_of(kind: Any, wanted: str) -> Callable[[object, str], object]:
    def check(value: object, option: str) -> object:
        if not isinstance(value, kind) or isinstance(value, type):
            raise TypeError(f"{option} must be {wanted}, not {value!r}")
        return value

    return check


def _groups(groups: Iterable[Group], option: str) -> dict[str, Group]:
    by_name: dict[str, Group] = {}
    for group in _list_of(groups, option, lambda each: isinstance(each, Group), "Group(...)s"):
        if by_name.setdefault(group.name, group) is not group:
            raise ValueError(f"{option} has two groups named {group.name!r}")
    return by_name


def _list_of(items: Any, option: str, fits: Callable[[Any], bool], wanted: str) -> tuple[Any, ...]:
    if isinstance(items, Iterable) and all(map(fits, listed := tuple(items))):
        return listed
    raise TypeError(f"{option} must be a list of {wanted}, not {items!r}")


def _group_names(names: Iterable[str], option: str) -> frozenset[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"{option} must be a list of groups' names, not {names!r}")
    return frozenset(values.name(name, f"a name in {option}") for name in names)


def _listener(listener: object, option: str) -> object:
    if not callable(listener) or inspect.iscoroutinefunction(listener):
        raise TypeError(
            f"{option} must be a plain function, not {listener!r}; "
            "async code reads scheduler.events()"
        )
    return listener


def _is_plugin(plugin: object) -> bool:
    calls = (plugin, type(plugin).__call__)
    return callable(plugin) and any(map(inspect.iscoroutinefunction, calls))


def _node_name(name: str | None, option: str) -> str:
    if name is None:
        return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
    return values.name(name, option)


KEEP_FAILED = timedelta(days=90)

_count = functools.partial(values.integer, least=1)


@attrs.frozen(kw_only=True)
class Settings:
    concurrency: int = checked(_count, default=10)
    grace: timedelta = checked(functools.partial(values.duration, zero=True), default=25)
    tasks: Iterable[TaskLike | TaskSpec] | None = None
    app: str = checked(values.name, default="default")
    groups: Mapping[str, Group] = checked(_groups, default=())
    pool: Pool = checked(_instance_of(Pool, "a Pool(...)"), default=Pool())
    on_event: Callable[[Event], object] | None = checked(_listener, default=None, optional=True)
    shared: Mapping[str, Any] = checked(
        _instance_of(Mapping, "a dict"), default=attrs.Factory(dict)
    )
    middleware: tuple[Middleware, ...] = checked(
        functools.partial(_list_of, fits=callable, wanted="functions that take ctx"), default=()
    )
    plugins: tuple[Plugin, ...] = checked(
        functools.partial(_list_of, fits=_is_plugin, wanted="async functions"), default=()
    )
    clock: Clock | None = checked(
        _instance_of(Clock, "an object with now() and sleep_until()"), default=None, optional=True
    )
    standby: bool = checked(values.flag, default=False)
    store: str | None = attrs.field(default=None, repr=False)  # The URL may hold a password.
    poll: timedelta = checked(values.duration, default=1)
    node: str = checked(_node_name, default=None)
    lease: timedelta = checked(values.duration, default=30)
    keep: timedelta = checked(values.duration, default="7d")
    keep_failed: timedelta | None = checked(values.duration, default=None, optional=True)
    setup: str | None = checked(values.name, default=None, optional=True)
    loop: Loop | None = checked(functools.partial(values.choice, Loop), default=None, optional=True)
    only_groups: frozenset[str] | None = checked(_group_names, default=None, optional=True)
    except_groups: frozenset[str] = checked(_group_names, default=())
    alerts: tuple[Target, ...] = checked(targets_of, default=())
    carry: Carry = checked(Carry, default=())

    def __attrs_post_init__(self) -> None:
        if both := self.except_groups & (self.only_groups or frozenset()):
            raise ValueError(f"the group {min(both)!r} is in both only_groups and except_groups")

    @property
    def retention(self) -> tuple[timedelta, timedelta]:
        """How long to keep what has ended, and how long to keep what was given up."""
        return self.keep, self.keep_failed or max(self.keep, KEEP_FAILED)

    @functools.cached_property
    def routing(self) -> Routing:
        routing = Routing(self.only_groups, self.except_groups)
        return ALL_GROUPS if routing == ALL_GROUPS else routing

    @classmethod
    def of(cls, options: SchedulerOptions) -> "Settings":
        values.refuse_unknown(options, attrs.fields_dict(cls), "the scheduler")
        return cls(**options)  # type: ignore[arg-type]
