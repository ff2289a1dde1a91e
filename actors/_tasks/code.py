"""What a task runs: a class, a function or a command, inspected and checked once."""

import difflib
import functools
import inspect
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any

import attrs

from actors._tasks.addresses import HOOKS, Address, Method
from actors._tasks.command import Command, program_of
from actors._tasks.limit import Limit
from actors._tasks.names import adapted, checked_name, find, name_of
from actors._tasks.retry import Retry
from actors._tasks.signatures import data_key, defaults_of_parameters, signature_of
from actors._tasks.stored import Stored
from actors._tasks.task import Task
from actors._values import suggestion

DEFAULTS_ATTRIBUTE = "__actors_defaults__"
"""The attribute in which `@task` leaves a function's options, in the form of a `Task` subclass."""

_CLASS_OPTIONS = tuple(name for name in Task.__annotations__ if name != "shared")
_ACTOR_OPTIONS = ("id", "data", "schedule", "enabled", "overlap", "catch_up", "overdue_after")
"""The options of a class that apply to the actor's own runs, and not to calls of its methods."""


@attrs.frozen
class Code:
    """The import name of a task's code, and what inspecting the code has shown."""

    name: str
    # The class, function or command, or None if this process has not imported it.
    target: Any = None
    is_class: bool = False
    is_async: bool = False
    hooks: frozenset[str] = frozenset()  # The ones of HOOKS that the class defines.
    takes_ctx: bool = False
    required: frozenset[str] = frozenset()  # The keys that the data must have.
    accepted: frozenset[str] | None = None  # The keys that the data may have. None allows any.
    by_position: bool = False  # Whether some parameters cannot be passed by name.
    owner: type[Task] | None = None  # The class, if the code is a method.
    stored: tuple[Stored, ...] = ()  # The stored attributes of the class or of `owner`.

    @functools.cached_property
    def short_name(self) -> str:
        name = self.name.partition(":")[2]
        if self.owner is not None:
            return f"{self.owner.__name__}.{self.target.name}"
        return name if self.is_command else name.rpartition(".")[2]

    @functools.cached_property
    def is_command(self) -> bool:
        return type(self.target) is Command

    @property
    def defaults(self) -> type[Task] | None:
        """The class whose attributes give the options that `add` leaves out."""
        return self.target if self.is_class else defaults_of(self.target)

    @property
    def summary(self) -> str | None:
        """The first line of the docstring, or of the command."""
        if self.is_command:
            return str(self.target).strip().partition("\n")[0]
        described = self.target.func if isinstance(self.target, functools.partial) else self.target
        doc = described and described.__doc__
        return doc.strip().partition("\n")[0] if doc else None

    @property
    def parameter_defaults(self) -> Mapping[str, object]:
        if self.target is None or self.is_class or self.is_command:
            return {}
        return defaults_of_parameters(self.target)

    def is_same(self, other: "Code") -> bool:
        # Lambdas, closures, partials and objects' methods share their names with others.
        unnamed = "<" in self.name or isinstance(
            self.target, functools.partial | MethodType | Command
        )
        return self.name == other.name and (not unnamed or self.target == other.target)

    def check_runs(self, actor: str | None) -> None:
        """Raise unless this code can run as a job of the addressed actor `actor`, or of none."""
        if self.is_class and self.target.run is Task.run:
            raise TypeError(
                f"{self.short_name} has no run method: add `async def run(self, ctx): ...`"
            )
        if self.owner is not None and actor is None:
            owner, method = self.owner.__name__, self.target.name
            raise TypeError(f"{owner}.{method} is a method: submit {owner}.at(key).{method}")

    def check_data(self, data: Mapping[str, object]) -> None:
        keys = data.keys()
        if self.accepted is not None and not keys <= self.accepted:
            extra = min(keys - self.accepted)
            raise TypeError(
                f"data has {extra!r}, but {self.short_name}() has no such parameter; it takes "
                f"{sorted(self.accepted) or 'no data'}.{suggestion(extra, self.accepted)}"
            )
        if not keys >= self.required:
            example = ", ".join(f"{key!r}: ..." for key in sorted(self.required))
            raise TypeError(
                f"{self.short_name}() needs {min(self.required - keys)!r}: pass data={{{example}}}"
            )
        if self.is_command and (odd := [key for key in keys if not key.isidentifier()]):
            raise ValueError(f"a command gets its data as variables, and {odd[0]!r} names none")
        if self.takes_ctx and "ctx" in keys:
            raise TypeError(f"data must not have 'ctx': {self.short_name}() gets the context there")


ANY_CODE = Code("any:function")
"""Code that takes any data, for checking options and data on their own."""

UNREADABLE = Code("unreadable:unreadable")
"""The code of a row whose stored definition is damaged."""


def defaults_of(task: object) -> type[Task] | None:
    """Return the class that holds a task's default options: its own, or the one from `@task`."""
    if type(task) is functools.partial and not hasattr(task, DEFAULTS_ATTRIBUTE):
        task = task.func
    elif isinstance(task, type):
        return task if issubclass(task, Task) else None
    elif type(task) is Method:
        return _defaults_of_method(task)
    return getattr(task, DEFAULTS_ATTRIBUTE, None)


@functools.lru_cache(maxsize=1024)
def _defaults_of_method(method: Method) -> type[Task]:
    """Lay the method's own options from `@task` over those of its class."""
    own = vars(defaults_of(method.__wrapped__) or object)
    names = (name for name in _CLASS_OPTIONS if name not in _ACTOR_OPTIONS)
    return type("Defaults", (Task,), {n: own.get(n, getattr(method.owner, n)) for n in names})


def code_of(task: object, *, imports: bool = True) -> Code:
    """Check a task as a user gave it. An import name is imported only if `imports`."""
    if type(task) is FunctionType:
        return _inspect(task)
    if isinstance(task, str):
        return code_of(find(task)) if imports else Code(checked_name(task))
    if isinstance(task, type | functools.partial) or inspect.isroutine(task):
        return _inspect(task)
    if type(task) is Method:
        return _inspect(Method(task.owner, task.name))
    if type(task) is Address:
        raise TypeError(f"{task!r} is an address: pass one of its methods, as in {task!r}.run")
    if isinstance(task, Command):
        return Code(f"command:{program_of(task)}", task)
    if isinstance(task, Task):
        name = type(task).__name__
        raise TypeError(
            f"a task is a class, not an instance: pass {name}, not {name}(), and its arguments "
            "as data={...}"
        )
    if (function := adapted(task)) is not task:
        return _inspect(function)
    if inspect.iscoroutine(task):
        task.close()  # Otherwise Python adds a warning that it was never awaited.
        raise TypeError(
            f"a task is a function, not a coroutine object: pass {task.__name__}, not "
            f"{task.__name__}(...), and its arguments as data={{...}}"
        )
    raise TypeError(
        "a task is a Task subclass, a function, a Command or an import name such as "
        f"'billing.jobs:Invoice', not {task!r}"
    )


@functools.lru_cache(maxsize=1024)
def _inspect(task: Any) -> Code:
    if type(task) is Method:
        is_async = inspect.iscoroutinefunction(task.__wrapped__)
        stored = _inspect(task.owner).stored
        _refuse_generator(task.__wrapped__, task.__qualname__)
        code = _inspect_function(task)
        return attrs.evolve(code, is_async=is_async, owner=task.owner, stored=stored)
    return _inspect_class(task) if isinstance(task, type) else _inspect_function(task)


def _inspect_class(cls: type) -> Code:
    name = cls.__name__
    if not issubclass(cls, Task):
        raise TypeError(f"{name} is not a task: write class {name}(actors.Task)")
    _refuse_generator(cls.run, f"{name}.run")
    _check_call(cls, (), f"{name}() must need no arguments: pass data={{...}} and read self.data")
    for method, parameters in [
        ("run", ("self", "ctx")),
        ("commit", ("self", "ctx")),
        ("rollback", ("self", "ctx", "error")),
        ("receive", ("self", "message")),
    ]:
        if inspect.isfunction(function := inspect.getattr_static(cls, method)):
            _check_call(function, parameters, f"write {name}.{method}({', '.join(parameters)})")
    if inspect.isasyncgenfunction(cls.lifespan) or inspect.iscoroutinefunction(cls.lifespan):
        raise TypeError(
            f"{name}.lifespan must be an async context manager: "
            "put @contextlib.asynccontextmanager above it, and yield once"
        )
    _refuse_misspelt_options(cls)
    attributes = (inspect.getattr_static(cls, each, None) for each in dir(cls))
    stored = tuple(each for each in attributes if type(each) is Stored)
    if taken := {each.name for each in stored} & {"key", *Task.__annotations__}:
        raise TypeError(f"{name}.{min(taken)} cannot be stored, since Task has a use for that name")
    return Code(
        name_of(cls),
        cls,
        is_class=True,
        is_async=inspect.iscoroutinefunction(cls.run),
        hooks=frozenset(hook for hook in HOOKS if getattr(cls, hook) is not getattr(Task, hook)),
        stored=stored,
    )


def _inspect_function(function: Any) -> Code:
    name = name_of(function.func if isinstance(function, functools.partial) else function)
    _refuse_generator(function, name)
    try:
        parameters = signature_of(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return Code(name, function, by_position=True)
    named = {data_key(p): p for p in parameters if p.kind is not p.VAR_KEYWORD}
    takes_ctx = named.pop("ctx", None) is not None
    return Code(
        name,
        function,
        is_async=inspect.iscoroutinefunction(function),
        takes_ctx=takes_ctx,
        required=frozenset(
            key for key, p in named.items() if p.default is p.empty and key[0] != "*"
        ),
        accepted=None if any(p.kind is p.VAR_KEYWORD for p in parameters) else frozenset(named),
        by_position=any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in parameters),
    )


def _refuse_generator(function: object, name: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} is a generator, so calling it would run nothing: remove its yield")


def _check_call(function: Any, arguments: tuple[str, ...], advice: str) -> None:
    try:
        signature_of(function).bind(*arguments)
    except TypeError as error:
        raise TypeError(f"{advice} ({error})") from None


def _refuse_misspelt_options(cls: type[Task]) -> None:
    """Catch `priorty = 5`, but leave `timeouts = 0` and other attributes of the task's own."""
    for attribute in set(dir(cls)) - set(dir(Task)) - set(_CLASS_OPTIONS):
        value = inspect.getattr_static(cls, attribute)
        if attribute.startswith("_") or hasattr(value, "__get__"):
            continue
        near = difflib.get_close_matches(attribute.lower(), _CLASS_OPTIONS, n=1, cutoff=0.85)
        near = [option for option in near if option not in attribute or "_" in option]
        first = value[0] if isinstance(value, list | tuple) and value else value
        if isinstance(first, Limit) and cls.limit is None:
            near = ["limit"]
        if isinstance(value, Retry) and cls.retry == Task.retry:
            near = ["retry"]
        if near:
            raise TypeError(
                f"{cls.__name__}.{attribute} is not an option. Did you mean {near[0]!r}? "
                "If it is an attribute of your own, begin its name with an underscore"
            )
