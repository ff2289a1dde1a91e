"""The address of an actor, as `Task.at` gives it, and the methods that are called through one."""

import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NoReturn, Self, cast

from actors import _values as values
from actors._tasks.signatures import signature_of

HOOKS = ("commit", "rollback", "receive", "lifespan")
"""The optional methods of a `Task`. Only the scheduler calls them, never an address."""


class Addressable:
    """The base of `Task`, by which this module recognises a task class without importing it."""

    key: str
    """The key of an addressed actor, as text. Other tasks do not have this attribute."""

    @classmethod
    def at(cls, key: str | int) -> Self:
        """Return the address of this class's actor for `key`. The first call creates the actor.

        Pass one of the address's methods to `submit`, `add`, `ctx.then`, `ctx.call` or `ctx.undo`,
        as in `submit(Account.at(7).deposit, 100)`. The calls of one actor run one at a time.
        """
        if not isinstance(key, str | int) or isinstance(key, bool):
            raise TypeError(f"an actor's key is text or an int, not {key!r}")
        text = values.name(key, "key") if isinstance(key, str) else f"{key:d}"
        return cast(Self, Address(cls, values.name(f"{cls.__name__}/{text}", "an actor's id")))


def key_in(actor: str) -> str:
    """Return the key in an actor's id, such as "7" for "Account/7"."""
    return actor.partition("/")[2]


class Address:
    """A stand-in for one actor, whose attributes are the `Method`s of the actor's class.

    The names of its own attributes are mangled, so that they hide none of those methods.
    """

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
    """Return whether `owner` is a task class with a method `name` that an address can call."""
    if not (issubclass(type(owner), type) and issubclass(cast(type, owner), Addressable)):
        return False
    return name not in HOOKS and type(inspect.getattr_static(owner, name, 0)) is FunctionType


class Method:
    """A method as a task's code. It is named for `owner`, even if a base class defines it."""

    def __init__(self, owner: Any, name: str, actor: str | None = None) -> None:
        self.owner, self.name, self.actor = owner, name, actor
        self.__wrapped__: Callable[..., object] = getattr(owner, name)
        self.__module__, self.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
        self.__doc__ = self.__wrapped__.__doc__

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(MethodType(self.__wrapped__, self))

    def __eq__(self, other: object) -> bool:
        """The actor is not compared, since all actors of a class have the same code."""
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
    """Return the id of the actor that `task` is a call of, if it is a method of an address."""
    return task.actor if type(task) is Method else None
