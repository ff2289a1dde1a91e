"""Arguments and results, which may have an application's own types.

One that `Json` can store is stored so, and no annotation touches it. Any other is flattened and
marked, as `{"$": "typed", "value": ...}`, to be rebuilt by the function's annotation. The mark
has `"optional": true` if the value only has subclasses of stored types, and so can do without.
Its `"unset"` lists the fields of pydantic's models that have only their defaults.
"""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

from actors._codec import models
from actors._codec.flattening import Flattener, fields_of
from actors._codec.rebuilding import mismatch, rebuild
from actors._codec.values import MAX_BYTES, Json, ValuePath, encode, place, tagged
from actors._tasks.code import Code
from actors._tasks.signatures import RETURN, annotation_of

Function: TypeAlias = Callable[..., object]

MARK = '{"$":"typed"'
"""Text without it has nothing to rebuild."""


class _Typed(NamedTuple):
    plain: object
    optional: bool
    unset: Mapping[str, list[str]]


class _MarkedJson(Json):
    def _untag(self, plain: dict[str, Any]) -> object:
        if plain.get("$") == "typed":
            return _Typed(plain["value"], plain.get("optional", False), plain.get("unset", {}))
        return super()._untag(plain)


_json, _marked_json = Json(), _MarkedJson()


def dump_data(data: Mapping[str, Any], code: Code) -> str:
    """Raise, naming the path, unless `code` would get back what it is given here."""
    try:
        return _json.dump(dict(data), "data")
    except TypeError:
        pass
    room = [MAX_BYTES]
    stored = {}
    for name, value in data.items():
        # Of an import name nothing is known here. The node that runs it has the annotations.
        check = None if code.target is None else _Parameter(_function_of(code), name)
        stored[name] = _stored(value, ("data", name), room, check)
    return encode(tagged("dict", list(stored.items())) if "$" in stored else stored, "data")


def merge_data(text: str, over: str, without: Collection[str]) -> str:
    """Each value stays as it is stored. A plain one that replaces a marked one gets its mark."""
    old, new = (
        dict(each.get("value") if "$" in each else each) for each in map(json.loads, (text, over))
    )
    merged = {name: value for name, value in old.items() if name not in without} | new
    for name in filter(lambda name: _is_marked(old.get(name)), new):
        if new[name] is not None and not _is_marked(new[name]):
            merged[name] = tagged("typed", new[name]) | {
                "optional": old[name].get("optional", False)
            }
    return encode(tagged("dict", list(merged.items())) if "$" in merged else merged, "data")


def _is_marked(stored: object) -> bool:
    return isinstance(stored, dict) and stored.get("$") == "typed"


def rebuild_arguments(text: str, function: Function) -> dict[str, Any]:
    """Those of the arguments in `text` that are marked."""
    return {
        name: _Parameter(function, name).rebuild(value, ("data", name))
        for name, value in _marked_json.load(text).items()
        if type(value) is _Typed
    }


def dump_result(value: object, function: Function | None = None) -> str:
    """Given the function, it also raises unless its return annotation would rebuild the value."""
    check = None if function is None else _Parameter(function, RETURN)
    return encode(_stored(value, ("result",), [MAX_BYTES], check), "result")


def dump_message(value: object) -> str:
    """A letter has no annotation to go by. `load_result` reads it."""
    return encode(_stored(value, ("message",), [MAX_BYTES], _Parameter(None, RETURN)), "message")


def load_result(text: str) -> Any:
    """As plain values."""
    return _json.load(text)


def rebuild_result(text: str, function: Function) -> Any:
    """By the function's return annotation, and as plain values if it has none."""
    value = _marked_json.load(text)
    if type(value) is not _Typed:
        return value
    returned = _Parameter(function, RETURN)
    return value.plain if returned.is_bare else returned.rebuild(value, ("result",))


def _function_of(code: Code) -> Function | None:
    return None if code.is_class or code.is_command else code.target


class _Parameter:
    """The annotation of one parameter, or of the result."""

    def __init__(self, function: Function | None, name: str) -> None:
        self._function, self._name = function, name

    @property
    def is_bare(self) -> bool:
        try:
            return self._annotation() in (Any, object)
        except Exception:
            return False

    def rebuild(self, value: _Typed, path: ValuePath) -> object:
        try:
            annotation = self._annotation()
        except Exception as error:  # evaluating it runs the user's code
            if value.optional:
                return value.plain
            raise TypeError(
                f"{place(path)} is rebuilt by its annotation, which cannot be evaluated: {error}. "
                "Define or import the type at the top level of the module, not under TYPE_CHECKING"
            ) from None
        if annotation not in (Any, object):
            rebuilt = rebuild(value.plain, annotation, path, changed=True)
            models.mark_unset(rebuilt, value.unset)
            return rebuilt
        if value.optional:
            return value.plain
        raise TypeError(f"{place(path)} was added as an object, but has no annotation to go by")

    def _annotation(self) -> Any:
        return Any if self._function is None else annotation_of(self._function, self._name)


def _stored(
    value: object, path: ValuePath, room: list[int], parameter: _Parameter | None
) -> object:
    before = room[0]
    try:
        return _json.plain(value, path, room)
    except TypeError as error:
        room[0], refusal = before, error
    flattener = Flattener()
    flat = flattener.plain(value, path, room)
    optional = flattener.needs_annotation is None
    unset = models.unset_fields(value, path) if flattener.has_models else {}
    if parameter is not None:
        if not optional and parameter.is_bare:
            raise TypeError(
                f"{flattener.needs_annotation}, which can be neither stored nor sent to a process "
                "without a function's annotation to rebuild it by"
            ) from refusal
        plain = _json.load(encode(flat, str(path[0])))
        check_same(value, parameter.rebuild(_Typed(plain, optional, unset), path), path)
    notes = {"optional": optional, "unset": unset}
    return tagged("typed", flat) | {name: note for name, note in notes.items() if note}


def check_same(given: Any, rebuilt: Any, path: ValuePath) -> None:
    """Not `==`, which names no place, and which a class may lack or loosen."""
    if isinstance(given, list | tuple) and isinstance(rebuilt, list | tuple):
        given, rebuilt = dict(enumerate(given)), dict(enumerate(rebuilt))
    elif type(given) is type(rebuilt) and (fields := fields_of(given)) is not None:
        given, rebuilt = fields, fields_of(rebuilt)
    if isinstance(given, dict) and isinstance(rebuilt, dict):
        if odd := [key for key in (*given, *rebuilt) if (key in given) != (key in rebuilt)]:
            raise mismatch(place(path), f"the key {odd[0]!r} would not come back as it is")
        for key, item in dict(given).items():
            check_same(item, rebuilt[key], (*path, key))
    elif given != rebuilt:
        kind, other = type(given), type(rebuilt)
        how = "changed" if kind is other else f"as a {other.__name__}"
        raise mismatch(place(path), f"this {kind.__name__} would come back {how}")
