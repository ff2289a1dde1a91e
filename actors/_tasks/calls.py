"""Converting the arguments of a call to a task's data, and back."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from actors._tasks.code import Code
from actors._tasks.signatures import MAYBE_SUPPLIED, data_key, signature_of


def bind(code: Code, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
    """Return the arguments by name, without `ctx`. Raise `TypeError` if the call does not fit."""
    if not args:
        data = dict(kwargs)
    elif code.target is None or code.is_class or code.is_command:
        raise TypeError(f"{code.short_name} has no parameters to go by: pass arguments by name")
    else:
        names, rest = _positional_names(code.target)
        data = dict(zip(names, args, strict=False))
        if len(args) > len(names):
            if rest is None:
                raise TypeError(
                    f"{code.short_name}() was given {len(args)} by position, but has names for "
                    f"{len(names)}: {', '.join(names) or 'none'}"
                )
            data[rest] = tuple(args[len(names) :])
        if twice := data.keys() & kwargs.keys():
            raise TypeError(f"{code.short_name}() got multiple values for {min(twice)!r}")
        data |= kwargs
        if unsure := _maybe_supplied(code.target).intersection(names) - data.keys():
            raise TypeError(
                f"{code.short_name}() is missing the argument {min(unsure)!r}. If its decorator "
                "supplies one, pass the others by name"
            )
    if missing := code.required - data.keys():
        raise TypeError(f"{code.short_name}() is missing the argument {min(missing)!r}")
    code.check_data(data)
    return data


def call_of(
    code: Code, arguments: Mapping[str, Any], instance: object = None
) -> "functools.partial[Any]":
    """Bind the function to its arguments. Those that cannot be passed by name go by position."""
    function = code.target if instance is None else getattr(instance, code.target.name)
    if not code.by_position:
        return functools.partial(function, **arguments)
    kwargs, args, leading = dict(arguments), [], []
    for parameter in _parameters(code.target):
        if parameter.kind is parameter.POSITIONAL_ONLY:
            args.append(kwargs.pop(parameter.name, parameter.default))
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            leading.append(parameter)
        elif parameter.kind is parameter.VAR_POSITIONAL and data_key(parameter) in kwargs:
            args += [kwargs.pop(each.name, each.default) for each in leading]
            args += kwargs.pop(data_key(parameter))
    return functools.partial(function, *args, **kwargs)


@functools.lru_cache(maxsize=1024)
def _parameters(function: Callable[..., object]) -> tuple[inspect.Parameter, ...]:
    try:
        return tuple(signature_of(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return (inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL),)


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Callable[..., object]) -> tuple[tuple[str, ...], str | None]:
    """Return the keys that positional arguments get, and the key for any further ones."""
    parameters = _parameters(function)
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = tuple(p.name for p in parameters if p.kind in kinds and p.name != "ctx")
    return names, next((data_key(p) for p in parameters if p.kind is p.VAR_POSITIONAL), None)


@functools.lru_cache(maxsize=1024)
def _maybe_supplied(function: Callable[..., object]) -> frozenset[str]:
    return frozenset(p.name for p in _parameters(function) if p.default is MAYBE_SUPPLIED)
