"""The address of an actor, as `Task.at` gives it, and the methods that are called through one."""

import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NoReturn, Self, cast

from actors import _values as values
from actors._tasks.signatures import signature_of

_NOT_CALLS = ("commit", "rollback", "receive", "lifespan")


class Addressable:
    """The part of `Task` by which import names and addresses recognise it."""

    key: str
    """The key of an addressed actor, as text. Other tasks have none."""

    @classmethod
    def at(cls, key: str | int) -> Self:
        """The address of this class's actor for the key. The first call to it makes the actor.

        Give one of its methods to `submit`, `add`, `ctx.then`, `ctx.call` or `ctx.undo`.
        """
        if not isinstance(key, str | int) or isinstance(key, bool):
            raise TypeError(f"an actor's key is text or an int, not {key!r}")
        text = values.name(key, "key") if isinstance(key, str) else f"{key:d}"
        return cast(Self, Address(cls, values.name(f"{cls.__name__}/{text}", "an actor's id")))


def key_in(actor: str) -> str:
    return actor.partition("/")[2]


class Address:
    """Its own attributes are mangled, so that none hides a method of the class."""

    __slots__ = ("__actor", "__owner")

    def __init__(self, owner: type, actor: str) -> None:
        self.__owner, self.__actor = owner, actor

    def __repr__(self) -> str:
        return f"{self.__owner.__name__}.at({key_in(self.__actor)!r})"

    def __getattr__(self, name: str) -> "Method":
        if name.startswith(("__", "_Address__")):
            raise AttributeError(name)
        if is_method(self.__owner, name):
            return Method(self.__owner, name, self.__actor)
        methods = [each for each in dir(self.__owner) if is_method(self.__owner, each)]
        advice = values.suggestion(name, methods)
        if hasattr(self.__owner, name):
            advice = f" For stored attributes, read get({self.__actor!r}).state."
        raise AttributeError(f"{self!r} is an address, and has no method {name!r} to call.{advice}")


def is_method(owner: object, name: str) -> bool:
    if not (issubclass(type(owner), type) and issubclass(cast(type, owner), Addressable)):
        return False
    return name not in _NOT_CALLS and type(inspect.getattr_static(owner, name, 0)) is FunctionType


class Method:
    """A method as a task's code. It has the name of the class, even where that has inherited it."""

    def __init__(self, owner: Any, name: str, actor: str | None = None) -> None:
        self.owner, self.name, self.actor = owner, name, actor
        self.__wrapped__: Callable[..., object] = getattr(owner, name)
        self.__module__, self.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
        self.__doc__ = self.__wrapped__.__doc__

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(MethodType(self.__wrapped__, self))

    def __eq__(self, other: object) -> bool:
        """All actors of a class have the same code."""
        return type(other) is Method and (other.owner, other.name) == (self.owner, self.name)

    def __hash__(self) -> int:
        return hash((self.owner, self.name))

    def __repr__(self) -> str:
        address = Address(self.owner, self.actor) if self.actor else self.owner.__name__
        return f"{address}.{self.name}"

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            f"{self!r} runs as a job, and cannot be called directly: write "
            f"client.submit({self!r}, ...), or in a task ctx.call({self!r}, ...)"
        )


def actor_of(task: object) -> str | None:
    return task.actor if type(task) is Method else None
