"""The signatures and annotations of users' functions, including decorated ones."""

import ast
import functools
import inspect
import sys
import textwrap
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from types import CodeType, FunctionType, GenericAlias, MethodType, SimpleNamespace
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    # By default `inspect` evaluates annotations, and fails on names imported under TYPE_CHECKING.
    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _annotations = functools.partial(get_annotations, format=Format.FORWARDREF)
else:
    _signature, _annotations = inspect.signature, inspect.get_annotations

RETURN = "return"
"""Pass this to `annotation_of` for the return type. No parameter can have this name."""

MAYBE_SUPPLIED = object()
"""The default of a parameter that a decorator may fill in itself."""

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def data_key(parameter: Parameter) -> str:
    """Return the parameter's key in a task's data. For `*args` that is "*args"."""
    return f"*{parameter.name}" if parameter.kind is parameter.VAR_POSITIONAL else parameter.name


def signature_of(function: Any) -> Signature:
    """Like `inspect.signature`, but it allows for a decorator that changes the parameters."""
    if isinstance(function, functools.partial):
        unbound = _stand_in(signature_of(function.func))
        return _signature(functools.partial(unbound, *function.args, **function.keywords))
    if isinstance(function, MethodType):
        return _signature(MethodType(_stand_in(signature_of(function.__func__)), function.__self__))
    inner = getattr(function, "__wrapped__", None)
    if inner is None or hasattr(function, "__signature__"):
        return _signature(function)
    # A wrapper object, such as a cache, is taken to forward every argument.
    if not isinstance(function, FunctionType):
        return signature_of(inner)
    own = _signature(function, follow_wrapped=False)
    return _through_wrapper(function.__code__, own, signature_of(inner))


def _through_wrapper(code: CodeType, own: Signature, inner: Signature) -> Signature:
    """Return the parameters of a wrapper: its `own`, and those that it forwards to `inner`."""
    kinds = tuple(each.kind for each in own.parameters.values())
    if kinds == _VARIADIC and _only_passes_on(code):
        return inner
    if Parameter.VAR_KEYWORD not in kinds:  # Data is passed by name, so it cannot reach `inner`.
        return own
    by_position = Parameter.VAR_POSITIONAL in kinds
    passed_on = [
        each.replace(default=MAYBE_SUPPLIED) if each.default is each.empty else each
        for each in inner.parameters.values()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and each.name not in own.parameters
    ]
    if not by_position:
        passed_on = [each.replace(kind=each.KEYWORD_ONLY) for each in passed_on]
    parameters = sorted([*own.parameters.values(), *passed_on], key=lambda each: each.kind)
    return inner.replace(parameters=parameters)


def _stand_in(signature: Signature) -> Callable[..., None]:
    """Return a function with this signature, for `inspect` to bind arguments to."""

    def function() -> None: ...

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


@functools.lru_cache(maxsize=256)
def _only_passes_on(code: CodeType) -> bool:
    """Return whether a wrapper uses its arguments only in `function(*args, **kwargs)`."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code)))))
    except (OSError, SyntaxError):
        return False
    args, kwargs = code.co_varnames[:2]
    calls = sum(
        [ast.unparse(each) for each in (*node.args, *node.keywords)] == [f"*{args}", f"**{kwargs}"]
        for node in nodes
        if isinstance(node, ast.Call)
    )
    uses = sum(isinstance(node, ast.Name) and node.id in (args, kwargs) for node in nodes)
    return uses == 2 * calls > 0


@functools.lru_cache(maxsize=4096)
def annotation_of(function: Callable[..., object], name: str) -> Any:
    """Return the evaluated annotation of a parameter, or `Any`. Evaluating may raise anything."""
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
    """Return the annotation of a class attribute without evaluating it, or `Any`."""
    return _annotations(owner).get(attribute, Any)


def evaluated(annotation: object, namespace: Mapping[str, Any], owner: object) -> Any:
    """Evaluate one annotation of the function or class `owner`, and none of its others."""
    variables = {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    alone = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(alone, dict(namespace), variables, include_extras=True)["it"]
