"""The signature of a decorated function, where `inspect` reports that of the function inside."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable
from inspect import Parameter, Signature
from types import CodeType

MAYBE_SUPPLIED = object()
"""The default of a parameter that a decorator may fill in itself."""

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def through_wrapper(code: CodeType, own: Signature, inner: Signature) -> Signature:
    """The parameters that a wrapper takes: its `own`, and those that it forwards to `inner`."""
    kinds = tuple(each.kind for each in own.parameters.values())
    if kinds == _VARIADIC and _only_passes_on(code):
        return inner
    if Parameter.VAR_KEYWORD not in kinds:  # data is passed by name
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


def stand_in(signature: Signature) -> Callable[..., None]:
    """A function with this signature, for `inspect` to bind arguments to."""

    def function() -> None: ...

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


@functools.lru_cache(maxsize=256)
def _only_passes_on(code: CodeType) -> bool:
    """Whether all that it does with its arguments is `function(*args, **kwargs)`."""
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
