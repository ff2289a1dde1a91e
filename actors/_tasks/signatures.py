"""What a function takes and returns. An annotation is evaluated only when a value needs it."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from types import FunctionType, GenericAlias, MethodType, SimpleNamespace
from typing import Any

from actors._tasks.wrappers import MAYBE_SUPPLIED, stand_in, through_wrapper

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    # By default it evaluates annotations, and fails on a name imported under TYPE_CHECKING.
    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _annotations = functools.partial(get_annotations, format=Format.FORWARDREF)
else:
    _signature, _annotations = inspect.signature, inspect.get_annotations

RETURN = "return"
"""Pass this to `annotation_of` for the return type. No parameter can have this name."""


def key_of(parameter: inspect.Parameter) -> str:
    """Where a task's data has the argument. The values for `*args` are a tuple under "*args"."""
    return f"*{parameter.name}" if parameter.kind is parameter.VAR_POSITIONAL else parameter.name


def signature_of(function: Any) -> inspect.Signature:
    """Like `inspect.signature`, but it allows for a decorator that changes the parameters."""
    if isinstance(function, functools.partial):
        unbound = stand_in(signature_of(function.func))
        return _signature(functools.partial(unbound, *function.args, **function.keywords))
    if isinstance(function, MethodType):
        return _signature(MethodType(stand_in(signature_of(function.__func__)), function.__self__))
    inner = getattr(function, "__wrapped__", None)
    if inner is None or hasattr(function, "__signature__"):
        return _signature(function)
    if not isinstance(function, FunctionType):  # such as a cache, which forwards every argument
        return signature_of(inner)
    own = _signature(function, follow_wrapped=False)
    return through_wrapper(function.__code__, own, signature_of(inner))


@functools.lru_cache(maxsize=4096)
def annotation_of(function: Callable[..., object], name: str) -> Any:
    """The evaluated annotation of one parameter, or `Any`. Evaluating it may raise anything."""
    signature = signature_of(function)
    if name == RETURN:
        written = signature.return_annotation
    else:
        rest = (p for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD)
        parameter = signature.parameters.get(name.lstrip("*")) or next(rest, None)
        written = signature.empty if parameter is None else parameter.annotation
    if written is signature.empty:
        return Any
    defined = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    annotation = evaluated(written, getattr(defined, "__globals__", {}), defined)
    return GenericAlias(tuple, (annotation, ...)) if name.startswith("*") else annotation


@functools.lru_cache(maxsize=1024)
def defaults_of_parameters(function: Callable[..., object]) -> Mapping[str, object]:
    parameters = signature_of(function).parameters.values()
    known = (p for p in parameters if p.default is not p.empty and p.default is not MAYBE_SUPPLIED)
    return {p.name: p.default for p in known}


def written_annotation(owner: type, attribute: str) -> object:
    return _annotations(owner).get(attribute, Any)


def evaluated(annotation: object, namespace: Mapping[str, Any], owner: object) -> Any:
    """One annotation of a function or class, with the names in it looked up."""
    variables = {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    alone = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(alone, dict(namespace), variables, include_extras=True)["it"]
