"""Arguments and results, which may have an application's own types.

A value that `Json` can store is stored that way, and its annotation is ignored. Any other value is
flattened and marked as `{"$": "typed", "value": ...}`, to be rebuilt by the function's annotation.

The mark has `"optional": true` if the value holds only subclasses of stored types, and so can do
without an annotation. Its `"unset"` lists the fields of pydantic models that were not set.
"""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import msgspec

from actors._codec import models
from actors._codec.flattening import Flattener
from actors._codec.rebuilding import check_same, rebuild
from actors._codec.values import JSON, MAX_BYTES, Json, ValuePath, encode, path_text, tagged
from actors._tasks.code import Code
from actors._tasks.signatures import RETURN, annotation_of

_Function: TypeAlias = Callable[..., object]

MARK = '{"$":"typed"'
"""Text that does not contain this has nothing to rebuild."""


class _Typed(msgspec.Struct):
    """A marked value, as it is read."""

    plain: Any = msgspec.field(name="value")
    optional: bool = False
    unset: dict[str, list[str]] = {}


class _MarkedJson(Json):
    def _untag(self, plain: dict[str, Any]) -> object:
        if plain.get("$") == "typed":
            return msgspec.convert(plain, _Typed)
        return super()._untag(plain)


_marked_json = _MarkedJson()


def load_data(text: str, codec: Json = JSON) -> dict[str, Any]:
    """Read a task's data or state as plain values. Raise `ValueError` if it is damaged."""
    try:
        return {**codec.load(text)}
    except Exception as error:
        raise _damaged_data(error) from error


def _damaged_data(error: Exception) -> ValueError:
    return ValueError(f"the task's stored data or state is damaged: {error!r}")


def dump_data(data: Mapping[str, Any], code: Code) -> str:
    """Return the data as text. Raise, naming the path, unless `code` would get it back as it is."""
    try:
        return JSON.dump(dict(data), "data")
    except TypeError:
        pass
    bytes_left = [MAX_BYTES]
    stored = {}
    for name, value in data.items():
        # An import name shows no annotations here. Only the node that runs the task can check them.
        parameter = None if code.target is None else _Parameter(_function_of(code), name)
        stored[name] = _to_stored(value, ("data", name), bytes_left, parameter)
    return _encode_data(stored)


def merge_data(text: str, over: str, without: Collection[str]) -> str:
    """Remove the keys `without` from stored data, and lay the stored data `over` over the rest.

    No value is rebuilt. A plain value that replaces a marked one is given the mark.
    """
    old, new = _decode_data(text), _decode_data(over)
    merged = {name: value for name, value in old.items() if name not in without} | new
    for name in filter(lambda name: _is_marked(old.get(name)), new):
        if new[name] is not None and not _is_marked(new[name]):
            optional = old[name].get("optional", False)
            merged[name] = tagged("typed", new[name]) | {"optional": optional}
    return _encode_data(merged)


def _encode_data(stored: dict[str, object]) -> str:
    return encode(tagged("dict", list(stored.items())) if "$" in stored else stored, "data")


def _decode_data(text: str) -> dict[str, Any]:
    """Split stored data into its arguments, and leave each of them in its stored form."""
    try:
        stored = {**json.loads(text)}
        return dict(stored["value"]) if "$" in stored else stored
    except Exception as error:
        raise _damaged_data(error) from error


def _is_marked(stored: object) -> bool:
    return isinstance(stored, dict) and stored.get("$") == "typed"


def rebuild_arguments(text: str, function: _Function) -> dict[str, Any]:
    """Return the marked arguments in `text`, rebuilt by the function's annotations."""
    return {
        name: _Parameter(function, name).rebuild(value, ("data", name))
        for name, value in load_data(text, _marked_json).items()
        if type(value) is _Typed
    }


def dump_result(value: object, function: _Function | None = None) -> str:
    """Return a result as text. Raise if the annotation of `function` would not rebuild it."""
    parameter = None if function is None else _Parameter(function, RETURN)
    return encode(_to_stored(value, ("result",), [MAX_BYTES], parameter), "result")


def dump_message(value: object) -> str:
    """Return a letter's message as text, for `load_result`. It has no annotation to go by."""
    return encode(_to_stored(value, ("message",), [MAX_BYTES], _Parameter(None, RETURN)), "message")


def load_result(text: str, codec: Json = JSON) -> Any:
    """Read a result as plain values. Raise `ValueError` if it is damaged."""
    try:
        return codec.load(text)
    except Exception as error:
        raise ValueError(f"a stored result or message is damaged: {error!r}") from error


def rebuild_result(text: str, function: _Function) -> Any:
    """Read a result by the function's return annotation, or as plain values if it has none."""
    value = load_result(text, _marked_json)
    if type(value) is not _Typed:
        return value
    returned = _Parameter(function, RETURN)
    return value.plain if returned.is_unannotated else returned.rebuild(value, ("result",))


def _function_of(code: Code) -> _Function | None:
    return None if code.is_class or code.is_command else code.target


class _Parameter:
    """The annotation of one parameter, or of the result."""

    def __init__(self, function: _Function | None, name: str) -> None:
        self._function, self._name = function, name

    @property
    def is_unannotated(self) -> bool:
        try:
            return self._annotation() in (Any, object)
        except Exception:
            return False

    def rebuild(self, value: _Typed, path: ValuePath) -> object:
        try:
            annotation = self._annotation()
        except Exception as error:  # Evaluating an annotation runs the user's code.
            if value.optional:
                return value.plain
            raise TypeError(
                f"{path_text(path)} is rebuilt by its annotation, which cannot be evaluated: "
                f"{error}. Define or import the type at the top level of the module, not under "
                "TYPE_CHECKING"
            ) from None
        if annotation not in (Any, object):
            rebuilt = rebuild(value.plain, annotation, path, was_flattened=True)
            models.mark_unset(rebuilt, value.unset)
            return rebuilt
        if value.optional:
            return value.plain
        raise TypeError(f"{path_text(path)} was added as an object, but has no annotation to go by")

    def _annotation(self) -> Any:
        return Any if self._function is None else annotation_of(self._function, self._name)


def _to_stored(
    value: object, path: ValuePath, bytes_left: list[int], parameter: _Parameter | None
) -> object:
    """Convert one argument or result. With a `parameter`, check that it would be rebuilt."""
    before = bytes_left[0]
    try:
        return JSON.plain(value, path, bytes_left)
    except TypeError as error:
        bytes_left[0], refusal = before, error
    flattener = Flattener()
    flat = flattener.plain(value, path, bytes_left)
    optional = flattener.needs_annotation is None
    unset = models.unset_fields(value, path) if flattener.has_models else {}
    if parameter is not None:
        if not optional and parameter.is_unannotated:
            raise TypeError(
                f"{flattener.needs_annotation}, which can be neither stored nor sent to a process "
                "without a function's annotation to rebuild it by"
            ) from refusal
        plain = JSON.load(encode(flat, str(path[0])))
        check_same(value, parameter.rebuild(_Typed(plain, optional, unset), path), path)
    notes = {"optional": optional, "unset": unset}
    return tagged("typed", flat) | {name: note for name, note in notes.items() if note}
