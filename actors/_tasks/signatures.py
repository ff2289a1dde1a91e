"""What a function takes and returns. An annotation is evaluated only when a value needs it."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    def signature_of(function: Callable[..., object]) -> inspect.Signature:
        # By default it evaluates annotations, and fails on a name imported under TYPE_CHECKING.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

else:
    signature_of = inspect.signature

RETURN = "return"
"""In place of a parameter's name, which it cannot be."""


@functools.lru_cache(maxsize=4096)
def annotation_of(function: Callable[..., object], name: str) -> Any:
    """That of one argument, or `Any`. It raises whatever evaluating that one raises."""
    signature = signature_of(function)
    if name == RETURN:
        written = signature.return_annotation
    else:
        rest = (p for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD)
        parameter = signature.parameters.get(name) or next(rest, None)
        written = signature.empty if parameter is None else parameter.annotation
    if written is signature.empty:
        return Any
    defined = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    return evaluated(written, getattr(defined, "__globals__", {}), defined)


@functools.lru_cache(maxsize=1024)
def defaults_of_parameters(function: Callable[..., object]) -> Mapping[str, object]:
    parameters = signature_of(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def evaluated(annotation: object, namespace: Mapping[str, Any], owner: object) -> Any:
    """One annotation of a function or class, with the names in it looked up."""
    variables = {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    alone = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(alone, dict(namespace), variables, include_extras=True)["it"]
