"""Converting plain values back to the types that an annotation names."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterable, Mapping, Set
from datetime import datetime
from enum import Enum
from pathlib import Path, PurePath
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import attrs
import msgspec

from actors._codec.flattening import STORED_TYPES, Flattener, fields_of, is_model
from actors._codec.values import ValuePath, path_text
from actors._tasks.signatures import evaluated


def _mismatch(where: str, reason: object) -> TypeError:
    return TypeError(f"{where} does not fit its annotation: {reason}")


def rebuild(plain: Any, annotation: Any, path: ValuePath, *, was_flattened: bool = False) -> Any:
    """Convert `plain` to the annotated type, or raise `TypeError`.

    `was_flattened` says that the original was not plain, so `str | Path` gives a `Path`.
    """
    try:
        return msgspec.convert(plain, annotation, str_keys=True, dec_hook=_rebuild_custom)
    except msgspec.ValidationError as error:
        reason, _, below = str(error).partition(" - at `$")
        raise _mismatch(path_text(path) + below.rstrip("`"), reason) from None
    except (TypeError, NameError) as error:
        unsupported = error
    # msgspec refuses a whole annotation because of one part, such as a union of two classes, an
    # enum of tuples, or a field whose type is imported under TYPE_CHECKING. So take it apart.
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        return rebuild(plain, parts[0], path, was_flattened=was_flattened)
    if type(annotation).__name__ == "TypeAliasType":
        return rebuild(plain, annotation.__value__, path, was_flattened=was_flattened)
    if kind is Union or kind is UnionType:
        return _rebuild_union(plain, parts, path, was_flattened)
    if kind is Literal:  # msgspec refuses only a Literal of an enum's members.
        for choice in parts:
            if getattr(choice, "value", choice) == plain:
                return choice
        raise _mismatch(path_text(path), f"Expected one of {parts}")
    if isinstance(kind, type):
        if issubclass(kind, Enum):
            try:
                return kind(plain)
            except ValueError as error:
                raise _mismatch(path_text(path), error) from None
        if type(plain) is dict and (fields := _fields(kind)):
            return _rebuild_fields(plain, kind, fields, path)
        if parts and issubclass(kind, Iterable):
            return _rebuild_items(plain, kind, parts, path)
    raise _mismatch(path_text(path), unsupported)


def check_same(given: Any, rebuilt: Any, path: ValuePath) -> None:
    """Raise, naming the path, if the values differ. A class's own `==` may be absent or loose."""
    if isinstance(given, list | tuple) and isinstance(rebuilt, list | tuple):
        given, rebuilt = dict(enumerate(given)), dict(enumerate(rebuilt))
    elif type(given) is type(rebuilt) and (fields := fields_of(given)) is not None:
        given, rebuilt = fields, fields_of(rebuilt)
    if isinstance(given, dict) and isinstance(rebuilt, dict):
        if odd := [key for key in (*given, *rebuilt) if (key in given) != (key in rebuilt)]:
            raise _mismatch(path_text(path), f"the key {odd[0]!r} would not come back as it is")
        for key, item in dict(given).items():
            check_same(item, rebuilt[key], (*path, key))
    elif given != rebuilt:
        kind, other = type(given), type(rebuilt)
        how = "changed" if kind is other else f"as a {other.__name__}"
        raise _mismatch(path_text(path), f"this {kind.__name__} would come back {how}")


def _rebuild_custom(annotation: Any, plain: Any) -> object:
    """Rebuild a class that msgspec does not know. msgspec adds the path to any error."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if is_model(kind):
        return rebuild_model(kind, plain)
    # This is for the likes of Iterable[Order] and OrderedDict[str, Order].
    if parts and issubclass(kind, Iterable):
        plain = _rebuild_items(plain, kind, parts, ("it",))
    if isinstance(plain, kind):
        return plain
    if isinstance(plain, str) and (kind is os.PathLike or issubclass(kind, PurePath)):
        return Path(plain) if kind is os.PathLike else kind(plain)
    if type(plain) in STORED_TYPES and issubclass(kind, type(plain)):
        return _as_subclass(kind, plain)
    raise TypeError(f"Expected `{kind.__name__}`, got `{type(plain).__name__}`")


def _as_subclass(kind: Any, plain: Any) -> object:
    if type(plain) is datetime:
        return kind.combine(plain.date(), plain.timetz())
    # A subclass's constructor is unknown. These calls cover SafeString, UUIDs and defaultdict.
    for arguments in [(plain,), (str(plain),), (None, plain)]:
        with contextlib.suppress(TypeError, AttributeError):
            return kind(*arguments)
    raise TypeError(f"a {kind.__name__} cannot be made from a {type(plain).__name__}")


def rebuild_model(model: Any, plain: object) -> Any:
    from pydantic import ValidationError

    try:
        return model.model_validate(plain, strict=False, by_alias=False, by_name=True)
    except ValidationError as error:
        # pydantic's own message has several lines, and quotes the values.
        first = error.errors()[0]
        raise ValueError(f"{path_text((model.__name__, *first['loc']))}: {first['msg']}") from None


def _rebuild_union(
    plain: object, members: Iterable[object], path: ValuePath, was_flattened: bool
) -> object:
    fitting, reasons = [], []
    for member in members:
        try:
            fitting.append(rebuild(plain, member, path))
        except TypeError as error:
            reasons.append(str(error))
    if not fitting:
        raise _mismatch(path_text(path), f"no member of the union takes it ({'; '.join(reasons)})")
    text = Flattener().dump(plain, "")

    def rank(value: object) -> tuple[bool, bool]:
        # Prefer a member that loses nothing: a class with fewer fields fits too, by dropping some.
        return Flattener().dump(value, "") == text, was_flattened and type(value) is not type(plain)

    return max(fitting, key=rank)


def _rebuild_items(plain: Any, kind: type, parts: tuple[Any, ...], path: ValuePath) -> object:
    if issubclass(kind, Mapping) and type(plain) is dict:
        values = parts[1] if len(parts) > 1 else Any  # A Counter's annotation names only its keys.
        return {
            _rebuild_key(key, parts[0], path): rebuild(item, values, (*path, key))
            for key, item in plain.items()
        }
    if issubclass(kind, Mapping) or type(plain) not in (list, tuple):
        raise _mismatch(
            path_text(path), f"Expected `{kind.__name__}`, got `{type(plain).__name__}`"
        )
    if kind is not tuple or parts[-1] is ...:
        parts = parts[:1] * len(plain)
    if len(parts) != len(plain):
        raise _mismatch(path_text(path), f"Expected {len(parts)} items, got {len(plain)}")
    rebuilt = [rebuild(item, parts[at], (*path, at)) for at, item in enumerate(plain)]
    if kind is tuple or kind is frozenset:
        return kind(rebuilt)
    return set(rebuilt) if issubclass(kind, Set) else rebuilt


def _rebuild_key(text: str, annotation: Any, path: ValuePath) -> object:
    try:  # The conversion is not strict, since a key that was a number is now text.
        return msgspec.convert(text, annotation, strict=False, dec_hook=_rebuild_custom)
    except (msgspec.ValidationError, TypeError) as error:
        raise _mismatch(f"the key of {path_text((*path, text))}", error) from None


class _Field(NamedTuple):
    key: str
    keyword: str
    annotation: object  # As it was written, and not yet evaluated.


def _fields(kind: Any) -> list[_Field]:
    """Return the constructor's fields of a dataclass, an attrs class or a struct."""
    if attrs.has(kind):
        return [_Field(f.name, f.alias, f.type or Any) for f in attrs.fields(kind) if f.init]
    if dataclasses.is_dataclass(kind):
        return [_Field(f.name, f.name, f.type) for f in dataclasses.fields(kind) if f.init]
    if issubclass(kind, msgspec.Struct):
        with contextlib.suppress(NameError):  # msgspec evaluates all the annotations.
            return [_Field(f.encode_name, f.name, f.type) for f in msgspec.structs.fields(kind)]
    return []


def _rebuild_fields(
    plain: dict[str, object], kind: type, fields: list[_Field], path: ValuePath
) -> object:
    arguments = {}
    for key, keyword, written in fields:
        if key in plain:
            try:
                annotation = evaluated(written, vars(sys.modules[kind.__module__]), kind)
            except NameError:  # Any will do for a plain value, and `add` has refused any other.
                annotation = Any
            arguments[keyword] = rebuild(plain[key], annotation, (*path, key))
    try:
        return kind(**arguments)
    except (TypeError, ValueError) as error:
        raise _mismatch(path_text(path), error) from None
