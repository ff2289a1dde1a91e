"""What identifies a durable call: its function and its arguments, and not its place in the code."""

import json
import reprlib
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from actors._codec.flattening import Flattener
from actors._codec.values import MAX_BYTES, tagged
from actors._engine.routes import digest
from actors._tasks.addresses import actor_of
from actors._tasks.calls import bind
from actors._tasks.code import Code, code_of
from actors._tasks.definition import define
from actors._tasks.names import name_of, stored_name
from actors._tasks.options import Options

SHOWN_LENGTH = 300

_SCALARS = (str, int, float, bool, bytes, type(None))
"""Equal ones may be one object, so being a value of `shared` says nothing about them."""


class Call(NamedTuple):
    code: Code
    data: dict[str, Any]
    text: str  # The same for equal arguments.
    task: Any = None  # A child as it was given, which for a method includes the actor.

    @property
    def options(self) -> Options:
        return define(self.code, {}, schedule=True, data=True).options


class Identifier:
    """The task's own instance and the values of `shared` stand for themselves, by name."""

    def __init__(self, shared: Mapping[str, object], instance: object) -> None:
        self._names = {
            id(value): tagged("shared", name)
            for name, value in shared.items()
            if type(value) not in _SCALARS
        }
        if instance is not None:
            self._names[id(instance)] = tagged("task", "")

    def step(self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        owner = getattr(function, "__self__", None)
        if isinstance(owner, type):  # Subclasses share the name of a class method.
            data = bind(code := code_of(function), args, kwargs)
            return Call(code, data, self._text(code, data | {"": name_of(owner)}))
        if id(owner) not in self._names:
            _require_name(function)
        elif hasattr(function, "__func__"):
            function, args = function.__func__, (owner, *args)
        if (code := code_of(function)).is_class or code.is_command or code.owner:
            raise TypeError(f"a step is a function: run {code.short_name} with ctx.call")
        data = bind(code, args, kwargs)
        return Call(
            code, data, self._text(code, data | {"": owner} if id(owner) in self._names else data)
        )

    def child(self, task: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        """It runs elsewhere, so nothing can stand for itself."""
        code = code_of(task)
        if not (code.is_command or code.is_class or code.owner):
            if id(getattr(task, "__self__", None)) in self._names:
                raise TypeError(
                    f"{task.__qualname__} would run as a job of its own, without this instance: "
                    "pass a function, or a method of an address from Task.at"
                )
            _require_name(code.target)
        data = bind(code, args, kwargs)
        subject = str(code.target) if code.is_command else actor_of(task)
        text = self._text(code, data | {"": subject} if subject else data)
        return Call(code, data, text, task if code.owner else code.target)

    def _text(self, code: Code, data: Mapping[str, object]) -> str:
        flattener, room, plain = Flattener(), [MAX_BYTES], {}
        for name, value in data.items():
            try:
                plain[name] = self._names.get(id(value)) or flattener.plain(value, (name,), room)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"{code.short_name}() is matched by its arguments when the job goes on, so "
                    f"they must be storable: {error}"
                ) from None
        return json.dumps(plain, sort_keys=True)


def digest_of(kind: str, name: str, text: str) -> int:
    return digest(f"{kind} {name} {text}")


def shown(text: str) -> str:
    return text if len(text) <= SHOWN_LENGTH else f"{text[:SHOWN_LENGTH]}..."


def _require_name(function: Any) -> None:
    """A local function will do if it has captured nothing, since its name then says all."""
    if type(function) is FunctionType and not function.__closure__ and "<" not in function.__name__:
        return
    try:
        stored_name(function)
    except ValueError:
        name = getattr(function, "__qualname__", None) or reprlib.repr(function)
        raise TypeError(
            f"{name} cannot be told from others when the job goes on. Pass a "
            "named function and its arguments, and not a lambda, a closure, a partial or a method "
            "of an object other than the task or a value of ctx.shared"
        ) from None
