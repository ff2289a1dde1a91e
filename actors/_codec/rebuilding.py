"""Plain values as the types that an annotation names."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Mapping, Set
from enum import Enum
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import attrs
import msgspec

from actors._codec.flattening import STORED_TYPES, Flattener, is_model
from actors._codec.values import Path, place
from actors._tasks.signatures import evaluated


class Misfit(TypeError):
    """A value does not fit its annotation."""

    def __init__(self, where: str, reason: object) -> None:
        super().__init__(f"{where} does not fit its annotation: {reason}")


def rebuild(plain: Any, annotation: Any, path: Path, *, changed: bool = False) -> Any:
    """`changed` says that the value was not plain, which decides between `str` and `Path`."""
    try:
        return msgspec.convert(plain, annotation, str_keys=True, dec_hook=_rebuild_custom)
    except msgspec.ValidationError as error:
        reason, _, below = str(error).partition(" - at `$")
        raise Misfit(place(path) + below.rstrip("`"), reason) from None
    except (TypeError, NameError) as error:
        unsupported = error
    # msgspec refuses a whole annotation for one part: a union of two classes, an enum of tuples,
    # or a field whose type is imported under TYPE_CHECKING. So this takes it apart.
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        return rebuild(plain, parts[0], path, changed=changed)
    if type(annotation).__name__ == "TypeAliasType":
        return rebuild(plain, annotation.__value__, path, changed=changed)
    if kind is Union or kind is UnionType:
        return _rebuild_union(plain, parts, path, changed)
    if isinstance(kind, type):
        if issubclass(kind, Enum):
            try:
                return kind(plain)
            except ValueError as error:
                raise Misfit(place(path), error) from None
        if type(plain) is dict and (attrs.has(kind) or dataclasses.is_dataclass(kind)):
            return _rebuild_fields(plain, kind, path)
        if parts and issubclass(kind, Iterable):
            return _rebuild_items(plain, kind, parts, path)
    raise Misfit(place(path), unsupported)


def _rebuild_custom(annotation: Any, plain: Any) -> object:
    """For the classes that msgspec does not know. It adds the path to what this raises."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if is_model(kind):
        return _rebuild_model(kind, plain)
    if parts and issubclass(kind, Iterable):  # such as Iterable[Order] or OrderedDict[str, Order]
        plain = _rebuild_items(plain, kind, parts, ("it",))
    if isinstance(plain, kind):
        return plain
    if isinstance(plain, str) and issubclass(kind, PurePath):
        return kind(plain)
    if type(plain) in STORED_TYPES and issubclass(kind, type(plain)):
        return _as_subclass(kind, plain)
    raise TypeError(f"Expected `{kind.__name__}`, got `{type(plain).__name__}`")


def _as_subclass(kind: Any, plain: Any) -> object:
    # A subclass does not say how it is made. These cover SafeString, UUIDs and defaultdict.
    for arguments in [(plain,), (str(plain),), (None, plain)]:
        with contextlib.suppress(TypeError, AttributeError):
            return kind(*arguments)
    raise TypeError(f"a {kind.__name__} cannot be made from a {type(plain).__name__}")


def _rebuild_model(model: Any, plain: object) -> object:
    from pydantic import ValidationError

    try:
        return model.model_validate(plain, strict=False, by_alias=False, by_name=True)
    except ValidationError as error:  # whose own text has several lines, and quotes the values
        first = error.errors()[0]
        raise ValueError(f"{place((model.__name__, *first['loc']))}: {first['msg']}") from None


def _rebuild_union(plain: object, members: Iterable[object], path: Path, changed: bool) -> object:
    fitting, reasons = [], []
    for member in members:
        try:
            fitting.append(rebuild(plain, member, path))
        except Misfit as error:
            reasons.append(str(error))
    if not fitting:
        raise Misfit(place(path), f"no member of the union takes it ({'; '.join(reasons)})")
    text = Flattener().dump(plain, "")

    def rank(value: object) -> tuple[bool, bool]:
        # A class with fewer fields fits too, by dropping the others.
        return Flattener().dump(value, "") == text, changed and type(value) is not type(plain)

    return max(fitting, key=rank)


def _rebuild_items(plain: Any, kind: type, parts: tuple[Any, ...], path: Path) -> object:
    if issubclass(kind, Mapping) and type(plain) is dict:
        values = parts[1] if len(parts) > 1 else Any  # a Counter names only its keys
        return {
            _rebuild_key(key, parts[0], path): rebuild(item, values, (*path, key))
            for key, item in plain.items()
        }
    if issubclass(kind, Mapping) or type(plain) not in (list, tuple):
        raise Misfit(place(path), f"Expected `{kind.__name__}`, got `{type(plain).__name__}`")
    if kind is not tuple or parts[-1] is ...:
        parts = parts[:1] * len(plain)
    if len(parts) != len(plain):
        raise Misfit(place(path), f"Expected {len(parts)} items, got {len(plain)}")
    rebuilt = [rebuild(item, parts[at], (*path, at)) for at, item in enumerate(plain)]
    if kind is tuple or kind is frozenset:
        return kind(rebuilt)
    return set(rebuilt) if issubclass(kind, Set) else rebuilt


def _rebuild_key(text: str, annotation: Any, path: Path) -> object:
    try:  # not strictly, since a number is text here
        return msgspec.convert(text, annotation, strict=False, dec_hook=_rebuild_custom)
    except (msgspec.ValidationError, TypeError) as error:
        raise Misfit(f"the key of {place((*path, text))}", error) from None


def _rebuild_fields(plain: dict[str, object], kind: Any, path: Path) -> object:
    arguments = {}
    for field in attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind):
        if field.init and field.name in plain:
            try:
                annotation = evaluated(field.type or Any, vars(sys.modules[kind.__module__]), kind)
            except NameError:  # enough for a plain value, and `add` refuses any other
                annotation = Any
            value = rebuild(plain[field.name], annotation, (*path, field.name))
            arguments[getattr(field, "alias", field.name)] = value
    try:
        return kind(**arguments)
    except (TypeError, ValueError) as error:
        raise Misfit(place(path), error) from None
