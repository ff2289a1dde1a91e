"""A call, as `submit` receives it, turned into a task's data."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from actors._tasks.code import Code
from actors._tasks.signatures import signature_of
from actors._tasks.wrappers import MAYBE_SUPPLIED


def bind(code: Code, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
    """The arguments by name, without `ctx`. It raises `TypeError` unless the call fits."""
    if not args:
        data = dict(kwargs)
    elif code.target is None or code.is_class or code.is_command:
        raise TypeError(f"{code.short_name} has no parameters to go by: pass arguments by name")
    else:
        names = _positional_names(code.target)
        if len(args) > len(names):
            raise TypeError(
                f"{code.short_name}() was given {len(args)} by position, but arguments are stored "
                f"by name, and it has names for {len(names)}: {', '.join(names) or 'none'}"
            )
        data = dict(zip(names, args, strict=False))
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


@functools.lru_cache(maxsize=1024)
def _maybe_supplied(function: Callable[..., object]) -> frozenset[str]:
    parameters = signature_of(function).parameters.values()
    return frozenset(p.name for p in parameters if p.default is MAYBE_SUPPLIED)


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Callable[..., object]) -> tuple[str, ...]:
    parameters = signature_of(function).parameters.values()
    if any(p.kind is inspect.Parameter.POSITIONAL_ONLY for p in parameters):
        return ()  # the first argument would go to a parameter that cannot be passed by name
    return tuple(
        p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "ctx"
    )
